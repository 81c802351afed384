// Works through the queue of blocks that one server may lack. An entry leaves the queue only once the server has
// taken its block or refused it for good, so this can be cut short at any point.

import { ShineError, asShineError, causeOf, codeOf } from '../errors.js';
import { keptCiphertext } from '../history/kept.js';
import {
  dequeue,
  forgetLeft,
  isDeletion,
  journal,
  keepWaiting,
  queuedBlock,
  readQueue,
  updateServer,
} from '../history/queue.js';
import { Key, deletionBlock, isMe } from '../history/records.js';
import { markUndelivered } from '../history/unsent.js';
import { openText } from '../inbox/open.js';
import { classify } from '../link/failures.js';
import { upload } from '../link/files.js';
import { MAX_SOCKET_PAYLOAD } from '../link/server.js';
import { sealPair, submit } from '../outbox/submit.js';
import { sameServer } from '../protocol/address.js';
import { Type, idOf, isExpired, kindOf, newBlock, parseBlock, signerOf } from '../protocol/block.js';
import { toBase64 } from '../protocol/bytes.js';
import { paddedPlaintext, readContent } from '../protocol/padding.js';
import { compareVersions } from '../protocol/rules.js';
import { retryAfterMs, sleep } from '../retry.js';

/**
 * @import { Cause } from '../errors.js'
 * @import { Device } from '../history/device.js'
 * @import { Entry } from '../history/queue.js'
 * @import { BlockRecord } from '../history/records.js'
 * @import { FileSources } from '../link/files.js'
 * @import { UploadTarget } from '../link/platform.js'
 * @import { Connection } from '../link/session.js'
 * @import { Attachment, Block } from '../protocol/block.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Contacts } from '../trust/contacts.js'
 *
 * @typedef {object} Item One entry on its way.
 * @property {Entry} entry
 * @property {BlockRecord} record
 * @property {Bytes} blob
 * @property {Block} block
 * @property {string} [outcome] if the server took the block, or has something that supersedes it
 * @property {ShineError} [error] if it did not
 * @property {Cause} [fileError] why the block went without its files
 * @property {boolean} [alone] whether the server lacks the incoming copy, and this device could not give it one
 */

const MAX_RESTORED = 100;
const MAX_STALLS = 3;
const MAX_PAUSE_MS = 5000;
// How old a message must be before it goes without its files, while a server that took them is down.
const ACCEPTER_WAIT_MS = 3_600_000;
const ABOUT_FILES = ['FILE_NOT_FOUND', 'FILE_SIZE_MISMATCH', 'TOO_LARGE', 'HTTP_413', 'HASH_MISMATCH', 'SIZE_MISMATCH'];

/** @param {Item} item */
const isAboutFiles = ({ error }) => ABOUT_FILES.includes(error?.code ?? '');

/**
 * @param {Item} item
 * @param {unknown} [error]
 */
const setError = (item, error) =>
  Object.assign(item, { outcome: undefined, error: error ? asShineError(error) : undefined });

export class Carrier {
  /** How many blocks the server has taken. */
  carried = 0;
  /** @type {ShineError | undefined} why some entry is still queued; a failure that will pass comes first */
  obstacle;
  #device;
  #contacts;
  #connection;
  #sources;
  /** @type {Map<string, unknown>} by signer: why the server may not know their key yet */
  #lags = new Map();

  /**
   * @param {Device} device
   * @param {Contacts} contacts
   * @param {Connection} connection
   * @param {FileSources} sources
   */
  constructor(device, contacts, connection, sources) {
    this.#device = device;
    this.#contacts = contacts;
    this.#connection = connection;
    this.#sources = sources;
  }

  /** Goes through the queue once. It throws if the link or the whole server fails. */
  async run() {
    const { store, life } = this.#device;
    const { server } = this.#connection;
    /** @type {Entry | undefined} */
    let after;
    while (!life.signal.aborted && this.#device.lists(server.url)) {
      const entries = await store.read((tx) => readQueue(tx, server.url, MAX_RESTORED, after));
      if (entries.length === 0) return;
      const { items, last } = await this.#load(entries);
      after = last;
      for (const mode of new Set(items.map(({ entry }) => entry.mode))) {
        await this.#carryPatiently(items.filter(({ entry }) => entry.mode === mode));
      }
    }
  }

