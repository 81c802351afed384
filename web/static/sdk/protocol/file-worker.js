// Runs fileCipher in a Web Worker. Each request comes with the port for its answer.

import { fileCipher } from './file-cipher.js';

addEventListener('message', async ({ data: { method, file, about }, ports: [port] }) => {
  try {
    port.postMessage({ result: await fileCipher[/** @type {'encrypt' | 'decrypt'} */ (method)](file, about) });
  } catch (error) {
    port.postMessage({ error: String(error) });
  }
});
