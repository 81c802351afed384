// Files that were seen or sent stay in the store, encrypted as they travelled. Each goes with its message, or when
// files that were used later need its room.

import { sha256, toBase64Url } from '../protocol/bytes.js';
import { Key, under } from './records.js';

/**
 * @import { FileInfo } from '../protocol/attachments.js'
 * @import { Store, Transaction } from '../store/store.js'
 * @import { MessageRecord } from './records.js'
 *
 * @typedef {{bytes: number, count: number, limitBytes: number}} KeptFiles
 * @typedef {{hash: string, size: number, usedMs: number, peer: string, timeMs: number, message: string}} Kept
 * It names its message by its key. The ciphertext is under Key.file, where it was while it waited to be uploaded.
 */

const DEFAULT_LIMIT = 256 * 2 ** 20;
// Making room reads the whole list, so it makes enough for some more files.
const REFILL = 0.9;
// A file's use is noted no more often than this, so that looking at a chat does not write to the store.
const USE_STEP_MS = 3600_000;

/**
 * @param {Transaction} tx
 * @returns {Promise<KeptFiles>}
 */
export const keptFiles = async (tx) =>
  (await tx.get(Key.keptTotal)) ?? { bytes: 0, count: 0, limitBytes: DEFAULT_LIMIT };

/**
 * @param {Transaction} tx
 * @returns {Promise<Kept[]>}
 */
const listKept = (tx) => tx.scan(under('kept'));

/**
 * @param {Transaction} tx
 * @param {Kept[]} files
 */
async function forget(tx, files) {
  if (files.length === 0) return;
  const total = await keptFiles(tx);
  for (const { hash, size } of files) {
    tx.delete(Key.kept(hash));
    tx.delete(Key.file(hash));
    total.bytes -= size;
    total.count--;
  }
  tx.put(Key.keptTotal, total);
}

/**
 * Forgets the files that were used longest ago, until the rest fit.
 * @param {Transaction} tx
 * @param {number} mostBytes
 */
async function shrink(tx, mostBytes) {
  let bytes = 0;
  const latestFirst = (await listKept(tx)).sort((a, b) => b.usedMs - a.usedMs);
  await forget(tx, latestFirst.filter(({ size }) => (bytes += size) > mostBytes));
}

/**
 * Counts a file as kept. The caller stores its ciphertext, or leaves it there.
 * @param {Transaction} tx
 * @param {MessageRecord} message
 * @param {FileInfo} file
 * @returns {Promise<boolean>} false if it is larger than the limit
 */
async function admit(tx, message, { encHash: hash, encSize: size }) {
  const { bytes, limitBytes } = await keptFiles(tx);
  if (size > limitBytes) return false;
  if (bytes + size > limitBytes) await shrink(tx, limitBytes * REFILL - size);
  const total = await keptFiles(tx);
  const { peer, timeMs } = message;
  tx.put(Key.kept(hash), { hash, size, usedMs: Date.now(), peer, timeMs, message: Key.message(peer, message) });
  tx.put(Key.keptTotal, { ...total, bytes: total.bytes + size, count: total.count + 1 });
  return true;
}

/**
 * Keeps what was uploaded for a message that the server now has.
 * @param {Transaction} tx
 * @param {MessageRecord} message the files that are kept leave its list of uploads
 */
export async function keepUploads(tx, message) {
  const { unsent, stored } = message;
  if (!unsent || !stored) return;
  for (const file of stored.files.filter(({ encHash }) => unsent.uploads.includes(encHash))) {
    if (await admit(tx, message, file)) unsent.uploads = unsent.uploads.filter((id) => id !== file.encHash);
  }
}

/**
 * Keeps a file that was fetched and checked, unless its message has gone meanwhile.
 * @param {Transaction} tx
 * @param {MessageRecord | undefined} message
 * @param {string} hash
 * @param {unknown} ciphertext as the store can hold it
 */
export async function keepDownload(tx, message, hash, ciphertext) {
  const file = message?.stored?.files.find(({ encHash }) => encHash === hash);
  if (!message || !file || (await tx.get(Key.file(hash)))) return;
  if (await admit(tx, message, file)) tx.put(Key.file(hash), ciphertext);
}

/**
 * A file to give to a server, unless the store lacks it or its copy is damaged.
 * @param {Store} store
 * @param {string} hash
 */
export async function keptCiphertext(store, hash) {
  /** @type {Blob | undefined} */
  const ciphertext = await store.get(Key.file(hash));
  const bytes = await ciphertext?.arrayBuffer().catch(() => undefined);
  return bytes && toBase64Url(await sha256(bytes)) === hash ? ciphertext : undefined;
}

/**
 * @param {Transaction} tx
 * @param {string} hash
 */
export async function noteUse(tx, hash) {
  const kept = await tx.get(Key.kept(hash));
  if (kept && Date.now() - kept.usedMs > USE_STEP_MS) tx.put(Key.kept(hash), { ...kept, usedMs: Date.now() });
}

/**
 * @param {Transaction} tx
 * @param {string} hash
 * @returns {Promise<boolean>} whether it was kept
 */
export async function forgetFile(tx, hash) {
  const kept = await tx.get(Key.kept(hash));
  if (kept) await forget(tx, [kept]);
  return Boolean(kept);
}

/**
 * Forgets the files that a message no longer has. Another message may list the same file, and has no say in that.
 * @param {Transaction} tx
 * @param {MessageRecord} message
 * @param {FileInfo[]} [staying]
 */
export async function forgetFilesOf(tx, message, staying = []) {
  const gone = message.stored?.files.filter((file) => !staying.some(({ encHash }) => encHash === file.encHash)) ?? [];
  if (gone.length === 0) return;
  /** @type {Kept[]} */
  const kept = await Promise.all(gone.map(({ encHash }) => tx.get(Key.kept(encHash))));
  await forget(tx, kept.filter((file) => file?.message === Key.message(message.peer, message)));
}

/**
 * @param {Transaction} tx
 * @param {string} peer
 * @param {number} boundaryMs
 */
export async function forgetFilesBefore(tx, peer, boundaryMs) {
  await forget(tx, (await listKept(tx)).filter((file) => file.peer === peer && file.timeMs < boundaryMs));
}

/** @param {Transaction} tx */
export const emptyKept = (tx) => shrink(tx, -1);

/**
 * @param {Transaction} tx
 * @param {number} limitBytes
 */
export async function setKeptLimit(tx, limitBytes) {
  tx.put(Key.keptTotal, { ...(await keptFiles(tx)), limitBytes });
  await shrink(tx, limitBytes);
}
