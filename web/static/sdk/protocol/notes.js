// A note is a receipt whose body is encrypted JSON: what its signer has read, a reaction, or account state.

/**
 * @import { Reply } from './attachments.js'
 *
 * @typedef {{kind: string, name: string, value: string, timeMs: number}} Fact
 *
 * @typedef {object} Note
 * @property {[timeMs: number, nonce: number][]} [read] messages of the other user
 * @property {Reply & {emoji: string}} [react] an empty emoji takes a reaction back
 * @property {Fact[]} [facts] they count only in a note from a user to that same user
 */

export const MAX_READ = 500;
export const MAX_FACTS = 50;
// In bytes. It has room for the longest joined emoji.
export const MAX_EMOJI_SIZE = 64;

/** @param {unknown} value */
const isCount = (value) => Number.isSafeInteger(value) && Number(value) >= 0;

/** @param {unknown} value */
const isName = (value) => typeof value === 'string' && /^[!-~]{1,200}$/.test(value);

/** @param {any} fact */
const isFact = (fact) =>
  isName(fact?.kind) && isName(fact.name) && typeof (fact.value ?? '') === 'string' && isCount(fact.timeMs);

/** @param {Fact} fact @returns {Fact} the fact alone, without the fields around it */
export const factOf = ({ kind, name, value, timeMs }) => ({ kind, name, value: value ?? '', timeMs });

/**
 * Keeps the parts that are well formed.
 * @param {string} text
 * @returns {Note | undefined} undefined unless it is a JSON object
 */
export function parseNote(text) {
  let note;
  try {
    note = JSON.parse(text);
  } catch {
    return undefined;
  }
  if (note?.constructor !== Object) return undefined;
  const { from, timeMs, nonce, emoji } = note.react ?? {};
  const reacts =
    typeof from === 'string' &&
    isCount(timeMs) &&
    isCount(nonce) &&
    typeof emoji === 'string' &&
    emoji.length <= MAX_EMOJI_SIZE;
  /** @type {any[]} */
  const read = Array.isArray(note.read) ? note.read.slice(0, MAX_READ) : [];
  return {
    read: read.filter((entry) => Array.isArray(entry) && isCount(entry[0]) && isCount(entry[1])),
    react: reacts ? { from, timeMs, nonce, emoji } : undefined,
    ...(Array.isArray(note.facts) && { facts: note.facts.slice(0, MAX_FACTS).filter(isFact).map(factOf) }),
  };
}
