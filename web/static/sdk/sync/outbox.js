// Sends the stored jobs. Each lane of each chat goes in order and holds up no other. One tab at a time works on a lane,
// and a job leaves the store only when the server has answered for it.

import { ShineError, asShineError, causeOf, codeOf, isTemporary } from '../errors.js';
import { applyBlock, mark } from '../history/apply.js';
import { Key, LANES, chatWith, deletionBlock, following, putMessage, raise, under } from '../history/records.js';
import { Type, encodeHeader, idOf, newBlock } from '../protocol/block.js';
import { toBase64 } from '../protocol/bytes.js';
import { Task, sleep } from '../retry.js';
import { MessageSender } from './messages.js';
import { sealPair, submitPair } from './pairs.js';

/**
 * @import { Contacts } from '../account/contacts.js'
 * @import { Device } from '../account/device.js'
 * @import { Job, Lane, MessageRecord } from '../history/records.js'
 * @import { MessageId } from '../protocol/block.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Connection, Session } from './session.js'
 */

const MAX_GATHER_MS = 2000;
// These end with the user's help, or the operator's, and the job then goes by itself.
const PASSING = ['KEY_CHANGED', 'NO_STORAGE'];

/** @param {Transaction} tx @returns {Promise<string[]>} "lane/peer" for each lane that has jobs */
async function busyLanes(tx) {
  const names = [];
  for (const lane of LANES) {
    const [first, before] = under(lane);
    for (let from = first; ; ) {
      const [job] = await tx.scan([from, before], { limit: 1 });
      if (!job) break;
      names.push(`${lane}/${job.peer}`);
      from = under(lane, job.peer)[1];
    }
  }
  return names;
}

/** The first job of a lane that does not wait for the user. @param {Transaction} tx @param {string} name @returns {Promise<Job | undefined>} */
async function nextJob(tx, name) {
  for (let range = under(name); ; ) {
    const [job] = await tx.scan(range, { limit: 1 });
    if (!job?.error) return job;
    range = following(job.slot, range);
  }
}

export class Outbox {
  #device;
  #session;
  #contacts;
  #messages;
  /** @type {Map<string, Task>} */
  #lanes = new Map();
  #finding;

  /** @param {Device} device @param {Session} session @param {Contacts} contacts */
  constructor(device, session, contacts) {
    this.#device = device;
    this.#session = session;
    this.#contacts = contacts;
    this.#messages = new MessageSender(device, contacts);
    this.#finding = new Task(async () => (await device.store.read(busyLanes)).forEach((name) => this.#wakeLane(name)), device.life.signal);
  }

  /** Takes up whatever is waiting, without waiting for its next retry. */
  wake() {
    this.#finding.wake();
  }

  /** Every tab hears of every job, so one that closes leaves nothing unsent. @param {string[]} keys that have changed in the store */
  notice(keys) {
    for (const [kind, peer] of keys.map((key) => key.split('/'))) {
      if (LANES.includes(/** @type {Lane} */ (kind))) this.#wakeLane(`${kind}/${peer}`);
      if (kind === 'contact') this.wake();
    }
  }

