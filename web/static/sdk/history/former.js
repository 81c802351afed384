// What becomes of the messages that this device sent through a server that the user has left. It may have lost them,
// or died, before it could pass them on, so those in doubt go to the listed servers as whole pairs.

import { distinctServers, sameServer } from '../protocol/address.js';
import { Type } from '../protocol/block.js';
import { enqueue, enqueueAll, pagesOf, readQueue, serverState, showsRollback, updateServer } from './queue.js';
import { Key } from './records.js';

/**
 * @import { ServerInfo } from '../link/server.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Login } from './queue.js'
 * @import { BlockRecord } from './records.js'
 */

// Servers cache a record for minutes, and a forward that was tried within this time has had few retries.
const RECENT_MS = 10 * 60_000;

/**
 * A former server is given nothing. But if it has gone back in time, all is queued for it, and handOver acts on that.
 * @param {Transaction} tx
 * @param {string} clientKey
 * @param {{url: string, info: ServerInfo}} server
 * @param {Login} login
 */
export async function noteFormerLogin(tx, clientKey, { url, info }, login) {
  const known = await serverState(tx, url);
  if (!known) return;
  if (showsRollback(known, info, login, clientKey)) await enqueueAll(tx, [url], 'rollback');
  else if (known.sessionId === login.id) tx.deleteRange(Key.journalUpTo(url, login.checkpoint));
  const { identity, generation } = info;
  await updateServer(tx, url, { sessionId: login.id, clientKey, identity, generation, checkpoint: login.checkpoint });
}

/**
 * The keys of the blocks that a server has not been seen to keep.
 * @param {Transaction} tx
 * @param {string} url
 * @param {number} [leftMs] what this device wrote shortly before this, or since, counts too
 */
async function keysInDoubt(tx, url, leftMs) {
  const [pages, entries] = await Promise.all([tx.scan(Key.journalUpTo(url)), readQueue(tx, url)]);
  const keys = new Set([...pages, ...entries].flatMap(({ mode, key, keys }) => (mode === 'move' ? [] : (keys ?? key))));
  if (leftMs === undefined) return keys;
  for await (const records of pagesOf(tx, 'block')) {
    const recent = records.filter(({ wrote }) => wrote && wrote.atMs > leftMs - RECENT_MS);
    for (const record of recent) keys.add(Key.block(record.peer, { ...record, type: Type.outgoing }));
  }
  return keys;
}

/**
 * Ends the queue and the journal of a server that is no longer listed.
 * @param {Transaction} tx
 * @param {string} former
 * @param {string[]} listed
 * @param {number} [leftMs] when the user left it, if it cannot be asked what it has yet to pass on
 */
export async function handOver(tx, former, listed, leftMs) {
  const keys = [];
  for (const key of await keysInDoubt(tx, former, leftMs)) {
    /** @type {BlockRecord | undefined} */
    const record = await tx.get(key);
    if (record?.type !== Type.outgoing || !record.wrote?.servers.some((url) => sameServer(url, former))) continue;
    // The listed servers are now to have the whole pair, and not just the user's own copy.
    const servers = distinctServers([...record.wrote.servers, ...listed]);
    tx.put(key, { ...record, wrote: { ...record.wrote, servers } });
    keys.push(key);
  }
  for (const server of listed) await enqueue(tx, server, keys, { mode: 'rollback' });
  for (const range of [Key.queue(former), Key.journalUpTo(former)]) tx.deleteRange(range);
}
