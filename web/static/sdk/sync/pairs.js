// The two copies of a message, a note or a receipt: one for each user.

import { applyBlock } from '../history/apply.js';
import { Key, isMe, raise } from '../history/records.js';
import { newBlock } from '../protocol/block.js';
import { sealBody } from '../protocol/body.js';
import { toBase64, utf8 } from '../protocol/bytes.js';

/**
 * @import { Device } from '../account/device.js'
 * @import { Opened } from '../history/apply.js'
 * @import { Block, Header } from '../protocol/block.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Connection } from './session.js'
 */

/**
 * @param {Header & Partial<Block>} incoming the fields of the incoming copy @param {string} plaintext
 * @param {Bytes} recipientKey @param {Bytes} ownKey both X25519 @returns {Promise<Block[]>} the incoming copy and the outgoing one
 */
export const sealPair = (incoming, plaintext, recipientKey, ownKey) =>
  Promise.all(
    [recipientKey, ownKey].map(async (key, i) => {
      const block = newBlock({ ...incoming, type: incoming.type + i });
      return { ...block, body: await sealBody(utf8(plaintext), key, block) };
    }),
  );

/**
 * Submits a pair, and stores this user's copies. The server is asked not to send them back.
 * @param {Device} device @param {Connection} connection @param {Block[]} blocks @param {Pick<Opened, 'content' | 'note'>} meaning
 * @param {(tx: Transaction, reply: {outcome: string, boundaryMs?: number}) => Promise<unknown>} finish it runs in the same transaction
 */
export async function submitPair(device, { server, inbox }, blocks, meaning, finish) {
  const blobs = await Promise.all(blocks.map((block) => device.sign(block)));
  const [incomingBlobB64, outgoingBlobB64] = blobs.map(toBase64);
  const reply = await server.request('SendMessagePair', { incomingBlobB64, outgoingBlobB64, echo: false });
  const checkpoint = await device.store.write(async (tx) => {
    if (reply.outcome === 'applied' || reply.outcome === 'duplicate') {
      for (const i of isMe(device.me, blocks[0].to) ? [0, 1] : [1]) await applyBlock(tx, device.me, { block: blocks[i], blob: blobs[i], ...meaning });
    }
    await finish(tx, reply);
    return raise(tx, Key.checkpoint);
  });
  inbox.acknowledge(checkpoint);
}
