// A user's device: everything that a program can do, over one store.

import { register, signIn } from './account/enrol.js';
import { AccountSettings } from './account/settings.js';
import { ShineError, causeOf } from './errors.js';
import { Device } from './history/device.js';
import { attach, changeDraft, problemsWith, readDraft, sendDraft, storeFile, tooManyFiles } from './history/drafts.js';
import { firstEvent, startListening } from './history/events.js';
import { acceptChat, namesWith, setFact } from './history/facts.js';
import { countJobs } from './history/jobs.js';
import { react, read } from './history/reading.js';
import { Key, chatWith, describeKeys, isMe, messageWith, updateChat } from './history/records.js';
import { exportChat, lastOwnMessage, search } from './history/search.js';
import { dismissUnsent, listUnsent, sendUnsent } from './history/unsent.js';
import { upgrade } from './history/upgrade.js';
import { firstUnread, listChats, readChat, readPage, viewMessage } from './history/views.js';
import { clear, discard, edit, existing, remove, send } from './history/writing.js';
import { fetchFile } from './inbox/files.js';
import { Inbox } from './inbox/inbox.js';
import { Session } from './link/session.js';
import { Outbox } from './outbox/outbox.js';
import { hostOf, isLogin, parseUser } from './protocol/address.js';
import { MAX_ATTACHMENTS, baseKey, parseKey } from './protocol/block.js';
import { Loop } from './reconcile/loop.js';
import { checkAccount } from './reconcile/record.js';
import { atMost } from './retry.js';
import { Contacts } from './trust/contacts.js';

/**
 * @import { Account } from './history/device.js'
 * @import { Recovery, Registration } from './account/enrol.js'
 * @import { LoginOptions } from './link/login.js'
 * @import { StoredEvent } from './history/events.js'
 * @import { Draft } from './history/records.js'
 * @import { FileRef, Message, PageOptions } from './history/views.js'
 * @import { Action } from './history/writing.js'
 * @import { Store } from './store/store.js'
 *
 * @typedef {LoginOptions} ClientOptions
 * @typedef {StoredEvent & {message?: Message}} HistoryEvent A new or an edited message comes with it, as it is now.
 */

// A server's search gives no more than this.
const MAX_FOUND = 5;
const LAST_ACKS_MS = 10_000;

/**
 * Emits "change" with {peers, kinds, remote} after any write to the store, "status", "message" with {peer, id} when one arrives live,
 * "key-changed" with a KeyChange, "account-changed",
 * "progress" with {id, fraction} as a file goes up, "fault" with {code, details} when work in the background fails, and "close".
 */
export class Client extends EventTarget {
  #device;
  #store;
  #contacts;
  #session;
  #outbox;
  #loop;

