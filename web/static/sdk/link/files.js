// Moves ciphertext to and from a server's file store.

import { ShineError, codeOf } from '../errors.js';
import { isPassing } from './failures.js';
import { platform } from './platform.js';
import { Server, refusalOf } from './server.js';

/** @import { Progress, UploadTarget } from './platform.js' */

const STALL_MS = 60_000;
// A bucket's answer to a conditional PUT of what it already has.
const ALREADY_THERE = 412;

/**
 * Runs a transfer until it ends, is cancelled or stops moving.
 * @template T
 * @param {AbortSignal | undefined} cancelled
 * @param {Progress} onProgress
 * @param {string} cutCode the error for a broken connection
 * @param {(signal: AbortSignal, onProgress: Progress) => Promise<T>} transfer
 */
async function watched(cancelled, onProgress, cutCode, transfer) {
  const stop = new AbortController();
  const cancel = () => stop.abort(new ShineError('CANCELLED'));
  const stall = () => stop.abort(new ShineError('STALLED'));
  let timer = setTimeout(stall, STALL_MS);
  cancelled?.addEventListener('abort', cancel);
  try {
    if (cancelled?.aborted) throw new ShineError('CANCELLED');
    return await transfer(stop.signal, (loaded) => {
      clearTimeout(timer);
      if (stop.signal.aborted) return;
      timer = setTimeout(stall, STALL_MS);
      onProgress(loaded);
    });
  } catch (error) {
    if (stop.signal.aborted) throw stop.signal.reason;
    throw error instanceof ShineError ? error : new ShineError(cutCode, { cause: error });
  } finally {
    clearTimeout(timer);
    cancelled?.removeEventListener('abort', cancel);
    stop.abort();
  }
}

/**
 * @param {string} httpUrl
 * @param {UploadTarget} target as the server named it
 * @param {Blob} ciphertext
 * @param {AbortSignal} [cancelled]
 * @param {Progress} [onProgress]
 */
export function upload(httpUrl, target, ciphertext, cancelled, onProgress = () => {}) {
  const headers = Object.fromEntries(
    Object.entries(target.headers ?? {}).filter(([name]) => !/^(content-length|host)$/i.test(name)),
  );
  return watched(cancelled, onProgress, 'UPLOAD_CUT', async (signal, progress) => {
    const response = await platform.upload(
      { method: target.method, url: new URL(target.url, httpUrl).href, headers },
      ciphertext,
      signal,
      progress,
    );
    if (!response.ok && response.status !== ALREADY_THERE) throw await refusalOf(response);
  });
}

/**
 * @param {string} httpUrl
 * @param {{hash: string, size: number}} file
 * @param {AbortSignal} [cancelled]
 * @param {Progress} [onProgress]
 * @returns {Promise<Blob>}
 */
export function download(httpUrl, { hash, size }, cancelled, onProgress = () => {}) {
  return watched(cancelled, onProgress, 'OFFLINE', async (signal, progress) => {
    // It is not cached, so that deleting a message leaves none of it in a browser.
    const response = await fetch(`${httpUrl}/f/${hash}`, { cache: 'no-store', signal });
    if (response.status === 404) throw new ShineError('FILE_NOT_FOUND');
    if (!response.ok || !response.body) throw await refusalOf(response);
    const reader = response.body.getReader();
    const pieces = [];
    let loaded = 0;
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      loaded += next.value.length;
      if (loaded > size) throw new ShineError('FILE_DAMAGED');
      pieces.push(new Blob([next.value]));
      progress(loaded);
    }
    return new Blob(pieces);
  });
}

/** The servers that may have a file. Each is dialled once at most, and only when a file is looked for there. */
export class FileSources {
  /** @type {Set<string>} those that did not answer */
  missed = new Set();
  #servers;
  /** @type {Map<string, Promise<string | undefined>>} */
  #httpUrls = new Map();

  /** @param {string[]} servers best first */
  constructor(servers) {
    this.#servers = servers;
  }

  /**
   * It gives nothing if no server that answers has the file, and throws if a transfer broke off.
   * @param {{hash: string, size: number}} file
   * @param {AbortSignal} [cancelled]
   * @param {Progress} [onProgress]
   */
  async find(file, cancelled, onProgress) {
    let failure;
    for (const url of this.#servers) {
      if (!this.#httpUrls.has(url))
        this.#httpUrls.set(
          url,
          Server.visit(url, async ({ info }) => info.httpUrl).catch(() => undefined),
        );
      const httpUrl = await this.#httpUrls.get(url);
      if (!httpUrl) this.missed.add(url);
      try {
        if (httpUrl) return await download(httpUrl, file, cancelled, onProgress);
      } catch (error) {
        if (codeOf(error) === 'CANCELLED' || isPassing(error)) failure ??= error;
      }
    }
    if (failure) throw failure;
    return undefined;
  }
}
