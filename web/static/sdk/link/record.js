// Changes a user's record, at the server that holds it.

import { ShineError, codeOf } from '../errors.js';
import { distinctServers, sameServer, serverUrl } from '../protocol/address.js';
import { toBase64 } from '../protocol/bytes.js';
import { retire } from '../protocol/chain.js';
import { signText } from '../protocol/keys.js';
import { atMost } from '../retry.js';
import { Server } from './server.js';

/**
 * @import { Identity } from '../protocol/keys.js'
 * @import { User } from './server.js'
 *
 * @typedef {object} Update
 * @property {Identity[]} keys the key that the record is to have, back to the one that it has now
 * @property {string[]} accessServers
 * @property {Record<string, number>} [untilMs] by key, for those that were replaced earlier
 * @property {number} [version] by default, the time
 * @property {boolean} [deleted]
 *
 * @typedef {(user: User) => Promise<Update | undefined>} RecordChange It gives nothing if the record is as it should
 * be.
 */

export const SOLANA = 'solana';
const MAX_DIRECTORY_HOPS = 4;
const MAX_CONFLICTS = 4;
// A replaced key counts this much longer, since a block may be dated that far ahead.
const RETIRED_LEAD_MS = 5 * 60_000;
const NOTICE_MS = 5000;

/**
 * Whether a server reads its users from Solana, and has no payer with which to write there.
 * @param {Server} server
 */
export const onlyReads = ({ info }) => info.directory === SOLANA && !info.solanaPayer;

/**
 * Follows a server's directory to the server that holds its users' records, or reads them from Solana.
 * @param {string} url
 */
async function dialHolder(url) {
  for (let hops = 0; hops < MAX_DIRECTORY_HOPS; hops++) {
    const server = await Server.dial(url);
    const { directory } = server.info;
    if (!directory || directory === SOLANA) return server;
    server.close();
    url = serverUrl(directory);
  }
  throw new ShineError('DIRECTORY_LOOP', { details: { server: url } });
}

/**
 * @template T
 * @param {string[]} servers through which to look for the holder, best first
 * @param {(holder: Server) => Promise<T>} work
 */
export async function withHolder(servers, work) {
  let failure;
  for (const url of servers) {
    const holder = await dialHolder(url).catch((error) => void (failure ??= error));
    if (!holder) continue;
    try {
      return await work(holder);
    } catch (error) {
      // On Solana any server will do, and the next one may have a payer.
      if (codeOf(error) !== 'ON_CHAIN') throw error;
      failure = error;
    } finally {
      holder.close();
    }
  }
  throw failure;
}

/**
 * Throws unless this key can act for the user.
 * @param {User | undefined} user
 * @param {string} clientKey
 * @returns {User}
 */
export function checkRecord(user, clientKey) {
  if (!user) throw new ShineError('ACCOUNT_UNKNOWN');
  if (user.deleted) throw new ShineError('ACCOUNT_DELETED');
  if (user.clientKey === clientKey) return user;
  const replaced = user.previousKeys.some((previous) => previous.clientKey === clientKey);
  throw new ShineError(replaced ? 'KEY_REPLACED' : 'WRONG_KEY');
}

/**
 * Links each key to the one after it.
 * @param {Server} holder
 * @param {string} login
 * @param {Pick<Update, 'keys' | 'untilMs'>} update
 */
export function signChain(holder, login, { keys, untilMs = {} }) {
  const latestMs = holder.now() + RETIRED_LEAD_MS;
  return Promise.all(
    keys
      .slice(1)
      .map((old, i) => retire(login, old, keys[i], Math.min(untilMs[toBase64(old.publicKey)] ?? latestMs, latestMs))),
  );
}

/**
 * @param {Server} holder
 * @param {User} user
 * @param {Update} update
 * @returns {Promise<User>} the record as it then is
 */
async function submitUpdate(holder, user, update) {
  if (onlyReads(holder)) throw new ShineError('ON_CHAIN');
  const { login } = user;
  const { keys, accessServers, deleted = false, version = Math.max(holder.now(), user.version + 1) } = update;
  const clientKey = toBase64(keys[0].publicKey);
  const text = `UPDATE_USER:${login}:${version}:${clientKey}:${accessServers.join(' ')}:${Number(deleted)}`;
  const signatureB64 = await signText(keys[keys.length - 1].signingKey, text);
  const chain = await signChain(holder, login, update);
  const fields = { login, version, clientKey, accessServers, deleted };
  await holder.request('UpdateUser', {
    ...fields,
    signatureB64,
    retired: chain.at(-1),
    passedKeys: chain.slice(0, -1),
  });
  return { ...user, ...fields, previousKeys: [...chain, ...user.previousKeys] };
}

/**
 * @param {Server} holder
 * @param {string} login
 * @param {RecordChange} change
 * @returns {Promise<User[]>} the record before and after
 */
async function changeAt(holder, login, change) {
  for (let conflicts = 0; ; conflicts++) {
    const user = await holder.user(login, true);
    if (!user) throw new ShineError('ACCOUNT_UNKNOWN', { details: { server: holder.url } });
    const update = await change(user);
    try {
      return [user, update ? await submitUpdate(holder, user, update) : user];
    } catch (error) {
      if (codeOf(error) !== 'VERSION_CONFLICT' || conflicts === MAX_CONFLICTS) throw error;
    }
  }
}

/**
 * @param {string[]} servers through which to look for the record, best first
 * @param {string} login
 * @param {RecordChange} change
 * @returns {Promise<User>} the holder's record afterwards
 */
export const changeRecord = (servers, login, change) =>
  withHolder(servers, async (holder) => {
    const [before, after] = await changeAt(holder, login, change);
    if (before === after) return after;
    // The holder tells them too, but in its own time. So one that cannot be reached is no failure.
    const others = distinctServers([...before.accessServers, ...after.accessServers]).filter(
      (url) => !sameServer(url, holder.url),
    );
    await atMost(
      NOTICE_MS,
      Promise.allSettled(others.map((url) => Server.visit(url, (server) => server.user(login, true)))),
    );
    return after;
  });
