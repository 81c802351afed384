// Creates an account, or makes a store one more device of an account.

import { ShineError, codeOf } from '../errors.js';
import { confirmedOf } from '../history/device.js';
import { pinIfUnknown } from '../history/facts.js';
import { Key } from '../history/records.js';
import { FORMAT } from '../history/upgrade.js';
import { isPassing } from '../link/failures.js';
import { createSession } from '../link/login.js';
import { SOLANA, changeRecord, checkRecord, onlyReads, withHolder } from '../link/record.js';
import { Server } from '../link/server.js';
import { distinctServers, isLogin, plainLogin, sameServer, serverUrl } from '../protocol/address.js';
import { randomBytes, toBase64 } from '../protocol/bytes.js';
import { SEED_SIZE, clientKeyOf, identityFromSeed } from '../protocol/keys.js';
import { pastedInvite } from '../protocol/pasted.js';
import { parseRecovery, recoveryText } from '../protocol/recovery.js';

/**
 * @import { User } from '../link/server.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Store } from '../store/store.js'
 * @import { Account } from '../history/device.js'
 * @import { LoginOptions } from '../link/login.js'
 *
 * @typedef {{server: string, login: string, invite?: string}} Registration The invitation is a code or a link.
 * @typedef {{recovery: string, login?: string, server?: string, skipBacklog?: boolean}} Recovery The login and the
 * server are for a text that lacks them.
 */

/** @param {string} typed */
function checkedLogin(typed) {
  if (!isLogin(typed.trim())) throw new ShineError('BAD_LOGIN');
  return typed.trim();
}

/**
 * A server that calls itself by another name cannot be logged in to, and its name would stay in the record.
 * @param {Server} server
 */
export function checkName({ url, info }) {
  if (!sameServer(url, info.url)) throw new ShineError('WRONG_HOST', { details: { url: info.httpUrl } });
}

/**
 * @template T
 * @param {string} typed
 * @param {(server: Server, holder: Server) => Promise<T>} work
 */
const withRecordHolder = (typed, work) =>
  Server.visit(serverUrl(typed), async (server) => {
    checkName(server);
    return withHolder([server.url], (holder) => work(server, holder));
  });

/** How a server takes new users. @param {string} server @returns {Promise<'open' | 'invite' | 'closed' | 'chain'>} */
export const registrationAt = (server) =>
  withRecordHolder(server, async (_, holder) => {
    if (holder.info.registration !== 'closed') return 'open';
    if (onlyReads(holder)) return 'chain';
    return holder.info.plain ? 'closed' : 'invite';
  });

/**
 * A server that is too old to be asked tells only when the user registers.
 * @param {Server} holder
 * @param {string} [invite] a code
 */
async function askAboutInvite(holder, invite) {
  if (!invite || holder.info.plain) return;
  await holder.request('CheckInvite', { invite }).catch((error) => {
    if (codeOf(error) !== 'PLAIN_SERVER') throw error;
  });
}

/**
 * Throws BAD_INVITE if a server would refuse an invitation as unknown, used up or expired. It spends nothing.
 * @param {string} server
 * @param {string} invite a code or a link
 */
export async function checkInvite(server, invite) {
  const code = inviteCode(invite);
  await withRecordHolder(server, (_, holder) => askAboutInvite(holder, code));
}

/**
 * The seed is stored before the name is taken, so an attempt that was cut short can be repeated.
 * @param {Store} store
 * @param {string} login
 * @returns {Promise<Bytes>}
 */
const preparedSeed = (store, login) =>
  store.write(async (tx) => {
    if (await tx.get(Key.account)) throw new ShineError('ALREADY_SIGNED_IN');
    const seed = (await tx.get(Key.prepared(login.toLowerCase()))) ?? randomBytes(SEED_SIZE);
    tx.put(Key.prepared(login.toLowerCase()), seed);
    return seed;
  });

/**
 * Checks that a login is free and an invitation good, and makes the key, so that the user can save it before the
 * account exists.
 * @param {Store} store
 * @param {Registration} registration
 * @returns {Promise<string>} the recovery text
 */
export async function prepareAccount(store, registration) {
  const login = checkedLogin(registration.login);
  return withRecordHolder(registration.server, async (server, holder) => {
    const seed = await preparedSeed(store, login);
    const user = await holder.user(login);
    if (user && user.clientKey !== (await clientKeyOf(seed))) throw new ShineError('USER_ALREADY_EXISTS');
    // If the user is there, an earlier attempt has spent the invitation.
    if (!user) await askAboutInvite(holder, inviteCode(registration.invite));
    return recoveryText({ login, server: server.url, seed, retired: [] });
  });
}

/**
 * Throws unless a record has the key of a recovery text. Signing in never changes a key.
 * @param {User} user
 * @param {{seed: Bytes, retired: Bytes[]}} recovery
 */
export async function checkRecovery(user, { seed, retired }) {
  const [clientKey, ...earlier] = await Promise.all([seed, ...retired].map(clientKeyOf));
  const wasTaken = [user, ...user.previousKeys].some((key) => key.clientKey === clientKey);
  if (!wasTaken && earlier.includes(user.clientKey)) throw new ShineError('KEY_NOT_TAKEN');
  checkRecord(user, clientKey);
}

/**
 * A list of servers in which this one stands in place of its former addresses.
 * @param {string[]} accessServers
 * @param {Server} server
 * @param {string[]} [others] more addresses that are known to be its own
 */
