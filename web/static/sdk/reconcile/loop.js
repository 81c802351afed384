// The one loop that puts a user's servers right. Its work is derived from the store, so it survives a kill, can run
// in any tab, and goes on from where it stopped. Its order is: the record, account state, deletions, messages, and
// then the servers that the user has left.

import { ShineError, asShineError, causeOf, codeOf } from '../errors.js';
import { factsVersion } from '../history/facts.js';
import { handOver } from '../history/former.js';
import { knownServers, readUnfinished, reopenLeft, serverState, unfinishedAt } from '../history/queue.js';
import { Key } from '../history/records.js';
import { queueTimerNotes } from '../history/timers.js';
import { setUndelivered } from '../history/unsent.js';
import { classify } from '../link/failures.js';
import { FileSources } from '../link/files.js';
import { distinctServers, sameServer } from '../protocol/address.js';
import { Task, backoffMs, retryAfterMs, sleep } from '../retry.js';
import { Carrier } from './carry.js';
import { isClosed, syncFacts } from './facts.js';
import { checkHolder, replaceKey } from './record.js';
import { syncUndelivered } from './undelivered.js';

/**
 * @import { Device, Former } from '../history/device.js'
 * @import { Server } from '../link/server.js'
 * @import { Connection, Session } from '../link/session.js'
 * @import { Outbox } from '../outbox/outbox.js'
 * @import { Contacts } from '../trust/contacts.js'
 */

const ROUND_MS = 3600_000;
const MAX_BACKOFF_MS = 15 * 60_000;
const GIVE_UP_FORMER_MS = 30 * 24 * 3600_000;
// Facts that are stated within this time share a note.
const GATHER_MS = 300;
// A caller that waits for the loop takes it as stuck after this many passes with no progress, or at a longer wait.
const MAX_STALLS = 3;
const MAX_PAUSE_MS = 60_000;

export class Loop {
  /** How many blocks this client has carried. */
  carried = 0;
  #device;
  #session;
  #contacts;
  #outbox;
  #task;
  #undeliveredDue = true;
  #hurried = false;
  /**
   * @type {Map<string, {failures: number, dueMs: number, error: ShineError}>} the steps that could not finish, by name
   */
  #resting = new Map();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #timerMs = Infinity;

