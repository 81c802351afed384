// A user's one key in its forms: for signing, for decrypting and for comparing.

import { ed25519 } from '../libraries.js';
import { fromBase64, sha256, toBase64, toBase64Url, toHex, utf8 } from './bytes.js';

/** @import { Bytes } from './bytes.js' */

/**
 * @typedef {object} Identity
 * @property {CryptoKey} signingKey
 * @property {Bytes} publicKey Ed25519
 * @property {CryptoKeyPair} decryptionKey
 * @property {Bytes} encryptionKey X25519
 */

export const SEED_SIZE = 32;

/**
 * WebCrypto takes no raw private key. This wraps it as a JWK, because WebKit on Linux refuses PKCS #8 if the secret
 * begins with a zero byte.
 * @param {'Ed25519' | 'X25519'} curve
 * @param {Bytes} secret
 * @param {Bytes} publicKey
 * @param {KeyUsage} usage
 */
function importSecret(curve, secret, publicKey, usage) {
  const jwk = { kty: 'OKP', crv: curve, d: toBase64Url(secret), x: toBase64Url(publicKey) };
  return crypto.subtle.importKey('jwk', jwk, curve, true, [usage]);
}

/** @param {Bytes} seed @returns {Promise<Identity>} */
export async function identityFromSeed(seed) {
  const publicKey = ed25519.getPublicKey(seed);
  const encryptionKey = encryptionKeyOf(publicKey);
  return {
    signingKey: await importSecret('Ed25519', seed, publicKey, 'sign'),
    publicKey,
    decryptionKey: {
      privateKey: await importSecret('X25519', ed25519.utils.toMontgomerySecret(seed), encryptionKey, 'deriveBits'),
      publicKey: await crypto.subtle.importKey('raw', encryptionKey, 'X25519', true, []),
    },
    encryptionKey,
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
