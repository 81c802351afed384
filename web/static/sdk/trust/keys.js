// What a user's record proves about their keys, given what this device knew before.

import { namesNext, stepsFrom, vouchesFor } from '../protocol/chain.js';

/**
 * @import { User } from '../link/server.js'
 *
 * @typedef {{clientKey: string, untilMs: number, proven: boolean, leadsOn?: boolean}} EarlierKey
 * It is proven if more than a server's word shows that it was the user's. Otherwise a server could list a key of its
 * own, and forge with it. It leads on if signed steps go from it to the pinned key.
 *
 * @typedef {object} KeyChange
 * @property {string} peer
 * @property {string} login
 * @property {string} oldKey the one that was pinned
 * @property {string} newKey
 * @property {boolean} earlier whether newKey is no successor, but an earlier key that is not proven
 * @property {boolean} followed whether it was taken with no question, since the pinned key signed for it
 * @property {number} timeMs when this device saw it
 *
 * @typedef {object} Contact
 * @property {string} peer
 * @property {string} login
 * @property {string} clientKey the pinned one
 * @property {string} [changedKey] the one that the server gives now, if it is held
 * @property {string} [doubtedKey] an earlier key that is not proven, and under which blocks are waiting
 * @property {number} [heldMs] since when either has been held
 * @property {EarlierKey[]} previous
 * @property {KeyChange[]} [changes] those that were followed or trusted, oldest first
 * @property {boolean} [synced] whether another of the user's devices pinned it
 * @property {boolean} [provisional] whether it was first seen before this new device had fetched its account state
 * @property {number} [version] of the latest record that had the pinned key
 * @property {boolean} [deleted]
 *
 * @typedef {object} Context
 * @property {boolean} [strict] whether to follow no change
 * @property {string[]} [sure] more keys that are known to have been the user's
 * @property {number} [nowMs]
 */

const MAX_EARLIER = 64;
// On a server's word alone, a replaced key counts for this much longer at most.
const MAX_UNSIGNED_MS = 10 * 60_000;

/**
 * The earlier keys, once a record has been seen. A server's word can shorten the time of one, and never lengthen it.
 * @param {User} user
 * @param {string} pinned
 * @param {EarlierKey[]} known
 * @param {Context} context
 */
async function earlierKeys(user, pinned, known, { sure = [], nowMs = Date.now() }) {
  /** @type {Map<string, EarlierKey>} */
  const keys = new Map();
  let next = { clientKey: user.clientKey, proven: user.clientKey === pinned, leadsOn: user.clientKey === pinned };
  for (const previous of user.previousKeys) {
    const { clientKey } = previous;
    const old = known.find((key) => key.clientKey === clientKey);
    const vouched = next.proven && (await vouchesFor(user.login, next.clientKey, previous));
    const named = next.leadsOn && (await namesNext(user.login, previous, next.clientKey));
    const leadsOn = clientKey === pinned || named || Boolean(old?.leadsOn);
    next = {
      clientKey,
      leadsOn,
      proven: vouched || clientKey === pinned || Boolean(old?.proven) || sure.includes(clientKey),
    };
    const untilMs = vouched ? previous.untilMs : Math.min(previous.untilMs, old?.untilMs ?? nowMs + MAX_UNSIGNED_MS);
    if (!keys.has(clientKey)) keys.set(clientKey, { ...next, untilMs });
  }
  // A server that leaves a key out must not make this device forget that it was replaced.
  for (const key of known) if (key.proven && !keys.has(key.clientKey)) keys.set(key.clientKey, key);
  // An operator can give a user an earlier key back.
  if (user.clientKey === pinned) keys.delete(pinned);
  return [...keys.values()].slice(0, MAX_EARLIER);
}

/**
 * @param {Contact} known
 * @param {User} user
 * @param {string} pinned
 * @param {Context} context
 * @returns {Promise<Contact>}
 */
async function pinning(known, user, pinned, context) {
  const previous = await earlierKeys(user, pinned, known.previous, context);
  const doubtedKey = previous.find((key) => !key.proven && key.clientKey === known.doubtedKey)?.clientKey;
  const changedKey = user.clientKey === pinned ? undefined : user.clientKey;
  const version = Math.max(changedKey ? 0 : user.version, known.version ?? 0);
  return {
    ...known,
    login: user.login,
    clientKey: pinned,
    changedKey,
    doubtedKey,
    previous,
    version,
    deleted: user.deleted,
  };
}

/**
 * What is known once a record has been seen. A key is followed if the pinned one signed each step to it, and else held.
 * @param {Contact} known
 * @param {User} user
 * @param {Context} [context]
 */
export async function withRecord(known, user, context = {}) {
  /** @param {string} clientKey */
  const replaced = (clientKey) =>
    known.previous.find((key) => key.proven && key.clientKey === clientKey && clientKey !== known.clientKey);
  // A server that lags must not lead this device back to a replaced key, which may be stolen.
  if (user.version < (known.version ?? 0) && replaced(user.clientKey)?.leadsOn) return known;
  const steps = context.strict ? undefined : await stepsFrom(user, known.clientKey);
  if (!steps || steps.some(replaced)) return pinning(known, user, known.clientKey, context);
  return pinning(known, user, user.clientKey, {
    ...context,
    sure: [...(context.sure ?? []), ...steps, known.clientKey],
  });
}

/**
 * What is known once a person has vouched for the record's key. The record then counts as it is, since an operator
 * may have undone what a thief had signed.
 * @param {Contact} known
 * @param {User} user
 * @param {number} nowMs
 */
export function withTrustedRecord(known, user, nowMs) {
  const proven = known.previous.filter((key) => key.proven).map((key) => key.clientKey);
  const afresh = { ...known, previous: [], version: 0, synced: undefined, provisional: undefined };
  return pinning(afresh, user, user.clientKey, { nowMs, sure: [...proven, known.clientKey] });
}
