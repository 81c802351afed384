// A user's device: it joins the SDK's rooms, and has all that needs a connection. The rest is in chats.js.

import { register, signIn } from './account/enrol.js';
import { AccountSettings } from './account/settings.js';
import { Chats } from './chats.js';
import { ShineError, causeOf } from './errors.js';
import { Device } from './history/device.js';
import { firstEvent, startListening } from './history/events.js';
import { namesWith, setFact } from './history/facts.js';
import { isIdle } from './history/jobs.js';
import { Key, chatWith, describeKeys, isMe, messageWith, timerPeers, updateChat } from './history/records.js';
import { timerOf } from './history/timers.js';
import { upgrade } from './history/upgrade.js';
import { viewMessage } from './history/views.js';
import { clear } from './history/writing.js';
import { fetchFile } from './inbox/files.js';
import { Inbox } from './inbox/inbox.js';
import { Session } from './link/session.js';
import { Outbox } from './outbox/outbox.js';
import { isLogin } from './protocol/address.js';
import { baseKey, isExpired, parseKey } from './protocol/block.js';
import { Loop } from './reconcile/loop.js';
import { checkAccount } from './reconcile/record.js';
import { atMost } from './retry.js';
import { Contacts } from './trust/contacts.js';

/**
 * @import { Account } from './history/device.js'
 * @import { Recovery, Registration } from './account/enrol.js'
 * @import { LoginOptions } from './link/login.js'
 * @import { StoredEvent } from './history/events.js'
 * @import { Timer } from './history/timers.js'
 * @import { FileRef, Message } from './history/views.js'
 * @import { Store } from './store/store.js'
 *
 * @typedef {LoginOptions} ClientOptions
 * @typedef {StoredEvent & {message?: Message, timer?: Timer}} HistoryEvent A new or an edited message, or a changed
 * timer, comes with it, as it is now.
 */

// A server's search gives no more than this.
const MAX_FOUND = 5;
const LAST_ACKS_MS = 10_000;
// The server's clock, as it was measured, may be behind the true one by a request's round trip.
const CLOCK_ERROR_MS = 1000;

/**
 * Emits "change" with {peers, kinds, remote} after any write to the store, "status", "message" with {peer, id} when one
 * arrives live, "expired" with {peer, id} when one has been erased, "timer" with {peer, timer}, "key-changed"
 * with a KeyChange, "account-changed", "progress" with {id, fraction} as a file goes up, "fault" with {code, details}
 * when work in the background fails, "waits-here" with {login, server} when a recipient lists no server and has no
 * device on this one, and "close".
 */
export class Client extends Chats {
  #device;
  #store;
  #contacts;
  #session;
  #outbox;
  #loop;
  /** @type {Map<string, string>} by peer, the timer that was last emitted */
  #timers = new Map();

