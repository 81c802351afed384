// The encrypted body of a message: single-shot HPKE (RFC 9180) in base mode, with
// DHKEM(X25519, HKDF-SHA256), HKDF-SHA256 and AES-256-GCM.

import { hkdf, hpke, sha256 } from '../libraries.js';
import { MAX_BODY, messageKey } from './block.js';
import { concat, fromUtf8, utf8 } from './bytes.js';

/**
 * @import { Bytes } from './bytes.js'
 * @import { Header } from './block.js'
 * @import { Identity } from './keys.js'
 *
 * @typedef {Header & {revisionTimeMs: number}} Binding What a body is tied to.
 * @typedef {'unsupported' | 'undecryptable' | 'damaged'} Problem
 */

const PREFIX = utf8('HPK1');
const CIPHERTEXT_START = PREFIX.length + 32;
export const TAG_SIZE = 16;
export const MAX_PLAINTEXT = MAX_BODY - CIPHERTEXT_START - TAG_SIZE;

/**
 * A body needs eight small HMACs, and each call to WebCrypto costs several times more than computing one here.
 * @type {import('hpke').KDFFactory}
 */
const kdf = () => ({
  ...hpke.KDF_HKDF_SHA256(),
  Extract: async (salt, ikm) => hkdf.extract(sha256, ikm, salt),
  Expand: async (prk, info, length) => hkdf.expand(sha256, prk, info, length),
});
const kem = () => ({ ...hpke.KEM_DHKEM_X25519_HKDF_SHA256(), kdf: kdf() });
const suite = new hpke.CipherSuite(kem, kdf, hpke.AEAD_AES_256_GCM);

/** @param {Binding} binding */
const infoOf = (binding) => utf8(`SHiNE_DM body|${messageKey(binding)}|${binding.revisionTimeMs}`);

/**
 * @param {Bytes} plaintext
 * @param {Bytes} encryptionKey the reader's
 * @param {Binding} binding
 */
export async function sealBody(plaintext, encryptionKey, binding) {
  const reader = await suite.DeserializePublicKey(encryptionKey);
  const seal = () => suite.Seal(reader, plaintext, { info: infoOf(binding) });
  // WebKit on Linux fails to make about one ephemeral key in 150.
  const { encapsulatedSecret, ciphertext } = await seal().catch(seal).catch(seal).catch(seal);
  return concat(PREFIX, encapsulatedSecret, ciphertext);
}

/**
 * @param {Bytes} body
 * @param {Identity} reader
 * @param {Binding} binding
 * @returns {Promise<{text: string, problem?: Problem}>}
 */
export async function openBody(body, reader, binding) {
  if (body.length >= PREFIX.length && !PREFIX.every((byte, i) => body[i] === byte)) return { text: '', problem: 'unsupported' };
  if (body.length < CIPHERTEXT_START + TAG_SIZE) return { text: '', problem: 'damaged' };

  const enc = body.subarray(PREFIX.length, CIPHERTEXT_START);
  let plaintext;
  try {
    plaintext = await suite.Open(reader.decryptionKey, enc, body.subarray(CIPHERTEXT_START), { info: infoOf(binding) });
  } catch {
    return { text: '', problem: 'undecryptable' };
  }
  try {
    return { text: fromUtf8(new Uint8Array(plaintext)) };
  } catch {
    return { text: '', problem: 'damaged' };
  }
}
