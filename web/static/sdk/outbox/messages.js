// Takes one unsent message a step further: it encrypts a file, or uploads the files and submits the pair.

import { ShineError, asShineError, codeOf } from '../errors.js';
import { discardUnsent } from '../history/apply.js';
import { giveUpExpired } from '../history/expiry.js';
import { unsentOf } from '../history/jobs.js';
import { Key, chatWith, putMessage } from '../history/records.js';
import { restamp } from '../history/writing.js';
import { upload } from '../link/files.js';
import { platform } from '../link/platform.js';
import { Type, idOf, isExpired } from '../protocol/block.js';
import { toBase64 } from '../protocol/bytes.js';
import { paddedPlaintext } from '../protocol/padding.js';
import { compareVersions } from '../protocol/rules.js';
import { sealPair, submit } from './submit.js';

/**
 * @import { Contacts } from '../trust/contacts.js'
 * @import { Device } from '../history/device.js'
 * @import { Job, LocalFile, Unsent } from '../history/records.js'
 * @import { Server } from '../link/server.js'
 * @import { FileInfo } from '../protocol/attachments.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Route } from './submit.js'
 */

// A message that is dated further ahead than this was written while the device's clock was wrong.
const MAX_AHEAD_MS = 60_000;

/**
 * Whether the user has left a message as it was.
 * @param {Unsent} a
 * @param {Unsent} b
 */
const unchanged = (a, b) => compareVersions(a, b) === 0 && a.text === b.text && a.files.length === b.files.length;

export class MessageSender {
  #device;
  #contacts;

  /**
   * @param {Device} device
   * @param {Contacts} contacts
   */
  constructor(device, contacts) {
    this.#device = device;
    this.#contacts = contacts;
  }

