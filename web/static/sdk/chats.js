// The part of a client that needs no connection: reading, drafts, and writing to the outbox.

import { ShineError } from './errors.js';
import {
  attach,
  changeDraft,
  prepareFiles,
  readDraft,
  sendDraft,
  storeFile,
  takeBack,
  tooManyFiles,
} from './history/drafts.js';
import { acceptChat, setNickname } from './history/facts.js';
import { emptyKept, keptFiles, setKeptLimit } from './history/kept.js';
import { react, read } from './history/reading.js';
import { chatWith, messageWith, updateChat } from './history/records.js';
import { exportChat, lastOwnMessage, search } from './history/search.js';
import { setTimer, timerChanges, timerOf } from './history/timers.js';
import { dismissUnsent, listUnsent, sendUnsent } from './history/unsent.js';
import { firstUnread, listChats, readChat, readPage, viewMessage } from './history/views.js';
import { discard, edit, remove, send } from './history/writing.js';
import { MAX_ATTACHMENTS, parseKey } from './protocol/block.js';

/**
 * @import { Device } from './history/device.js'
 * @import { Attachable } from './history/drafts.js'
 * @import { Draft } from './history/records.js'
 * @import { Message, PageOptions } from './history/views.js'
 */

export class Chats extends EventTarget {
  #device;

  /** @param {Device} device */
  constructor(device) {
    super();
    this.#device = device;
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

  /** The server's time, as it was last measured. Messages' times are by that clock. */
  now() {
    return this.#device.now();
  }

  /** The one spelling of a typed login or address, in lower case. @param {string} user */
  peer(user) {
    return this.#device.nameOf(user).toLowerCase();
  }

  /** The listed chats, the most recently active first. */
  chats() {
    return this.#device.read(listChats);
  }

  /** @param {string} user */
  chat(user) {
    return this.#device.read(async (tx) => readChat(tx, this.#device.nameOf(user)));
  }

  /**
   * A page of a chat; by default, its latest 50 messages.
   * @param {string} user
   * @param {PageOptions} [options]
   */
  history(user, options = {}) {
    return this.#device.read(async (tx) => readPage(tx, this.peer(user), options));
  }

  /** @param {string} id @returns {Promise<Message | undefined>} */
  message(id) {
    return this.#device.read(async (tx) => {
      const record = await messageWith(tx, this.#device.me, parseKey(id));
      return record && viewMessage(tx, record);
    });
  }

  /** @param {string} user @returns {Promise<string | undefined>} the id of the earliest unread message */
  firstUnread(user) {
    return this.#device.read(async (tx) => firstUnread(tx, this.peer(user)));
  }

  /** @param {string} user */
  lastOwnMessage(user) {
    return lastOwnMessage(this.#device, this.peer(user));
  }

  /**
   * The messages that hold every word, in any letter case; within a chat, newest first.
   * @param {string} query
   * @param {{user?: string, signal?: AbortSignal}} [options]
   */
  search(query, { user, signal } = {}) {
    return search(this.#device, query, { peer: user && this.peer(user), signal });
  }

  /** A chat as plain text. @param {string} user */
  exportChat(user) {
    return exportChat(this.#device, this.peer(user));
  }

  /**
   * Stores a message, which goes out as soon as it can. sent tells how that ended.
   * @param {string} user
   * @param {string} text
   * @param {{files?: Attachable[], replyTo?: string, originals?: boolean}} [options] originals sends photos with their
   * place, time and device
   * @returns {Promise<Message>}
   */
  async send(user, text, { files = [], replyTo, originals } = {}) {
    const { good, problems } = await this.#prepare(files.slice(0, MAX_ATTACHMENTS + 1), originals);
    if (problems.length > 0) throw problems[0];
    if (good.length > MAX_ATTACHMENTS) throw tooManyFiles(good[MAX_ATTACHMENTS].description.name);
    return this.#device.act(async (action) => {
      const record = await send(action, this.#device.nameOf(user), {
        text,
        files: good.map((file) => storeFile(action.tx, file)),
        replyTo,
      });
      return viewMessage(action.tx, record);
    });
  }

  /**
   * @param {string} id
   * @param {string} text
   */
  edit(id, text) {
    return this.#device.act((action) => edit(action, id, { text }));
  }

  /** Sends a message again without its files, when those were the obstacle. @param {string} id */
  sendTextAlone(id) {
    return this.#device.act((action) => edit(action, id, { dropFiles: true }));
  }

  /**
   * Stops an unsent message, and puts its text, files and reply in front of the chat's draft.
   * @param {string} id
   */
  takeBack(id) {
    return this.#device.act((action) => takeBack(action, id));
  }

  /** Tries a waiting, refused or undelivered message again now. @param {string} id */
  retry(id) {
    return this.sendAgain(id);
  }

  /**
   * What waits for the user to send it again or dismiss it: it was refused, not delivered, or queued under a replaced
   * key.
   */
  unsent() {
    return this.#device.read(listUnsent);
  }

  /** @param {string} id of a message, or of anything that unsent lists */
  sendAgain(id) {
    return this.#device.act((action) => sendUnsent(action, id));
  }

  /**
   * Takes something off that list. What a withheld deletion has hidden on this device comes back.
   * @param {string} id
   */
  dismiss(id) {
    return this.#device.act((action) => dismissUnsent(action, id));
  }

