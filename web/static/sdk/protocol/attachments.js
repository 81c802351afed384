// Encrypted files, and the markers in a message's plaintext that describe its files and what it replies to.

import { aboutOf, aboutText, parseAbout } from './about.js';
import { sameLogin } from './address.js';
import { fromBase64, randomBytes, sha256, toBase64Url } from './bytes.js';

/**
 * @import { About } from './about.js'
 * @import { Block, MessageId } from './block.js'
 */

/**
 * @typedef {object} Marker The fields of a marker; hashes, key and nonce are base64url.
 * @property {string} kind photo, video, audio or file
 * @property {string} name
 * @property {number} size
 * @property {string} hash
 * @property {string} encHash
 * @property {number} encSize
 * @property {string} key
 * @property {string} nonce
 *
 * @typedef {Marker & About} FileInfo
 * @typedef {Pick<MessageId, 'from' | 'timeMs' | 'nonce'>} Reply Names a message of the same conversation.
 * @typedef {{text: string, files: FileInfo[], reply?: Reply}} Content
 */

const B64_32 = String.raw`([\w-]{43})=?`;
const SIZE = String.raw`(\d{1,15})`;
const FIELDS = ['(photo|video|audio|file)', '([^|:>\r\n]*)', SIZE, B64_32, B64_32, SIZE, B64_32, String.raw`([\w-]{16})`];
const MARKER = new RegExp(String.raw`\n?<<file:file-format\(1\.0\):${FIELDS.join(String.raw`\|`)}>>`, 'g');
const REPLY = /\n?<<reply:reply-format\(1\.0\):([^|\s]{1,60})\|(\d{1,15})\|(\d{1,10})>>$/;

/** @param {Reply} reply */
const replyMarker = ({ from, timeMs, nonce }) => `<<reply:reply-format(1.0):${from}|${timeMs}|${nonce}>>`;

/** @param {FileInfo} f */
const marker = (f) =>
  `<<file:file-format(1.0):${[f.kind, f.name, f.size, f.hash, f.encHash, f.encSize, f.key, f.nonce].join('|')}>>`;

/**
 * A file's marker, and a second with what else is known of it. A client that knows nothing of that drops the second.
 * @param {FileInfo} file
 */
function markersOf(file) {
  const name = aboutText(file);
  return name ? [marker(file), marker({ ...file, name })] : [marker(file)];
}

/** The base name, without what breaks a marker or can disguise an extension. @param {string} name */
function cleanName(name) {
  const base = name.replace(/^.*[/\\]/s, '').replace(/[|:>\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, '_');
  return /^\.*$/.test(base) ? 'file' : base;
}

/** @param {string} mimeType */
function kindOfFile(mimeType) {
  const [family] = mimeType.split('/');
  if (family === 'image') return 'photo';
  return family === 'video' || family === 'audio' ? family : 'file';
}

/**
 * @param {Content} content
 * @param {boolean} [bare] whether to leave out each file's second marker
 */
export const toPlaintext = ({ text, files, reply }, bare = false) =>
  [text, ...(bare ? files.map(marker) : files.flatMap(markersOf)), reply && replyMarker(reply)]
    .filter(Boolean)
    .join('\n');

/**
 * A marker for a file that the block does not list stays in the text, and so does a reply to someone
 * outside the conversation. Of several markers for one file, the first counts, and one more may tell about it.
 * @param {string} plaintext @param {Pick<Block, 'from' | 'to' | 'attachments'>} block @returns {Content}
 */
export function fromPlaintext(plaintext, { from, to, attachments }) {
  const match = REPLY.exec(plaintext);
  const isReply = match && [from, to].some((login) => sameLogin(login, match[1]));
  /** @type {Map<string, FileInfo>} */
  const files = new Map();
  /** @type {Map<string, About | undefined>} */
  const abouts = new Map();
  const text = (isReply ? plaintext.slice(0, match.index) : plaintext).replace(MARKER, (whole, kind, name, size, hash, encHash, _encSize, key, nonce) => {
    const attachment = attachments.find((candidate) => candidate.hash === encHash);
    if (!attachment) return whole;
    if (files.has(encHash)) {
      abouts.set(encHash, abouts.get(encHash) ?? parseAbout(name));
      return '';
    }
    files.set(encHash, { kind, name: cleanName(name), size: Number(size), hash, encHash, encSize: attachment.size, key, nonce });
    return '';
  });
  const reply = isReply && { reply: { from: match[1], timeMs: Number(match[2]), nonce: Number(match[3]) } };
  return { text, files: [...files.values()].map((file) => ({ ...file, ...abouts.get(file.encHash) })), ...reply };
}

/** @param {Uint8Array<ArrayBuffer>} secret */
const aesKey = (secret) => crypto.subtle.importKey('raw', secret, 'AES-GCM', false, ['encrypt', 'decrypt']);

/** What a marker will say of a file, before it is encrypted. @param {File} file */
export const describeFile = (file) => ({ kind: kindOfFile(file.type), name: cleanName(file.name), size: file.size });

/**
 * @param {Blob} file
 * @param {Pick<FileInfo, 'kind' | 'name'> & About} description
 * @returns {Promise<{info: FileInfo, ciphertext: ArrayBuffer}>}
 */
export async function encryptFile(file, { kind, name, ...about }) {
  const key = randomBytes(32);
  const nonce = randomBytes(12);
  const plain = await file.arrayBuffer();
  const ciphertext = await crypto.subtle.encrypt({ name: 'AES-GCM', iv: nonce }, await aesKey(key), plain);
  const info = {
    kind,
    name,
    size: plain.byteLength,
    hash: toBase64Url(await sha256(plain)),
    encHash: toBase64Url(await sha256(ciphertext)),
    encSize: ciphertext.byteLength,
    key: toBase64Url(key),
    nonce: toBase64Url(nonce),
    ...aboutOf(about),
  };
  return { info, ciphertext };
}

/** Throws unless both hashes match. @param {ArrayBuffer} ciphertext @param {FileInfo} info */
export async function decryptFile(ciphertext, info) {
  if (toBase64Url(await sha256(ciphertext)) !== info.encHash) throw new Error('wrong ciphertext hash');
  const cipher = { name: 'AES-GCM', iv: fromBase64(info.nonce) };
  const plain = await crypto.subtle.decrypt(cipher, await aesKey(fromBase64(info.key)), ciphertext);
  if (toBase64Url(await sha256(plain)) !== info.hash) throw new Error('wrong plaintext hash');
  return plain;
}
