// Compares the user's record with what this device knows, and puts it back where a server has lost a change.

import { ShineError, codeOf } from '../errors.js';
import { confirmedOf } from '../history/device.js';
import { handOver } from '../history/former.js';
import { noteRollback, serverState, updateServer } from '../history/queue.js';
import { isPassing } from '../link/failures.js';
import { SOLANA, changeRecord, checkRecord } from '../link/record.js';
import { distinctServers, sameServer } from '../protocol/address.js';
import { toBase64 } from '../protocol/bytes.js';
import { stepsFrom } from '../protocol/chain.js';
import { clientKeyOf, identityFromSeed } from '../protocol/keys.js';

/**
 * @import { Account, Device } from '../history/device.js'
 * @import { Update } from '../link/record.js'
 * @import { Server, User } from '../link/server.js'
 * @import { Transaction } from '../store/store.js'
 */

const CLOCK_TOLERANCE_MS = 1000;
const LONGEST_NODE_LAG_MS = 5 * 60_000;
// The most keys that one update can carry: the new one, those passed, and the record's.
export const MAX_CHAIN = 17;

/**
 * Whether a record is older than one that its holder has given this device.
 * @param {Device} device
 * @param {User} user
 */
const lags = ({ account }, user) => user.version < (account.confirmed?.version ?? 0);

/**
 * Whether the holder has lost a change. A record is put back only where it was confirmed, or a server could pose as
 * the holder, and have this device sign its list for the true one.
 * @param {Device} device
 * @param {User} user the holder's record
 */
const isBehind = (device, user) =>
  lags(device, user) && sameServer(user.source, device.account.confirmed?.holder ?? '');

/**
 * Whether the holder has lost a change that this device knows only from another server's cache.
 * @param {Device} device
 * @param {User} user
 * @param {number} seenVersion the highest that the device had seen before it fetched the record
 */
const isBehindCaches = (device, user, seenVersion) =>
  user.version < seenVersion &&
  seenVersion < device.now() &&
  !lags(device, user) &&
  device.account.info?.directory !== SOLANA &&
  sameServer(user.source, device.account.recordServer);

/**
 * Whether a server's Solana node has yet to see a recent change. A record's version is its time.
 * @param {Device} device
 * @param {User} user
 */
function isBehindChain(device, user) {
  const { info, version = 0 } = device.account;
  return info?.directory === SOLANA && user.version < version && device.now() - version < LONGEST_NODE_LAG_MS;
}

/**
 * An update that changes nothing but what the holder has lost. It throws unless this device can act for the user.
 * @param {Device} device
 * @param {User} user the holder's record
 * @returns {Update}
 */
export function baseUpdate(device, user) {
  const { identities, account, clientKey } = device;
  const index = identities.findIndex(({ publicKey }) => toBase64(publicKey) === user.clientKey);
  if (!account.confirmed || !isBehind(device, user) || index < 0 || user.deleted) {
    return { keys: [device.identity], accessServers: checkRecord(user, clientKey).accessServers };
  }
  const { accessServers, untilMs } = account.confirmed;
  // One place is kept for a new key.
  return { keys: [...identities.slice(0, Math.min(index, MAX_CHAIN - 2)), identities[index]], accessServers, untilMs };
}

/**
 * @param {Transaction} tx
 * @param {Account} account
 * @param {User} user
 * @param {boolean} confirmed whether it is the holder's word
 */
async function takeRecord(tx, account, user, confirmed) {
  const { accessServers, version } = user;
  if (!confirmed && version < (account.version ?? 0)) return;
  for (const url of account.accessServers) {
    if (accessServers.length === 0 || accessServers.some((kept) => sameServer(kept, url))) continue;
    const leftHere = account.former.some(({ server }) => sameServer(server, url));
    // The device that made the move first asks that server what it has. A record's version is its time.
    if (!leftHere) await handOver(tx, url, accessServers, version);
    // That device may never finish the move. And if the holder lost the change that added the server, no other device
    // knows that it was ever listed.
    const addedHere = account.addedHere?.some((added) => sameServer(added, url));
    if (addedHere || (await serverState(tx, url))?.sessionId) addFormer(account, [url], [], version);
    account.addedHere &&= account.addedHere.filter((added) => !sameServer(added, url));
    await updateServer(tx, url, { left: true });
  }
  Object.assign(account, { accessServers, version }, confirmed && { confirmed: confirmedOf(user) });
}

/**
 * For a holder that has gone back to an old record. The servers on its list may have been given messages since.
 * @param {Device} device
 * @param {User} old
 */
function noteLostRecord(device, old) {
  return device.update((account, tx) => {
    noteRollback(tx);
    addFormer(account, old.accessServers, device.accessServers, device.now());
  });
}

/**
 * Makes a former server of each that was listed before, and is not after.
 * @param {Account} account
 * @param {string[]} before
 * @param {string[]} after
 * @param {number} sinceMs
 */
function addFormer(account, before, after, sinceMs) {
  const others = [...after, ...account.former.map(({ server }) => server)];
  const left = before.filter((url) => !others.some((other) => sameServer(other, url)));
  account.former.push(...left.map((server) => ({ server, sinceMs })));
}

/**
 * Changes the record, one tab at a time, and stores the result.
 * @param {Device} device
 * @param {(user: User) => Promise<Update | undefined>} change
 * @param {string[]} [sources] more servers that lead to the holder
 */
