// The recovery text, which the command line reads and writes too.

import { isAddress, isLogin } from './address.js';
import { fromBase64, toBase64 } from './bytes.js';

/** @import { Bytes } from './bytes.js' */

// A key, which a mail program may have wrapped.
const KEY = String.raw`((?:[\w+/-]\s*){42}[\w+/-])(?![\w+/-])`;

/**
 * @param {{login: string, server: string, seed: Bytes, retired: Bytes[]}} account with its retired seeds newest first
 * @param {Iterable<[string, string]>} [contacts] each login with its pinned key
 */
export function recoveryText({ login, server, seed, retired }, contacts = []) {
  const lines = [`login: ${login}`, `server: ${server}`, `key: ${toBase64(seed)}`];
  for (const old of retired) lines.push(`retired: ${toBase64(old)}`);
  lines.push(...[...contacts].map(([name, clientKey]) => `contact: ${name} ${clientKey}`).sort());
  return `${lines.join('\n')}\n`;
}

/** @param {string} text @returns {Record<string, string>} keys by login, in lower case */
function contactsIn(text) {
  const lines = [...text.matchAll(new RegExp(String.raw`(?:^|\s)contact:\s*(\S+)\s+${KEY}`, 'gim'))];
  const named = lines.filter(([, name]) => isLogin(name) || isAddress(name));
  return Object.fromEntries(
    named.map(([, name, key]) => [name.toLowerCase(), toBase64(fromBase64(key.replace(/\s/g, '')))]),
  );
}

/**
 * @param {string} text
 * @param {string} pattern whose first group is a key
 * @returns {Bytes[]} the different keys that match
 */
function seedsIn(text, pattern) {
  const keys = [...text.matchAll(new RegExp(pattern, 'gim'))].map((match) =>
    toBase64(fromBase64(match[1].replace(/\s/g, ''))),
  );
  return [...new Set(keys)].map(fromBase64);
}

/**
 * Reads a bare recovery key, or the whole of a recovery file. Quotation marks and other lines do no harm.
 * There is no seed if the text holds none, or those of several accounts.
 * @param {string} pasted
 * @returns {{login?: string, server?: string, seed?: Bytes, retired: Bytes[], contacts: Record<string, string>}}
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
    contacts: contactsIn(text),
  };
}
