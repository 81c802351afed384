// What a user has written and attached in a chat, and not yet sent.

import { ShineError } from '../errors.js';
import { describeFile } from '../protocol/attachments.js';
import { MAX_ATTACHMENTS, parseKey } from '../protocol/block.js';
import { TAG_SIZE } from '../protocol/body.js';
import { cleanPhoto } from '../protocol/photo.js';
import { repairDraft } from './apply.js';
import { Key, chatWith } from './records.js';
import { send } from './writing.js';

/**
 * @import { Transaction } from '../store/store.js'
 * @import { Draft, LocalFile } from './records.js'
 * @import { Action } from './writing.js'
 */

const MAX_TOKENS = 32;

/** @param {Transaction} tx @param {string} peer @returns {Promise<Draft>} */
export const readDraft = async (tx, peer) => (await tx.get(Key.draft(peer))) ?? { text: '', files: [] };

/**
 * Whether a message is gone from a chat that has had a timer, although nobody deleted it.
 * @param {Transaction} tx
 * @param {string} peer
 * @param {string} id
 */
async function hasExpired(tx, peer, id) {
  const { timer, boundaryMs } = await chatWith(tx, peer);
  if (!timer || parseKey(id).timeMs < boundaryMs) return false;
  const traces = await Promise.all([Key.message, Key.tombstone].map((key) => tx.get(key(peer, parseKey(id)))));
  return !traces.some(Boolean);
}

/** Files that leave the draft leave the store. @param {Transaction} tx @param {string} peer @param {(draft: Draft) => Partial<Draft>} change */
export async function changeDraft(tx, peer, change) {
  const old = await readDraft(tx, peer);
  const draft = { ...old, ...change(old) };
  // A screen may save an edit once more after its message has expired.
  if (draft.editing && (await hasExpired(tx, peer, draft.editing.id))) draft.editing = undefined;
  for (const { id } of old.files) if (!draft.files.some((file) => file.id === id)) tx.delete(Key.file(id));
  if (draft.text || draft.files.length > 0 || draft.replyTo || draft.editing) tx.put(Key.draft(peer), draft);
  else tx.delete(Key.draft(peer));
  await repairDraft(tx, peer);
}

/**
 * @param {File} given
 * @param {{maxFileSize?: number, originals?: boolean}} options with originals, a photo keeps its place, time and device
 * @returns {Promise<File | ShineError>} the file as it is to be sent, or why a message cannot carry it
 */
async function prepareFile(given, { maxFileSize = Infinity, originals = false }) {
  if (!(given instanceof Blob)) return new ShineError('NOT_A_FILE');
  const { name } = given;
  let file = given;
  try {
    // A dropped folder looks like a file until it is read.
    await given.slice(0, 1).arrayBuffer();
    if (!originals) file = await cleanPhoto(given);
  } catch (cause) {
    return cause instanceof ShineError ? cause : new ShineError('FILE_UNREADABLE', { details: { name }, cause });
  }
  if (file.size === 0) return new ShineError('FILE_EMPTY', { details: { name } });
  if (file.size + TAG_SIZE <= maxFileSize) return file;
  return new ShineError('FILE_TOO_LARGE', { details: { name, limitBytes: maxFileSize } });
}

/**
 * @param {File[]} files
 * @param {Parameters<typeof prepareFile>[1]} options
 */
export async function prepareFiles(files, options) {
  /** @type {{good: File[], problems: ShineError[]}} */
  const prepared = { good: [], problems: [] };
  for (const file of files) {
    const result = await prepareFile(file, options);
    if (result instanceof ShineError) prepared.problems.push(result);
    else prepared.good.push(result);
  }
  return prepared;
}

/** @param {string} name of the first file that does not fit */
export const tooManyFiles = (name) => new ShineError('TOO_MANY_FILES', { details: { name, limit: MAX_ATTACHMENTS } });

/** @param {Transaction} tx @param {File} file @returns {LocalFile} */
export function storeFile(tx, file) {
  const id = crypto.randomUUID();
  tx.put(Key.file(id), file);
  return { id, ...describeFile(file) };
}

/**
 * Adds as many files as fit.
 * @param {Transaction} tx
 * @param {string} peer
 * @param {File[]} files
 * @returns {Promise<ShineError[]>} why the rest were left out
 */
export async function attach(tx, peer, files) {
  const good = [...files];
  await changeDraft(tx, peer, (draft) => {
    const added = good.splice(0, MAX_ATTACHMENTS - draft.files.length).map((file) => storeFile(tx, file));
    return { files: [...draft.files, ...added] };
  });
  return good.slice(0, 1).map(({ name }) => tooManyFiles(name));
}

/** @param {Action} action @param {string} login @param {{text: string, replyTo?: string, token: string}} content */
export async function sendDraft(action, login, { text, replyTo, token }) {
  const { tx } = action;
  const peer = login.toLowerCase();
  const [{ files }, tokens = []] = await Promise.all([readDraft(tx, peer), tx.get(Key.sentDrafts)]);
  if (tokens.includes(token) || (!text.trim() && files.length === 0)) return;
  await send(action, login, { text, files, replyTo });
  tx.delete(Key.draft(peer));
  tx.put(Key.sentDrafts, [token, ...tokens].slice(0, MAX_TOKENS));
}
