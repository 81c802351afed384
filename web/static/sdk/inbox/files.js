// Fetches, checks and decrypts the file of a message or a draft.

import { ShineError, codeOf } from '../errors.js';
import { forgetFile, keepDownload, keptFiles, noteUse } from '../history/kept.js';
import { Key, messageWith } from '../history/records.js';
import { download } from '../link/files.js';
import { platform } from '../link/platform.js';
import { parseKey } from '../protocol/block.js';

/**
 * @import { Device } from '../history/device.js'
 * @import { FileRef } from '../history/views.js'
 * @import { FileSources } from '../link/files.js'
 * @import { FileInfo } from '../protocol/attachments.js'
 *
 * @typedef {{httpUrl: () => Promise<string>, others: () => Promise<FileSources>}} Places The server in use, and the
 * rest.
 * @typedef {{signal?: AbortSignal, onProgress?: (fraction: number) => void}} Transfer
 */

/**
 * @param {FileInfo} info
 * @param {Places} places
 * @param {Transfer} transfer
 */
async function fetchCiphertext({ encHash: hash, encSize: size }, places, { signal, onProgress }) {
  const progress = (/** @type {number} */ loaded) => onProgress?.(loaded / size);
  try {
    return await download(await places.httpUrl(), { hash, size }, signal, progress);
  } catch (error) {
    const found =
      codeOf(error) === 'FILE_NOT_FOUND' && (await (await places.others()).find({ hash, size }, signal, progress));
    if (!found) throw error;
    return found;
  }
}

/**
 * @param {Blob} ciphertext
 * @param {FileInfo} info
 * @returns {Promise<Blob>}
 */
const decrypt = (ciphertext, info) =>
  platform.fileCipher.decrypt(ciphertext, info).catch((cause) => {
    throw codeOf(cause) ? cause : new ShineError('FILE_DAMAGED', { cause });
  });

/**
 * @param {Device} device
 * @param {FileRef} file
 * @param {Blob} ciphertext
 */
async function keep({ store, me }, { messageId, id }, ciphertext) {
  if (!messageId || ciphertext.size > (await store.read(keptFiles)).limitBytes) return;
  const value = await store.storable(ciphertext);
  await store.write(async (tx) => keepDownload(tx, await messageWith(tx, me, parseKey(messageId)), id, value));
}

/**
 * Gives the store's copy if it has one, and else keeps what it fetches.
 * @param {Device} device
 * @param {FileRef} file
 * @param {Places} places
 * @param {Transfer} transfer
 * @returns {Promise<Blob>}
 */
export async function fetchFile(device, file, places, transfer) {
  const { store } = device;
  /** @type {Blob | undefined} */
  const stored = await device.read((tx) => tx.get(Key.file(file.id)));
  if (!file.encHash && !stored) throw new ShineError('FILE_NOT_FOUND');
  if (!file.encHash && stored) return stored.slice(0, stored.size, 'application/octet-stream');
  const info = /** @type {FileInfo} */ (file);
  try {
    const plain = stored && (await decrypt(stored, info));
    // The file shows even if the store is full.
    if (plain) return await store.write((tx) => noteUse(tx, file.id)).then(() => plain, () => plain);
  } catch (error) {
    // A browser can lose the file behind a Blob. The server may still have it.
    if (codeOf(error) !== 'FILE_DAMAGED' || !(await store.write((tx) => forgetFile(tx, file.id)))) throw error;
  }
  const ciphertext = await fetchCiphertext(info, places, transfer);
  const plain = await decrypt(ciphertext, info);
  await keep(device, file, ciphertext).catch(() => {});
  return plain;
}