  /**
   * As many entries as fit one frame. Those with nothing to carry leave the queue.
   * @param {Entry[]} entries
   */
  async #load(entries) {
    const device = this.#device;
    const records = await device.store.read((tx) => Promise.all(entries.map((entry) => queuedBlock(tx, entry))));
    /** @type {Item[]} */
    const items = [];
    /** @type {[Entry, BlockRecord | undefined][]} */
    const empty = [];
    let [last, size] = [entries[0], 0];
    for (const [i, entry] of entries.entries()) {
      const stored = records[i];
      // This device may still hold what has expired at the server, until its own clock agrees.
      const record = stored && !isExpired(stored, this.#connection.server.now()) ? stored : undefined;
      const blob = record && (await this.#blobFor(entry, record));
      size += ((blob?.length ?? 0) * 4) / 3 + 8;
      if (items.length > 0 && size > MAX_SOCKET_PAYLOAD - 100) break;
      if (record && blob) items.push({ entry, record, blob, block: parseBlock(blob) });
      else empty.push([entry, record]);
      last = entry;
    }
    const noBlock = { cause: { code: 'NO_BLOCK', details: {} }, textKept: false };
    if (empty.length > 0) {
      await device.store.write((tx) =>
        Promise.all(empty.map(([entry, record]) => dequeue(tx, entry, record && noBlock))),
      );
    }
    return { items, last };
  }

  /**
   * @param {Entry} entry
   * @param {BlockRecord} record
   */
  async #blobFor(entry, record) {
    // The first release kept no blocks. A deletion can be signed again, but a message cannot.
    if (!record.blob) return isDeletion(entry) ? this.#ownDeletion(entry, record) : undefined;
    if (!entry.textKept || record.type !== Type.outgoing) return record.blob;
    // The server's copy may be the text alone, and only a higher version replaces that.
    const block = parseBlock(record.blob);
    const reencryptedAtMs = Math.max(this.#device.now(), block.reencryptedAtMs + 1);
    return this.#device.sign(newBlock({ ...block, reencryptedAtMs }));
  }

  /**
   * @param {Entry} entry
   * @param {BlockRecord} record
   */
  #ownDeletion(entry, record) {
    const kind = entry.key === Key.boundary(record.peer) ? 'clear' : 'delete';
    return this.#device.sign(deletionBlock(this.#device.me, kind, record));
  }

