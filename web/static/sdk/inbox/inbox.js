// Checks what one connection delivers, stores it, and only then acknowledges it.
// Whatever is left here when the connection ends is unacknowledged, so the next one brings it again.

import { ShineError, causeOf } from '../errors.js';
import { applyBlock } from '../history/apply.js';
import { inBatch } from '../history/batch.js';
import { addEvents } from '../history/events.js';
import { endFirstSync } from '../history/facts.js';
import { noteFormerLogin } from '../history/former.js';
import {
  confirmCheckpoint,
  enqueueElsewhere,
  enqueueWhole,
  forgetLeft,
  journal,
  noteArrivals,
  noteLogin,
  serverState,
} from '../history/queue.js';
import { Key } from '../history/records.js';
import { Type } from '../protocol/block.js';
import { Task, sleep } from '../retry.js';
import { openDelivery } from './open.js';

/**
 * @import { Contacts } from '../trust/contacts.js'
 * @import { Device } from '../history/device.js'
 * @import { Change, Opened } from '../history/apply.js'
 * @import { Server } from '../link/server.js'
 * @import { Version } from '../protocol/block.js'
 * @import { Transaction } from '../store/store.js'
 *
 * @typedef {Version & {messageKey: string}} Ack
 * @typedef {Ack & {blobB64: string, backlog: boolean, paired?: boolean}} Delivery
 */

// The most that one AckSessionDelivery takes.
const BATCH = 100;
const PARALLEL_ACKS = 8;
// How long an ack that gets no reply may still be reported lost, and may be overtaken by the end of its connection.
const DOUBT_MS = 30_000;
const UNDER_WAY_MS = 2000;
// While a long backlog pours in, each step of storing waits behind it. Batches start small, so that the first messages
// show soon.
const FIRST_BATCH = 5;
// Each commit waits for the disk and has the screen drawn again, and a larger one would hold up the page.
const LARGEST_BATCH = 400;
// How long a backlog's first blocks may wait for the rest, and how often they look.
const LINGER_MS = 2000;
const LINGER_STEP_MS = 20;

export class Inbox {
  /** How many blocks of the backlog have been stored. */
  received = 0;
  #device;
  #contacts;
  #server;
  #keyServer;
  #isFormer;
  /** The checkpoint that the server had confirmed before this login began. */
  #confirmed = 0;
  #sessionId = '';
  #isOpen = false;
  #backlogsDue = 1;
  /** @type {Delivery[]} */
  #queue = [];
  /** @type {Map<string, Delivery>} blocks whose signer's key cannot be had, or is in doubt */
  #postponed = new Map();
  /** @type {Ack[]} */
  #acks = [];
  /** @type {{ack: Ack, sentMs: number}[]} the recent acks that wanted no reply */
  #unanswered = [];
  #wantsReplies = false;
  #checkpoint = { stored: 0, told: 0, toldMs: -Infinity, untoldBlocks: 0 };
  #resending = false;
  #wasCaughtUp = false;
  #storing;
  #retrying;
  #acking;

  /**
   * Inbox.before makes one.
   * @param {Device} device
   * @param {Contacts} contacts
   * @param {Server} server
   * @param {Server} keyServer
   */
  constructor(device, contacts, server, keyServer) {
    this.#device = device;
    this.#contacts = contacts;
    this.#server = server;
    this.#keyServer = keyServer;
    this.#isFormer = !device.lists(server.url);
    const { ended } = server.socket;
    this.#storing = new Task(() => this.#storeQueue(), ended);
    this.#retrying = new Task(() => this.#storePostponed(), ended);
    this.#acking = new Task(() => this.#sendAcks(), ended);
    ended.addEventListener('abort', () => device.emit('status'));
    server.socket.onDoubt = () => {
      this.#wantsReplies = true;
      this.#repeatAcks(DOUBT_MS);
    };
  }

  /**
   * The inbox for a login that is about to begin.
   * @param {Device} device
   * @param {Contacts} contacts
   * @param {Server} server
   * @param {Server} [listed] a listed server, which is asked for keys in place of a former one
   */
  static async before(device, contacts, server, listed = server) {
    const inbox = new Inbox(device, contacts, server, device.lists(server.url) ? server : listed);
    // Read after the login, it could be one that another tab has had confirmed since.
    inbox.#confirmed = (await device.store.read((tx) => serverState(tx, server.url)))?.checkpoint ?? 0;
    return inbox;
  }

