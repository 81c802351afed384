// The shinedm package, as Node gets it.

import WebSocket from 'ws';
import { platform } from '../static/sdk/link/platform.js';
import { fileCipher } from '../static/sdk/protocol/file-cipher.js';

export * from '../static/sdk/index.js';
export { SqliteStore } from './sqlite.js';

platform.deviceName = () => `Node.js, ${process.platform}`;

platform.fileCipher = fileCipher;

// Node has no decoder of pictures. A program can give a file's shape itself.
platform.measurePicture = async () => ({});

platform.openSocket = (url) => /** @type {any} */ (new WebSocket(url));

platform.upload = ({ method, url, headers }, body, signal, onProgress) => {
  let loaded = 0;
  const counter = new TransformStream({
    transform(chunk, output) {
      output.enqueue(chunk);
      onProgress((loaded += chunk.length));
    },
  });
  const request = { method, headers: { ...headers, 'content-length': String(body.size) }, body: body.stream().pipeThrough(counter), duplex: 'half', signal };
  return fetch(url, request);
};