  /** @param {string} name */
  #wakeLane(name) {
    const { store, life } = this.#device;
    const task = this.#lanes.get(name) ?? new Task(async () => this.#session.connection && store.lock(name, () => this.#flush(name)), life.signal);
    this.#lanes.set(name, task);
    task.wake();
  }

  /** @param {string} name */
  async #flush(name) {
    for (;;) {
      const job = await this.#device.store.read((tx) => nextJob(tx, name));
      const { connection } = this.#session;
      if (!job || !connection || this.#device.life.signal.aborted) return;
      try {
        await this.#send(connection, job);
      } catch (error) {
        if (codeOf(error) === 'CANCELLED') continue;
        // A block that was signed just as the key was replaced is signed again.
        const rekeyed = codeOf(error) === 'BAD_SIGNATURE' && (this.#device.account.nextSeed || connection !== this.#session.connection);
        const passing = Boolean(isTemporary(error) || PASSING.includes(codeOf(error) ?? '') || rekeyed);
        await this.#device.store.write((tx) => recordFailure(tx, job, asShineError(error), passing));
        if (passing) throw error;
      }
    }
  }

  /** @param {Connection} connection @param {Job} job */
  #send(connection, job) {
    switch (job.kind) {
      case 'message':
        return this.#messages.send(connection, job);
      case 'delete':
      case 'clear':
        return this.#sendDeletion(connection, job, job.kind);
      case 'note':
      case 'receipt':
        return this.#sendReceipt(connection, job);
      default:
        throw new ShineError('NEWER_DATA');
    }
  }

  /** @param {Connection} connection @param {Job} job @param {'delete' | 'clear'} kind */
  async #sendDeletion({ server, inbox }, job, kind) {
    const device = this.#device;
    const block = deletionBlock(device.me, kind, job);
    const blob = await device.sign(block);
    await server.request(kind === 'clear' ? 'DeleteConversation' : 'DeleteMessage', { blobB64: toBase64(blob), echo: false });
    const checkpoint = await device.store.write(async (tx) => {
      await applyBlock(tx, device.me, { block, blob });
      tx.delete(job.slot);
      return raise(tx, Key.checkpoint);
    });
    inbox.acknowledge(checkpoint);
  }

  /** @param {Connection} connection @param {Job} first */
  async #sendReceipt(connection, first) {
    const device = this.#device;
    const job = first.dueMs === undefined ? first : await this.#gathered(first);
    if (!job) return;
    let blocks;
    if (job.note) {
      const key = await this.#contacts.encryptionKey(connection.server, job.peer);
      blocks = await sealPair({ ...idOf(job), type: Type.incomingReceipt }, JSON.stringify(job.note), key, device.identity.encryptionKey);
    } else {
      const body = encodeHeader({ .../** @type {MessageId} */ (job.read), type: Type.incoming });
      blocks = [Type.incomingReceipt, Type.outgoingReceipt].map((type) => newBlock({ ...idOf(job), type, body }));
    }
    await submitPair(device, connection, blocks, { note: job.note }, async (tx) => tx.delete(job.slot));
  }

  /** Lets a note gather more messages, and then closes it to them. @param {Job} job @returns {Promise<Job | undefined>} */
  async #gathered({ slot, dueMs = 0 }) {
    await sleep(Math.max(0, Math.min(dueMs - Date.now(), MAX_GATHER_MS)));
    return this.#device.store.write(async (tx) => {
      const job = await tx.get(slot);
      if (job) tx.put(slot, { ...job, dueMs: undefined });
      return job;
    });
  }
}

/** @param {Transaction} tx @param {Job} failed @param {ShineError} error @param {boolean} passing whether the job will be tried again by itself */
async function recordFailure(tx, { slot }, error, passing) {
  /** @type {Job | undefined} */
  const job = await tx.get(slot);
  if (!job) return;
  const cause = causeOf(error);
  if (job.kind === 'message') {
    /** @type {MessageRecord | undefined} */
    const message = await tx.get(Key.message(job.peer, job));
    // That there is no connection is plain from the status.
    const waiting = passing && error.code !== 'OFFLINE' ? cause : undefined;
    if (message?.unsent) putMessage(tx, { ...message, unsent: { ...message.unsent, waiting, error: passing ? undefined : cause } });
  }
  if (passing) return;
  if (job.kind !== 'note' && job.kind !== 'receipt') return tx.put(slot, { ...job, error: cause });
  tx.delete(slot);
  if (!job.note?.react) return;
  await mark(tx, await chatWith(tx, job.peer), job.note.react, ({ reactions }) => {
    if (reactions?.mine?.nonce === job.nonce) reactions.mine = job.replaced;
  });
}
