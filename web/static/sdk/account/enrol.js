// Creates an account, or makes a store one more device of an account.

import { ShineError, codeOf, isTemporary } from '../errors.js';
import { Key } from '../history/records.js';
import { Server } from '../net/server.js';
import { isLogin, plainLogin, sameServer, serverUrl } from '../protocol/address.js';
import { randomBytes, toBase64 } from '../protocol/bytes.js';
import { SEED_SIZE, clientKeyOf, identityFromSeed } from '../protocol/keys.js';
import { parseRecovery, recoveryText } from '../protocol/recovery.js';
import { createSession } from './login.js';
import { SOLANA, changeRecord, checkRecord, dialRecordHolder, toKey } from './record.js';

/**
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Store } from '../store/store.js'
 * @import { Account } from './device.js'
 * @import { LoginOptions } from './login.js'
 *
 * @typedef {{server: string, login: string, invite?: string}} Registration The invitation is a code or a link.
 * @typedef {{recovery: string, login?: string, server?: string, skipBacklog?: boolean}} Recovery The login and the server are for a text that lacks them.
 */

/** @param {string} typed */
function checkedLogin(typed) {
  if (!isLogin(typed.trim())) throw new ShineError('BAD_LOGIN');
  return typed.trim();
}

/** A server that calls itself by another name cannot be logged in to, and its name would stay in the record. @param {Server} server */
function checkName({ url, info }) {
  if (!sameServer(url, info.url)) throw new ShineError('WRONG_HOST', { details: { url: info.httpUrl } });
}

/** @template T @param {string} typed @param {(server: Server, holder: Server) => Promise<T>} work */
const withRecordHolder = (typed, work) =>
  Server.visit(serverUrl(typed), async (server) => {
    checkName(server);
    const holder = await dialRecordHolder(server.url);
    return work(server, holder).finally(() => holder.close());
  });

/** How a server takes new users. @param {string} server @returns {Promise<'open' | 'invite' | 'closed' | 'chain'>} */
export const registrationAt = (server) =>
  withRecordHolder(server, async (_, holder) => {
    if (holder.info.registration !== 'closed') return 'open';
    if (holder.info.directory === SOLANA) return 'chain';
    return holder.offers('invites') ? 'invite' : 'closed';
  });

/** The seed is stored before the name is taken, so an attempt that was cut short can be repeated. @param {Store} store @param {string} login @returns {Promise<Bytes>} */
const preparedSeed = (store, login) =>
  store.write(async (tx) => {
    if (await tx.get(Key.account)) throw new ShineError('ALREADY_SIGNED_IN');
    const seed = (await tx.get(Key.prepared(login.toLowerCase()))) ?? randomBytes(SEED_SIZE);
    tx.put(Key.prepared(login.toLowerCase()), seed);
    return seed;
  });

/**
 * Checks that a login is free and makes its key, so that the user can save the key before the account exists.
 * @param {Store} store @param {Registration} registration @returns {Promise<string>} the recovery text
 */
export async function prepareAccount(store, registration) {
  const login = checkedLogin(registration.login);
  return withRecordHolder(registration.server, async (server, holder) => {
    const seed = await preparedSeed(store, login);
    const user = await holder.user(login);
    if (user && user.clientKey !== (await clientKeyOf(seed))) throw new ShineError('USER_ALREADY_EXISTS');
    return recoveryText({ login, server: server.url, seed, retired: [] });
  });
}

/** @param {Store} store @param {Server} server @param {string} login @param {Bytes[]} seeds @param {LoginOptions & {skipBacklog?: boolean}} options */
async function enrol(store, server, login, [seed, ...retired], options) {
  const [identity, ...earlier] = await Promise.all([seed, ...retired].map(identityFromSeed));
  const clientKey = toBase64(identity.publicKey);
  let found = await server.user(login);
  if (found?.clientKey !== clientKey) found = await server.user(login, true);
  if (!found) throw new ShineError('USER_NOT_FOUND');
  if (earlier.some(({ publicKey }) => toBase64(publicKey) === found?.clientKey)) {
    // The text was saved for a replacement that never got through.
    await changeRecord([server.url], login, toKey(identity, earlier));
    found = await server.user(login, true);
  }
  const user = checkRecord(found, clientKey);
  const { url, info, clockOffsetMs } = server;
  const servesUser = user.accessServers.length === 0 || user.accessServers.some((listed) => sameServer(listed, url));
  const sessions = servesUser ? { [url]: await createSession(server, user.login, identity, options) } : {};
  const { accessServers, version } = user;
  const servers = { server: url, recordServer: server.recordServer, accessServers, version, dropped: [] };
  /** @type {Account} */
  const account = { login: user.login, seed, retired, keySaved: true, ...servers, sessions, clockOffsetMs, host: info.addressHost, info };
  await store.write(async (tx) => {
    // Another tab may have signed in meanwhile, and its history must not pass to this account.
    if (await tx.get(Key.account)) throw new ShineError('ALREADY_SIGNED_IN');
    tx.put(Key.account, account);
    tx.delete(Key.prepared(login.toLowerCase()));
  });
}

/** @param {Store} store @param {Registration & LoginOptions} registration */
export async function register(store, registration) {
  const login = checkedLogin(registration.login);
  const invite = registration.invite?.replace(/^.*#invite=/s, '').replace(/[\s"'<>]/g, '') || undefined;
  await withRecordHolder(registration.server, async (server, holder) => {
    const seed = await preparedSeed(store, login);
    const clientKey = await clientKeyOf(seed);
    try {
      await holder.request('AddUser', { login, clientKey, accessServers: [server.info.url], invite });
    } catch (error) {
      // An earlier attempt may have worked although its answer was lost.
      if (isTemporary(error) || (await holder.user(login))?.clientKey !== clientKey) throw error;
    }
    await enrol(store, server, login, [seed], registration);
  });
}

/** @param {string} text @returns {ReturnType<typeof parseRecovery> & {seed: Bytes}} */
export function readRecovery(text) {
  const { seed, ...rest } = parseRecovery(text);
  if (!seed) throw new ShineError('BAD_RECOVERY_KEY');
  return { seed, ...rest };
}

/** A server that is given is tried first, and then the one in the text. @param {Store} store @param {Recovery & LoginOptions} options */
export async function signIn(store, options) {
  const { seed, retired, login: namedLogin = '', server: namedServer } = readRecovery(options.recovery);
  const login = checkedLogin(plainLogin(options.login?.trim() || namedLogin));
  if (await store.get(Key.account)) throw new ShineError('ALREADY_SIGNED_IN');
  /** @param {string} typed */
  const signInAt = (typed) => Server.visit(serverUrl(typed), (server) => enrol(store, server, login, [seed, ...retired], options));
  try {
    await signInAt(options.server ?? namedServer ?? '');
  } catch (error) {
    const elsewhere = options.server && namedServer && ['USER_NOT_FOUND', 'WRONG_KEY', 'OFFLINE'].includes(codeOf(error) ?? '');
    if (!elsewhere) throw error;
    await signInAt(namedServer).catch(() => Promise.reject(error));
  }
}
