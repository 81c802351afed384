// A user's device: everything that a program can do, over one store.

import { blockedChats, syncBlocking, tellServers } from './account/blocking.js';
import { Contacts } from './account/contacts.js';
import { Device } from './account/device.js';
import { register, signIn } from './account/enrol.js';
import { AccountSettings } from './account/settings.js';
import { ShineError, causeOf, codeOf } from './errors.js';
import { changeDraft, problemWith, readDraft, storeFile, tooManyFiles } from './history/drafts.js';
import { accept, react, read } from './history/reading.js';
import { Key, LANES, chatWith, isMe, messageWith, under, updateChat } from './history/records.js';
import { exportChat, lastOwnMessage, search } from './history/search.js';
import { firstUnread, listChats, readChat, readPage, viewMessage } from './history/views.js';
import { clear, discard, edit, existing, remove, send, sendAgain } from './history/writing.js';
import { download } from './net/files.js';
import { platform } from './net/platform.js';
import { hostOf, isLogin, parseUser } from './protocol/address.js';
import { MAX_ATTACHMENTS, baseKey, parseKey } from './protocol/block.js';
import { Task, atMost } from './retry.js';
import { Outbox } from './sync/outbox.js';
import { Session } from './sync/session.js';
import { submitAgain, syncUndelivered } from './sync/undelivered.js';

/**
 * @import { Account } from './account/device.js'
 * @import { Recovery, Registration } from './account/enrol.js'
 * @import { LoginOptions } from './account/login.js'
 * @import { Change } from './history/apply.js'
 * @import { Draft } from './history/records.js'
 * @import { FileRef, Message, PageOptions } from './history/views.js'
 * @import { Action } from './history/writing.js'
 * @import { FileInfo } from './protocol/attachments.js'
 * @import { Store } from './store/store.js'
 *
 * @typedef {LoginOptions & {renewSession?: boolean}} ClientOptions
 * With renewSession false, a device whose session the server has lost waits for account.signInAgain.
 * @typedef {Change & {message?: Message}} HistoryEvent A new or an edited message comes with it, as it is now.
 */

// A server's search gives no more than this.
const MAX_FOUND = 5;
const MAX_TOKENS = 32;
const LAST_ACKS_MS = 10_000;

/**
 * Emits "change" with {peers, kinds, remote} after any write to the store, "status", "message" with {peer, id} when one arrives live,
 * "progress" with {id, fraction} as a file goes up, "fault" with {code, details} when work in the background fails, and "close".
 */
export class Client extends EventTarget {
  #device;
  #store;
  #contacts;
  #session;
  #outbox;
  #blocking;
  #undelivered;

