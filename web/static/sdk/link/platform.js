// The things that browsers and Node do differently. These are the browser's; the package's entry for Node replaces them.

import { ShineError } from '../errors.js';
import { measurePicture } from './picture.js';

/**
 * @typedef {{method: string, url: string, headers: Record<string, string>}} UploadTarget
 * @typedef {(loaded: number) => void} Progress
 */

const BROWSERS = { Edg: 'Edge', OPR: 'Opera', Firefox: 'Firefox', Chrome: 'Chrome', Safari: 'Safari' };
const SYSTEMS = { Android: 'Android', iPhone: 'iPhone', iPad: 'iPad', Windows: 'Windows', Mac: 'macOS', Linux: 'Linux' };

/** @param {Record<string, string>} names */
const inUserAgent = (names) => Object.entries(names).find(([token]) => navigator.userAgent.includes(token))?.[1];

/** @type {Worker | undefined} */
let worker;

/** @param {string} method @returns {(file: Blob, about: object) => Promise<any>} */
const inWorker = (method) => (file, about) =>
  new Promise((resolve, reject) => {
    worker ??= new Worker(new URL('../protocol/file-worker.js', import.meta.url), { type: 'module' });
    const { port1, port2 } = new MessageChannel();
    const done = new AbortController();
    const notLoaded = () => {
      worker = undefined;
      reject(new ShineError('OFFLINE', { message: 'the worker for files did not load' }));
    };
    worker.addEventListener('error', notLoaded, { signal: done.signal });
    port1.onmessage = ({ data: { result, error } }) => {
      done.abort();
      port1.close();
      return error ? reject(new Error(error)) : resolve(result);
    };
    worker.postMessage({ method, file, about }, [port2]);
  });

export const platform = {
  /** In a worker, so that a large file does not block the page. @type {typeof import('../protocol/file-cipher.js').fileCipher} */
  fileCipher: { encrypt: inWorker('encrypt'), decrypt: inWorker('decrypt') },

  measurePicture,

  /** What the user's list of devices calls this one, unless the program names it. */
  deviceName: () => [inUserAgent(BROWSERS) ?? 'Browser', inUserAgent(SYSTEMS)].filter(Boolean).join(', '),

  /** @param {string} url @returns {WebSocket} */
  openSocket: (url) => new WebSocket(url),

  /**
   * A browser's fetch cannot report the progress of an upload.
   * @param {UploadTarget} target @param {Blob} body @param {AbortSignal} signal @param {Progress} onProgress
   * @returns {Promise<Response>} it rejects if no answer came
   */
  upload: ({ method, url, headers }, body, signal, onProgress) =>
    new Promise((resolve, reject) => {
      const xhr = new XMLHttpRequest();
      xhr.open(method, url);
      for (const [name, value] of Object.entries(headers)) xhr.setRequestHeader(name, value);
      xhr.upload.onprogress = ({ loaded }) => onProgress(loaded);
      xhr.onloadend = () => (xhr.status ? resolve(new Response(xhr.responseText || null, { status: xhr.status })) : reject(new Error('no answer')));
      signal.addEventListener('abort', () => xhr.abort());
      xhr.send(body);
    }),
};