export function updateRecord(device, change, sources = []) {
  return device.store.lock('record', async () => {
    await device.reload();
    const user = await changeRecord(
      distinctServers([...device.recordSources, ...sources]),
      device.account.login,
      async (found) => {
        if (isBehindChain(device, found)) throw new ShineError('DIRECTORY_UNAVAILABLE');
        await takeNewKey(device, found);
        const update = await change(found);
        if (update && isBehind(device, found)) await noteLostRecord(device, found);
        return update;
      },
    );
    await takeNewKey(device, user);
    if (user.clientKey === device.clientKey && !isBehind(device, user)) {
      await device.update((account, tx) => takeRecord(tx, account, user, true));
    }
    return user;
  });
}

/**
 * Makes the prepared key this device's, once a record has it.
 * @param {Device} device
 * @param {User} [user]
 */
async function takeNewKey(device, user) {
  const { nextSeed } = device.account;
  if (!nextSeed || !user) return;
  const nextKey = await clientKeyOf(nextSeed);
  // If the answer was lost for long, another device may have replaced that key in turn.
  if ([user, ...user.previousKeys].some(({ clientKey }) => clientKey === nextKey)) await device.adoptKey(nextSeed);
}

/**
 * Gives the record the key that the user has confirmed, unless it has it.
 * @param {Device} device
 * @param {import('../protocol/bytes.js').Bytes} seed
 */
export async function replaceKey(device, seed) {
  const next = await identityFromSeed(seed);
  try {
    await updateRecord(device, async (user) => {
      if (device.identities.some(({ publicKey }) => toBase64(publicKey) === toBase64(next.publicKey))) return undefined;
      const base = baseUpdate(device, user);
      // This is stored first, so that this store alone can finish the change if the answer is lost.
      await device.update((account) => Object.assign(account, { nextSeed: seed, replacing: true }));
      return { ...base, keys: [next, ...base.keys] };
    });
  } catch (error) {
    // A change that the holder has refused is not made later, unasked.
    if (!isPassing(error) || codeOf(error) === 'RATE_LIMITED')
      await device.update((account) => (account.replacing = false));
    throw error;
  }
}

/**
 * Asks the holder for the record, and puts back the confirmed one if that is newer.
 * @param {Device} device
 */
export function checkHolder(device) {
  const { version = 0, accessServers } = device.account;
  return updateRecord(device, async (user) => {
    if (isBehind(device, user)) return { ...baseUpdate(device, user), version: device.account.confirmed?.version };
    if (!isBehindCaches(device, user, version)) return undefined;
    // A cache never takes a lower version, so the servers would disagree for good. Its word is not enough to sign
    // its list, so the holder's list gets the next version. A later change that was confirmed still overrules that.
    const update = { ...baseUpdate(device, user), version: version + 1 };
    await device.update((account) => addFormer(account, accessServers, user.accessServers, device.now()));
    return update;
  });
}

/**
 * @param {Device} device
 * @param {Server} server
 * @returns {Promise<User>} its record, which has this device's key
 */
async function recordAt(device, server) {
  const { login, version: seenVersion = 0 } = device.account;
  let user = await server.user(login);
  if (user?.clientKey !== device.clientKey || lags(device, user)) {
    user = await server.user(login, true);
    await device.reload();
    await takeNewKey(device, user);
  }
  if (user && (lags(device, user) || isBehindCaches(device, user, seenVersion))) {
    const hasOurKey = user.clientKey === device.clientKey;
    await checkHolder(device).catch((error) => hasOurKey || Promise.reject(error));
    user = await server.user(login, true);
    if (user && user.clientKey !== device.clientKey && lags(device, user)) {
      throw new ShineError('SERVER_BEHIND', { details: { server: server.url } });
    }
  }
  if (!user) throw new ShineError('ACCOUNT_UNKNOWN', { details: { server: server.url } });
  // A server that forgets a new key must not let in the device that the key was meant to shut out.
  if (user.version < (device.account.replacedAt ?? 0)) throw new ShineError('KEY_REPLACED');
  const { version } = user;
  if ((await stepsFrom(user, device.clientKey))?.length)
    await device.update((account) => (account.replacedAt = version));
  return checkRecord(user, device.clientKey);
}

/**
 * Checks that this device's key is the account's at a server, and learns of changed servers.
 * @param {Device} device
 * @param {Server} server
 */
export async function checkAccount(device, server) {
  const user = await recordAt(device, server);
  const { account } = device;
  const { info, clockOffsetMs, recordServer, url } = server;
  const confirmed = sameServer(url, account.recordServer) && !info.directory && !lags(device, user);
  const listed = user.accessServers.length === 0 || user.accessServers.some((kept) => sameServer(kept, url));
  const news = {
    ...(info.directory && { recordServer }),
    ...(listed && { host: info.addressHost || account.host, info }),
  };
  const { accessServers, version } = user;
  const expected = { ...account, ...news, accessServers, version, ...(confirmed && { confirmed: confirmedOf(user) }) };
  const sameClock = Math.abs(clockOffsetMs - account.clockOffsetMs) <= CLOCK_TOLERANCE_MS;
  if (sameClock && JSON.stringify(expected) === JSON.stringify(account)) return;
  try {
    await device.update(async (stored, tx) => {
      Object.assign(stored, news, { clockOffsetMs });
      // Another tab may have changed the record since it was read.
      if (version >= (stored.confirmed?.version ?? 0)) await takeRecord(tx, stored, user, confirmed);
    });
  } catch (error) {
    // A full disk is no reason to stay off line.
    if (codeOf(error) !== 'DEVICE_FULL') throw error;
  }
}
