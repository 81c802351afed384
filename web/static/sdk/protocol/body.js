// The encrypted body of a message: single-shot HPKE (RFC 9180) in base mode, with
// DHKEM(X25519, HKDF-SHA256), HKDF-SHA256 and AES-256-GCM.

import { MAX_BODY, messageKey } from './block.js';
import { concat, fromUtf8, uint, utf8 } from './bytes.js';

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

const KEM_SUITE = concat(utf8('HPKE-v1KEM'), uint(2, 0x20));
const HPKE_SUITE = concat(utf8('HPKE-v1HPKE'), uint(2, 0x20), uint(2, 1), uint(2, 2));
const BASE_MODE = [0];
// HKDF defines a missing salt as zeros, and WebCrypto refuses an empty HMAC key.
const NO_SALT = new Uint8Array(32);

/** @param {Bytes} secret @param {Bytes} data */
async function hmac(secret, data) {
  const key = await crypto.subtle.importKey('raw', secret, { name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);
  return new Uint8Array(await crypto.subtle.sign('HMAC', key, data));
}

/** @param {Bytes} suite @param {Bytes} salt @param {string} label @param {ArrayLike<number>} material */
const labeledExtract = (suite, salt, label, material) => hmac(salt, concat(suite, utf8(label), material));

/** @param {Bytes} suite @param {Bytes} secret @param {string} label @param {Bytes} info @param {number} length at most 32 */
const labeledExpand = async (suite, secret, label, info, length) =>
  (await hmac(secret, concat(uint(2, length), suite, utf8(label), info, [1]))).subarray(0, length);

/**
 * The key and nonce that both ends derive.
 * @param {CryptoKey} ownKey @param {Bytes} otherKey @param {Bytes} kemContext @param {Binding} binding
 */
async function keySchedule(ownKey, otherKey, kemContext, binding) {
  const other = await crypto.subtle.importKey('raw', otherKey, 'X25519', false, []);
  const dh = new Uint8Array(await crypto.subtle.deriveBits({ name: 'X25519', public: other }, ownKey, 256));
  const prk = await labeledExtract(KEM_SUITE, NO_SALT, 'eae_prk', dh);
  const shared = await labeledExpand(KEM_SUITE, prk, 'shared_secret', kemContext, 32);

  const info = utf8(`SHiNE_DM body|${messageKey(binding)}|${binding.revisionTimeMs}`);
  const context = concat(
    BASE_MODE,
    await labeledExtract(HPKE_SUITE, NO_SALT, 'psk_id_hash', []),
    await labeledExtract(HPKE_SUITE, NO_SALT, 'info_hash', info),
  );
  const secret = await labeledExtract(HPKE_SUITE, shared, 'secret', []);
  return {
    key: await aesKey(await labeledExpand(HPKE_SUITE, secret, 'key', context, 32)),
    cipher: { name: 'AES-GCM', iv: await labeledExpand(HPKE_SUITE, secret, 'base_nonce', context, 12) },
  };
}

/** @param {Bytes} secret */
export const aesKey = (secret) => crypto.subtle.importKey('raw', secret, 'AES-GCM', false, ['encrypt', 'decrypt']);

/** @param {Bytes} plaintext @param {Bytes} encryptionKey the reader's @param {Binding} binding */
export async function sealBody(plaintext, encryptionKey, binding) {
  const ephemeral = /** @type {CryptoKeyPair} */ (await crypto.subtle.generateKey('X25519', false, ['deriveBits']));
  const enc = new Uint8Array(await crypto.subtle.exportKey('raw', ephemeral.publicKey));
  const { key, cipher } = await keySchedule(ephemeral.privateKey, encryptionKey, concat(enc, encryptionKey), binding);
  return concat(PREFIX, enc, new Uint8Array(await crypto.subtle.encrypt(cipher, key, plaintext)));
}

/**
 * @param {Bytes} body @param {Identity} reader @param {Binding} binding
 * @returns {Promise<{text: string, problem?: Problem}>}
 */
export async function openBody(body, reader, binding) {
  if (body.length >= PREFIX.length && !PREFIX.every((byte, i) => body[i] === byte)) return { text: '', problem: 'unsupported' };
  if (body.length < CIPHERTEXT_START + TAG_SIZE) return { text: '', problem: 'damaged' };

  const enc = body.subarray(PREFIX.length, CIPHERTEXT_START);
  let plaintext;
  try {
    const { key, cipher } = await keySchedule(reader.decryptionKey, enc, concat(enc, reader.encryptionKey), binding);
    plaintext = await crypto.subtle.decrypt(cipher, key, body.subarray(CIPHERTEXT_START));
  } catch {
    return { text: '', problem: 'undecryptable' };
  }
  try {
    return { text: fromUtf8(new Uint8Array(plaintext)) };
  } catch {
    return { text: '', problem: 'damaged' };
  }
}