  /** Use open, register or signIn. @param {Store} store @param {Account} account @param {ClientOptions} options */
  constructor(store, account, options) {
    super();
    const device = (this.#device = new Device(store, account, this));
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
    this.#loop = new Loop(device, this.#session, contacts);
    this.account = new AccountSettings(device, this.#session, contacts, this.#loop);
    store.addEventListener('change', (event) => this.#changed(/** @type {CustomEvent} */ (event).detail), { signal });
    store.addEventListener('close', () => device.life.abort(), { signal });
    signal.addEventListener('abort', () => this.dispatchEvent(new Event('close')));
  }

  /** Opens the account that a store holds. It does not connect. @param {Store} store @param {ClientOptions} [options] @returns {Promise<Client | undefined>} */
  static async open(store, options = {}) {
    await store.write(upgrade);
    const account = await store.get(Key.account);
    if (!account) return undefined;
    const client = new Client(store, account, options);
    await client.#device.reload();
    await client.#contacts.load();
    return client;
  }

  /** Creates an account. It is safe to call again after a failure. @param {Store} store @param {Registration & ClientOptions} options */
  static async register(store, options) {
    await register(store, options);
    return /** @type {Client} */ (await Client.open(store, options));
  }

  /** Makes a store one more device of an account. @param {Store} store @param {Recovery & ClientOptions} options */
  static async signIn(store, options) {
    await signIn(store, options);
    return /** @type {Client} */ (await Client.open(store, options));
  }

  get login() {
    return this.#device.me.login;
  }

  /** How users of other servers name this one. It is empty if the server takes no addresses. */
  get address() {
    const { login, host } = this.#device.me;
    return host ? `${login}@${host}` : '';
  }

  /** From the latest connection. */
  get serverInfo() {
    return this.#device.account.info;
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

  /** Puts the user's servers right now, until all is done or what is left cannot go yet. @param {{signal?: AbortSignal}} [options] */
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
    const isEmpty = async () => (await this.#store.read(countJobs)) === 0 || this.#throwIfSignedOut();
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
   * @param {{signal?: AbortSignal}} [options] @returns {AsyncGenerator<HistoryEvent>}
   */
  async *listen({ signal } = {}) {
    await this.#store.write(startListening);
    this.start();
    const first = async () => (await this.#store.read(firstEvent)) ?? this.#throwIfSignedOut();
    try {
      for (;;) {
        const { serial, ...event } = await this.#device.until(first, signal);
        const message = event.id ? await this.message(event.id) : undefined;
        if (message || !['message', 'edited'].includes(event.kind)) yield { ...event, message };
        await this.#store.write(async (tx) => tx.delete(Key.event(serial)));
      }
    } catch (error) {
      if (!signal?.aborted && !this.#device.life.signal.aborted) throw error;
    }
  }

  /** The one spelling of a typed login or address, in lower case. @param {string} user */
  peer(user) {
    return this.#name(user).toLowerCase();
  }

  /** The listed chats, the most recently active first. */
  chats() {
    return this.#store.read(listChats);
  }

  /** @param {string} user */
  chat(user) {
    return this.#store.read(async (tx) => readChat(tx, this.#name(user)));
  }

  /** A page of a chat; by default, its latest 50 messages. @param {string} user @param {PageOptions} [options] */
  history(user, options = {}) {
    return this.#store.read(async (tx) => readPage(tx, this.peer(user), options));
  }

  /** @param {string} id @returns {Promise<Message | undefined>} */
  message(id) {
    return this.#store.read(async (tx) => {
      const record = await messageWith(tx, this.#device.me, parseKey(id));
      return record && viewMessage(tx, record);
    });
  }

  /** @param {string} user @returns {Promise<string | undefined>} the id of the earliest unread message */
  firstUnread(user) {
    return this.#store.read(async (tx) => firstUnread(tx, this.peer(user)));
  }

  /** @param {string} user */
  lastOwnMessage(user) {
    return lastOwnMessage(this.#store, this.peer(user));
  }

  /** The messages that hold every word, in any letter case; within a chat, newest first. @param {string} query @param {{user?: string, signal?: AbortSignal}} [options] */
  search(query, { user, signal } = {}) {
    return search(this.#store, query, { peer: user && this.peer(user), signal });
  }

  /** A chat as plain text. @param {string} user */
  exportChat(user) {
    return exportChat(this.#store, this.peer(user));
  }

  /** Users whose login begins so, or whose address this is. @param {string} text @returns {Promise<{logins: string[], more: boolean}>} */
  async findUsers(text) {
    const name = this.#name(text);
    const { server } = await this.#session.online();
    // Search knows only this server's users. An exact name is also looked up in the directory.
    const [exact, { logins }] = await Promise.all([server.user(name), isLogin(name) ? server.request('SearchUsers', { prefix: name }) : { logins: [] }]);
    return { logins: [...new Set([...(exact && !exact.deleted ? [exact.login] : []), ...logins.filter(isLogin)])], more: logins.length >= MAX_FOUND };
  }

  /** What this device knows of a user's keys, with no request. @param {string} user */
  knownContact(user) {
    return this.#contacts.known(this.#name(user));
  }

  /** Asks about a user, past the server's cache. @param {string} user */
  async contact(user) {
    const { server } = await this.#session.online();
    return this.#contacts.lookUp(server, this.#name(user), true);
  }

  /**
   * Accepts a contact's changedKey or doubtedKey. The old key may be stolen, so it then counts only for the time that the
   * user's record gives it. What it has signed is therefore fetched first.
   * @param {string} user @param {string} clientKey or its fingerprint
   */
  async trust(user, clientKey) {
    const { inbox } = await this.#session.online();
    if (!inbox.caughtUp) throw new ShineError('CATCHING_UP');
    const { server } = await this.#session.catchUp();
    await this.#contacts.trust(server, this.#name(user), clientKey);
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
    await this.#act(async ({ tx, nowMs }) => (await chatWith(tx, login)).listed || updateChat(tx, login, { login, listed: true, openedMs: nowMs }));
  }

  /**
   * Stores a message, which goes out as soon as it can. sent tells how that ended.
   * @param {string} user @param {string} text @param {{files?: File[], replyTo?: string}} [options] @returns {Promise<Message>}
   */
  async send(user, text, { files = [], replyTo } = {}) {
    if (files.length > MAX_ATTACHMENTS) throw tooManyFiles(files[MAX_ATTACHMENTS].name);
    const problem = (await problemsWith(files, this.serverInfo?.maxFileSize)).find(Boolean);
    if (problem) throw problem;
    return this.#act(async (action) => {
      const record = await send(action, this.#name(user), { text, files: files.map((file) => storeFile(action.tx, file)), replyTo });
      return viewMessage(action.tx, record);
    });
  }

  /**
   * Waits until the server has a message or its edit, and throws if it is refused held for a changed key, or dated too far ahead.
   * @param {{id: string}} message @param {{signal?: AbortSignal}} [options] @returns {Promise<Message>} its id is another if it had to be stamped later
   */
  async sent({ id }, { signal } = {}) {
    this.start();
    const slot = (await this.#store.read((tx) => messageWith(tx, this.#device.me, parseKey(id))))?.unsent?.slot;
    return this.#device.until(async () => {
      const message = await this.#store.read(async (tx) => {
        id = baseKey((slot && (await tx.get(slot))) || parseKey(id));
        return viewMessage(tx, await existing({ tx, me: this.#device.me, nowMs: 0 }, id));
      });
      const { status, error } = message;
      if (error && (status === 'failed' || error.code === 'KEY_CHANGED' || error.details.untilMs)) throw new ShineError(error.code, error);
      return status === 'pending' ? this.#throwIfSignedOut() : message;
    }, signal);
  }

  /** @param {string} id @param {string} text */
  edit(id, text) {
    return this.#act((action) => edit(action, id, { text }));
  }

  /** Sends a message again without its files, when those were the obstacle. @param {string} id */
  sendTextAlone(id) {
    return this.#act((action) => edit(action, id, { dropFiles: true }));
  }

  /** Tries a waiting, refused or undelivered message again now. @param {string} id */
  retry(id) {
    return this.sendAgain(id);
  }

  /** What waits for the user to send it again or dismiss it: it was refused, not delivered, or queued under a replaced key. */
  unsent() {
    return this.#store.read(listUnsent);
  }

  /** @param {string} id of a message, or of anything that unsent lists */
  sendAgain(id) {
    return this.#act((action) => sendUnsent(action, id));
  }

  /** Takes something off that list. What a withheld deletion has hidden on this device comes back. @param {string} id */
  dismiss(id) {
    return this.#act((action) => dismissUnsent(action, id));
  }

  /** Gives up an unsent message or edit, and stops its upload. @param {string} id */
  discard(id) {
    return this.#act((action) => discard(action, id));
  }

  /** Deletes a message for both users. @param {string} id */
  delete(id) {
    return this.#act((action) => remove(action, id));
  }

  /** Deletes a chat's whole history for both users. @param {string} user */
  async clear(user) {
    // A boundary from a fast clock would also delete messages that are yet to be written.
    if (!this.#device.clock) await this.#session.online().catch((cause) => Promise.reject(new ShineError('TIME_UNKNOWN', { cause })));
    await this.#act((action) => clear(action, this.#name(user)));
  }

  /** Sends a chat's refused and undelivered deletions again. @param {string} user */
  retryDeletions(user) {
    return this.#act(async (action) => {
      for (const { id, kind } of await listUnsent(action.tx, this.peer(user))) {
        if (kind === 'deletion' || kind === 'clear') await sendUnsent(action, id);
      }
    });
  }

  /** Takes a chat and its draft off this device's list, until its next message. @param {string} user */
  hideChat(user) {
    return this.#act(async ({ tx }) => {
      await changeDraft(tx, this.peer(user), () => ({ text: '', files: [], replyTo: undefined, editing: undefined }));
      await updateChat(tx, this.#name(user), { listed: false });
    });
  }

  /** Tells the sender and the user's other devices. @param {string} user @param {string[]} [ids] by default, all that are unread */
  markRead(user, ids) {
    return this.#act((action) => read(action, this.peer(user), ids));
  }

  /** @param {string} id @param {string} emoji an empty one takes the reaction back */
  react(id, emoji) {
    return this.#act((action) => react(action, id, emoji));
  }

  /** Accepts a message request, on all of the user's devices. @param {string} user */
  accept(user) {
    return this.#act(({ tx, nowMs }) => acceptChat(tx, this.#name(user), nowMs));
  }

  /** On this device alone. @param {string} user @param {boolean} muted */
  setMuted(user, muted) {
    return this.#act(({ tx }) => updateChat(tx, this.#name(user), { muted }));
  }

  /** Each access server, and each of the user's devices, is told as soon as it can be. @param {string} user @param {boolean} blocked */
  async setBlocked(user, blocked) {
    if (isMe(this.#device.me, this.peer(user))) throw new ShineError('BLOCKING_SELF');
    const { plain, url } = this.serverInfo ?? (await this.#session.online()).server.info;
    if (plain) throw new ShineError('PLAIN_SERVER', { details: { server: url } });
    await this.#act(async ({ tx, nowMs }) => {
      await updateChat(tx, this.#name(user), { blocked });
      await setFact(tx, { kind: 'blocked', name: this.peer(user), value: blocked ? '1' : '', timeMs: nowMs });
    });
    await this.#catchUpFacts();
  }

  /** The blocked users, after a look at what the server has if there is a connection. */
  async blocked() {
    await this.#catchUpFacts();
    return this.#store.read(async (tx) => Promise.all((await namesWith(tx, 'blocked')).map(async (name) => (await chatWith(tx, name)).login)));
  }

  /** @param {string} user */
  draft(user) {
    return this.#store.read(async (tx) => readDraft(tx, this.peer(user)));
  }

  /** @param {string} user @param {Partial<Omit<Draft, 'files'>>} changes */
  saveDraft(user, changes) {
    return this.#act(({ tx }) => changeDraft(tx, this.peer(user), () => changes));
  }

  /** Adds to a draft the files that a message can carry. @param {string} user @param {File[]} files @returns {Promise<ShineError[]>} why each other one was left out */
  async attach(user, files) {
    const problems = await problemsWith(files, this.serverInfo?.maxFileSize);
    return this.#act(({ tx }) => attach(tx, this.peer(user), files, problems));
  }

  /** @param {string} user @param {string} fileId */
  detach(user, fileId) {
    return this.#act(({ tx }) => changeDraft(tx, this.peer(user), ({ files }) => ({ files: files.filter(({ id }) => id !== fileId) })));
  }

  /**
   * Turns a draft's files and this text into a message in one step. It does nothing if there are neither, or if the token was used lately.
   * @param {string} user @param {{text: string, replyTo?: string, token?: string}} content
   */
  sendDraft(user, { text, replyTo, token = crypto.randomUUID() }) {
    return this.#act((action) => sendDraft(action, this.#name(user), { text, replyTo, token }));
  }

  /**
   * Fetches, checks and decrypts a file of a message or a draft. The Blob has no type, so no browser runs it as a page.
   * @param {FileRef} file @param {{signal?: AbortSignal, onProgress?: (fraction: number) => void}} [options] @returns {Promise<Blob>}
   */
  download(file, options = {}) {
    const httpUrl = async () => (this.serverInfo ?? (await this.#session.online()).server.info).httpUrl;
    return fetchFile(this.#store, file, { httpUrl, others: () => this.#loop.fileSources(this.serverInfo?.url) }, options);
  }

  async #catchUpFacts() {
    if (this.#session.connection?.inbox.caughtUp) await this.sync().catch(() => {});
    await this.#loop.flushFacts();
  }

  /** @param {string} typed */
  #name(typed) {
    const { host } = this.#device.me;
    const name = parseUser(typed, host);
    if (hostOf(name) && !host) throw new ShineError('NO_ADDRESSES');
    return name;
  }

  /** @template T @param {(action: Action) => Promise<T>} work */
  #act(work) {
    return this.#store.write((tx) => work({ tx, me: this.#device.me, nowMs: this.#device.now() }));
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

  /** @param {{keys: string[], remote: boolean}} change */
  async #changed({ keys, remote }) {
    const device = this.#device;
    const { kinds, peers } = describeKeys(keys);
    const { connection } = this.#session;
    this.#outbox.notice(keys);
    if (['fact', 'carry', 'boundary'].some((kind) => kinds.includes(kind))) this.#loop.wake();
    if (kinds.includes('contact') && remote) connection?.inbox.retry();
    if (kinds.includes('deletions') && this.status.error?.code === 'USER_SUSPENDED') this.#session.nudge();
    device.emit('change', { peers, kinds, remote });
    if (kinds.includes('fact')) device.emit('account-changed');
    try {
      if (kinds.includes('contact')) await this.#contacts.load(peers);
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
