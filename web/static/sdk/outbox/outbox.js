// Sends the stored jobs. Each lane of each chat goes in order and holds up no other. One tab at a time works on a lane,
// and a job leaves the store only when the server has answered for it.

import { causeOf, codeOf } from '../errors.js';
import { busyLanes, nextJob, recordFailure } from '../history/jobs.js';
import { LANES, deletionBlock } from '../history/records.js';
import { isPassing } from '../link/failures.js';
import { Type, idOf, isExpired } from '../protocol/block.js';
import { paddedNote } from '../protocol/padding.js';
import { Task, retryAfterMs, sleep } from '../retry.js';
import { MessageSender } from './messages.js';
import { sealPair, submit } from './submit.js';

/**
 * @import { Device } from '../history/device.js'
 * @import { Job, Lane } from '../history/records.js'
 * @import { Server } from '../link/server.js'
 * @import { Session } from '../link/session.js'
 * @import { Contacts } from '../trust/contacts.js'
 * @import { Route } from './submit.js'
 */

const MAX_GATHER_MS = 2000;
// A job that is dated further ahead than this lets the rest of its lane pass.
const MAX_HOLD_MS = 60_000;

export class Outbox {
  #device;
  #session;
  #contacts;
  #messages;
  /** @type {Map<string, Task>} */
  #lanes = new Map();
  #finding;

  /**
   * @param {Device} device
   * @param {Session} session
   * @param {Contacts} contacts
   */
  constructor(device, session, contacts) {
    this.#device = device;
    this.#session = session;
    this.#contacts = contacts;
    this.#messages = new MessageSender(device, contacts);
    const find = async () => (await device.store.read(busyLanes)).forEach((name) => this.#wakeLane(name));
    this.#finding = new Task(find, device.life.signal);
  }

  /** Takes up whatever is waiting, without waiting for its next retry. */
  wake() {
    this.#finding.wake();
  }

  /**
   * Every tab hears of every job, so one that closes leaves nothing unsent.
   * @param {string[]} keys that have changed in the store
   */
  notice(keys) {
    for (const [kind, peer] of keys.map((key) => key.split('/'))) {
      if (LANES.includes(/** @type {Lane} */ (kind))) this.#wakeLane(`${kind}/${peer}`);
      if (kind === 'contact') for (const lane of LANES) this.#lanes.get(`${lane}/${peer}`)?.wake();
    }
  }

  /** For a server that refuses the login. @param {Server} server */
  async sendDeletions(server) {
    const { store } = this.#device;
    for (const name of await store.read(busyLanes)) {
      if (name.startsWith('deletions/')) await store.lock(name, () => this.#flush(name, () => ({ server })));
    }
  }

  /** @param {string} name */
  #wakeLane(name) {
    const { store, life } = this.#device;
    const route = () => {
      const { connection } = this.#session;
      // The user may have closed a session that the server has since lost. Only the backlog tells.
      return connection?.vetted || !this.#device.account.lostSessions?.length ? connection : undefined;
    };
    const flush = async () => route() && store.lock(name, () => this.#flush(name, route));
    const task = this.#lanes.get(name) ?? new Task(flush, life.signal);
    this.#lanes.set(name, task);
    task.wake();
  }

  /**
   * @param {string} name
   * @param {() => Route | undefined} currentRoute
   */
  async #flush(name, currentRoute) {
    const device = this.#device;
    for (;;) {
      const job = await device.store.read((tx) => nextJob(tx, name, device.now()));
      const route = currentRoute();
      if (!job || !route || device.life.signal.aborted) return;
      await this.#send(route, job).catch((error) => this.#failed(job, error));
    }
  }

  /**
   * It throws if the lane is to wait for this job.
   * @param {Job} job
   * @param {unknown} error
   */
  async #failed(job, error) {
    const device = this.#device;
    const cause = causeOf(error);
    if (codeOf(error) === 'CANCELLED') return;
    // The server has never known the other user, and so holds nothing to delete.
    if (cause.code === 'HOST_NOT_ALLOWED' && (job.kind === 'delete' || job.kind === 'clear')) {
      return device.store.write(async (tx) => tx.delete(job.slot));
    }
    // Our key has just been replaced, or the server has lost it. The check of the account finds out which.
    if (cause.code === 'BAD_SIGNATURE') this.#session.nudge();
    // A held key stops the whole chat, so its jobs keep their order. Whatever else needs a person is put to the user.
    const goesOn = isPassing(error) || ['BAD_SIGNATURE', 'KEY_CHANGED'].includes(cause.code);
    const isEarly = cause.code === 'TIME_IN_FUTURE' && retryAfterMs(error) > MAX_HOLD_MS;
    if (isEarly) cause.details = { untilMs: device.now() + cause.details.retryAfterMs };
    await device.store.write((tx) => recordFailure(tx, job, cause, goesOn));
    if (goesOn && !isEarly) throw error;
  }

  /**
   * @param {Route} route
   * @param {Job} job
   */
  async #send(route, job) {
    const device = this.#device;
    if (job.kind === 'message') return this.#messages.send(route, job);
    if (job.kind === 'note') return this.#sendNote(route, job);
    return submit(device, route, [deletionBlock(device.me, job.kind, job)], {}, async (tx) => tx.delete(job.slot));
  }

  /**
   * @param {Route} route
   * @param {Job} first
   */
  async #sendNote(route, first) {
    const device = this.#device;
    const job = first.dueMs === undefined ? first : await this.#gathered(first);
    if (!job) return;
    if (isExpired(job, Math.max(route.server.now(), job.timeMs))) {
      await device.store.write(async (tx) => tx.delete(job.slot));
      return;
    }
    const sealedTo = await this.#contacts.recipientKey(route.server, job.peer);
    const fields = { ...idOf(job), type: Type.incomingReceipt, expiresAtMs: job.expiresAtMs };
    const blocks = await sealPair(device, fields, paddedNote(job.note ?? {}), sealedTo);
    await submit(device, route, blocks, { note: job.note, sealedTo }, async (tx) => tx.delete(job.slot));
  }

  /**
   * Lets a note gather more messages, and then closes it to them.
   * @param {Job} job
   * @returns {Promise<Job | undefined>}
   */
  async #gathered({ slot, dueMs = 0 }) {
    await sleep(Math.max(0, Math.min(dueMs - Date.now(), MAX_GATHER_MS)));
    return this.#device.store.write(async (tx) => {
      const job = await tx.get(slot);
      if (job) tx.put(slot, { ...job, dueMs: undefined });
      return job;
    });
  }
}