  /**
   * Use open, register or signIn.
   * @param {Store} store
   * @param {Account} account
   * @param {ClientOptions} options
   */
  constructor(store, account, options) {
    const device = new Device(store, account);
    super(device);
    device.events = this;
    this.#device = device;
    const { signal } = device.life;
    this.#store = store;
    const contacts = (this.#contacts = new Contacts(device));
    /** @type {import('./link/session.js').Hooks} */
    const hooks = {
      checkAccount: (server) => checkAccount(device, server),
      inboxFor: (server) => Inbox.before(device, contacts, server, this.#session.connection?.server),
      onSuspended: (server) => this.#outbox.sendDeletions(server),
      onOnline: () => this.#resume(),
      onPing: () => [this.#outbox, this.#loop].forEach((work) => work.wake()),
      onDeliveryFailed: () => this.#loop.checkUndelivered(),
    };
    this.#session = new Session(device, hooks, options);
    this.#outbox = new Outbox(device, this.#session, contacts);
    this.#loop = new Loop(device, this.#session, contacts, this.#outbox);
    this.account = new AccountSettings(device, this.#session, contacts, this.#loop);
    store.addEventListener('change', (event) => this.#changed(/** @type {CustomEvent} */ (event).detail), { signal });
    store.addEventListener('close', () => device.life.abort(), { signal });
    signal.addEventListener('abort', () => this.dispatchEvent(new Event('close')));
  }

  /**
   * Opens the account that a store holds. It does not connect.
   * @param {Store} store
   * @param {ClientOptions} [options]
   * @returns {Promise<Client | undefined>}
   */
  static async open(store, options = {}) {
    await store.write(upgrade);
    const account = await store.get(Key.account);
    if (!account) return undefined;
    const client = new Client(store, account, options);
    await client.#device.reload();
    await client.#contacts.load();
    await client.#device.eraser.catchUp();
    return client;
  }

  /**
   * Creates an account. It is safe to call again after a failure.
   * @param {Store} store
   * @param {Registration & ClientOptions} options
   */
  static async register(store, options) {
    await register(store, options);
    return /** @type {Client} */ (await Client.open(store, options));
  }

  /**
   * Makes a store one more device of an account.
   * @param {Store} store
   * @param {Recovery & ClientOptions} options
   */
  static async signIn(store, options) {
    await signIn(store, options);
    return /** @type {Client} */ (await Client.open(store, options));
  }

  get status() {
    return this.#session.status;
  }

  /** Connects, and stays connected until close. Whatever needs a connection calls it too. */
  start() {
    this.#session.start();
  }

  /** Checks the connection and takes up what is waiting, for when the network or the user has come back. */
  wake() {
    this.#session.nudge();
    this.#resume();
  }

  /** Resolves when all that was waiting at the server is stored and acknowledged. */
  async sync() {
    await this.#session.catchUp();
  }

  /**
   * Puts the user's servers right now, until all is done or what is left cannot go yet.
   * @param {{signal?: AbortSignal}} [options]
   */
  reconcile({ signal } = {}) {
    return this.#loop.run(signal);
  }

  /** What the user's servers still lack, and what could not be carried to them. It asks nobody. */
  unfinished() {
    return this.#loop.unfinished();
  }

  /** Resolves when nothing is left to send but what was refused. @param {{signal?: AbortSignal}} [options] */
  async flush({ signal } = {}) {
    this.start();
    await this.#loop.answerTimers();
    const isEmpty = async () => (await this.#store.read(isIdle)) || this.#throwIfSignedOut();
    await this.#device.until(isEmpty, signal);
    if ((await this.unfinished()).facts > 0) await this.sync().catch(() => {});
    await this.#loop.flushFacts();
  }

  /** Waits for the last acks, disconnects and closes the store. What is unsent goes when the store is next opened. */
  async close() {
    await atMost(LAST_ACKS_MS, Promise.resolve(this.#session.connection?.inbox.flushAcks()));
    this.#device.life.abort();
    await this.#store.close();
  }

  /**
   * Gives each change to the history that arrives from the first call on, at least once, across restarts too.
   * An event is forgotten when the next is asked for.
   * @param {{signal?: AbortSignal}} [options]
   * @returns {AsyncGenerator<HistoryEvent>}
   */
  async *listen({ signal } = {}) {
    await this.#store.write(startListening);
    this.start();
    const first = async () => (await this.#store.read(firstEvent)) ?? this.#throwIfSignedOut();
    try {
      for (;;) {
        const { serial, ...event } = await this.#device.until(first, signal);
        const message = event.id ? await this.message(event.id) : undefined;
        const timer = event.kind === 'timer' && { timer: await this.timer(event.peer) };
        if (message || !['message', 'edited'].includes(event.kind)) yield { ...event, message, ...timer };
        await this.#store.write(async (tx) => tx.delete(Key.event(serial)));
      }
    } catch (error) {
      if (!signal?.aborted && !this.#device.life.signal.aborted) throw error;
    }
  }

  /**
   * Users whose login begins so, or whose address this is.
   * @param {string} text
   * @returns {Promise<{logins: string[], more: boolean}>}
   */
  async findUsers(text) {
    const name = this.#device.nameOf(text);
    const { server } = await this.#session.online();
    // Search knows only this server's users. An exact name is also looked up in the directory.
    const [exact, { logins }] = await Promise.all([
      server.user(name),
      isLogin(name) ? server.request('SearchUsers', { prefix: name }) : { logins: [] },
    ]);
    return {
      logins: [...new Set([...(exact && !exact.deleted ? [exact.login] : []), ...logins.filter(isLogin)])],
      more: logins.length >= MAX_FOUND,
    };
  }

  /** What this device knows of a user's keys, with no request. @param {string} user */
  knownContact(user) {
    return this.#contacts.known(this.#device.nameOf(user));
  }

  /** Asks about a user, past the server's cache. @param {string} user */
  async contact(user) {
    const { server } = await this.#session.online();
    return this.#contacts.lookUp(server, this.#device.nameOf(user), true);
  }

  /**
   * Accepts a contact's changedKey or doubtedKey. The old key may be stolen, so it then counts only for the time that
   * the user's record gives it. What it has signed is therefore fetched first.
   * @param {string} user
   * @param {string} clientKey or its fingerprint
   */
  async trust(user, clientKey) {
    const { inbox } = await this.#session.online();
    if (!inbox.caughtUp) throw new ShineError('CATCHING_UP');
    const { server } = await this.#session.catchUp();
    await this.#contacts.trust(server, this.#device.nameOf(user), clientKey);
    this.#resume();
    await inbox.retry();
  }

  /** The keys that wait for trust. Nothing is encrypted to them, and nothing that they signed is shown. */
  heldKeys() {
    return this.#contacts.held();
  }

  /** The changes of a contact's key that were followed or trusted, oldest first. @param {string} user */
  async keyChanges(user) {
    return (await this.knownContact(user))?.changes ?? [];
  }

  /** Each contact's key, by login or address. */
  async pinnedKeys() {
    await this.#contacts.load();
    return Object.fromEntries(this.#contacts.pinned);
  }

  /** Whether even a change that the pinned key signed is held. It belongs to the store. */
  get strictKeys() {
    return Boolean(this.#device.account.strictKeys);
  }

  /** @param {boolean} strict */
  setStrictKeys(strict) {
    return this.#device.update((account) => (account.strictKeys = strict));
  }

  /** Puts a user on the list of chats. @param {string} user */
  async openChat(user) {
    const { login } = (await this.knownContact(user)) ?? (await this.contact(user));
    await this.#device.act(
      async ({ tx, nowMs }) =>
        (await chatWith(tx, login)).listed || updateChat(tx, login, { login, listed: true, openedMs: nowMs }),
    );
  }

  /**
   * Waits until the server has a message or its edit, and throws if it is refused, held for a changed key, dated too
   * far ahead, or has expired.
   * @param {{id: string, expiresAtMs?: number}} message
   * @param {{signal?: AbortSignal}} [options]
   * @returns {Promise<Message>} its id is another if it had to be stamped later
   */
  async sent({ id, expiresAtMs }, { signal } = {}) {
    this.start();
    const device = this.#device;
    const first = await this.#store.read((tx) => messageWith(tx, device.me, parseKey(id)));
    const slot = first?.unsent?.slot;
    return device.until(async () => {
      const message = await device.read(async (tx) => {
        id = baseKey((slot && (await tx.get(slot))) || parseKey(id));
        const record = await messageWith(tx, device.me, parseKey(id));
        return record && viewMessage(tx, record);
      });
      if (!message) {
        const expired = isExpired(first ?? { expiresAtMs }, device.now() + CLOCK_ERROR_MS);
        throw new ShineError(expired ? 'EXPIRED' : 'MESSAGE_GONE');
      }
      const { status, error } = message;
      if (error && (status === 'failed' || error.code === 'KEY_CHANGED' || error.details.untilMs))
        throw new ShineError(error.code, error);
      return status === 'pending' ? this.#throwIfSignedOut() : message;
    }, signal);
  }

  /** Deletes a chat's whole history for both users. @param {string} user */
  async clear(user) {
    // A boundary from a fast clock would also delete messages that are yet to be written.
    if (!this.#device.clock)
      await this.#session.online().catch((cause) => Promise.reject(new ShineError('TIME_UNKNOWN', { cause })));
    await this.#device.act((action) => clear(action, this.#device.nameOf(user)));
  }

  /**
   * Each access server, and each of the user's devices, is told as soon as it can be.
   * @param {string} user
   * @param {boolean} blocked
   */
  async setBlocked(user, blocked) {
    if (isMe(this.#device.me, this.peer(user))) throw new ShineError('BLOCKING_SELF');
    const { plain, url } = this.serverInfo ?? (await this.#session.online()).server.info;
    if (plain) throw new ShineError('PLAIN_SERVER', { details: { server: url } });
    await this.#device.act(async ({ tx, nowMs }) => {
      await updateChat(tx, this.#device.nameOf(user), { blocked });
      await setFact(tx, { kind: 'blocked', name: this.peer(user), value: blocked ? '1' : '', timeMs: nowMs });
    });
    await this.#catchUpFacts();
  }

  /** The blocked users, after a look at what the server has if there is a connection. */
  async blocked() {
    await this.#catchUpFacts();
    return this.#store.read(async (tx) =>
      Promise.all((await namesWith(tx, 'blocked')).map(async (name) => (await chatWith(tx, name)).login)),
    );
  }

  /**
   * Fetches, checks and decrypts a file of a message or a draft, unless the store has kept it. The Blob has no type,
   * so no browser runs it as a page.
   * @param {FileRef} file
   * @param {{signal?: AbortSignal, onProgress?: (fraction: number) => void}} [options]
   * @returns {Promise<Blob>}
   */
  download(file, options = {}) {
    const httpUrl = async () => (this.serverInfo ?? (await this.#session.online()).server.info).httpUrl;
    const others = () => this.#loop.fileSources(this.serverInfo?.url);
    return fetchFile(this.#device, file, { httpUrl, others }, options);
  }

  async #catchUpFacts() {
    if (this.#session.connection?.inbox.caughtUp) await this.sync().catch(() => {});
    await this.#loop.flushFacts();
  }

  #throwIfSignedOut() {
    const { state, error } = this.status;
    if (state === 'signedOut' && error) throw new ShineError(error.code, error);
    return undefined;
  }

  #resume() {
    this.#session.connection?.inbox.retry();
    this.#outbox.wake();
    this.#loop.hurry();
  }

  /** A timer's fact is also written when only its note has changed, which is no news. @param {string} peer */
  async #emitTimer(peer) {
    const timer = timerOf(await this.#store.read((tx) => chatWith(tx, peer)));
    if (this.#timers.get(peer) === JSON.stringify(timer)) return;
    this.#timers.set(peer, JSON.stringify(timer));
    this.#device.emit('timer', { peer, timer });
  }

  /** @param {{keys: string[], remote: boolean}} change */
  async #changed({ keys, remote }) {
    const device = this.#device;
    const { kinds, peers } = describeKeys(keys);
    const { connection } = this.#session;
    this.#outbox.notice(keys);
    const forTheLoop = ['fact', 'carry', 'boundary', 'timer-notes', 'rejected', 'unmarked'];
    if (forTheLoop.some((kind) => kinds.includes(kind))) this.#loop.wake();
    if (kinds.includes('contact') && remote) connection?.inbox.retry();
    if (kinds.includes('deletions') && this.status.error?.code === 'USER_SUSPENDED') this.#session.nudge();
    device.emit('change', { peers, kinds, remote });
    if (kinds.includes('fact')) device.emit('account-changed');
    try {
      if (kinds.includes('contact')) await this.#contacts.load(peers);
      for (const peer of timerPeers(keys)) await this.#emitTimer(peer);
      if (kinds.includes('resend') && !remote) await connection?.inbox.resendIfDue();
      // Only a login compares a server that went back in time.
      if (kinds.includes('rolled-back') && (await this.#store.get(Key.rolledBack))) connection?.server.close();
      if (!kinds.includes('account')) return;
      await device.reload();
      if (connection && (device.account.revoked || !device.lists(connection.server.url))) connection.server.close();
      if (remote && this.status.state === 'signedOut') this.#session.nudge();
      device.emit('status');
    } catch (error) {
      this.#device.emit('fault', causeOf(error));
    }
  }
}
