// The things that browsers and Node do differently. These are the browser's; the package's entry for Node replaces them.

/**
 * @typedef {{method: string, url: string, headers: Record<string, string>}} UploadTarget
 * @typedef {(loaded: number) => void} Progress
 */

const BROWSERS = { Edg: 'Edge', OPR: 'Opera', Firefox: 'Firefox', Chrome: 'Chrome', Safari: 'Safari' };
const SYSTEMS = { Android: 'Android', iPhone: 'iPhone', iPad: 'iPad', Windows: 'Windows', Mac: 'macOS', Linux: 'Linux' };

/** @param {Record<string, string>} names */
const inUserAgent = (names) => Object.entries(names).find(([token]) => navigator.userAgent.includes(token))?.[1];

export const platform = {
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