  /**
   * Waits out short limits while they let something through, and otherwise goes on to the next entries.
   * @param {Item[]} items
   */
  async #carryPatiently(items) {
    for (let stalls = 0; items.length > 0;) {
      await this.#carry(items);
      await this.#settle(items);
      const open = items.filter(({ error }) => error && classify(error) !== 'final');
      const limited = open.filter(({ error }) => error?.code === 'RATE_LIMITED');
      const pauseMs = retryAfterMs(limited[0]?.error) || 1000;
      stalls = limited.length < items.length ? 0 : stalls + 1;
      items = stalls < MAX_STALLS && pauseMs <= MAX_PAUSE_MS ? limited : [];
      for (const { error } of open.filter((item) => !items.includes(item))) {
        if (!this.obstacle || classify(error) === 'passing') this.obstacle = error;
      }
      if (items.length > 0) await sleep(pauseMs);
    }
  }

  /** Gives each item an outcome or an error. @param {Item[]} items */
  async #carry(items) {
    await this.#restore(items, { wholePairs: items[0].entry.mode !== 'move' });
    // An outgoing copy that is alone has come with a move, unless the server was listed when this device sent the pair.
    const wroteHere = (/** @type {Item} */ { record: { wrote }, entry }) =>
      wrote?.servers.some((server) => sameServer(server, entry.server));
    const unpaired = items.filter(
      (item) => item.outcome === 'unpaired' || (item.outcome === 'alone' && wroteHere(item)),
    );
    for (const item of unpaired) await this.#submitAgain(item);
    await this.#restore(unpaired.filter(({ alone }) => alone));

    const replaced = [];
    for (const item of items.filter(({ error }) => error)) {
      if (await this.#findAnotherWay(item)) replaced.push(item);
    }
    for (const item of replaced) await this.#restore([item], { withoutFiles: Boolean(item.fileError) });
  }

  /**
   * @param {Item[]} items
   * @param {{wholePairs?: boolean, withoutFiles?: boolean}} [options] of the request
   */
  async #restore(items, options) {
    const { server } = this.#connection;
    /** @type {Map<string, unknown>} by hash: why a file could not be uploaded, or undefined if it was */
    const uploaded = new Map();
    while (items.length > 0) {
      const blobsB64 = items.map(({ blob }) => toBase64(blob));
      const { outcomes, uploads = [], retryAfterMs } = await server.request('RestoreHistory', { blobsB64, ...options });
      const targets = uploads.filter((/** @type {{hash: string}} */ { hash }) => !uploaded.has(hash));
      const files = items.flatMap(({ block }) => block.attachments);
      for (const target of targets) {
        const file = files.find(({ hash }) => hash === target.hash);
        if (file) uploaded.set(file.hash, await this.#upload(file, target).catch((error) => error));
      }
      for (const [i, item] of items.entries()) {
        const outcome = outcomes[i] ?? 'INTERNAL_ERROR';
        const failed =
          outcome === 'FILE_NOT_FOUND' && item.block.attachments.map(({ hash }) => uploaded.get(hash)).find(Boolean);
        if (/^[a-z_]+$/.test(outcome)) setError(item).outcome = outcome;
        else setError(item, failed || new ShineError(outcome, { details: { retryAfterMs } }));
      }
      // A reply names only so many files, so this goes on for as long as it names new ones.
      const named = targets.some((/** @type {{hash: string}} */ { hash }) => uploaded.has(hash));
      items = items.filter((_, i) => named && outcomes[i] === 'FILE_NOT_FOUND');
    }
  }

  /**
   * @param {Attachment} file
   * @param {UploadTarget & {exists?: boolean}} target
   */
  async #upload(file, target) {
    const { httpUrl, maxFileSize } = this.#connection.server.info;
    const { signal } = this.#device.life;
    if (target.exists) return;
    if (file.size > maxFileSize) throw new ShineError('TOO_LARGE');
    const kept = await keptCiphertext(this.#device.store, file.hash);
    const ciphertext = kept ?? (await this.#sources.find(file, signal));
    if (!ciphertext) throw new ShineError('FILE_NOT_FOUND');
    await upload(httpUrl, target, ciphertext, signal);
  }

  /**
   * Both copies of one of the user's own blocks, at its version. It gives nothing if there would be no text.
   * @param {Block} block the outgoing copy
   * @param {string} recipientKey
   * @param {boolean} withFiles
   */
  async #sealAgain(block, recipientKey, withFiles) {
    const { text, problem } = await openText(block, this.#device.identities);
    const content = readContent(text, block);
    if (problem || (!withFiles && !content.text.trim())) return undefined;
    const fields = { ...block, type: block.type - 1, attachments: withFiles ? block.attachments : [] };
    return sealPair(this.#device, fields, withFiles ? text : paddedPlaintext({ ...content, files: [] }), recipientKey);
  }

  /**
   * Submits the pair of which the server has lost the incoming copy, or else marks the item as alone.
   * @param {Item} item
   */
  async #submitAgain(item) {
    const device = this.#device;
    const { server } = this.#connection;
    /** @param {boolean} withFiles */
    const send = async (withFiles) => {
      const sealedTo = await this.#contacts.recipientKey(server, item.record.peer, item.record.wrote?.sealedTo);
      const blocks = await this.#sealAgain(item.block, sealedTo, withFiles);
      if (!blocks) throw new ShineError('UNREADABLE');
      for (const file of blocks[1].attachments) {
        await this.#upload(file, await server.uploadTarget(file, toBase64(await device.sign(blocks[1]))));
      }
      await submit(device, this.#connection, blocks, { sealedTo });
    };
    item.alone = !device.maySignAgain(item.record.wrote);
    if (item.alone) return;
    try {
      await send(true).catch(async (error) => {
        if (!ABOUT_FILES.includes(codeOf(error) ?? '')) throw error;
        if (codeOf(error) === 'FILE_NOT_FOUND' && this.#awaitsAccepter(item)) throw new ShineError('FILES_OUT_OF_REACH');
        await send(false);
        item.fileError = causeOf(error);
      });
      item.outcome = 'applied';
    } catch (error) {
      if (['OFFLINE', 'CANCELLED'].includes(codeOf(error) ?? '')) throw error;
      item.alone = classify(error) === 'final';
      if (!item.alone) setError(item, error);
    }
  }

  /**
   * Whether a server that accepted the message is out of reach, and may yet pass it on whole. The recipient would
   * keep the text alone for good. A server that the user is leaving is not waited for.
   * @param {Item} item
   */
  #awaitsAccepter({ block, record }) {
    const device = this.#device;
    const isRecent = device.now() - Math.max(block.timeMs, block.revisionTimeMs) <= ACCEPTER_WAIT_MS;
    const awaited = (record.wrote?.servers ?? []).filter(
      (url) => !device.formerServers.some(({ server }) => sameServer(server, url)),
    );
    return isRecent && [...this.#sources.missed].some((url) => awaited.some((other) => sameServer(other, url)));
  }

  /**
   * @param {Item} item that was refused
   * @returns {Promise<boolean>} whether it is to be carried again, as another block or without its files
   */
  async #findAnotherWay(item) {
    const device = this.#device;
    const { block, entry, error } = item;
    if (error?.code === 'CANCELLED') throw error;
    if (error?.code === 'BAD_SIGNATURE') {
      const signer = signerOf(block).toLowerCase();
      // A deletion cannot wait for its signer to put the record back, and either user may sign it.
      if (isDeletion(entry) && (!isMe(device.me, signer) || device.maySignAgain(item.record.wrote))) {
        return this.#replace(item, await this.#ownDeletion(entry, item.record));
      }
      setError(item, (await this.#whyUnknown(signer)) ?? error);
      return false;
    }
    if (!isAboutFiles(item) || kindOf(block) !== 'message') return false;
    const blob = await this.#withoutFiles(item.record.blob ?? item.blob);
    if (!blob) return false;
    item.fileError = causeOf(error);
    return this.#replace(item, blob);
  }

  /**
   * What to give the server in place of a message whose files cannot be carried. It awaits a lost file. One that is too
   * large must be taken off, which only the message's author can do.
   * @param {Bytes} blob
   */
  async #withoutFiles(blob) {
    const block = parseBlock(blob);
    if (block.attachments.every(({ size }) => size <= this.#connection.server.info.maxFileSize)) return blob;
    if (block.type !== Type.outgoing) return undefined;
    const [, outgoing] = (await this.#sealAgain(block, this.#device.clientKey, false)) ?? [];
    return outgoing && this.#device.sign(outgoing);
  }

  /**
   * @param {string} signer whose signature the server has refused
   * @returns {Promise<unknown>} nothing if that is final
   */
  async #whyUnknown(signer) {
    if (!this.#lags.has(signer)) {
      const behind = new ShineError('SIGNER_BEHIND', { details: { login: signer } });
      const asked = this.#contacts.lags(this.#connection.server, signer);
      this.#lags.set(signer, await asked.then((lags) => (lags ? behind : undefined), asShineError));
    }
    return this.#lags.get(signer);
  }

  /**
   * @param {Item} item
   * @param {Bytes} blob
   */
  #replace(item, blob) {
    Object.assign(item, { blob, block: parseBlock(blob) });
    return true;
  }

  /** @param {Item[]} items */
  async #settle(items) {
    const { server, inbox } = this.#connection;
    const taken = items.filter(({ error }) => !error);
    const { mode } = items[0].entry;
    const checkpoint = await this.#device.store.write(async (tx) => {
      for (const item of items) await settleItem(tx, item, server.now());
      // A server that has lost a block may have lost a change to its block list too.
      if (mode !== 'move' && taken.some(({ outcome }) => outcome === 'applied')) {
        await updateServer(tx, server.url, { factsVersion: undefined });
      }
      return journal(
        tx,
        server.url,
        taken.map(({ entry }) => entry.key),
        mode,
      );
    });
    this.carried += taken.length;
    inbox.acknowledge(checkpoint, taken.length);
    // What the server has not confirmed is carried again after a cut.
    if (taken.length > 0) await inbox.flushAcks();
  }
}