  /**
   * @param {Route} route
   * @param {Job} job
   */
  async send(route, job) {
    try {
      await this.#advance(route, job);
    } catch (error) {
      // Retention gives the same refusal, and that one the user must see.
      const message = codeOf(error) === 'EXPIRED' && (await this.#device.store.read((tx) => unsentOf(tx, job)));
      if (!message || !isExpired(message, route.server.now() + MAX_AHEAD_MS)) throw error;
      await giveUpExpired(this.#device, job);
    }
  }

  /**
   * @param {Route} route
   * @param {Job} job
   */
  async #advance(route, job) {
    const { store } = this.#device;
    const { server } = route;
    const [message, { boundaryMs }] = await store.read((tx) =>
      Promise.all([unsentOf(tx, job), chatWith(tx, job.peer)]),
    );
    // It was deleted since its job was read.
    if (!message) return store.write(async (tx) => tx.delete(job.slot));
    const { unsent, expiresAtMs } = message;
    // A message may have been given a new time that is past its expiry.
    if (isExpired(message, Math.max(server.now(), job.timeMs))) return giveUpExpired(this.#device, job);
    const earliestMs = Math.max(server.now(), boundaryMs);
    if (!message.stored && (job.timeMs < boundaryMs || (!unsent.attempted && job.timeMs > earliestMs + MAX_AHEAD_MS))) {
      return store.write((tx) => this.#stampAgain(tx, job, unsent, earliestMs));
    }
    const local = unsent.files.find((file) => !('encHash' in file));
    if (local) return this.#encrypt(job, /** @type {LocalFile} */ (local));

    const { text, reply, revisionTimeMs, reencryptedAtMs } = unsent;
    const content = { text, files: /** @type {FileInfo[]} */ (unsent.files), reply };
    const attachments = content.files.map((file) => ({ hash: file.encHash, size: file.encSize }));
    const sealedTo = await this.#contacts.recipientKey(server, job.peer, unsent.firstKey);
    // The block spells the login as it was registered, however it was typed.
    const to = (await this.#contacts.known(job.peer))?.login ?? job.to;
    const fields = { ...idOf(job), to, type: Type.incoming, revisionTimeMs, reencryptedAtMs, expiresAtMs, attachments };
    const blocks = await sealPair(this.#device, fields, paddedPlaintext(content), sealedTo);
    // The warrant is the sender's own copy, which gives the recipient nothing if the message is then cancelled.
    for (const hash of unsent.uploads) {
      await this.#upload(server, job, hash, toBase64(await this.#device.sign(blocks[1])));
    }

    const wrote = this.#device.writing(sealedTo);
    if (!(await this.#setAttempted(job, unsent, { attempted: true, wrote }))) return undefined;
    try {
      return await submit(
        this.#device,
        route,
        blocks,
        { content, sealedTo },
        async (tx, { outcome, boundaryMs = 0 }) => {
          const left = await unsentOf(tx, job);
          if (!left || !unchanged(left.unsent, unsent)) return;
          if (outcome === 'conversation_deleted' && !left.stored)
            await this.#stampAgain(tx, job, unsent, Math.max(server.now(), boundaryMs));
          // It has been deleted or replaced, or a boundary that arrived during the request has cleared it with the
          // rest.
          else discardUnsent(tx, left);
        },
      );
    } catch (error) {
      // A refusal changes nothing, so the server has the message only if it had it before.
      const { status } = asShineError(error);
      if (status >= 400 && status < 500 && !server.socket.lostReplies)
        await this.#setAttempted(job, unsent, { attempted: unsent.attempted });
      throw error;
    }
  }

  /**
   * If an earlier attempt got through, the message was cleared with the rest, and a new time would bring it back. Only
   * the user can decide that.
   * @param {Transaction} tx
   * @param {Job} job
   * @param {Unsent} unsent as it was before this attempt
   * @param {number} timeMs
   */
  async #stampAgain(tx, job, unsent, timeMs) {
    if (unsent.attempted) throw new ShineError('CLEARED_MEANWHILE');
    await restamp(tx, job, timeMs);
  }

  /**
   * @param {Job} job
   * @param {Unsent} unsent
   * @param {Pick<Unsent, 'attempted' | 'wrote'>} attempt
   * @returns {Promise<boolean>} false if the message has changed, or is withheld or gone
   */
  #setAttempted(job, unsent, attempt) {
    return this.#device.store.write(async (tx) => {
      const message = await unsentOf(tx, job);
      if (!message || message.unsent.error || !unchanged(message.unsent, unsent)) return false;
      putMessage(tx, { ...message, unsent: { ...message.unsent, ...attempt } });
      return true;
    });
  }

  /**
   * Replaces a stored file with its ciphertext.
   * @param {Job} job
   * @param {LocalFile} local
   */
  async #encrypt(job, local) {
    const { store } = this.#device;
    const [file, message] = await store.read((tx) => Promise.all([tx.get(Key.file(local.id)), unsentOf(tx, job)]));
    // The user has just taken it out.
    if (!message?.unsent.uploads.includes(local.id)) return;
    const { info, ciphertext } = await platform.fileCipher.encrypt(file, local).catch((cause) => {
      throw codeOf(cause) ? cause : new ShineError('FILE_UNREADABLE', { details: { name: local.name }, cause });
    });
    const value = await store.storable(ciphertext);
    await store.write(async (tx) => {
      const message = await unsentOf(tx, job);
      if (!message?.unsent.uploads.includes(local.id)) return;
      const { unsent } = message;
      unsent.files = unsent.files.map((file) => ('id' in file && file.id === local.id ? info : file));
      unsent.uploads = unsent.uploads.map((id) => (id === local.id ? info.encHash : id));
      putMessage(tx, message);
      tx.put(Key.file(info.encHash), value);
      tx.delete(Key.file(local.id));
    });
  }

  /**
   * Taking the file or its message out of the outbox, in any tab, stops the upload.
   * @param {Server} server
   * @param {Job} job
   * @param {string} hash
   * @param {string} blobB64 the warrant
   */
  async #upload(server, job, hash, blobB64) {
    const device = this.#device;
    const stop = new AbortController();
    const { signal } = stop;
    const isWanted = async () => (await device.store.read((tx) => unsentOf(tx, job)))?.unsent.uploads.includes(hash);
    /** @param {Event} event */
    const changed = async (event) => {
      const { keys } = /** @type {CustomEvent} */ (event).detail;
      if (keys.includes(Key.message(job.peer, job)) && !(await isWanted().catch(() => false))) stop.abort();
    };
    device.store.addEventListener('change', changed, { signal });
    device.life.signal.addEventListener('abort', () => stop.abort(), { signal });
    try {
      /** @type {Blob | undefined} */
      const ciphertext = await device.store.get(Key.file(hash));
      if (!ciphertext || !(await isWanted())) return;
      const { size } = ciphertext;
      const target = await server.uploadTarget({ hash, size }, blobB64);
      if (!target.exists)
        await upload(server.info.httpUrl, target, ciphertext, signal, (loaded) =>
          device.emit('progress', { id: hash, fraction: loaded / size }),
        );
      device.emit('progress', { id: hash, fraction: 1 });
    } finally {
      stop.abort();
    }
  }
}
