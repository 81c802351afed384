// The events that a listening program has yet to handle.

import { Key, raise, under } from './records.js';

/**
 * @import { Transaction } from '../store/store.js'
 * @import { KeyChange } from '../trust/keys.js'
 * @import { Change } from './apply.js'
 * @import { Expired } from './expiry.js'
 *
 * @typedef {{kind: 'key-changed', peer: string, id?: undefined, keyChange: KeyChange}} KeyEvent
 * @typedef {Change | Expired | KeyEvent | {kind: 'timer', peer: string, id?: undefined}} StoredEvent
 */

/** No events are kept until this is first called. @param {Transaction} tx */
export const startListening = async (tx) => tx.put(Key.listening, true);

/**
 * @param {Transaction} tx
 * @param {StoredEvent[]} events
 */
export async function addEvents(tx, events) {
  if (events.length === 0 || !(await tx.get(Key.listening))) return;
  for (const event of events) {
    const serial = await raise(tx, Key.serial);
    tx.put(Key.event(serial), { ...event, serial });
  }
}

/**
 * Forgets the events of messages that have expired.
 * @param {Transaction} tx
 * @param {Expired[]} expired
 */
export async function dropEvents(tx, expired) {
  if (expired.length === 0) return;
  const ids = new Set(expired.map(({ id }) => id));
  for (const { id, serial } of await tx.scan(under('event'))) if (ids.has(id)) tx.delete(Key.event(serial));
}

/** @param {Transaction} tx @returns {Promise<StoredEvent & {serial: number} | undefined>} */
export const firstEvent = async (tx) => (await tx.scan(under('event'), { limit: 1 }))[0];