  /**
   * @param {Device} device
   * @param {Session} session
   * @param {Contacts} contacts
   * @param {Outbox} outbox
   */
  constructor(device, session, contacts, outbox) {
    this.#device = device;
    this.#session = session;
    this.#contacts = contacts;
    this.#outbox = outbox;
    this.#task = new Task(() => this.#pass(), device.life.signal);
    device.life.signal.addEventListener('abort', () => clearTimeout(this.#timer));
  }

  /** Asks for a pass. @param {number} [delayMs] */
  wake(delayMs = GATHER_MS) {
    const atMs = performance.now() + delayMs;
    if (atMs >= this.#timerMs || this.#device.life.signal.aborted) return;
    clearTimeout(this.#timer);
    this.#timerMs = atMs;
    this.#timer = setTimeout(() => {
      this.#timerMs = Infinity;
      this.#task.wake();
    }, delayMs);
  }

  /** Asks for a pass that tries everything, however lately it failed. */
  hurry() {
    for (const rest of this.#resting.values()) rest.dueMs = 0;
    this.#undeliveredDue = this.#hurried = true;
    this.#task.wake();
  }

  checkUndelivered() {
    this.#resting.delete('undelivered');
    this.#undeliveredDue = true;
    this.#task.wake();
  }

  unfinished() {
    return this.#device.store.read((tx) => readUnfinished(tx, this.#device));
  }

  /** Has the outbox answer timers. It waits for the backlog, which may show that another device has done so. */
  async answerTimers() {
    if (this.#session.connection?.inbox.caughtUp) await this.#device.act(queueTimerNotes);
  }

  /** Tells the server in use of the account state now. What fails is left to the loop. */
  async flushFacts() {
    const { connection } = this.#session;
    if (connection?.inbox.caughtUp && !(await isClosed(this.#device)))
      await syncFacts(this.#device, connection).catch(() => {});
  }

  /**
   * Runs until all is done, or what is left cannot go now. It throws if there is no connection.
   * @param {AbortSignal} [signal]
   */
  async run(signal) {
    let [least, stalls] = [Infinity, 0];
    for (;;) {
      await this.#device.until(() => true, signal);
      const failure = await this.#session.catchUp().then(() => undefined, asShineError);
      if (!failure) {
        this.hurry();
        await this.#task.idle();
      }
      const unfinished = await this.unfinished();
      const left = unfinished.blocks + unfinished.facts + unfinished.former.length;
      stalls = left < least ? 0 : stalls + 1;
      least = Math.min(left, least);
      if (failure && (stalls >= MAX_STALLS || classify(failure) !== 'passing')) throw failure;
      const passing = [...this.#resting.values()]
        .map(({ error }) => error)
        .filter((error) => classify(error) === 'passing');
      const pauseMs = Math.min(...passing.map(retryAfterMs));
      const stuck = stalls >= MAX_STALLS || (this.#resting.size > 0 && pauseMs > MAX_PAUSE_MS);
      if (!failure && (unfinished.done || stuck)) return unfinished;
      await sleep(pauseMs > 0 && pauseMs <= MAX_PAUSE_MS ? pauseMs : backoffMs(stalls - 1));
    }
  }

  /** Every server that may have a file of the user's. @param {string} [except] */
  async fileSources(except) {
    const device = this.#device;
    const known = (await device.store.read(knownServers)).map(({ url }) => url);
    const urls = distinctServers([
      ...device.formerServers.map(({ server }) => server),
      ...device.recordSources,
      ...known,
    ]);
    return new FileSources(urls.filter((url) => !except || !sameServer(url, except)));
  }

  async #pass() {
    const device = this.#device;
    const { connection } = this.#session;
    if (!connection) return;
    const { server, inbox } = connection;
    // Only then does this device know what the server has.
    await device.until(() => inbox.caughtUp || !server.socket.isOpen || undefined);
    if (await isClosed(device)) return this.#signOut(server);
    if (!connection.vetted && inbox.caughtUp) {
      connection.vetted = true;
      this.#outbox.wake();
    }
    await device.store.lock('reconcile', async () => {
      await device.reload();
      if (!server.socket.isOpen || !device.lists(server.url)) return server.close();
      const { replacing, nextSeed } = device.account;
      await this.#step('key', async () => replacing && nextSeed && replaceKey(device, nextSeed));
      await this.#step('rejected', () => this.#askAboutRejected(server));
      await this.#step('timers', () => this.answerTimers());
      await this.#step('facts', () => syncFacts(device, connection));
      if (server.info.plain) return;
      await this.#step('carry', () => this.#carry(connection));
      await this.#step('undelivered', () => this.#syncUndelivered(server));
      await this.#visitOthers(server);
      for (const former of device.formerServers) await this.#step(former.server, () => this.#leave(former, connection));
    });
    for (const { dueMs } of this.#resting.values()) if (dueMs > performance.now()) this.wake(dueMs - performance.now());
  }

  /**
   * Runs one step of a pass, unless it has failed lately. Its failure holds up no other step.
   * @param {string} name
   * @param {() => Promise<unknown>} work
   */
  async #step(name, work) {
    const { failures = 0, dueMs = 0 } = this.#resting.get(name) ?? {};
    if (performance.now() + 1 < dueMs || !this.#session.connection) return;
    try {
      await work();
      this.#resting.delete(name);
    } catch (failure) {
      const error = asShineError(failure);
      const waitMs = Math.max(retryAfterMs(error), backoffMs(failures, MAX_BACKOFF_MS));
      this.#resting.set(name, { failures: failures + 1, dueMs: performance.now() + waitMs, error });
      if (error.code === 'UNEXPECTED' && failures === 0) this.#device.emit('fault', causeOf(error));
      // The server has lost our key, or it has been replaced.
      if (error.code === 'BAD_SIGNATURE') this.#session.nudge();
    }
  }

  /** @param {Server} server */
  async #askAboutRejected(server) {
    const hurried = this.#hurried;
    this.#hurried = false;
    this.wake(await this.#contacts.askAboutRejected(server, hurried));
  }

  /** @param {Server} server */
  async #signOut(server) {
    await server.requestOnce('CloseActiveSession', {}).catch(() => {});
    await this.#device.markRevoked();
    server.close();
  }

  /** @param {Connection} connection */
  async #carry(connection) {
    const device = this.#device;
    const sources = await this.fileSources(connection.server.url);
    const carrier = new Carrier(device, this.#contacts, connection, sources);
    try {
      await carrier.run();
    } finally {
      this.carried += carrier.carried;
      // What was left for want of their files is tried again at their next login.
      const missed = [...sources.missed].filter((url) => device.lists(url));
      for (const url of missed) await device.store.write(async (tx) => tx.put(Key.missed(url), true));
    }
    if (carrier.obstacle) throw carrier.obstacle;
  }

  /** @param {Server} server */
  async #syncUndelivered(server) {
    const { store } = this.#device;
    const unmarked = await store.get(Key.unmarked);
    if (unmarked) await store.write(async (tx) => tx.delete(Key.unmarked));
    if (!unmarked && !this.#undeliveredDue && !this.#resting.has('undelivered')) return;
    this.#undeliveredDue = false;
    if (server.allDelivered) {
      server.allDelivered = false;
      return store.write((tx) => setUndelivered(tx, server.url, []));
    }
    const { pending, listed } = await syncUndelivered(this.#device, server);
    // No event tells when a block that is marked gets through after all.
    if (pending > 0 && listed > 0) throw new ShineError('FORWARDS_PENDING');
  }

  /**
   * Dials each other listed server that has work waiting, and all of them and the record's holder once an hour.
   * @param {Server} inUse
   */
  async #visitOthers(inUse) {
    const device = this.#device;
    const { roundMs = 0, recordServer, confirmed, version } = device.account;
    const others = device.accessServers.filter((url) => !sameServer(url, inUse.url));
    const holderIsApart = !sameServer(recordServer, inUse.url);
    const isRound = Math.abs(device.now() - roundMs) > ROUND_MS && (holderIsApart || others.length > 0);
    if (isRound) await device.update((account) => (account.roundMs = device.now()));
    const unconfirmed = (version ?? 0) > (confirmed?.version ?? 0);
    if (holderIsApart && (isRound || unconfirmed || this.#resting.has('holder'))) {
      await this.#step('holder', () => checkHolder(device));
    }
    for (const url of others) {
      const [[entry], state, facts, missed] = await device.store.read((tx) =>
        Promise.all([unfinishedAt(tx, url), serverState(tx, url), factsVersion(tx), tx.get(Key.missed(url))]),
      );
      const hasWork = entry || missed || !state || state.left || state.factsVersion !== facts;
      if (!isRound && !hasWork && !this.#resting.has(url)) continue;
      await this.#step(url, () =>
        this.#session.visit(url, async (connection) => {
          await syncFacts(device, connection);
          await this.#carry(connection);
          await syncUndelivered(device, connection.server);
        }),
      );
    }
  }

  /**
   * Changes or forgets what is stored of a former server.
   * @param {string} url
   * @param {Partial<Former>} [changes]
   */
  #noteFormer(url, changes) {
    return this.#device.update((account) => {
      account.former = account.former.flatMap((former) => {
        if (!sameServer(former.server, url)) return [former];
        return changes ? [{ ...former, ...changes }] : [];
      });
    });
  }

  /**
   * It throws until the server has been told that the move is complete.
   * @param {Former} former
   * @param {Connection} inUse
   */
  async #leave({ server: url, sinceMs, excused }, inUse) {
    const device = this.#device;
    if (device.now() - sinceMs > GIVE_UP_FORMER_MS) return this.#noteFormer(url);
    let wasAsked = false;
    try {
      await this.#session.visit(url, async (connection) => {
        wasAsked = true;
        await this.#handOver(url);
        await this.#completeMove(connection, inUse, Boolean(excused));
      });
    } catch (error) {
      const code = codeOf(error) ?? '';
      if (!wasAsked) await this.#handOver(url, excused || code === 'MOVED_AWAY' ? undefined : sinceMs);
      if (['MOVED_AWAY', 'REVOKED', 'PLAIN_SERVER'].includes(code)) return this.#noteFormer(url);
      // A former server that is dead or refuses fails nothing, and nor does what can never be carried.
      const excuse = !['KEY_CHANGED', 'CATCHING_UP'].includes(code);
      if (excuse !== Boolean(excused)) await this.#noteFormer(url, { excused: excuse });
      throw error;
    }
    return this.#noteFormer(url);
  }

  /**
   * @param {string} url of a former server
   * @param {number} [leftMs]
   */
  async #handOver(url, leftMs) {
    const device = this.#device;
    await device.reload();
    if (!device.lists(url)) await device.store.write((tx) => handOver(tx, url, device.accessServers, leftMs));
  }

  /**
   * What the former server had has been stored, and queued for the listed ones.
   * @param {Connection} former
   * @param {Connection} inUse
   * @param {boolean} isRetry
   */
  async #completeMove({ server, inbox }, inUse, isRetry) {
    const device = this.#device;
    const states = await device.store.read((tx) =>
      Promise.all(device.accessServers.map((url) => serverState(tx, url))),
    );
    const identities = states.flatMap((state) => state?.identity ?? []);
    // It is a listed server under another name.
    if (identities.includes(server.info.identity ?? '')) return;
    const { pending } = await syncUndelivered(device, server);
    // It may have been down when its files were wanted.
    if (isRetry) await device.store.write((tx) => reopenLeft(tx, 'FILE_NOT_FOUND'));
    await this.#step('carry', () => this.#carry(inUse));
    await this.#visitOthers(inUse.server);
    const { blocks, left } = await this.unfinished();
    if (inbox.held > 0) throw new ShineError('KEY_CHANGED');
    if (blocks > 0 || identities.length < states.length) throw new ShineError('CATCHING_UP');
    if (left.length > 0 || pending > 0) throw new ShineError('LEFT_BEHIND');
    await inbox.flushAcks();
    await server.request('CompleteMove', { identities });
  }
}
