// The recovery text, which the command line reads and writes too.

import { fromBase64, toBase64 } from './bytes.js';

/** @import { Bytes } from './bytes.js' */

// A key, which a mail program may have wrapped.
const KEY = String.raw`((?:[\w+/-]\s*){42}[\w+/-])(?![\w+/-])`;

/** @param {{login: string, server: string, seed: Bytes, retired: Bytes[]}} account with its retired seeds newest first */
export const recoveryText = ({ login, server, seed, retired }) =>
  [`login: ${login}`, `server: ${server}`, `key: ${toBase64(seed)}`, ...retired.map((old) => `retired: ${toBase64(old)}`), ''].join('\n');

/** @param {string} text @param {string} pattern whose first group is a key @returns {Bytes[]} the different keys that match */
function seedsIn(text, pattern) {
  const keys = [...text.matchAll(new RegExp(pattern, 'gim'))].map((match) => toBase64(fromBase64(match[1].replace(/\s/g, ''))));
  return [...new Set(keys)].map(fromBase64);
}

/**
 * Reads a bare recovery key, or the whole of a recovery file. Quotation marks and other lines do no harm.
 * There is no seed if the text holds none, or those of several accounts.
 * @param {string} pasted
 * @returns {{login?: string, server?: string, seed?: Bytes, retired: Bytes[]}}
 */
export function parseRecovery(pasted) {
  const text = pasted.replace(/["'`«»“”„‘’<>]/g, ' ');
  const patterns = [String.raw`(?:^|\s)key:\s*${KEY}`, String.raw`^[^\S\n]*([\w+/-]{43})=?\s*$`];
  if (/^[\w+/\s-]+=?\s*$/.test(text) && text.replace(/[\s=]/g, '').length === 43) patterns.push(KEY);
  const seeds = patterns.map((pattern) => seedsIn(text, pattern)).find((found) => found.length > 0);
  return {
    login: /\blogin:\s*(\S+)/i.exec(text)?.[1],
    server: /\bserver:\s*(\S+)/i.exec(text)?.[1],
    seed: seeds?.length === 1 ? seeds[0] : undefined,
    retired: seedsIn(text, String.raw`(?:^|\s)retired:\s*${KEY}`),
  };
}
