// A link that adds a device. It holds the recovery text, locked with a code that the user reads off the first device.
// Browsers send nothing after the # to a server, and the code protects the copy that stays in a browser's or a camera's history.

import { ShineError } from '../errors.js';
import { concat, fromBase64, fromUtf8, randomBytes, toBase64Url, utf8 } from '../protocol/bytes.js';

/** @import { Bytes } from '../protocol/bytes.js' */

const MARK = '#link=';
// Crockford's base 32. Twelve characters are 60 bits.
const ALPHABET = '0123456789ABCDEFGHJKMNPQRSTVWXYZ';
const CODE_LENGTH = 12;
const SALT_SIZE = 12;
const ITERATIONS = 300_000;

/** @param {string} code as it was typed @param {Bytes} salt */
async function keyOf(code, salt) {
  const plain = code.toUpperCase().replace(/[\s-]/g, '').replace(/[IL]/g, '1').replaceAll('O', '0');
  const material = await crypto.subtle.importKey('raw', utf8(plain), 'PBKDF2', false, ['deriveKey']);
  return crypto.subtle.deriveKey({ name: 'PBKDF2', hash: 'SHA-256', salt, iterations: ITERATIONS }, material, { name: 'AES-GCM', length: 256 }, false, ['encrypt', 'decrypt']);
}

/** @param {string} pageUrl where the web chat is @param {string} recovery */
export async function makeDeviceLink(pageUrl, recovery) {
  const code = Array.from(randomBytes(CODE_LENGTH), (byte) => ALPHABET[byte % ALPHABET.length]).join('').replace(/.{4}(?!$)/g, '$&-');
  const salt = randomBytes(SALT_SIZE);
  const sealed = await crypto.subtle.encrypt({ name: 'AES-GCM', iv: salt }, await keyOf(code, salt), utf8(recovery));
  return { link: pageUrl + MARK + toBase64Url(concat(salt, new Uint8Array(sealed))), code };
}

/** @param {string} text */
export const isDeviceLink = (text) => text.includes(MARK);

/** @param {string} link @param {string} code @returns {Promise<string>} the recovery text */
export async function openDeviceLink(link, code) {
  try {
    const bytes = fromBase64(link.split(MARK)[1].trim());
    const salt = bytes.slice(0, SALT_SIZE);
    return fromUtf8(new Uint8Array(await crypto.subtle.decrypt({ name: 'AES-GCM', iv: salt }, await keyOf(code, salt), bytes.slice(SALT_SIZE))));
  } catch (cause) {
    throw new ShineError('WRONG_LINK_CODE', { cause });
  }
}
