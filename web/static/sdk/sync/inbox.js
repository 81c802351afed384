// Checks what one connection delivers, stores it, and only then acknowledges it.
// Whatever is left here when the connection ends is unacknowledged, so the next one brings it again.

import { ShineError, causeOf } from '../errors.js';
import { applyBlock } from '../history/apply.js';
import { Key, isMe, raise } from '../history/records.js';
import { fromPlaintext } from '../protocol/attachments.js';
import { Type, belongsTo, kindOf, parseBlock, readByReceipt } from '../protocol/block.js';
import { openBody } from '../protocol/body.js';
import { fromBase64 } from '../protocol/bytes.js';
import { parseNote } from '../protocol/notes.js';
import { Task } from '../retry.js';

/**
 * @import { Contacts } from '../account/contacts.js'
 * @import { Device } from '../account/device.js'
 * @import { Change, Opened } from '../history/apply.js'
 * @import { Server } from '../net/server.js'
 * @import { Block, Version } from '../protocol/block.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Identity } from '../protocol/keys.js'
 *
 * @typedef {Version & {messageKey: string}} Ack
 * @typedef {Ack & {blobB64: string, backlog: boolean}} Delivery
 */

// The most that one AckSessionDelivery takes.
const BATCH = 100;
const PARALLEL_ACKS = 8;
// While a long backlog pours in, each step of storing waits behind it. Batches start small, so that the first messages show soon.
const FIRST_BATCH = 5;

/** Decrypts with the present key or a retired one. @param {Block} block @param {Bytes} blob @param {Identity[]} identities @returns {Promise<Opened>} */
async function openBlock(block, blob, identities) {
  const kind = kindOf(block);
  if (kind !== 'message' && (kind !== 'receipt' || readByReceipt(block))) return { block, blob };
  let opened = await openBody(block.body, identities[0], block);
  for (const identity of identities.slice(1)) {
    if (opened.problem === 'undecryptable') opened = await openBody(block.body, identity, block);
  }
  const { text, problem } = opened;
  if (kind === 'receipt') return { block, blob, note: parseNote(text), unreadable: Boolean(problem) };
  return { block, blob, content: { ...fromPlaintext(text, block), problem }, unreadable: Boolean(problem) };
}

export class Inbox {
  /** How many blocks of the backlog have been stored. */
  received = 0;
  #device;
  #contacts;
  #server;
  #isOpen = false;
  #backlogsDue = 1;
  /** @type {Delivery[]} */
  #queue = [];
  /** @type {Map<string, Delivery>} blocks whose signer's key cannot be had, or is in doubt */
  #postponed = new Map();
  /** @type {Ack[]} */
  #acks = [];
  #checkpoint = { stored: 0, told: 0, toldMs: -Infinity };
  #resending = false;
  #storing;
  #retrying;
  #acking;

  /** @param {Device} device @param {Contacts} contacts @param {Server} server */
  constructor(device, contacts, server) {
    this.#device = device;
    this.#contacts = contacts;
    this.#server = server;
    const { ended } = server.socket;
    this.#storing = new Task(() => this.#storeQueue(), ended);
    this.#retrying = new Task(() => this.#storePostponed(), ended);
    this.#acking = new Task(() => this.#sendAcks(), ended);
    ended.addEventListener('abort', () => device.emit('status'));
  }

  /** Begins to store. @param {number} checkpoint the session's; a store that has not reached it is an old copy, and lacks blocks that were acknowledged */
  async open(checkpoint) {
    const { store } = this.#device;
    if (checkpoint > ((await store.get(Key.checkpoint)) ?? 0)) {
      await store.write(async (tx) => {
        tx.put(Key.resend, true);
        tx.put(Key.checkpoint, Math.max(checkpoint, (await tx.get(Key.checkpoint)) ?? 0));
      });
    }
    this.#resending = this.#server.offers('history') && Boolean(await store.get(Key.resend));
    this.#isOpen = true;
    this.#storing.wake();
  }

