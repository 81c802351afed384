// What a user can do with the account itself: its key, its devices and its servers.

import { ShineError } from '../errors.js';
import { LANES, under } from '../history/records.js';
import { Server } from '../net/server.js';
import { distinctServers, sameServer, serverUrl } from '../protocol/address.js';
import { randomBytes } from '../protocol/bytes.js';
import { SEED_SIZE, clientKeyOf, fingerprint, identityFromSeed } from '../protocol/keys.js';
import { recoveryText } from '../protocol/recovery.js';
import { Task, atMost, sleep } from '../retry.js';
import { blockedChats, tellServers } from './blocking.js';
import { readRecovery } from './enrol.js';
import { makeDeviceLink } from './link.js';
import { changeRecord, checkRecord, toKey } from './record.js';
import { restoreTo } from './restore.js';

/**
 * @import { Session } from '../sync/session.js'
 * @import { Device } from './device.js'
 * @import { Restored } from './restore.js'
 *
 * @typedef {{id: string, name: string, lastUsedMs: number, current: boolean}} DeviceEntry
 */

const MAX_ACCESS_SERVERS = 8;
// Other servers remember a record for 5 minutes, and send to a dropped server for that long.
const SETTLE_MS = 6 * 60_000;
const FORWARDS_MS = 10_000;
const GOODBYE_MS = 1000;

export class AccountSettings {
  #device;
  #session;
  #finishing;

