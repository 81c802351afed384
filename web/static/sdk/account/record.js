// Changes a user's record, at the server that holds it.

import { ShineError, codeOf } from '../errors.js';
import { Server } from '../net/server.js';
import { distinctServers, sameServer, serverUrl } from '../protocol/address.js';
import { toBase64 } from '../protocol/bytes.js';
import { previousKeyText, signText } from '../protocol/keys.js';
import { atMost } from '../retry.js';

/**
 * @import { User } from '../net/server.js'
 * @import { Identity } from '../protocol/keys.js'
 *
 * @typedef {{signer: Identity, clientKey?: string, accessServers?: string[], deleted?: boolean, retired?: object}} Update
 * @typedef {(user: User, holder: Server) => Promise<Update | undefined>} RecordChange It gives nothing if the record is as it should be.
 */

export const SOLANA = 'solana';
const MAX_DIRECTORY_HOPS = 4;
const MAX_CONFLICTS = 4;
// A replaced key counts this much longer, since a block may be dated that far ahead.
const RETIRED_LEAD_MS = 5 * 60_000;
const NOTICE_MS = 5000;

/** Follows a server's directory to the server that holds its users' records, or reads them from Solana. @param {string} url */
export async function dialRecordHolder(url) {
  for (let hops = 0; hops < MAX_DIRECTORY_HOPS; hops++) {
    const server = await Server.dial(url);
    const { directory } = server.info;
    if (!directory || directory === SOLANA) return server;
    server.close();
    url = serverUrl(directory);
  }
  throw new ShineError('DIRECTORY_LOOP', { details: { server: url } });
}

/** Throws unless this key can act for the user. @param {User | undefined} user @param {string} clientKey @returns {User} */
export function checkRecord(user, clientKey) {
  if (!user) throw new ShineError('ACCOUNT_UNKNOWN');
  if (user.deleted) throw new ShineError('ACCOUNT_DELETED');
  if (user.clientKey === clientKey) return user;
  throw new ShineError(user.previousKeys.some((previous) => previous.clientKey === clientKey) ? 'KEY_REPLACED' : 'WRONG_KEY');
}

/** @param {string[]} servers */
async function firstHolder(servers) {
  let failure;
  for (const url of servers) {
    try {
      return await dialRecordHolder(url);
    } catch (error) {
      failure ??= error;
    }
  }
  throw failure;
}

/** @param {Server} holder @param {string} login @param {RecordChange} change @returns {Promise<User>} the record as it was */
async function changeAt(holder, login, change) {
  holder.require('user-updates');
  for (let conflicts = 0; ; conflicts++) {
    const user = await holder.user(login, true);
    if (!user) throw new ShineError('ACCOUNT_UNKNOWN');
    const update = await change(user, holder);
    if (!update) return user;
    if (holder.info.directory === SOLANA) throw new ShineError('ON_CHAIN');
    const { signer, clientKey = user.clientKey, accessServers = user.accessServers, deleted = false, retired } = update;
    const version = user.version + 1;
    const signatureB64 = await signText(signer.signingKey, `UPDATE_USER:${user.login}:${version}:${clientKey}:${accessServers.join(' ')}:${Number(deleted)}`);
    try {
      await holder.request('UpdateUser', { login: user.login, version, clientKey, accessServers, deleted, signatureB64, retired });
      return user;
    } catch (error) {
      if (codeOf(error) !== 'VERSION_CONFLICT' || conflicts === MAX_CONFLICTS) throw error;
    }
  }
}

/** @param {string[]} servers the ones through which to look for the record, best first @param {string} login @param {RecordChange} change */
export async function changeRecord(servers, login, change) {
  const holder = await firstHolder(servers);
  const before = await changeAt(holder, login, change).finally(() => holder.close());
  // The holder tells them too, but in its own time. So one that cannot be reached is no failure.
  const others = distinctServers([...before.accessServers, ...servers]).filter((url) => !sameServer(url, holder.url));
  await atMost(NOTICE_MS, Promise.allSettled(others.map((url) => Server.visit(url, (server) => server.user(login, true)))));
  return before;
}

/** Puts a key in the record, by means of whichever earlier one is there now. @param {Identity} next @param {Identity[]} earlier @returns {RecordChange} */
export const toKey = (next, earlier) => async (user, holder) => {
  const clientKey = toBase64(next.publicKey);
  const signer = earlier.find(({ publicKey }) => toBase64(publicKey) === user.clientKey);
  if (user.deleted || !signer || user.previousKeys.some((previous) => previous.clientKey === clientKey)) return void checkRecord(user, clientKey);
  const untilMs = holder.now() + RETIRED_LEAD_MS;
  return { signer, clientKey, retired: { untilMs, signatureB64: await signText(next.signingKey, previousKeyText(user.login, user.clientKey, untilMs)) } };
};