export function renamed(accessServers, { info }, others = []) {
  const names = [...(info.formerUrls ?? []).map(serverUrl), ...others];
  return distinctServers(accessServers.map((url) => (names.some((name) => sameServer(name, url)) ? info.url : url)));
}

/**
 * Whether a server is a listed one at a new address. Any server can claim that, so it is not believed while the listed
 * address still serves the user under its own name.
 * @param {Server} server
 * @param {User} user
 */
async function hasNewAddress(server, { login, clientKey, accessServers }) {
  const kept = renamed(accessServers, server);
  const claimed = accessServers.filter((url) => !kept.includes(url));
  /** @param {Server} listed */
  const serves = async (listed) =>
    sameServer(listed.url, listed.info.url) && (await listed.user(login))?.clientKey === clientKey;
  const answers = await Promise.all(claimed.map((url) => Server.visit(url, serves).catch(() => false)));
  return claimed.length > 0 && !answers.includes(true);
}

/**
 * @param {Store} store
 * @param {Server} server
 * @param {string} login
 * @param {ReturnType<typeof readRecovery>} recovery
 * @param {LoginOptions & {skipBacklog?: boolean}} options
 * @param {boolean} [chosen] whether the user named this server
 */
async function enrol(store, server, login, recovery, options, chosen = false) {
  const { seed, retired, contacts } = recovery;
  const { url, info, clockOffsetMs, recordServer } = server;
  const identity = await identityFromSeed(seed);
  let found = await server.user(login);
  if (found?.clientKey !== toBase64(identity.publicKey)) found = await server.user(login, true);
  if (!found) throw new ShineError('USER_NOT_FOUND');
  await checkRecovery(found, recovery);

  /** @param {string[]} servers */
  const lists = (servers) => servers.length === 0 || servers.some((listed) => sameServer(listed, url));
  const mends = chosen && !lists(found.accessServers) && (await hasNewAddress(server, found));
  /** @param {User} current */
  const mend = async (current) => ({ keys: [identity], accessServers: renamed(current.accessServers, server) });
  const user = mends ? await changeRecord([url], login, mend) : found;
  const { accessServers, version } = user;
  const sessions = lists(accessServers) ? { [url]: await createSession(server, user.login, identity, options) } : {};
  const servers = { server: url, recordServer, accessServers, version, former: [], roundMs: server.now() };
  /** @type {Account} */
  const account = {
    login: user.login,
    seed,
    retired,
    keySaved: true,
    ...servers,
    sessions,
    clockOffsetMs,
    host: info.addressHost,
    info,
  };
  if (!info.directory) account.confirmed = confirmedOf(user);
  await store.write(async (tx) => {
    // Another tab may have signed in meanwhile, and its history must not pass to this account.
    if (await tx.get(Key.account)) throw new ShineError('ALREADY_SIGNED_IN');
    tx.put(Key.account, account);
    tx.put(Key.format, FORMAT);
    tx.put(Key.firstSync, true);
    tx.delete(Key.prepared(login.toLowerCase()));
    for (const [peer, clientKey] of Object.entries(contacts)) await pinIfUnknown(tx, peer, clientKey);
  });
}

/** @param {string} [invite] a code or a link */
export const inviteCode = (invite) => (invite?.trim() ? pastedInvite(invite) : undefined);

/**
 * @param {Store} store
 * @param {Registration & LoginOptions} registration
 */
export async function register(store, registration) {
  const login = checkedLogin(registration.login);
  const invite = inviteCode(registration.invite);
  await withRecordHolder(registration.server, async (server, holder) => {
    const seed = await preparedSeed(store, login);
    const clientKey = await clientKeyOf(seed);
    try {
      await holder.request('AddUser', { login, clientKey, accessServers: [server.info.url], invite });
    } catch (error) {
      // An earlier attempt may have worked although its answer was lost.
      const user = isPassing(error) ? undefined : await holder.user(login);
      if (user?.clientKey !== clientKey) throw error;
      // On Solana anyone can see a registration on its way, and make it first with the same key and other servers.
      const isAsAsked = user.accessServers.length === 1 && sameServer(user.accessServers[0], server.info.url);
      if (holder.info.directory === SOLANA && !isAsAsked) throw error;
    }
    await enrol(store, server, login, { seed, retired: [], contacts: {} }, registration);
  });
}

/** @param {string} text @returns {ReturnType<typeof parseRecovery> & {seed: Bytes}} */
export function readRecovery(text) {
  const { seed, ...rest } = parseRecovery(text);
  if (!seed) throw new ShineError('BAD_RECOVERY_KEY');
  return { seed, ...rest };
}

/**
 * A server that is given is tried first, and then the one in the text.
 * @param {Store} store
 * @param {Recovery & LoginOptions} options
 */
export async function signIn(store, options) {
  const recovery = readRecovery(options.recovery);
  const { login: namedLogin = '', server: namedServer } = recovery;
  const login = checkedLogin(plainLogin(options.login?.trim() || namedLogin));
  if (await store.get(Key.account)) throw new ShineError('ALREADY_SIGNED_IN');
  /** @param {string} typed */
  const signInAt = (typed) =>
    Server.visit(serverUrl(typed), (server) =>
      enrol(store, server, login, recovery, options, typed === options.server),
    );
  try {
    await signInAt(options.server ?? namedServer ?? '');
  } catch (error) {
    const elsewhere =
      options.server && namedServer && ['USER_NOT_FOUND', 'WRONG_KEY', 'OFFLINE'].includes(codeOf(error) ?? '');
    if (!elsewhere) throw error;
    await signInAt(namedServer).catch(() => Promise.reject(error));
  }
}
