// What a user has written and attached in a chat, and not yet sent.

import { ShineError } from '../errors.js';
import { describeFile } from '../protocol/attachments.js';
import { MAX_ATTACHMENTS } from '../protocol/block.js';
import { TAG_SIZE } from '../protocol/body.js';
import { repairDraft } from './apply.js';
import { Key } from './records.js';

/**
 * @import { Transaction } from '../store/store.js'
 * @import { Draft, LocalFile } from './records.js'
 */

/** @param {Transaction} tx @param {string} peer @returns {Promise<Draft>} */
export const readDraft = async (tx, peer) => (await tx.get(Key.draft(peer))) ?? { text: '', files: [] };

/** Files that leave the draft leave the store. @param {Transaction} tx @param {string} peer @param {(draft: Draft) => Partial<Draft>} change */
export async function changeDraft(tx, peer, change) {
  const old = await readDraft(tx, peer);
  const draft = { ...old, ...change(old) };
  for (const { id } of old.files) if (!draft.files.some((file) => file.id === id)) tx.delete(Key.file(id));
  if (draft.text || draft.files.length > 0 || draft.replyTo || draft.editing) tx.put(Key.draft(peer), draft);
  else tx.delete(Key.draft(peer));
  await repairDraft(tx, peer);
}

/** Why a message cannot carry a file, if it cannot. @param {File} file @param {number} maxFileSize the server's */
export async function problemWith(file, maxFileSize) {
  const { name } = file;
  if (file.size + TAG_SIZE > maxFileSize) return new ShineError('FILE_TOO_LARGE', { details: { name, limitBytes: maxFileSize } });
  // A dropped folder looks like a file until it is read.
  const readable = await file.slice(0, 1).arrayBuffer().then(() => true, () => false);
  if (!readable) return new ShineError('FILE_UNREADABLE', { details: { name } });
  return file.size === 0 ? new ShineError('FILE_EMPTY', { details: { name } }) : undefined;
}

/** @param {string} name of the first file that does not fit */
export const tooManyFiles = (name) => new ShineError('TOO_MANY_FILES', { details: { name, limit: MAX_ATTACHMENTS } });

/** @param {Transaction} tx @param {File} file @returns {LocalFile} */
export function storeFile(tx, file) {
  const id = crypto.randomUUID();
  tx.put(Key.file(id), file);
  return { id, ...describeFile(file) };
}
