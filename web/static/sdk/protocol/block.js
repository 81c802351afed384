// Signed blocks: formats 1.0 to 1.2, and the legacy receipt.

import { areUsers, sameLogin } from './address.js';
import { Reader, concat, fromBase64, fromUtf8, toBase64, toBase64Url, uint, utf8 } from './bytes.js';

/** @import { Bytes } from './bytes.js' */

/**
 * @typedef {object} MessageId Names a message, whatever its copy or version.
 * @property {string} from
 * @property {string} to
 * @property {number} timeMs
 * @property {number} nonce
 *
 * @typedef {MessageId & {type: number}} Header
 * @typedef {{revisionTimeMs: number, reencryptedAtMs: number}} Version
 * @typedef {{hash: string, size: number}} Attachment
 * @typedef {'1.0' | '1.1' | '1.2' | 'dm2'} Format
 * @typedef {Header & Version & {format: Format, expiresAtMs: number, attachments: Attachment[], body: Bytes}} Block
 * Only format 1.2 expires. In the others, expiresAtMs is 0.
 */

export const Type = Object.freeze({
  incoming: 1,
  outgoing: 2,
  incomingReceipt: 3,
  outgoingReceipt: 4,
  deletedBySender: 5,
  deletedByRecipient: 6,
  clearedByFrom: 7,
  clearedByTo: 8,
});

export const MAX_BODY = 16384;
export const MAX_ATTACHMENTS = 12;
const SIGNATURE_SIZE = 64;
const MAX_VERIFYING_KEYS = 256;

/** @type {Record<Format, {prefix: string, minType: number, maxType: number}>} */
const FORMATS = {
  '1.0': { prefix: 'SHiNE_DM\x01\x00', minType: 1, maxType: 2 },
  '1.1': { prefix: 'SHiNE_DM\x01\x01', minType: 1, maxType: 8 },
  '1.2': { prefix: 'SHiNE_DM\x01\x02', minType: 1, maxType: 4 },
  dm2: { prefix: 'SHiNE_dm2', minType: 3, maxType: 4 },
};

/** In lower case, since logins are compared so. @param {MessageId} id */
export const baseKey = (id) => `${id.from}|${id.to}|${id.timeMs}|${id.nonce}`.toLowerCase();

/** @param {Header} header */
export const messageKey = (header) => `${baseKey(header)}|${header.type}`;

/** @param {MessageId} id @returns {MessageId} the id alone, without the fields around it */
export const idOf = ({ from, to, timeMs, nonce }) => ({ from, to, timeMs, nonce });

/** The reverse of baseKey and messageKey. @param {string} key @returns {MessageId} */
export function parseKey(key) {
  const [from, to = '', timeMs, nonce] = key.split('|');
  return { from, to, timeMs: Number(timeMs), nonce: Number(nonce) };
}

/** @param {Header} header @returns {'message' | 'receipt' | 'tombstone' | 'boundary'} */
export function kindOf({ type }) {
  switch (type) {
    case Type.incoming:
    case Type.outgoing:
      return 'message';
    case Type.incomingReceipt:
    case Type.outgoingReceipt:
      return 'receipt';
    case Type.deletedBySender:
    case Type.deletedByRecipient:
      return 'tombstone';
    case Type.clearedByFrom:
    case Type.clearedByTo:
      return 'boundary';
    default:
      throw new Error('bad type');
  }
}

/** Ends a switch over every kind. The type checker refuses the call if a kind is left out. @param {never} kind @returns {never} */
export function unhandled(kind) {
  throw new Error(`unhandled kind ${kind}`);
}

/** @param {Header} header */
export const signerOf = ({ type, from, to }) =>
  type === Type.deletedByRecipient || type === Type.clearedByTo ? to : from;

/** @param {Header} header @param {(login: string) => boolean} isUser */
export function belongsTo({ type, from, to }, isUser) {
  if (type === Type.incoming || type === Type.incomingReceipt) return isUser(to);
  if (type === Type.outgoing || type === Type.outgoingReceipt) return isUser(from);
  return isUser(to) || isUser(from);
}

/** A block's header, which is also the body of a receipt. @param {Header} header */
export function encodeHeader({ to, from, timeMs, nonce, type }) {
  return concat([to.length], utf8(to), [from.length], utf8(from), uint(8, timeMs), uint(4, nonce), uint(2, type));
}

/** @param {Reader} reader @returns {Header} */
function readHeader(reader) {
  const to = fromUtf8(reader.bytes(reader.uint(1)));
  const from = fromUtf8(reader.bytes(reader.uint(1)));
  if (!areUsers(from, to)) throw new Error('bad login');
  return { to, from, timeMs: reader.uint(8), nonce: reader.uint(4), type: reader.uint(2) };
}

/**
 * The message that a receipt says was read. It is undefined if the body follows
 * another convention, or names a message that the signer did not receive.
 * @param {Block} receipt
 */
