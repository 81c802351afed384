// The recovery text, which the command line reads and writes too.

import { isAddress, isLogin } from './address.js';
import { fromBase64, toBase64 } from './bytes.js';
import { unpaste } from './pasted.js';

/** @import { Bytes } from './bytes.js' */

// A label need not start a line, since a form's field drops line breaks.
const LABEL = /(login|server|public key|key|retired|contact) *: */i;
// A key, which a mail program may have wrapped.
const KEY = /^\s*((?:[\w+/-]\s*){42}[\w+/-])=?(?![\w+/=-])/;
const BARE_KEY = /^[^\S\n]*[\w+/-]{43}=?\s*$/gm;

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

/**
 * @param {string} text
 * @returns {string | undefined} the key with which text starts, in padded base64
 */
function keyAt(text) {
  const digits = KEY.exec(text)?.[1].replace(/\s/g, '');
  return digits && toBase64(fromBase64(digits));
}

/**
 * @param {string[]} values what follows each "contact:"
 * @returns {Record<string, string> | undefined} keys by login in lower case, or nothing if a line is damaged
 */
function contactsIn(values) {
  /** @type {Map<string, string>} */
  const contacts = new Map();
  for (const value of values) {
    const [name, ...rest] = value.split(' ');
    const [login, key] = [name.toLowerCase(), keyAt(rest.join(' '))];
    if (!key && !/^[\w+/-]{16}/.test(rest[0] ?? '')) continue; // It may be in the signature of a mail.
    if (!key || !(isLogin(name) || isAddress(name)) || (contacts.get(login) ?? key) !== key) return undefined;
    contacts.set(login, key);
  }
  return Object.fromEntries(contacts);
}

/**
 * Reads a bare recovery key, or the whole of a recovery file. Quotation marks and other lines do no harm.
 * There is no seed if the text holds none, is damaged, or is that of several accounts.
 * @param {string} pasted
 * @returns {{login?: string, server?: string, seed?: Bytes, retired: Bytes[], contacts: Record<string, string>}}
 */
export function parseRecovery(pasted) {
  const text = unpaste(pasted);
  const parts = text.replace(/\s+/g, ' ').split(LABEL);
  /** @param {string} label */
  const valuesOf = (label) => parts.filter((_, i) => i > 0 && i % 2 === 0 && parts[i - 1].toLowerCase() === label);
  /** @param {string} label */
  const wordsOf = (label) => [...new Set(valuesOf(label).map((value) => value.split(' ')[0]))].filter(Boolean);
  const keyTexts = parts.length > 1 ? valuesOf('key') : [text, ...(text.match(BARE_KEY) ?? [])];
  const seeds = [...new Set(keyTexts.flatMap((value) => keyAt(value) ?? []))];
  const retired = [...new Set(valuesOf('retired').map(keyAt))];
  const [logins, servers, contacts] = [wordsOf('login'), wordsOf('server'), contactsIn(valuesOf('contact'))];
  const isSound = seeds.length === 1 && logins.length < 2 && servers.length < 2 && retired.every(Boolean) && contacts;
  return {
    login: logins[0],
    server: servers[0],
    seed: isSound ? fromBase64(seeds[0]) : undefined,
    retired: retired.flatMap((key) => (key ? [fromBase64(key)] : [])),
    contacts: contacts ?? {},
  };
}
