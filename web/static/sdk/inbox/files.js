// Fetches, checks and decrypts the file of a message or a draft.

import { ShineError, codeOf } from '../errors.js';
import { Key } from '../history/records.js';
import { download } from '../link/files.js';
import { platform } from '../link/platform.js';

/**
 * @import { FileRef } from '../history/views.js'
 * @import { FileSources } from '../link/files.js'
 * @import { FileInfo } from '../protocol/attachments.js'
 * @import { Store } from '../store/store.js'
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
 * @param {Store} store
 * @param {FileRef} file
 * @param {Places} places
 * @param {Transfer} transfer
 * @returns {Promise<Blob>}
 */
export async function fetchFile(store, file, places, transfer) {
  /** @type {Blob | undefined} */
  const kept = await store.get(Key.file(file.id));
  if (!file.encHash && !kept) throw new ShineError('FILE_NOT_FOUND');
  if (!file.encHash && kept) return kept.slice(0, kept.size, 'application/octet-stream');
  const info = /** @type {FileInfo} */ (file);
  const ciphertext = kept ?? (await fetchCiphertext(info, places, transfer));
  return platform.fileCipher.decrypt(ciphertext, info).catch((cause) => {
    throw codeOf(cause) ? cause : new ShineError('FILE_DAMAGED', { cause });
  });
}