  /**
   * Begins to store, once it has noted what the server or this store has lost.
   * @param {{id: string, checkpoint: number}} login
   */
  async open({ id, checkpoint }) {
    const device = this.#device;
    this.#sessionId = id;
    const login = { id, checkpoint, confirmed: this.#confirmed };
    if (this.#isFormer && !this.#server.info.plain) {
      await device.store.write((tx) => noteFormerLogin(tx, device.clientKey, this.#server, login));
    }
    if (!this.#isFormer && !this.#server.info.plain) {
      await device.store.write(async (tx) => {
        await noteLogin(tx, device, this.#server, login);
        // A store that has not reached the session's checkpoint is an old copy, and lacks blocks that were
        // acknowledged.
        if (checkpoint <= ((await tx.get(Key.checkpoint)) ?? 0)) return;
        tx.put(Key.resend, true);
        tx.put(Key.checkpoint, checkpoint);
      });
    }
    await this.resendIfDue();
    this.#isOpen = true;
    this.#storing.wake();
  }

  /** Has the server send the whole history again, if the store says that it needs that. */
  async resendIfDue() {
    if (this.#isFormer || this.#server.info.plain || !(await this.#device.store.get(Key.resend))) return;
    this.#resending = true;
    if (this.#isOpen) this.#storing.wake();
  }

  /** How many blocks wait for their signer's key. */
  get held() {
    return this.#postponed.size;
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
    this.#repeatAcks(UNDER_WAY_MS);
    return this.#acking.idle();
  }

  /** @param {number} ageMs */
  #unansweredUpTo(ageMs) {
    return this.#unanswered.filter(({ sentMs }) => performance.now() - sentMs <= ageMs);
  }

  /**
   * Sends the unanswered acks up to an age again.
   * @param {number} ageMs
   */
  #repeatAcks(ageMs) {
    const repeated = this.#unansweredUpTo(ageMs);
    this.#unanswered = this.#unanswered.filter((one) => !repeated.includes(one));
    this.#acks.push(...repeated.map(({ ack }) => ack));
    this.#acking.wake();
  }

  /** Tries the postponed blocks now. It resolves when they have been tried. */
  retry() {
    this.#retrying.wake();
    return this.#retrying.idle();
  }

  /**
   * Notes how far the store has come.
   * @param {number} checkpoint
   * @param {number} blocks how many it was raised for
   * @param {Ack[]} [acks]
   */
  acknowledge(checkpoint, blocks, acks = []) {
    this.#acks.push(...acks);
    if (!this.#server.info.plain) this.#checkpoint.stored = Math.max(this.#checkpoint.stored, checkpoint);
    this.#checkpoint.untoldBlocks += blocks;
    this.#acking.wake();
  }

  /**
   * A checkpoint costs the server a write, so after a connection's first it goes once for each ping or batch of blocks.
   */
  get #owesCheckpoint() {
    const { stored, told, toldMs, untoldBlocks } = this.#checkpoint;
    return told < stored && (untoldBlocks >= BATCH || performance.now() - toldMs >= this.#server.pingIntervalMs);
  }

  get #owesAcks() {
    return this.#acks.length > 0 || this.#owesCheckpoint;
  }

  /** A server that bills requests bills replies too. A lone ack needs none while a checkpoint is held back. */
  get #needsNoReply() {
    const isHeldBack = this.#checkpoint.told < this.#checkpoint.stored && !this.#owesCheckpoint;
    return this.#server.billsRequests && this.#acks.length === 1 && isHeldBack && !this.#wantsReplies;
  }

  async #sendAcks() {
    while (this.#owesAcks) {
      if (this.#needsNoReply) {
        this.#server.socket.tell('AckSessionDelivery', { acks: this.#acks, reply: false });
        this.#unanswered = [...this.#unansweredUpTo(DOUBT_MS), { ack: this.#acks[0], sentMs: performance.now() }];
        this.#acks = [];
        continue;
      }
      const checkpoint = this.#owesCheckpoint ? this.#checkpoint.stored : undefined;
      const due = this.#acks.slice(0, BATCH * PARALLEL_ACKS);
      const batches = Array.from({ length: Math.ceil(due.length / BATCH) || 1 }, (_, i) =>
        due.slice(i * BATCH, (i + 1) * BATCH),
      );
      await Promise.all(batches.map((acks) => this.#server.request('AckSessionDelivery', { acks, checkpoint })));
      this.#acks.splice(0, due.length);
      if (!checkpoint) continue;
      await this.#device.store.write((tx) =>
        confirmCheckpoint(tx, this.#server.url, { id: this.#sessionId, checkpoint }),
      );
      Object.assign(this.#checkpoint, { told: checkpoint, toldMs: performance.now(), untoldBlocks: 0 });
    }
    this.#device.emit('status');
  }

  async #storeQueue() {
    while (this.#queue.length > 0 && this.#server.socket.isOpen) {
      const size = this.#queue[0].backlog ? await this.#gatherBacklog() : BATCH;
      const batch = this.#queue.slice(0, size);
      const waiting = await this.#store(batch);
      this.#queue.splice(0, batch.length);
      for (const delivery of waiting) this.#postponed.set(delivery.blobB64, delivery);
      if (waiting.length > 0) this.retry();
      this.#device.emit('status');
    }
    // Asking only after the first backlog keeps the ends of the two apart.
    if (this.#resending && this.#backlogsDue <= 0 && this.#queue.length === 0) await this.#askForHistory();
    if (this.caughtUp && !this.#wasCaughtUp) {
      await this.#device.store.write((tx) => endFirstSync(tx, this.#server.now()));
      this.#wasCaughtUp = true;
    }
    this.#device.emit('status');
  }

  /**
   * The Lambda stack posts a backlog's blocks side by side, and so out of order. For a program that listens for events,
   * this waits for the rest, since each batch is put in order.
   * @returns {Promise<number>} how many to store at once
   */
  async #gatherBacklog() {
    const isListening = this.#server.billsRequests && (await this.#device.store.get(Key.listening));
    if (!isListening) return Math.min(FIRST_BATCH + this.received, LARGEST_BATCH);
    const endMs = performance.now() + LINGER_MS;
    const isComing = () => this.#backlogsDue > 0 && this.#queue.length < LARGEST_BATCH && this.#server.socket.isOpen;
    while (isComing() && performance.now() < endMs) await sleep(LINGER_STEP_MS);
    return LARGEST_BATCH;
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

  /** @param {Delivery[]} batch @returns {Promise<Delivery[]>} those that cannot be judged yet */
  async #store(batch) {
    const findSigner = this.#contacts.signatureCheck(this.#keyServer);
    const results = await Promise.allSettled(
      batch.map(({ blobB64 }) => openDelivery(this.#device, blobB64, findSigner)),
    );
    const judged = results.flatMap((result, i) =>
      result.status === 'fulfilled' ? [{ delivery: batch[i], opened: result.value }] : [],
    );
    judged.sort((a, b) => (a.opened?.block.timeMs ?? 0) - (b.opened?.block.timeMs ?? 0));
    if (judged.length > 0) await this.#commit(judged);
    return batch.filter((_, i) => results[i].status === 'rejected');
  }

  /** @param {{delivery: Delivery, opened?: Opened}[]} judged */
  async #commit(judged) {
    const device = this.#device;
    const { url, info } = this.#server;
    /** @type {Change[]} */
    const live = [];
    /** @param {Transaction} tx */
    const apply = async (tx) => {
      const [keys, news, changes] = /** @type {[string[], string[], Change[]]} */ ([[], [], []]);
      const paired = /** @type {Set<string>} */ (new Set());
      for (const { delivery, opened } of judged) {
        const applied = opened ? await applyBlock(tx, device.me, opened, device.clientKey) : {};
        const { key, isNew, change, moreFiles } = applied;
        if (key && moreFiles) await enqueueWhole(tx, device, url, key, moreFiles > 0);
        const isEditWithNoFiles = isNew && opened?.block.revisionTimeMs && opened.block.attachments.length === 0;
        if (key && isEditWithNoFiles) await forgetLeft(tx, url, key);
        if (key) keys.push(key);
        if (key && delivery.paired) paired.add(key);
        if (key && isNew) news.push(key);
        if (change) changes.push(change);
        if (change?.kind === 'message' && opened?.block.type === Type.incoming && !delivery.backlog) live.push(change);
      }
      await addEvents(tx, changes);
      if (!this.#isFormer) await noteArrivals(tx, url, keys, paired);
      await enqueueElsewhere(tx, device, url, news, 'move');
      return journal(tx, url, this.#isFormer || info.plain ? [] : keys);
    };
    const blocks = judged.flatMap(({ opened }) => opened?.block ?? []);
    const committed = device.store.write((tx) => inBatch(tx, device.me, blocks, apply));
    const checkpoint = await committed.catch((error) => {
      device.emit('fault', causeOf(error));
      throw error;
    });
    this.received += judged.filter(({ delivery }) => delivery.backlog).length;
    this.acknowledge(
      checkpoint,
      judged.length,
      judged.map(({ delivery: { messageKey, revisionTimeMs, reencryptedAtMs } }) => ({
        messageKey,
        revisionTimeMs,
        reencryptedAtMs,
      })),
    );
    for (const change of live) device.emit('message', change);
  }
}
