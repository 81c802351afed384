// What a user has written and attached in a chat, and not yet sent.

import { ShineError } from '../errors.js';
import { platform } from '../link/platform.js';
import { aboutOf } from '../protocol/about.js';
import { describeFile } from '../protocol/attachments.js';
import { MAX_ATTACHMENTS, parseKey } from '../protocol/block.js';
import { TAG_SIZE } from '../protocol/body.js';
import { cleanPhoto } from '../protocol/photo.js';
import { repairDraft } from './apply.js';
import { Key, chatWith, fileId, putMessage } from './records.js';
import { viewMessage } from './views.js';
import { existing, remove, send } from './writing.js';

/**
 * @import { About } from '../protocol/about.js'
 * @import { Store, Transaction } from '../store/store.js'
 * @import { Draft, LocalFile } from './records.js'
 * @import { Action } from './writing.js'
 *
 * @typedef {File | {file: File} & About} Attachable A file, alone or with what the program knows of it.
 * @typedef {{description: Omit<LocalFile, 'id'>, value: unknown}} Prepared A file as it is to be stored.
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
 * @param {Store} store
 * @param {Attachable} attachable
 * @param {{maxFileSize?: number, originals?: boolean}} options with originals, a photo keeps its place, time and device
 * @returns {Promise<Prepared>} it throws if a message cannot carry the file
 */
async function prepareFile(store, attachable, { maxFileSize = Infinity, originals = false }) {
  const { file: given, ...about } = attachable instanceof Blob ? { file: attachable } : { ...attachable };
  if (!(given instanceof Blob)) throw new ShineError('NOT_A_FILE');
  const { name } = given;
  try {
    // A dropped folder looks like a file until it is read.
    await given.slice(0, 1).arrayBuffer();
    const file = originals ? given : await cleanPhoto(given);
    if (file.size === 0) throw new ShineError('FILE_EMPTY', { details: { name } });
    if (file.size + TAG_SIZE > maxFileSize) {
      throw new ShineError('FILE_TOO_LARGE', { details: { name, limitBytes: maxFileSize } });
    }
    const description = describeFile(file);
    // A picture that the browser cannot show goes all the same.
    const measured = description.kind === 'photo' ? await platform.measurePicture(file).catch(() => ({})) : {};
    const durationMs = 'durationMs' in about ? Math.round(about.durationMs ?? 0) : 0;
    const known = { ...aboutOf(measured), ...aboutOf({ ...about, durationMs }) };
    return { description: { ...description, ...known }, value: await store.storable(file) };
  } catch (cause) {
    throw cause instanceof ShineError ? cause : new ShineError('FILE_UNREADABLE', { details: { name }, cause });
  }
}

/**
 * @param {Store} store
 * @param {Attachable[]} files
 * @param {Parameters<typeof prepareFile>[2]} options
 */
export async function prepareFiles(store, files, options) {
  /** @type {{good: Prepared[], problems: ShineError[]}} */
  const prepared = { good: [], problems: [] };
  for (const file of files) {
    await prepareFile(store, file, options).then(
      (good) => prepared.good.push(good),
      (problem) => prepared.problems.push(problem),
    );
  }
  return prepared;
}

/** @param {string} name of the first file that does not fit */
export const tooManyFiles = (name) => new ShineError('TOO_MANY_FILES', { details: { name, limit: MAX_ATTACHMENTS } });

/** @param {Transaction} tx @param {Prepared} file @returns {LocalFile} */
export function storeFile(tx, { description, value }) {
  const id = crypto.randomUUID();
  tx.put(Key.file(id), value);
  return { id, ...description };
}

/**
 * Adds as many files as fit.
 * @param {Transaction} tx
 * @param {string} peer
 * @param {Prepared[]} files
 * @returns {Promise<ShineError[]>} why the rest were left out
 */
export async function attach(tx, peer, files) {
  const good = [...files];
  await changeDraft(tx, peer, (draft) => {
    const added = good.splice(0, MAX_ATTACHMENTS - draft.files.length).map((file) => storeFile(tx, file));
    return { files: [...draft.files, ...added] };
  });
  return good.slice(0, 1).map(({ description }) => tooManyFiles(description.name));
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

/**
 * Takes a message out of the outbox, and puts what it had in front of its chat's draft.
 * @param {Action} action
 * @param {string} id
 */
export async function takeBack(action, id) {
  const { tx } = action;
  const message = await existing(action, id);
  const { peer, unsent, stored } = message;
  if (!unsent || stored) throw new ShineError('ALREADY_SENT');
  const { replyTo } = await viewMessage(tx, message);
  await changeDraft(tx, peer, (draft) => {
    const files = [...unsent.files.map((file) => ({ ...file, id: fileId(file) })), ...draft.files];
    if (files.length > MAX_ATTACHMENTS) throw tooManyFiles(files[MAX_ATTACHMENTS].name);
    return { text: [unsent.text, draft.text].filter(Boolean).join('\n'), files, replyTo: draft.replyTo ?? replyTo };
  });
  // The files now belong to the draft, and must not go with the message.
  putMessage(tx, { ...message, unsent: { ...unsent, uploads: [] } });
  await remove(action, id);
}
