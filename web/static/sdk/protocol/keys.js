// A user's one key in its forms: for signing, for decrypting and for comparing.

import { ed25519 } from '../libraries.js';
import { concat, fromBase64, sha256, toBase64, toHex, utf8 } from './bytes.js';

/** @import { Bytes } from './bytes.js' */

/**
 * @typedef {object} Identity
 * @property {CryptoKey} signingKey
 * @property {Bytes} publicKey Ed25519
 * @property {CryptoKeyPair} decryptionKey
 * @property {Bytes} encryptionKey X25519
 */

export const SEED_SIZE = 32;
const OID_ENDINGS = { X25519: 0x6e, Ed25519: 0x70 };

/**
 * WebCrypto takes no raw private key, so this wraps it as PKCS #8 (RFC 8410).
 * @param {'Ed25519' | 'X25519'} curve @param {Bytes} secret @param {KeyUsage} usage
 */
async function importSecret(curve, secret, usage) {
  const prefix = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, OID_ENDINGS[curve], 4, 0x22, 4, 0x20];
  const privateKey = await crypto.subtle.importKey('pkcs8', concat(prefix, secret), curve, true, [usage]);
  const { x } = await crypto.subtle.exportKey('jwk', privateKey);
  return { privateKey, publicKey: fromBase64(/** @type {string} */ (x)) };
}

/** @param {Bytes} seed @returns {Promise<Identity>} */
export async function identityFromSeed(seed) {
  const signing = await importSecret('Ed25519', seed, 'sign');
  const exchange = await importSecret('X25519', ed25519.utils.toMontgomerySecret(seed), 'deriveBits');
  const publicKey = await crypto.subtle.importKey('raw', exchange.publicKey, 'X25519', true, []);
  return {
    signingKey: signing.privateKey,
    publicKey: signing.publicKey,
    decryptionKey: { privateKey: exchange.privateKey, publicKey },
    encryptionKey: exchange.publicKey,
  };
}

/**
 * The X25519 form of an Ed25519 public key. It throws if the bytes are no such key.
 * @param {Bytes} publicKey
 * @returns {Bytes}
 */
export const encryptionKeyOf = (publicKey) => ed25519.utils.toMontgomery(publicKey);

/** What two people compare; the command line prints the same. @param {Bytes} publicKey */
export async function fingerprint(publicKey) {
  const hex = toHex((await sha256(publicKey)).subarray(0, 16)).toUpperCase();
  return hex.replace(/.{4}(?!$)/g, '$& ');
}

/** @param {string} clientKey as servers spell it */
export const keyFingerprint = (clientKey) => fingerprint(fromBase64(clientKey));

/** The public key of a seed, as servers spell it. @param {Bytes} seed */
export const clientKeyOf = async (seed) => toBase64((await identityFromSeed(seed)).publicKey);

/** @param {CryptoKey} key @param {string} text @returns {Promise<string>} the signature in base64 */
export const signText = async (key, text) => toBase64(new Uint8Array(await crypto.subtle.sign('Ed25519', key, utf8(text))));

/** @param {string} clientKey @param {string} text @param {string} signatureB64 */
export async function verifyText(clientKey, text, signatureB64) {
  const key = await crypto.subtle.importKey('raw', fromBase64(clientKey), 'Ed25519', false, ['verify']);
  return crypto.subtle.verify('Ed25519', key, fromBase64(signatureB64), utf8(text));
}

/** What a new key signs to vouch for the one before it. @param {string} login a plain one @param {string} oldKey @param {number} untilMs */
export const previousKeyText = (login, oldKey, untilMs) => `PREVIOUS_KEY:${login.toLowerCase()}:${oldKey}:${untilMs}`;
