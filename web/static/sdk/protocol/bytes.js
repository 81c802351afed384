// Byte strings, and the big-endian fields that blocks are made of.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

/** @param {string} text @returns {Bytes} */
export const utf8 = (text) => encoder.encode(text);

/** Throws on anything but UTF-8. @param {Bytes} bytes */
export const fromUtf8 = (bytes) => decoder.decode(bytes);

/** @param {Bytes} bytes */
export const toBase64 = (bytes) => btoa(String.fromCharCode(...bytes));

/** @param {Bytes} bytes */
export const toBase64Url = (bytes) => toBase64(bytes).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');

/** Takes either alphabet, padded or not. @param {string} text @returns {Bytes} */
export function fromBase64(text) {
  const binary = atob(text.replaceAll('-', '+').replaceAll('_', '/'));
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** Whether a text is a public key in padded base64. @param {string} text */
export const isClientKey = (text) => /^[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=$/.test(text);

/** @param {Bytes} bytes */
export const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');

/** @param {number} length @returns {Bytes} */
export const randomBytes = (length) => crypto.getRandomValues(new Uint8Array(length));

/** @param {BufferSource} data @returns {Promise<Bytes>} */
export const sha256 = async (data) => new Uint8Array(await crypto.subtle.digest('SHA-256', data));

/** @param {...ArrayLike<number>} parts @returns {Bytes} */
export function concat(...parts) {
  const joined = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    joined.set(part, offset);
    offset += part.length;
  }
  return joined;
}

/** An unsigned big-endian integer. @param {number} width in bytes @param {number} value @returns {Bytes} */
export function uint(width, value) {
  const bytes = new Uint8Array(8);
  new DataView(bytes.buffer).setBigUint64(0, BigInt(value));
  return bytes.subarray(8 - width);
}

/** Reads fields in order, and throws when the bytes do not hold them. */
export class Reader {
  #bytes;
  #at = 0;

  /** @param {Bytes} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  /** @param {number} length @returns {number} where those bytes begin */
  #skip(length) {
    if (length > this.#bytes.length - this.#at) throw new Error('truncated');
    this.#at += length;
    return this.#at - length;
  }

  /** @param {number} length @returns {Bytes} */
  bytes(length) {
    return this.#bytes.slice(this.#skip(length), this.#at);
  }

  /** @param {number} width in bytes */
  uint(width) {
    let value = 0;
    for (let i = this.#skip(width); i < this.#at; i++) value = value * 256 + this.#bytes[i];
    if (!Number.isSafeInteger(value)) throw new Error('number out of range');
    return value;
  }

  end() {
    if (this.#at < this.#bytes.length) throw new Error('trailing bytes');
  }
}
