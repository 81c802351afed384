// Makes it cheap to apply many blocks in one transaction. In a browser each read or write is a round trip to another
// process, and most reads of a backlog ask for records that are not there.

import { Key, between, peerOf } from './records.js';

/**
 * @import { MessageId } from '../protocol/block.js'
 * @import { Range, Transaction } from '../store/store.js'
 * @import { Me } from './records.js'
 *
 * @typedef {{range: Range, nonces: Set<number>}} Span The nonces are those of all the records in the range.
 */

// What is looked for when a block is applied.
const KINDS = ['block', 'message', 'marks', 'tombstone'];
const CHATS = Key.chat('');

/**
 * @param {Transaction} tx
 * @param {Me} me
 * @param {MessageId[]} blocks
 * @returns {Promise<Map<string, Span>>} by kind and peer, what is stored between the blocks' first time and their last
 */
async function readSpans(tx, me, blocks) {
  /** @type {Map<string, number[]>} */
  const times = new Map();
  for (const block of blocks) {
    const peer = peerOf(me, block);
    if (!times.get(peer)?.push(block.timeMs)) times.set(peer, [block.timeMs]);
  }
  /** @type {Map<string, Span>} */
  const spans = new Map();
  /**
   * @param {string} kind
   * @param {string} peer
   * @param {number[]} all
   */
  const survey = async (kind, peer, all) => {
    const range = between(kind, peer, Math.min(...all), Math.max(...all));
    const found = await tx.scan(range, { limit: all.length });
    const nonces = new Set(found.map(({ nonce }) => nonce));
    // There may be more than were read. Marks that a release stored have no nonce.
    if (found.length < all.length && !nonces.has(undefined)) spans.set(`${kind}/${peer}`, { range, nonces });
  };
  // For a lone block, asking takes as long as it saves.
  const busy = [...times].filter(([, all]) => all.length > 1);
  await Promise.all(busy.flatMap(([peer, all]) => KINDS.map((kind) => survey(kind, peer, all))));
  return spans;
}

/**
 * Runs work that applies these blocks. Its transaction knows what is missing without asking, and writes each chat
 * once, at the end. So work must reach chats only by get and put.
 * @template T
 * @param {Transaction} tx
 * @param {Me} me
 * @param {MessageId[]} blocks
 * @param {(tx: Transaction) => Promise<T>} work
 */
export async function inBatch(tx, me, blocks, work) {
  const spans = await readSpans(tx, me, blocks);
  /** @type {Set<string>} */
  const written = new Set();
  /** @type {Map<string, unknown>} */
  const chats = new Map();
  /** @param {string} key */
  const isMissing = (key) => {
    const [kind, peer, , , nonce] = key.split('/');
    const span = spans.get(`${kind}/${peer}`);
    if (!span || key < span.range[0] || key >= span.range[1]) return false;
    return !span.nonces.has(Number(nonce)) && !written.has(key);
  };
  const result = await work({
    ...tx,
    async get(key) {
      if (chats.has(key)) return structuredClone(chats.get(key));
      return isMissing(key) ? undefined : tx.get(key);
    },
    put(key, value) {
      written.add(key);
      if (key.startsWith(CHATS)) chats.set(key, structuredClone(value));
      else tx.put(key, value);
    },
  });
  for (const [key, chat] of chats) tx.put(key, chat);
  return result;
}