  /** @param {Delivery} delivery */
  add(delivery) {
    this.#queue.push(delivery);
    if (this.#isOpen) this.#storing.wake();
  }

  endBacklog() {
    this.#backlogsDue--;
    if (this.#isOpen) this.#storing.wake();
  }

  get caughtUp() {
    return this.#backlogsDue <= 0 && !this.#resending && !this.#queue[0]?.backlog;
  }

  /** Resolves when everything is stored and acknowledged, but for what is postponed. */
  settled() {
    return this.#device.until(() => {
      if (!this.#server.socket.isOpen) throw new ShineError('OFFLINE', { details: { server: this.#server.url } });
      return (this.caughtUp && this.#queue.length === 0 && !this.#owesAcks) || undefined;
    });
  }

  /** Tells the server the checkpoint now. It resolves when all acks have been answered, or have failed once. */
  flushAcks() {
    this.#checkpoint.toldMs = -Infinity;
    this.#acking.wake();
    return this.#acking.idle();
  }

  /** Tries the postponed blocks now. */
  retry() {
    this.#retrying.wake();
  }

  /** Notes how far the store has come. @param {number} checkpoint @param {Ack[]} [acks] */
  acknowledge(checkpoint, acks = []) {
    this.#acks.push(...acks);
    if (this.#server.offers('history')) this.#checkpoint.stored = Math.max(this.#checkpoint.stored, checkpoint);
    this.#acking.wake();
  }

  /** A checkpoint costs the server a write, so after a connection's first it goes about once for each ping. */
  get #owesCheckpoint() {
    const { stored, told, toldMs } = this.#checkpoint;
    return told < stored && performance.now() - toldMs >= this.#server.pingIntervalMs;
  }

  get #owesAcks() {
    return this.#acks.length > 0 || this.#owesCheckpoint;
  }

  async #sendAcks() {
    while (this.#owesAcks) {
      const checkpoint = this.#owesCheckpoint ? this.#checkpoint.stored : undefined;
      const due = this.#acks.slice(0, BATCH * PARALLEL_ACKS);
      const batches = Array.from({ length: Math.ceil(due.length / BATCH) || 1 }, (_, i) => due.slice(i * BATCH, (i + 1) * BATCH));
      await Promise.all(batches.map((acks) => this.#server.request('AckSessionDelivery', { acks, checkpoint })));
      this.#acks.splice(0, due.length);
      if (checkpoint) Object.assign(this.#checkpoint, { told: checkpoint, toldMs: performance.now() });
    }
    this.#device.emit('status');
  }

  async #storeQueue() {
    while (this.#queue.length > 0 && this.#server.socket.isOpen) {
      const batch = this.#queue.slice(0, this.#queue[0].backlog ? Math.min(FIRST_BATCH + this.received, BATCH) : BATCH);
      const waiting = await this.#store(batch);
      this.#queue.splice(0, batch.length);
      for (const delivery of waiting) this.#postponed.set(delivery.blobB64, delivery);
      if (waiting.length > 0) this.retry();
      this.#device.emit('status');
    }
    // Asking only after the first backlog keeps the ends of the two apart.
    if (this.#resending && this.#backlogsDue <= 0 && this.#queue.length === 0) await this.#askForHistory();
    this.#device.emit('status');
  }

  async #askForHistory() {
    await this.flushAcks();
    this.#backlogsDue = 1;
    await this.#server.request('ResendHistory').catch((error) => {
      this.#backlogsDue = 0;
      throw error;
    });
    this.#resending = false;
    await this.#device.store.write(async (tx) => tx.delete(Key.resend));
  }

  async #storePostponed() {
    const deliveries = [...this.#postponed.values()];
    for (let start = 0; start < deliveries.length; start += BATCH) {
      const batch = deliveries.slice(start, start + BATCH);
      const waiting = await this.#store(batch);
      for (const delivery of batch) if (!waiting.includes(delivery)) this.#postponed.delete(delivery.blobB64);
    }
    if (this.#postponed.size > 0) throw new ShineError('CATCHING_UP');
  }

  /**
   * Trusts nothing in an event but its block, and that only once its signature holds. It throws if the block cannot be judged yet.
   * @param {Delivery} delivery @param {(block: Block, blob: Bytes) => Promise<boolean>} isGenuine @returns {Promise<Opened | undefined>} nothing if it is rejected
   */
  async #check({ blobB64 }, isGenuine) {
    const { me, identities } = this.#device;
    let blob, block;
    try {
      blob = fromBase64(blobB64);
      block = parseBlock(blob);
    } catch {
      return undefined;
    }
    return belongsTo(block, (login) => isMe(me, login)) && (await isGenuine(block, blob)) ? openBlock(block, blob, identities) : undefined;
  }

  /** @param {Delivery[]} batch @returns {Promise<Delivery[]>} those that cannot be judged yet */
  async #store(batch) {
    const isGenuine = this.#contacts.signatureCheck(this.#server);
    const results = await Promise.allSettled(batch.map((delivery) => this.#check(delivery, isGenuine)));
    const judged = results.flatMap((result, i) => (result.status === 'fulfilled' ? [{ delivery: batch[i], opened: result.value }] : []));
    if (judged.length > 0) await this.#commit(judged);
    return batch.filter((_, i) => results[i].status === 'rejected');
  }

  /** @param {{delivery: Delivery, opened?: Opened}[]} judged */
  async #commit(judged) {
    const device = this.#device;
    /** @type {Change[]} */
    const live = [];
    const committed = device.store.write(async (tx) => {
      const listening = await tx.get(Key.listening);
      for (const { delivery, opened } of judged) {
        const change = opened && (await applyBlock(tx, device.me, opened));
        const serial = change && listening && (await raise(tx, Key.serial));
        if (serial) tx.put(Key.event(serial), { ...change, serial });
        if (change?.kind === 'message' && opened?.block.type === Type.incoming && !delivery.backlog) live.push(change);
      }
      return raise(tx, Key.checkpoint);
    });
    const checkpoint = await committed.catch((error) => {
      device.emit('fault', causeOf(error));
      throw error;
    });
    this.received += judged.filter(({ delivery }) => delivery.backlog).length;
    this.acknowledge(checkpoint, judged.map(({ delivery: { messageKey, revisionTimeMs, reencryptedAtMs } }) => ({ messageKey, revisionTimeMs, reencryptedAtMs })));
    for (const change of live) device.emit('message', change);
  }
}
