// A key for a user who has lost theirs. It does nothing until the operator sets it on the account.

import { ShineError } from '../errors.js';
import { isLogin } from '../protocol/address.js';
import { randomBytes } from '../protocol/bytes.js';
import { SEED_SIZE, clientKeyOf } from '../protocol/keys.js';
import { parseRecovery, recoveryText } from '../protocol/recovery.js';

/**
 * Makes a key, and stores nothing. The user saves the recovery text, and the operator is given only clientKey,
 * for `shinedm admin user set-key`. After that the text signs in like any other.
 * @param {object} account
 * @param {string} account.login
 * @param {string} account.server
 * @param {string} [account.earlier] a recovery text that no longer works; its keys still open old messages
 * @returns {Promise<{recovery: string, clientKey: string}>}
 */
export async function makeSpareKey({ login, server, earlier = '' }) {
  if (!isLogin(login)) throw new ShineError('BAD_LOGIN');
  const seed = randomBytes(SEED_SIZE);
  const old = parseRecovery(earlier);
  const retired = old.seed ? [old.seed, ...old.retired] : [];
  return { recovery: recoveryText({ ...old, login, server, seed, retired }), clientKey: await clientKeyOf(seed) };
}