  /** @param {Device} device @param {Session} session */
  constructor(device, session) {
    this.#device = device;
    this.#session = session;
    this.#finishing = new Task(() => this.#finishMove(), device.life.signal);
    session.onOnline.push(() => this.#finishing.wake());
  }

  /** The text that adds a device. Whoever has it is the user. */
  get recovery() {
    const { account } = this.#device;
    return recoveryText({ ...account, server: account.recordServer });
  }

  /** It is false only for an account whose key the first release made and the user has not yet saved. */
  get keySaved() {
    return this.#device.account.keySaved;
  }

  markKeySaved() {
    return this.#device.update((account) => (account.keySaved = true));
  }

  fingerprint() {
    return fingerprint(this.#device.identity.publicKey);
  }

  /** A link for a QR code, and the code that opens it. @param {string} pageUrl where the web chat is */
  deviceLink(pageUrl) {
    return makeDeviceLink(pageUrl, this.recovery);
  }

  /** @returns {Promise<DeviceEntry[]>} the sessions at the server in use, this one first */
  async devices() {
    const { server, id } = await this.#session.online();
    /** @type {{sessions: {sessionId: string, clientInfoFromClient: string, lastAuthenticatedAtMs: number}[]}} */
    const { sessions } = await server.request('ListSessions');
    return sessions
      .map((s) => ({ id: s.sessionId, name: s.clientInfoFromClient, lastUsedMs: s.lastAuthenticatedAtMs, current: s.sessionId === id }))
      .sort((a, b) => Number(b.current) - Number(a.current) || b.lastUsedMs - a.lastUsedMs);
  }

  /** @param {string} sessionId */
  async revoke(sessionId) {
    await this.#session.request('CloseActiveSession', { sessionId });
  }

  /** @returns {Promise<{bytes: number, quota: number}>} a quota of 0 is none */
  usage() {
    return this.#session.request('GetUsage', {}, 'usage');
  }

  /** @param {PushSubscriptionJSON} subscription */
  async setPushSubscription({ endpoint, keys }) {
    await this.#session.request('UpsertPushToken', { endpoint, p256dhKey: keys?.p256dh, authKey: keys?.auth });
  }

  /** Makes the next key, and changes nothing else. @returns {Promise<string>} the recovery text to save before replaceKey */
  async prepareNewKey() {
    await this.#device.update((account) => (account.nextSeed ??= randomBytes(SEED_SIZE)));
    const { login, recordServer, seed, retired, nextSeed = seed } = this.#device.account;
    return recoveryText({ login, server: recordServer, seed: nextSeed, retired: [seed, ...retired] });
  }

  /** Gives the account the prepared key, which signs every other device out. If it is cut short, the next connection finds out how it ended. */
  async replaceKey() {
    const { account, identities } = this.#device;
    if (!account.nextSeed) throw new ShineError('NO_NEW_KEY', { message: 'call prepareNewKey first, and save its text' });
    await changeRecord(this.#session.recordSources, account.login, toKey(await identityFromSeed(account.nextSeed), identities));
    await this.#device.adoptKey(account.nextSeed);
    await this.#session.reconnect();
  }

  /** For a device whose key was replaced elsewhere. It keeps the history. @param {string} recovery the new text */
  async useKey(recovery) {
    const { seed, retired } = readRecovery(recovery);
    const clientKey = await clientKeyOf(seed);
    await changeRecord(this.#session.recordSources, this.#device.account.login, async (user) => void checkRecord(user, clientKey));
    await this.#device.adoptKey(seed, retired);
    await this.#session.reconnect();
  }

  /** Gives a device whose session a server has lost a new one. It keeps the history. */
  async signInAgain() {
    await this.#session.signInAgain();
  }

  /** The servers that the user's messages are sent to. */
  get accessServers() {
    return this.#session.accessServers;
  }

  /**
   * Sets the access servers, and takes the history, its files and the block list to each. It can be interrupted and run again.
   * @param {string[]} typed @param {(tally: Restored) => void} [onProgress]
   */
  async setAccessServers(typed, onProgress) {
    const device = this.#device;
    const { login } = device.account;
    const servers = distinctServers(typed.map(serverUrl));
    if (servers.length === 0 || servers.length > MAX_ACCESS_SERVERS) throw new ShineError('BAD_SERVER_COUNT', { details: { limit: MAX_ACCESS_SERVERS } });
    const accessServers = await Promise.all(servers.map((url) => this.#checkServer(url)));
    // The old server may be gone for good, and that is a reason to move.
    await this.#session.catchUp().catch(() => {});
    const before = await changeRecord(distinctServers([...this.#session.recordSources, ...accessServers]), login, async (user) => {
      checkRecord(user, device.clientKey);
      return user.accessServers.join() === accessServers.join() ? undefined : { signer: device.identity, accessServers };
    });
    /** @param {string} url */
    const isDropped = (url) => !accessServers.some((kept) => sameServer(kept, url));
    await device.update((account) => {
      const dropped = distinctServers([...before.accessServers, ...this.accessServers, ...account.dropped.map(({ server }) => server)]).filter(isDropped);
      Object.assign(account, { accessServers, version: before.version, dropped: dropped.map((server) => ({ server, dueMs: Date.now() + SETTLE_MS })) });
    });
    await this.#session.reconnect();
    return this.restore(onProgress);
  }

  /** A server of another directory would never hear of the move. @param {string} url @returns {Promise<string>} its own name for itself */
  #checkServer(url) {
    const { account, clientKey } = this.#device;
    return Server.visit(url, async (server) => {
      server.require('user-updates');
      if ((await server.user(account.login, true))?.clientKey !== clientKey) throw new ShineError('OTHER_DIRECTORY', { details: { server: url } });
      return server.info.url;
    });
  }

  /** Gives each access server whatever it lacks of this device's history and block list. @param {(tally: Restored) => void} [onProgress] */
  async restore(onProgress = () => {}) {
    const device = this.#device;
    await this.#session.catchUp();
    await device.store.write(async (tx) => (await blockedChats(tx)).forEach(({ peer }) => tellServers(tx, this.accessServers, peer, true)));
    const sources = await this.#session.fileSources();
    /** @type {Restored} */
    const tally = { blocks: 0, failed: {} };
    for (const url of this.accessServers) await this.#session.at(url, (server) => restoreTo(device, server, sources, tally, onProgress));
    return tally;
  }

  /** Reads the dropped servers once more, and restores what came. */
  async #finishMove() {
    const { dropped } = this.#device.account;
    if (dropped.length === 0) return;
    const waitMs = Math.min(Math.max(...dropped.map(({ dueMs }) => dueMs)) - Date.now(), SETTLE_MS);
    if (waitMs > 0) throw new ShineError('CATCHING_UP', { details: { retryAfterMs: waitMs } });
    await Promise.allSettled(dropped.map(({ server }) => this.#session.fetchFrom(server)));
    await this.restore();
    await this.#device.update((account) => (account.dropped = account.dropped.filter(({ dueMs }) => dueMs > Date.now())));
  }

  /** How much of what the user has done has not yet reached every server that it should. */
  async #countPending() {
    const jobs = await this.#device.store.read((tx) => Promise.all(LANES.map((lane) => tx.scan(under(lane)))));
    const { server } = await this.#session.online();
    const { pending = 0 } = server.offers('undelivered') ? await server.request('ListUndelivered') : {};
    return jobs.flat().filter((job) => !job.error).length + pending;
  }

  /**
   * Deletes the account for good, and erases the store. It first waits a little for what is on its way, and throws
   * FORWARDS_PENDING if some is left.
   * @param {{force?: boolean}} [options] force goes on without waiting
   */
  async delete({ force = false } = {}) {
    const device = this.#device;
    for (const endMs = performance.now() + FORWARDS_MS; !force; await sleep(500)) {
      const count = await this.#countPending();
      if (count === 0) break;
      if (performance.now() > endMs) throw new ShineError('FORWARDS_PENDING', { details: { count } });
    }
    await changeRecord(this.#session.recordSources, device.account.login, async (user) =>
      user.deleted ? undefined : checkRecord(user, device.clientKey) && { signer: device.identity, deleted: true },
    );
    await this.#erase();
  }

  /** Erases the key and the history at once. With no connection the session stays on the server's list, but its key is gone. */
  async signOut() {
    const server = this.#session.connection?.server;
    this.#session.leaving = true;
    if (server) await atMost(GOODBYE_MS, server.requestOnce('CloseActiveSession', {})).catch(() => {});
    await this.#erase();
  }

  #erase() {
    this.#device.life.abort();
    return this.#device.store.erase();
  }
}
