// Brings the records of any kind of store up to the present format. To change what is stored, add a step here, and
// raise the version of each durable store, so that older code refuses it.

import { ShineError } from '../errors.js';
import { setFact } from './facts.js';
import { updateServer } from './queue.js';
import { Key, under } from './records.js';

/** @import { Transaction } from '../store/store.js' */

/**
 * Format 2 has account state, the state of each server, and a record for each undelivered block.
 * @param {Transaction} tx
 */
async function addAccountState(tx) {
  const { dropped, ...account } = await tx.get(Key.account);
  const former = dropped.map((/** @type {{server: string}} */ { server }) => ({ server, sinceMs: Date.now() }));
  tx.put(Key.account, { ...account, former, roundMs: Date.now() });
  // A move that was under way carries the whole history at its first login.
  for (const [url, { id }] of Object.entries(account.sessions)) {
    await updateServer(tx, url, { sessionId: id, checkpoint: 0, left: former.length > 0 });
  }

  // The time 1 loses to anything that a device says later.
  for (const { peer, blocked, accepted } of await tx.scan(under('chat'))) {
    if (blocked) await setFact(tx, { kind: 'blocked', name: peer, value: '1', timeMs: 1 });
    if (accepted) await setFact(tx, { kind: 'accepted', name: peer, value: '1', timeMs: 1 });
  }
  for (const { peer, blocked } of await tx.scan(under('blocking'))) {
    await setFact(tx, { kind: 'blocked', name: peer, value: blocked ? '1' : '', timeMs: 2 });
  }
  for (const kind of ['blocking', 'blocklist']) tx.deleteRange(under(kind));
  for (const { peer, clientKey } of await tx.scan(under('contact'))) {
    if (peer !== account.login.toLowerCase())
      await setFact(tx, { kind: 'key', name: peer, value: clientKey, timeMs: 1 });
  }

  for (const entry of (await tx.get('undelivered')) ?? []) {
    tx.put(Key.undelivered(entry.peer, entry), { ...entry, at: account.info?.url ?? account.server });
  }
  tx.delete('undelivered');
  for (const { read, ...job } of await tx.scan(under('notes'))) {
    if (job.kind === 'receipt') tx.put(job.slot, { ...job, kind: 'note', note: { read: [[read.timeMs, read.nonce]] } });
  }
}

const STEPS = [addAccountState];

export const FORMAT = STEPS.length + 1;

/** It changes nothing in a store that holds no account. @param {Transaction} tx */
export async function upgrade(tx) {
  const [account, format = 1] = await Promise.all([tx.get(Key.account), tx.get(Key.format)]);
  if (format > FORMAT) throw new ShineError('NEWER_DATA');
  if (!account || format === FORMAT) return;
  for (const step of STEPS.slice(format - 1)) await step(tx);
  tx.put(Key.format, FORMAT);
}