/**
 * @param {Transaction} tx
 * @param {Item} item
 * @param {number} nowMs
 */
async function settleItem(tx, { entry, record, block, outcome, error, fileError, alone }, nowMs) {
  // Whatever became of it, it is no loss.
  if (isExpired(block, nowMs)) return dequeue(tx, entry);
  const current = await tx.get(entry.key);
  // Another version has been stored meanwhile, and the entry now stands for that.
  if (current && (isDeletion(entry) ? current.timeMs > block.timeMs : compareVersions(current, block) > 0)) return;
  if (error && classify(error) === 'passing') return;
  if (error && classify(error) === 'waiting') return keepWaiting(tx, entry, causeOf(error));
  // A note means nothing to the user apart from its message, and what has expired is meant to go.
  // A server that refuses a deletion for its host has never known the other user, and holds nothing to delete.
  const harmless = isDeletion(entry) ? 'HOST_NOT_ALLOWED' : 'EXPIRED';
  const isNamed = kindOf(block) !== 'receipt' && error?.code !== harmless;
  const cause = error ? causeOf(error) : fileError;
  await dequeue(tx, entry, cause && isNamed ? { cause, textKept: !error } : undefined);
  const isWhole = outcome === 'applied' || (outcome === 'duplicate' && block.type === Type.incoming);
  if (isWhole && !cause) await forgetLeft(tx, entry.server, entry.key);
  // It is in the user's name, and only they can tell whether it was a thief's.
  if (isDeletion(entry) && error?.code === 'BAD_SIGNATURE') {
    const refused = { code: error.code, details: { server: entry.server } };
    await markUndelivered(tx, { ...idOf(block), type: block.type, peer: record.peer, deletion: true, cause: refused });
  }
  if (!alone || !(outcome === 'applied' || (outcome === 'duplicate' && record.wrote)) || block.type !== Type.outgoing)
    return;
  const message = await tx.get(Key.message(record.peer, record));
  if (!message || message.read) return;
  const lost = { code: 'LOST', details: { server: entry.server } };
  await markUndelivered(tx, { ...idOf(block), type: Type.incoming, peer: record.peer, deletion: false, cause: lost });
}
