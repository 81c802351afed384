// The one way to hand a server what this user has signed: a pair, or a deletion.

import { applyBlock } from '../history/apply.js';
import { enqueueElsewhere, forgetLeft, journal, noteArrivals } from '../history/queue.js';
import { isMe } from '../history/records.js';
import { kindOf, newBlock } from '../protocol/block.js';
import { sealBody } from '../protocol/body.js';
import { fromBase64, toBase64, utf8 } from '../protocol/bytes.js';
import { encryptionKeyOf } from '../protocol/keys.js';

/**
 * @import { Opened } from '../history/apply.js'
 * @import { Device } from '../history/device.js'
 * @import { Connection } from '../link/session.js'
 * @import { Block, Header } from '../protocol/block.js'
 * @import { Transaction } from '../store/store.js'
 *
 * @typedef {Pick<Connection, 'server'> & Partial<Connection>} Route A suspended user has no login, and so no inbox.
 * @typedef {{outcome: string, boundaryMs?: number}} Reply
 */

/**
 * @param {Device} device
 * @param {Header & Partial<Block>} incoming the fields of the incoming copy
 * @param {string} plaintext
 * @param {string} recipientKey as servers spell it
 * @returns {Promise<Block[]>} the incoming copy and the outgoing one
 */
export const sealPair = ({ identity }, incoming, plaintext, recipientKey) =>
  Promise.all(
    [encryptionKeyOf(fromBase64(recipientKey)), identity.encryptionKey].map(async (key, i) => {
      const block = newBlock({ ...incoming, type: incoming.type + i });
      return { ...block, body: await sealBody(utf8(plaintext), key, block) };
    }),
  );

/**
 * @param {Block} block
 * @param {string[]} blobs in base64
 * @returns {[op: string, payload: object]}
 */
function requestFor(block, [first, second]) {
  if (second) return ['SendMessagePair', { incomingBlobB64: first, outgoingBlobB64: second }];
  return [kindOf(block) === 'boundary' ? 'DeleteConversation' : 'DeleteMessage', { blobB64: first }];
}

/**
 * Signs and submits blocks, and stores this user's copies. The server is asked not to send them back.
 * @param {Device} device
 * @param {Route} route
 * @param {Block[]} blocks a pair, or one deletion
 * @param {Pick<Opened, 'content' | 'note'> & {sealedTo?: string}} [meaning]
 * @param {(tx: Transaction, reply: Reply) => Promise<unknown>} [finish] it runs in the same transaction
 */
export async function submit(device, { server, inbox }, blocks, meaning = {}, finish = async () => {}) {
  const { me, clientKey } = device;
  const blobs = await Promise.all(blocks.map((block) => device.sign(block)));
  const [op, payload] = requestFor(blocks[0], blobs.map(toBase64));
  const reply = await server.request(op, { ...payload, echo: false });
  const taken = blocks.length === 1 || ['applied', 'duplicate'].includes(reply.outcome);
  const wrote = device.writing(meaning.sealedTo);
  const checkpoint = await device.store.write(async (tx) => {
    const keys = [];
    for (const [i, block] of blocks.entries()) {
      const isOwnCopy = i === blocks.length - 1 || isMe(me, block.to);
      const opened = { block, blob: blobs[i], ...meaning, signer: clientKey, wrote };
      const { key } = taken && isOwnCopy ? await applyBlock(tx, me, opened, clientKey) : {};
      if (key) keys.push(key);
    }
    await finish(tx, reply);
    for (const key of reply.outcome === 'applied' || blocks.length === 1 ? keys : []) {
      await forgetLeft(tx, server.url, key);
    }
    await noteArrivals(tx, server.url, keys);
    // Another server may take the pair and lose it. The user's own copy being there then proves nothing.
    await enqueueElsewhere(tx, device, server.url, keys, 'rollback');
    return journal(tx, server.url, server.info.plain ? [] : keys);
  });
  inbox?.acknowledge(checkpoint, 1);
  if (reply.waitsHere) device.emit('waits-here', { login: blocks[0].to, server: server.url });
}