  /** Use open, register or signIn. @param {Store} store @param {Account} account @param {ClientOptions} options */
  constructor(store, account, options) {
    super();
    const device = (this.#device = new Device(store, account, this));
    const { signal } = device.life;
    this.#store = store;
    this.#contacts = new Contacts(device);
    const session = (this.#session = new Session(device, this.#contacts, options));
    this.#outbox = new Outbox(device, session, this.#contacts);
    this.#blocking = new Task(() => syncBlocking(device, session), signal);
    this.#undelivered = new Task(() => syncUndelivered(device, session), signal);
    this.account = new AccountSettings(device, session);
    session.onOnline.push(() => this.#resume());
    session.onDeliveryFailed = () => this.#undelivered.wake();
    store.addEventListener('change', (event) => this.#changed(/** @type {CustomEvent} */ (event).detail), { signal });
    store.addEventListener('close', () => device.life.abort(), { signal });
    signal.addEventListener('abort', () => this.dispatchEvent(new Event('close')));
  }

  /** Opens the account that a store holds. It does not connect. @param {Store} store @param {ClientOptions} [options] @returns {Promise<Client | undefined>} */
  static async open(store, options = {}) {
    const account = await store.get(Key.account);
    if (!account) return undefined;
    const client = new Client(store, account, options);
    await client.#device.reload();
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
    return host && this.serverInfo?.features.includes('addresses') ? `${login}@${host}` : '';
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
  sync() {
    return this.#session.catchUp();
  }

  /** Resolves when nothing is left to send but what was refused. @param {{signal?: AbortSignal}} [options] */
  async flush({ signal } = {}) {
    this.start();
    await this.#device.until(async () => {
      const jobs = await this.#store.read((tx) => Promise.all(LANES.map((lane) => tx.scan(under(lane)))));
      if (jobs.flat().every((job) => job.error)) return true;
      return this.#throwIfSignedOut();
    }, signal);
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
    await this.#store.write(async (tx) => tx.put(Key.listening, true));
    this.start();
    const first = async () => (await this.#store.read((tx) => tx.scan(under('event'), { limit: 1 })))[0] ?? this.#throwIfSignedOut();
    try {
      for (;;) {
        const { serial, ...event } = await this.#device.until(first, signal);
        const message = await this.message(event.id);
        if (message || event.kind === 'deleted' || event.kind === 'cleared') yield { ...event, message };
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

  /** Asks the server about a user. @param {string} user */
  async contact(user) {
    const { server } = await this.#session.online();
    return this.#contacts.lookUp(server, this.#name(user));
  }

  /**
   * Accepts a contact's changedKey or doubtedKey. The old key may be stolen, so it then counts only for the time that the
   * user's record gives it. What it has signed is therefore fetched first.
   * @param {string} user @param {string} clientKey
   */
  async trust(user, clientKey) {
    const { inbox } = await this.#session.online();
    if (!inbox.caughtUp) throw new ShineError('CATCHING_UP');
    await this.sync();
    await this.#contacts.trust(this.peer(user), clientKey);
    this.#resume();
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
    const problem = (await this.#problemsWith(files)).find(Boolean);
    if (problem) throw problem;
    return this.#act(async (action) => {
      const record = await send(action, this.#name(user), { text, files: files.map((file) => storeFile(action.tx, file)), replyTo });
      return viewMessage(action.tx, record);
    });
  }

  /**
   * Waits until the server has a message or its edit, and throws if it is refused or held for a changed key.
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
      if (error && (status === 'failed' || error.code === 'KEY_CHANGED')) throw new ShineError(error.code, error);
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
    return this.#act(async (action) => sendAgain(action.tx, await existing(action, id), action.nowMs));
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
    if (!this.#session.knowsTime) await this.#session.online().catch((cause) => Promise.reject(new ShineError('TIME_UNKNOWN', { cause })));
    await this.#act((action) => clear(action, this.#name(user)));
  }

  /** Sends a chat's refused and undelivered deletions again. @param {string} user */
  retryDeletions(user) {
    return this.#act(async ({ tx, nowMs }) => {
      const peer = this.peer(user);
      for (const job of await tx.scan(under('deletions', peer))) tx.put(job.slot, { ...job, error: undefined });
      for (const entry of (await tx.get(Key.undelivered)) ?? []) if (entry.peer === peer && entry.deletion) await submitAgain(tx, entry, nowMs);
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
    return this.#act((action) => accept(action, this.peer(user)));
  }

  /** On this device alone. @param {string} user @param {boolean} muted */
  setMuted(user, muted) {
    return this.#act(({ tx }) => updateChat(tx, this.#name(user), { muted }));
  }

  /** Each access server is told as soon as it can be. @param {string} user @param {boolean} blocked */
  async setBlocked(user, blocked) {
    if (isMe(this.#device.me, this.peer(user))) throw new ShineError('BLOCKING_SELF');
    const { features, url } = this.serverInfo ?? (await this.#session.online()).server.info;
    if (!features.includes('blocking')) throw new ShineError('SERVER_TOO_OLD', { details: { feature: 'blocking', server: url } });
    await this.#act(async ({ tx }) => {
      await updateChat(tx, this.#name(user), { blocked });
      tellServers(tx, this.#session.accessServers, this.peer(user), blocked);
    });
    await this.#blocking.idle();
  }

  /** The blocked users, after a look at the server's list if there is a connection. */
  async blocked() {
    this.#blocking.wake();
    await this.#blocking.idle();
    return (await this.#store.read(blockedChats)).map(({ login }) => login);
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
    const problems = await this.#problemsWith(files);
    const good = files.filter((_, i) => !problems[i]);
    await this.#act(({ tx }) =>
      changeDraft(tx, this.peer(user), (draft) => ({ files: [...draft.files, ...good.splice(0, MAX_ATTACHMENTS - draft.files.length).map((file) => storeFile(tx, file))] })),
    );
    return [...problems.filter((problem) => problem !== undefined), ...good.slice(0, 1).map(({ name }) => tooManyFiles(name))];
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
    return this.#act(async (action) => {
      const { tx } = action;
      const [{ files }, tokens = []] = await Promise.all([readDraft(tx, this.peer(user)), tx.get(Key.sentDrafts)]);
      if (tokens.includes(token) || (!text.trim() && files.length === 0)) return;
      await send(action, this.#name(user), { text, files, replyTo });
      tx.delete(Key.draft(this.peer(user)));
      tx.put(Key.sentDrafts, [token, ...tokens].slice(0, MAX_TOKENS));
    });
  }

  /**
   * Fetches, checks and decrypts a file of a message or a draft. The Blob has no type, so no browser runs it as a page.
   * @param {FileRef} file @param {{signal?: AbortSignal, onProgress?: (fraction: number) => void}} [options] @returns {Promise<Blob>}
   */
  async download(file, { signal, onProgress } = {}) {
    /** @type {Blob | undefined} */
    const kept = await this.#store.get(Key.file(file.id));
    if (!file.encHash) return kept?.slice(0, kept.size, 'application/octet-stream') ?? Promise.reject(new ShineError('FILE_NOT_FOUND'));
    const info = /** @type {FileInfo} */ (file);
    const ciphertext = kept ?? (await this.#fetchCiphertext(info, signal, onProgress));
    return platform.fileCipher.decrypt(ciphertext, info).catch((cause) => Promise.reject(codeOf(cause) ? cause : new ShineError('FILE_DAMAGED', { cause })));
  }

  /** Asks this device's server, and then the others that may have the file. @param {FileInfo} info @param {AbortSignal} [signal] @param {(fraction: number) => void} [onProgress] */
  async #fetchCiphertext({ encHash, encSize }, signal, onProgress) {
    /** @param {string} httpUrl */
    const fetchFrom = (httpUrl) => download(httpUrl, { hash: encHash, size: encSize }, signal, (loaded) => onProgress?.(loaded / encSize));
    const { httpUrl } = this.serverInfo ?? (await this.#session.online()).server.info;
    let ciphertext = await fetchFrom(httpUrl).catch((error) => (codeOf(error) === 'FILE_NOT_FOUND' ? undefined : Promise.reject(error)));
    for (const other of ciphertext ? [] : await this.#session.fileSources()) {
      if (other !== httpUrl) ciphertext ??= await fetchFrom(other).catch(() => undefined);
    }
    if (!ciphertext) throw new ShineError('FILE_NOT_FOUND');
    return ciphertext;
  }

  /** @param {File[]} files */
  #problemsWith(files) {
    return Promise.all(files.map((file) => problemWith(file, this.serverInfo?.maxFileSize ?? Infinity)));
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
    return this.#store.write((tx) => work({ tx, me: this.#device.me, nowMs: this.#session.now() }));
  }

  #throwIfSignedOut() {
    const { state, error } = this.status;
    if (state === 'signedOut' && error) throw new ShineError(error.code, error);
    return undefined;
  }

  #resume() {
    this.#session.connection?.inbox.retry();
    for (const task of [this.#outbox, this.#blocking, this.#undelivered]) task.wake();
  }

  /** @param {{keys: string[], remote: boolean}} change */
  async #changed({ keys, remote }) {
    const kinds = new Set(keys.map((key) => key.split('/')[0]));
    this.#outbox.notice(keys);
    if (kinds.has('blocking')) this.#blocking.wake();
    if (kinds.has('contact') && remote) this.#session.connection?.inbox.retry();
    const peers = kinds.has('undelivered') ? undefined : [...new Set(keys.map((key) => key.split('/')[1]).filter(Boolean))];
    this.#device.emit('change', { peers, kinds: [...kinds], remote });
    try {
      // A new version of a block may be delivered where the old one was not.
      if (kinds.has('checkpoint') && (kinds.has('messages') || kinds.has('deletions')) && (await this.#store.get(Key.undelivered))?.length) this.#undelivered.wake();
      if (!kinds.has('account') || !remote) return;
      await this.#device.reload();
      if (this.status.state === 'signedOut') this.#session.nudge();
      this.#device.emit('status');
    } catch (error) {
      this.#device.emit('fault', causeOf(error));
    }
  }
}
