// A note is a receipt whose body is encrypted JSON: what its signer has read, or a reaction.

/**
 * @import { Reply } from './attachments.js'
 *
 * @typedef {object} Note
 * @property {[timeMs: number, nonce: number][]} [read] messages of the other user
 * @property {Reply & {emoji: string}} [react] an empty emoji takes a reaction back
 */

export const MAX_READ = 500;
export const MAX_EMOJI_LENGTH = 32;

/** @param {unknown} value */
const isCount = (value) => Number.isSafeInteger(value) && Number(value) >= 0;

/** Keeps the parts that are well formed. @param {string} text @returns {Note | undefined} undefined unless it is a JSON object */
export function parseNote(text) {
  let note;
  try {
    note = JSON.parse(text);
  } catch {
    return undefined;
  }
  if (note?.constructor !== Object) return undefined;
  const { from, timeMs, nonce, emoji } = note.react ?? {};
  const reacts = typeof from === 'string' && isCount(timeMs) && isCount(nonce) && typeof emoji === 'string' && emoji.length <= MAX_EMOJI_LENGTH;
  /** @type {any[]} */
  const read = Array.isArray(note.read) ? note.read.slice(0, MAX_READ) : [];
  return {
    read: read.filter((entry) => Array.isArray(entry) && isCount(entry[0]) && isCount(entry[1])),
    react: reacts ? { from, timeMs, nonce, emoji } : undefined,
  };
}
