// Erases what a timer has ended. Each record that expires has an entry in an index by time, so nothing is scanned.
// It leaves no tombstone: the time is in the signed block, and a late copy is dropped for that.

import { causeOf } from '../errors.js';
import { baseKey, isExpired } from '../protocol/block.js';
import { discardUnsent, dropEdit, removeMessage } from './apply.js';
import { addEvents, dropEvents } from './events.js';
import { unsentOf } from './jobs.js';
import { forgetBlocks } from './queue.js';
import { Key, chatWith, expiredIn, expiryOfKey, under } from './records.js';

/**
 * @import { Transaction } from '../store/store.js'
 * @import { Device } from './device.js'
 * @import { Job, MessageRecord } from './records.js'
 *
 * @typedef {{kind: 'expired', peer: string, id: string}} Expired
 */

const BATCH = 200;
// A timeout does not count the time that a computer sleeps, and the clock may be set meanwhile.
const MAX_WAIT_MS = 10_000;

/**
 * @param {Transaction} tx
 * @param {MessageRecord} message
 * @returns {Promise<Expired>}
 */
async function eraseMessage(tx, message) {
  const { peer } = message;
  const chat = await chatWith(tx, peer);
  await removeMessage(tx, chat, message);
  tx.put(Key.chat(peer), chat);
  tx.delete(Key.undelivered(peer, message));
  await dropEdit(tx, peer, baseKey(message));
  return { kind: 'expired', peer, id: baseKey(message) };
}

/**
 * Erases one batch.
 * @param {Transaction} tx
 * @param {number} nowMs
 */
async function eraseExpired(tx, nowMs) {
  /** @type {Expired[]} */
  const expired = [];
  const blocks = [];
  for (const { key, atMs } of await tx.scan(Key.expiredBy(nowMs), { limit: BATCH })) {
    tx.delete(Key.expiry(atMs, key));
    const record = await tx.get(key);
    // It may have been deleted, or replaced by a version with another time.
    if (!record || !isExpired(record, nowMs)) continue;
    if (key.startsWith('message/')) expired.push(await eraseMessage(tx, record));
    if (key.startsWith('block/')) blocks.push(key);
    // A note outlasts the messages that it names, so what it said of one that is missing is of no more use.
    for (const id of record.names ?? []) tx.delete(Key.marks(record.peer, id));
    tx.delete(key);
  }
  await forgetBlocks(tx, blocks);
  await dropEvents(tx, expired);
  await addEvents(tx, expired);
  return expired;
}

/**
 * Takes a message out of the outbox, since it has expired by the server's clock. If a version of it has been sent,
 * that stays until this device's clock agrees.
 * @param {Device} device
 * @param {Job} job
 */
export async function giveUpExpired(device, job) {
  const expired = await device.store.write(async (tx) => {
    const message = await unsentOf(tx, job);
    if (!message) return undefined;
    if (message.stored) return discardUnsent(tx, message);
    const event = await eraseMessage(tx, message);
    await addEvents(tx, [event]);
    return event;
  });
  if (expired) device.emit('expired', expired);
}

/** Erases each record at its time, with or without a connection. Every tab runs one. */
export class Eraser {
  #device;
  /** No record expires before this. */
  #nextMs = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {Device} device */
  constructor(device) {
    this.#device = device;
    const { signal } = device.life;
    device.store.addEventListener('change', (event) => this.#notice(/** @type {CustomEvent} */ (event)), { signal });
    signal.addEventListener('abort', () => clearTimeout(this.#timer));
  }

  /**
   * Runs work once all that is due has been erased. If nothing is, it begins at once.
   * @template T
   * @param {() => Promise<T>} work
   */
  after(work) {
    return this.#nextMs <= this.#device.expiryTime() ? this.catchUp().then(work) : work();
  }

  /** Erases all that is due. It touches the store only if something may be, and reports a failure as a fault. */
  async catchUp() {
    const device = this.#device;
    try {
      while (this.#nextMs <= device.expiryTime()) await device.store.lock('expiry', () => this.#eraseBatch());
    } catch (error) {
      device.emit('fault', causeOf(error));
      this.#wait(MAX_WAIT_MS);
    }
  }

  async #eraseBatch() {
    const device = this.#device;
    /** @param {Transaction} tx */
    const findNext = async (tx) => {
      const [first] = await tx.scan(under('expiry'), { limit: 1 });
      // It is set within the transaction, so the notice of any later write comes after it.
      this.#nextMs = first?.atMs ?? Infinity;
    };
    await device.store.read(findNext);
    if (this.#nextMs <= device.expiryTime()) {
      const expired = await device.store.write((tx) => eraseExpired(tx, device.expiryTime()));
      for (const event of expired) device.emit('expired', event);
    }
    this.#wait();
  }

  /** @param {CustomEvent<{keys: string[], remote: boolean}>} change */
  #notice({ detail: { keys, remote } }) {
    const device = this.#device;
    // Another tab has erased them, and this one may be showing them.
    for (const gone of remote ? expiredIn(device.me, keys, device.expiryTime()) : []) {
      device.emit('expired', { kind: 'expired', ...gone });
    }
    const nextMs = keys.reduce((least, key) => Math.min(least, expiryOfKey(key)), this.#nextMs);
    if (nextMs === this.#nextMs) return;
    this.#nextMs = nextMs;
    this.#wait();
  }

  #wait(leastMs = 0) {
    const device = this.#device;
    clearTimeout(this.#timer);
    if (this.#nextMs === Infinity || device.life.signal.aborted) return;
    const waitMs = Math.max(leastMs, Math.min(this.#nextMs - device.expiryTime(), MAX_WAIT_MS));
    this.#timer = setTimeout(() => (this.#nextMs <= device.expiryTime() ? this.catchUp() : this.#wait()), waitMs);
    // In Node, this alone keeps no program running.
    /** @type {any} */ (this.#timer).unref?.();
  }
}
