// Encrypting and decrypting whole files, from one Blob to another. Both block the thread while they copy a large one.

import { decryptFile, encryptFile } from './attachments.js';

/** @import { FileInfo } from './attachments.js' */

export const fileCipher = {
  /** @param {Blob} file @param {Pick<FileInfo, 'kind' | 'name'>} local */
  async encrypt(file, local) {
    const { info, ciphertext } = await encryptFile(file, local);
    return { info, ciphertext: new Blob([ciphertext]) };
  },

  /** The result has no type that a browser would run as a page. @param {Blob} ciphertext @param {FileInfo} info */
  async decrypt(ciphertext, info) {
    return new Blob([await decryptFile(await ciphertext.arrayBuffer(), info)], { type: 'application/octet-stream' });
  },
};