  /** Gives up an unsent message or edit, and stops its upload. @param {string} id */
  discard(id) {
    return this.#device.act((action) => discard(action, id));
  }

  /** Deletes a message for both users. @param {string} id */
  delete(id) {
    return this.#device.act((action) => remove(action, id));
  }

  /** Sends a chat's refused and undelivered deletions again. @param {string} user */
  retryDeletions(user) {
    return this.#device.act(async (action) => {
      for (const { id, kind } of await listUnsent(action.tx, this.peer(user))) {
        if (kind === 'deletion' || kind === 'clear') await sendUnsent(action, id);
      }
    });
  }

  /** Takes a chat and its draft off this device's list, until its next message. @param {string} user */
  hideChat(user) {
    return this.#device.act(async ({ tx }) => {
      await changeDraft(tx, this.peer(user), () => ({ text: '', files: [], replyTo: undefined, editing: undefined }));
      await updateChat(tx, this.#device.nameOf(user), { listed: false });
    });
  }

  /**
   * Tells the sender and the user's other devices.
   * @param {string} user
   * @param {string[]} [ids] by default, all that are unread
   */
  markRead(user, ids) {
    return this.#device.act((action) => read(action, this.peer(user), ids));
  }

  /**
   * @param {string} id
   * @param {string} emoji an empty one takes the reaction back
   */
  react(id, emoji) {
    return this.#device.act((action) => react(action, id, emoji));
  }

  /** Accepts a message request, on all of the user's devices. @param {string} user */
  accept(user) {
    return this.#device.act(({ tx, nowMs }) => acceptChat(tx, this.#device.nameOf(user), nowMs));
  }

  /**
   * Has a chat's new messages disappear this long after they are sent, for both users.
   * @param {string} user
   * @param {number} ms from MIN_TIMER_MS to MAX_TIMER_MS, or 0 to turn that off
   */
  setTimer(user, ms) {
    return this.#device.act((action) => setTimer(action, this.#device.nameOf(user), ms));
  }

  /** @param {string} user */
  timer(user) {
    return this.#device.read(async (tx) => timerOf(await chatWith(tx, this.peer(user))));
  }

  /**
   * The timers that were set in a chat since it was last cleared, oldest first. The present one is always the last.
   * @param {string} user
   */
  timerChanges(user) {
    return this.#device.read(async (tx) => timerChanges(tx, this.peer(user)));
  }

  /**
   * Names a user on all of this user's devices. Nobody else sees it.
   * @param {string} user
   * @param {string} text one line of at most MAX_NICKNAME characters, or an empty one for none
   */
  setNickname(user, text) {
    return this.#device.act(({ tx, nowMs }) => setNickname(tx, this.#device.nameOf(user), text, nowMs));
  }

  /**
   * On this device alone.
   * @param {string} user
   * @param {boolean} muted
   */
  setMuted(user, muted) {
    return this.#device.act(({ tx }) => updateChat(tx, this.#device.nameOf(user), { muted }));
  }

  /** @param {string} user */
  draft(user) {
    return this.#device.read(async (tx) => readDraft(tx, this.peer(user)));
  }

  /**
   * @param {string} user
   * @param {Partial<Omit<Draft, 'files'>>} changes
   */
  saveDraft(user, changes) {
    return this.#device.act(({ tx }) => changeDraft(tx, this.peer(user), () => changes));
  }

  /**
   * Adds to a draft the files that a message can carry.
   * @param {string} user
   * @param {Attachable[]} files
   * @param {{originals?: boolean}} [options] as for send
   * @returns {Promise<ShineError[]>} why each other one was left out
   */
  async attach(user, files, { originals } = {}) {
    const { good, problems } = await this.#prepare(files, originals);
    return [...problems, ...(await this.#device.act(({ tx }) => attach(tx, this.peer(user), good)))];
  }

  /**
   * @param {string} user
   * @param {string} fileId
   */
  detach(user, fileId) {
    return this.#device.act(({ tx }) =>
      changeDraft(tx, this.peer(user), ({ files }) => ({ files: files.filter(({ id }) => id !== fileId) })),
    );
  }

  /**
   * Turns a draft's files and this text into a message in one step. It does nothing if there are neither, or if the
   * token was used lately.
   * @param {string} user
   * @param {{text: string, replyTo?: string, token?: string}} content
   */
  sendDraft(user, { text, replyTo, token = crypto.randomUUID() }) {
    return this.#device.act((action) => sendDraft(action, this.#device.nameOf(user), { text, replyTo, token }));
  }

  /** How much of the store the files take that were seen or sent, and how much they may. */
  keptFiles() {
    return this.#device.read(keptFiles);
  }

  /** @param {number} bytes 0 keeps none. It belongs to the store */
  async setKeptFilesLimit(bytes) {
    if (!Number.isSafeInteger(bytes) || bytes < 0) throw new ShineError('BAD_LIMIT');
    await this.#device.act(({ tx }) => setKeptLimit(tx, bytes));
  }

  /** They are fetched again when they are wanted. The files of drafts and unsent messages stay. */
  emptyKeptFiles() {
    return this.#device.act(({ tx }) => emptyKept(tx));
  }

  /**
   * @param {Attachable[]} files
   * @param {boolean} [originals]
   */
  #prepare(files, originals) {
    return prepareFiles(this.#device.store, files, { maxFileSize: this.serverInfo?.maxFileSize, originals });
  }
}