export function readByReceipt(receipt) {
  try {
    const reader = new Reader(receipt.body);
    const read = readHeader(reader);
    reader.end();
    return sameLogin(read.to, receipt.from) && sameLogin(read.from, receipt.to) ? idOf(read) : undefined;
  } catch {
    return undefined;
  }
}

/** The bytes that the signature covers. @param {Block} block */
function encodeUnsigned(block) {
  const start = concat(utf8(FORMATS[block.format].prefix), encodeHeader(block));
  if (block.format === 'dm2') return concat(start, uint(2, block.body.length), block.body);
  return concat(
    start,
    uint(8, block.revisionTimeMs),
    block.format === '1.0' ? [] : uint(8, block.reencryptedAtMs),
    block.format === '1.2' ? uint(8, block.expiresAtMs) : [],
    [block.attachments.length],
    ...block.attachments.flatMap(({ hash, size }) => [fromBase64(hash), uint(8, size)]),
    uint(4, block.body.length),
    block.body,
  );
}

/** @param {Block} block */
function checkShape(block) {
  const { minType, maxType } = FORMATS[block.format];
  const kind = kindOf(block);
  if (block.type < minType || block.type > maxType) throw new Error('bad type');
  if (block.format === '1.2' && block.expiresAtMs <= block.timeMs) throw new Error('expires before it is written');
  if (block.attachments.length > (kind === 'message' ? MAX_ATTACHMENTS : 0)) throw new Error('too many attachments');
  const hasBody = kind === 'message' || kind === 'receipt';
  if (block.body.length > (hasBody ? MAX_BODY : 0)) throw new Error('body too long');
  const mayBeEmpty = block.format === '1.0' && (block.revisionTimeMs > 0 || block.attachments.length > 0);
  if (hasBody && block.body.length === 0 && !mayBeEmpty) throw new Error('empty body');
}

/** Throws on a malformed block. It does not check the signature. @param {Bytes} blob @returns {Block} */
export function parseBlock(blob) {
  const start = String.fromCharCode(...blob.subarray(0, 10));
  const format = /** @type {Format[]} */ (Object.keys(FORMATS)).find((name) => start.startsWith(FORMATS[name].prefix));
  if (!format) throw new Error('unknown format');

  const reader = new Reader(blob.subarray(FORMATS[format].prefix.length));
  const legacy = format === 'dm2';
  const block = {
    format,
    ...readHeader(reader),
    revisionTimeMs: legacy ? 0 : reader.uint(8),
    reencryptedAtMs: legacy || format === '1.0' ? 0 : reader.uint(8),
    expiresAtMs: format === '1.2' ? reader.uint(8) : 0,
    attachments: Array.from({ length: legacy ? 0 : reader.uint(1) }, () => ({
      hash: toBase64Url(reader.bytes(32)),
      size: reader.uint(8),
    })),
    body: reader.bytes(reader.uint(legacy ? 2 : 4)),
  };
  reader.bytes(SIGNATURE_SIZE);
  reader.end();
  checkShape(block);
  return block;
}

/**
 * @param {Header & Partial<Block>} fields
 * @returns {Block} format 1.2 if it expires and else 1.1, with what is left out empty
 */
export const newBlock = (fields) => ({
  revisionTimeMs: 0,
  reencryptedAtMs: 0,
  attachments: [],
  body: new Uint8Array(),
  ...fields,
  format: fields.expiresAtMs ? '1.2' : '1.1',
  expiresAtMs: fields.expiresAtMs ?? 0,
});

/**
 * @param {{expiresAtMs?: number}} block or a record of one
 * @param {number} nowMs
 */
export const isExpired = ({ expiresAtMs = 0 }, nowMs) => expiresAtMs > 0 && nowMs >= expiresAtMs;

/** @param {Block} block @param {CryptoKey} signingKey */
export async function signBlock(block, signingKey) {
  checkShape(block);
  const unsigned = encodeUnsigned(block);
  return concat(unsigned, new Uint8Array(await crypto.subtle.sign('Ed25519', signingKey, unsigned)));
}

/** @type {Map<string, Promise<CryptoKey>>} */
const verifyingKeys = new Map();

/** A backlog has few signers, so their keys are imported once. @param {Bytes} clientKey */
function verifyingKey(clientKey) {
  const name = toBase64(clientKey);
  const key = verifyingKeys.get(name) ?? crypto.subtle.importKey('raw', clientKey, 'Ed25519', false, ['verify']);
  if (verifyingKeys.size >= MAX_VERIFYING_KEYS) verifyingKeys.clear();
  verifyingKeys.set(name, key);
  return key;
}

/** @param {Bytes} blob @param {Bytes} clientKey */
export async function verifyBlock(blob, clientKey) {
  const key = await verifyingKey(clientKey);
  return crypto.subtle.verify('Ed25519', key, blob.subarray(-SIGNATURE_SIZE), blob.subarray(0, -SIGNATURE_SIZE));
}
