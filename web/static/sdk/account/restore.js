// Takes the history that this device holds to a server that lacks it.

import { ShineError, isTemporary } from '../errors.js';
import { Key, deletionBlock, following, under } from '../history/records.js';
import { download, upload } from '../net/files.js';
import { MAX_SOCKET_PAYLOAD } from '../net/server.js';
import { parseBlock } from '../protocol/block.js';
import { toBase64 } from '../protocol/bytes.js';
import { retryAfterMs, sleep } from '../retry.js';

/**
 * @import { BlockRecord } from '../history/records.js'
 * @import { Server } from '../net/server.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Device } from './device.js'
 *
 * @typedef {object} Restored
 * @property {number} blocks how many the servers now have
 * @property {Record<string, number>} failed how many they did not take, by error code
 */

const MAX_RESTORED = 100;
const MAX_WAIT_MS = 60_000;

/** @type {Record<string, (record: BlockRecord & {type: number}) => string>} Deletions go first, so that no other copy of a deleted message can get in. */
const KINDS = {
  boundary: ({ peer }) => Key.boundary(peer),
  tombstone: (record) => Key.tombstone(record.peer, record),
  block: (record) => Key.block(record.peer, record),
};

/** The stored blocks in batches of one frame. @param {Device} device @param {(code: string) => void} onMissing @returns {AsyncGenerator<Bytes[]>} */
async function* batches(device, onMissing) {
  for (const [kind, keyOf] of Object.entries(KINDS)) {
    for (let range = under(kind); ; ) {
      const records = await device.store.read((tx) => tx.scan(range, { limit: MAX_RESTORED }));
      if (records.length === 0) break;
      const blobs = [];
      let size = 0;
      for (const record of records) {
        // The first release kept no blocks. A deletion can be signed again, but a message cannot.
        const signOwn = () => device.sign(deletionBlock(device.me, kind === 'boundary' ? 'clear' : 'delete', record));
        const blob = record.blob ?? (kind === 'block' ? undefined : await signOwn());
        size += ((blob?.length ?? 0) * 4) / 3 + 8;
        if (size > MAX_SOCKET_PAYLOAD - 100 && blobs.length > 0) break;
        if (blob) blobs.push(blob);
        else onMissing('NO_BLOCK');
        range = following(keyOf(record), range);
      }
      if (blobs.length > 0) yield blobs;
    }
  }
}

/** Repeats a step for as long as the server says when to come back. @template T @param {() => Promise<T>} step */
async function patiently(step) {
  for (;;) {
    try {
      return await step();
    } catch (error) {
      if (!retryAfterMs(error) || retryAfterMs(error) > MAX_WAIT_MS) throw error;
      await sleep(retryAfterMs(error));
    }
  }
}

/** @param {string[]} sources HTTP URLs @param {{hash: string, size: number}} file */
async function findFile(sources, file) {
  for (const source of sources) {
    const ciphertext = await download(source, file).catch(() => undefined);
    if (ciphertext) return ciphertext;
  }
  return undefined;
}

/** @param {Server} server @param {Bytes[]} blobs @param {string[]} sources @returns {Promise<string[]>} an outcome or an error code for each */
async function restoreBatch(server, blobs, sources) {
  /** @param {Bytes[]} some */
  const submit = (some) => patiently(() => server.request('RestoreHistory', { blobsB64: some.map(toBase64) }));
  const { outcomes, uploads = [] } = await submit(blobs);
  const files = blobs.flatMap((blob) => parseBlock(blob).attachments);
  for (const target of uploads) {
    const file = files.find(({ hash }) => hash === target.hash);
    const ciphertext = file && !target.exists && (await findFile(sources, file));
    if (!ciphertext) continue;
    // A file that the server refuses for good leaves its block at FILE_NOT_FOUND.
    await patiently(() => upload(server.info.httpUrl, target, ciphertext)).catch((error) => isTemporary(error) && Promise.reject(error));
  }
  let final = outcomes;
  for (let again = uploads.length > 0; again || final.includes('RATE_LIMITED'); again = false) {
    if (!again) await sleep(1000);
    final = (await submit(blobs)).outcomes;
  }
  return final;
}

/**
 * It is safe to interrupt, and to run again.
 * @param {Device} device @param {Server} server logged in @param {string[]} sources the HTTP URLs of servers that may have the files
 * @param {Restored} tally it is added to @param {(tally: Restored) => void} onProgress
 */
export async function restoreTo(device, server, sources, tally, onProgress) {
  server.require('user-updates');
  /** @param {string} code */
  const fail = (code) => void (tally.failed[code] = (tally.failed[code] ?? 0) + 1);
  for await (const blobs of batches(device, fail)) {
    if (device.life.signal.aborted) throw new ShineError('CLOSED');
    for (const outcome of await restoreBatch(server, blobs, sources)) {
      if (/^[A-Z_]+$/.test(outcome)) fail(outcome);
      else tally.blocks++;
    }
    onProgress(tally);
  }
}
