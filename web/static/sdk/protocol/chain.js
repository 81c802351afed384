// The chain of a user's keys. Each replaced key and its successor sign for each other.

import { plainLogin } from './address.js';
import { toBase64 } from './bytes.js';
import { previousKeyText, signText, verifyText } from './keys.js';

/**
 * @import { Identity } from './keys.js'
 *
 * @typedef {object} PreviousKey
 * @property {string} clientKey
 * @property {number} untilMs it counts for blocks that are dated before this
 * @property {string} [signatureB64] its successor's
 * @property {string} [nextSignatureB64] its own
 *
 * @typedef {{login: string, clientKey: string, previousKeys: PreviousKey[]}} Chain The newest key comes first.
 */

/**
 * What a key signs to name its successor.
 * @param {string} login
 * @param {string} next
 */
const nextKeyText = (login, next) => `NEXT_KEY:${plainLogin(login).toLowerCase()}:${next}`;

/**
 * @param {string} clientKey
 * @param {string} text
 * @param {string} [signatureB64]
 */
const isSigned = (clientKey, text, signatureB64 = '') => verifyText(clientKey, text, signatureB64).catch(() => false);

/**
 * @param {string} login
 * @param {Identity} old
 * @param {Identity} next
 * @param {number} untilMs
 * @returns {Promise<PreviousKey>}
 */
export async function retire(login, old, next, untilMs) {
  const clientKey = toBase64(old.publicKey);
  return {
    clientKey,
    untilMs,
    signatureB64: await signText(next.signingKey, previousKeyText(login, clientKey, untilMs)),
    nextSignatureB64: await signText(old.signingKey, nextKeyText(login, toBase64(next.publicKey))),
  };
}

/**
 * Whether a key has signed for the one before it, and for its time.
 * @param {string} login
 * @param {string} next
 * @param {PreviousKey} previous
 */
export const vouchesFor = (login, next, { clientKey, untilMs, signatureB64 }) =>
  isSigned(next, previousKeyText(plainLogin(login), clientKey, untilMs), signatureB64);

/**
 * Whether a key has named its successor.
 * @param {string} login
 * @param {PreviousKey} previous
 * @param {string} next
 */
export const namesNext = (login, { clientKey, nextSignatureB64 }, next) =>
  isSigned(clientKey, nextKeyText(login, next), nextSignatureB64);

/**
 * The keys that lead from a pinned one to the present one, if each was named by the one before it.
 * @param {Chain} chain
 * @param {string} pinned
 * @returns {Promise<string[] | undefined>} newest first, without the pinned one
 */
export async function stepsFrom({ login, clientKey, previousKeys }, pinned) {
  const keys = [clientKey, ...previousKeys.map((previous) => previous.clientKey)];
  if (!keys.includes(pinned)) return undefined;
  const steps = keys.slice(0, keys.indexOf(pinned));
  for (const [i, next] of steps.entries()) {
    // A key that comes back may have been replaced because it was stolen.
    if (keys.includes(next, i + 1)) return undefined;
    if (!(await namesNext(login, previousKeys[i], next))) return undefined;
  }
  return steps;
}
