// Marks what another server did not take, and signs again what it refused for being under a replaced key.

import { ShineError } from '../errors.js';
import { mark } from '../history/apply.js';
import { Key, addJob, chatWith, peerOf } from '../history/records.js';
import { sendAgain } from '../history/writing.js';
import { idOf, kindOf, parseKey, verifyBlock } from '../protocol/block.js';

/**
 * @import { Device } from '../account/device.js'
 * @import { Cause } from '../errors.js'
 * @import { Server } from '../net/server.js'
 * @import { Header } from '../protocol/block.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Session } from './session.js'
 *
 * @typedef {Header & {peer: string, deletion: boolean, cause: Cause}} Undelivered
 */

const MAX_PAGES = 100;

/** @param {Undelivered} entry where its block is kept */
function keyOf(entry) {
  if (!entry.deletion) return Key.block(entry.peer, { ...entry, type: 2 });
  return kindOf(entry) === 'boundary' ? Key.boundary(entry.peer) : Key.tombstone(entry.peer, entry);
}

/** @param {Transaction} tx @param {Undelivered} entry @param {number} nowMs */
export async function submitAgain(tx, entry, nowMs) {
  const { peer } = entry;
  if (entry.deletion) return addJob(tx, 'deletions', { kind: kindOf(entry) === 'boundary' ? 'clear' : 'delete', peer, ...idOf(entry), revisionTimeMs: nowMs });
  const message = await tx.get(Key.message(peer, entry));
  return message && !message.unsent && !message.stored.problem && sendAgain(tx, message, nowMs);
}

/** @param {Server} server @returns {Promise<{messages: {messageKey: string, server: string, error: string}[], pending: number}>} */
async function fetchList(server) {
  const pages = [await server.request('ListUndelivered')];
  while (pages.length < MAX_PAGES && pages[0].next) pages.unshift(await server.request('ListUndelivered', { after: pages[0].next }));
  return { messages: pages.flatMap((page) => page.messages ?? []), pending: pages[pages.length - 1].pending ?? 0 };
}

/** It throws, so as to be run again, while the list may be about to change. @param {Device} device @param {Session} session */
export async function syncUndelivered(device, session) {
  const { store, me, identity } = device;
  const { server, inbox } = session.connection ?? {};
  if (!server?.offers('undelivered')) return;
  const { messages, pending } = await fetchList(server);
  /** @type {Undelivered[]} */
  const entries = messages.map(({ messageKey, server, error }) => {
    const header = { ...parseKey(messageKey), type: Number(messageKey.split('|')[4]) };
    return { ...header, peer: peerOf(me, header), deletion: kindOf(header) !== 'message', cause: { code: error, details: { server } } };
  });
  /** @type {Undelivered[]} */
  const outdated = [];
  for (const entry of entries.filter(({ cause }) => cause.code === 'BAD_SIGNATURE')) {
    const { blob } = (await store.get(keyOf(entry))) ?? {};
    if (blob && !(await verifyBlock(blob, identity.publicKey))) outdated.push(entry);
  }

  await store.write(async (tx) => {
    /** @type {Undelivered[]} */
    const before = (await tx.get(Key.undelivered)) ?? [];
    if (before.length + entries.length === 0) return;
    for (const entry of [...before, ...entries]) {
      const cause = entries.includes(entry) ? entry.cause : undefined;
      if (!entry.deletion) await mark(tx, await chatWith(tx, entry.peer), entry, (marks) => (marks.undelivered = cause));
    }
    for (const entry of outdated) await submitAgain(tx, entry, server.now());
    tx.put(Key.undelivered, entries);
  });
  // Forwards under a key that was just replaced are yet to be refused, and a new device has yet to store what it must sign again.
  const unsettled = pending > 0 && (entries.length > 0 || device.identities.length > 1);
  if (unsettled || outdated.length > 0 || (entries.length > 0 && !inbox?.caughtUp)) throw new ShineError('CATCHING_UP');
}
