// A note is a receipt whose body is encrypted JSON: what its signer has read, a reaction, a timer, or account state.

/**
 * @import { Reply } from './attachments.js'
 *
 * @typedef {{kind: string, name: string, value: string, timeMs: number}} Fact
 *
 * @typedef {{ms: number, timeMs: number, by: string}} TimerSetting How long messages last, or 0; since when; and who
 * set that.
 *
 * @typedef {object} Note
 * @property {[timeMs: number, nonce: number][]} [read] messages of the other user
 * @property {Reply & {emoji: string}} [react] an empty emoji takes a reaction back
 * @property {TimerSetting} [timer]
 * @property {Fact[]} [facts] they count only in a note from a user to that same user
 */

export const MAX_READ = 500;
export const MAX_FACTS = 50;
// In bytes. It has room for the longest joined emoji.
export const MAX_EMOJI_SIZE = 64;
export const MIN_TIMER_MS = 5000;
export const MAX_TIMER_MS = 365 * 24 * 3600_000;

/** @param {unknown} value */
const isCount = (value) => Number.isSafeInteger(value) && Number(value) >= 0;

/** @param {unknown} value */
const isName = (value) => typeof value === 'string' && /^[!-~]{1,200}$/.test(value);

/** @param {any} fact */
const isFact = (fact) =>
  isName(fact?.kind) && isName(fact.name) && typeof (fact.value ?? '') === 'string' && isCount(fact.timeMs);

/** @param {Fact} fact @returns {Fact} the fact alone, without the fields around it */
export const factOf = ({ kind, name, value, timeMs }) => ({ kind, name, value: value ?? '', timeMs });

/** @param {number} ms */
export const isTimerMs = (ms) => ms === 0 || (Number.isInteger(ms) && ms >= MIN_TIMER_MS && ms <= MAX_TIMER_MS);

/**
 * @param {any} given
 * @returns {TimerSetting | undefined}
 */
function readTimer(given) {
  const { ms, timeMs, by } = given ?? {};
  return isTimerMs(ms) && isCount(timeMs) && isName(by) ? { ms, timeMs, by: by.toLowerCase() } : undefined;
}

/**
 * @param {TimerSetting} a
 * @param {TimerSetting} b
 * @returns {number} above 0 if a wins
 */
export const compareTimers = (a, b) => a.timeMs - b.timeMs || a.ms - b.ms;

/**
 * @param {'timer' | 'timer-answered'} kind
 * @param {string} peer
 * @param {TimerSetting} timer
 * @returns {Fact}
 */
export const timerFact = (kind, peer, { ms, timeMs, by }) => ({
  kind,
  name: peer,
  value: `${ms} ${by.toLowerCase()}`,
  timeMs,
});

/** The reverse of timerFact. It gives nothing for a malformed value. @param {Fact} fact */
export function timerInFact({ value, timeMs }) {
  const [, ms, by] = /^(\d+) (\S+)$/.exec(value) ?? [];
  return readTimer({ ms: Number(ms), timeMs, by });
}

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
    ...(readTimer(note.timer) && { timer: readTimer(note.timer) }),
    ...(Array.isArray(note.facts) && { facts: note.facts.slice(0, MAX_FACTS).filter(isFact).map(factOf) }),
  };
}
