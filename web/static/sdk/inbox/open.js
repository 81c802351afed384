// Turns a delivery into a block that can be applied. It trusts nothing but the block, and that once its signature
// holds.

import { isMe } from '../history/records.js';
import { belongsTo, isExpired, kindOf, parseBlock, readByReceipt } from '../protocol/block.js';
import { openBody } from '../protocol/body.js';
import { fromBase64 } from '../protocol/bytes.js';
import { parseNote } from '../protocol/notes.js';
import { readContent } from '../protocol/padding.js';

/**
 * @import { Opened } from '../history/apply.js'
 * @import { Device } from '../history/device.js'
 * @import { Block } from '../protocol/block.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Identity } from '../protocol/keys.js'
 */

/**
 * Decrypts with the present key or a retired one.
 * @param {Block} block
 * @param {Identity[]} identities
 */
export async function openText(block, identities) {
  let opened = await openBody(block.body, identities[0], block);
  for (const identity of identities.slice(1)) {
    if (opened.problem === 'undecryptable') opened = await openBody(block.body, identity, block);
  }
  return opened;
}

/**
 * It gives nothing if the block is rejected or has expired, and throws if it cannot be judged yet.
 * @param {Device} device
 * @param {string} blobB64
 * @param {(block: Block, blob: Bytes) => Promise<string | undefined>} findSigner
 * @returns {Promise<Opened | undefined>}
 */
export async function openDelivery(device, blobB64, findSigner) {
  let blob, block;
  try {
    blob = fromBase64(blobB64);
    block = parseBlock(blob);
  } catch {
    return undefined;
  }
  if (isExpired(block, device.expiryTime())) return undefined;
  const signer = belongsTo(block, (login) => isMe(device.me, login)) && (await findSigner(block, blob));
  if (!signer) return undefined;
  const kind = kindOf(block);
  if (kind !== 'message' && (kind !== 'receipt' || readByReceipt(block))) return { block, blob, signer };
  const { text, problem } = await openText(block, device.identities);
  const meaning =
    kind === 'receipt' ? { note: parseNote(text) } : { content: { ...readContent(text, block), problem } };
  return { block, blob, signer, ...meaning, unreadable: Boolean(problem) };
}
