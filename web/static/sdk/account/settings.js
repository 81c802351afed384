// What a user can do with the account itself: its key, its devices and its servers.

import { ShineError, codeOf } from '../errors.js';
import { pinIfUnknown, setFact } from '../history/facts.js';
import { countJobs } from '../history/jobs.js';
import { checkAll, knownServers } from '../history/queue.js';
import { isPassing } from '../link/failures.js';
import { signChain, withHolder } from '../link/record.js';
import { Server } from '../link/server.js';
import { distinctServers, sameServer, serverUrl } from '../protocol/address.js';
import { randomBytes, toBase64 } from '../protocol/bytes.js';
import { SEED_SIZE, fingerprint } from '../protocol/keys.js';
import { recoveryText } from '../protocol/recovery.js';
import { isClosed, syncFacts } from '../reconcile/facts.js';
import { MAX_CHAIN, baseUpdate, replaceKey, updateRecord } from '../reconcile/record.js';
import { atMost, sleep } from '../retry.js';
import { makeDeviceLink } from './device-link.js';
import { checkName, checkRecovery, inviteCode, readRecovery, renamed } from './enrol.js';

/**
 * @import { Device } from '../history/device.js'
 * @import { Unfinished } from '../history/queue.js'
 * @import { Session } from '../link/session.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Loop } from '../reconcile/loop.js'
 * @import { Contacts } from '../trust/contacts.js'
 *
 * @typedef {{id: string, name: string, lastUsedMs: number, current: boolean}} DeviceEntry
 * @typedef {Unfinished & {carried: number, failed: Record<string, number>}} Restored What was left is also counted by
 * code.
 */

const MAX_ACCESS_SERVERS = 8;
const FORWARDS_MS = 10_000;
// Counting what is left reads the whole queue.
const PROGRESS_MS = 250;
const GOODBYE_MS = 1000;

export class AccountSettings {
  #device;
  #session;
  #contacts;
  #loop;
  /** @type {Bytes | undefined} the key whose text this client has given out */
  #prepared;

  /**
   * @param {Device} device
   * @param {Session} session
   * @param {Contacts} contacts
   * @param {Loop} loop
   */
  constructor(device, session, contacts, loop) {
    this.#device = device;
    this.#session = session;
    this.#contacts = contacts;
    this.#loop = loop;
  }

  /** The text that adds a device, with each contact's pinned key. Whoever has it is the user. */
  get recovery() {
    const { account } = this.#device;
    return recoveryText({ ...account, server: account.recordServer }, this.#contacts.pinned);
  }

  /** Whether this device has a bare key, although the user has replaced an earlier one. useKey takes the whole text. */
  get oldKeysMissing() {
    const { retired, confirmed } = this.#device.account;
    return retired.length === 0 && Boolean(confirmed?.vouches);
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
    const { account } = this.#device;
    // A QR code has no room for contacts. Their keys come with the account state.
    return makeDeviceLink(pageUrl, recoveryText({ ...account, server: account.recordServer }));
  }

  /** @returns {Promise<DeviceEntry[]>} the sessions at the server in use, this one first */
  async devices() {
    const { server, id } = await this.#session.online();
    /** @type {{sessions: {sessionId: string, clientInfoFromClient: string, lastAuthenticatedAtMs: number}[]}} */
    const { sessions } = await server.request('ListSessions');
    return sessions
      .map((s) => ({
        id: s.sessionId,
        name: s.clientInfoFromClient,
        lastUsedMs: s.lastAuthenticatedAtMs,
        current: s.sessionId === id,
      }))
      .sort((a, b) => Number(b.current) - Number(a.current) || b.lastUsedMs - a.lastUsedMs);
  }

  /**
   * Signs a device out. Only a note does that at the user's other servers, or after a move or a rollback. If it cannot
   * be written now, this throws SIGN_OUT_UNFINISHED, and the loop writes it later.
   * @param {string} sessionId
   */
  async revoke(sessionId) {
    const { server, id } = await this.#session.online();
    await server.request('CloseActiveSession', { sessionId }).catch((error) => {
      // An earlier try has closed it, and its answer was lost.
      if (!(codeOf(error) === 'SESSION_NOT_FOUND' && server.socket.lostReplies)) throw error;
    });
    const fact = { kind: 'closed', name: sessionId, value: '1', timeMs: this.#device.now() };
    await this.#device.store.write((tx) => setFact(tx, fact));
    if (sessionId === id || server.info.plain) return;
    try {
      const connection = await this.#session.catchUp();
      if (await isClosed(this.#device)) throw new ShineError('REVOKED');
      await syncFacts(this.#device, connection);
    } catch (cause) {
      throw new ShineError('SIGN_OUT_UNFINISHED', { cause });
    }
  }

  /** @returns {Promise<{bytes: number, quota: number, atLeast?: boolean}>} a quota of 0 is none, and a long history is then counted only in part */
  usage() {
    return this.#session.request('GetUsage');
  }

  /** @param {PushSubscriptionJSON} subscription */
  async setPushSubscription({ endpoint, keys }) {
    await this.#session.request('UpsertPushToken', { endpoint, p256dhKey: keys?.p256dh, authKey: keys?.auth });
  }

  /**
   * Makes the next key, and changes nothing else.
   * @returns {Promise<string>} the recovery text to save before replaceKey
   */
  async prepareNewKey() {
    await this.#device.update((account) => (account.nextSeed ??= randomBytes(SEED_SIZE)));
    const { login, recordServer, seed, retired, nextSeed = seed } = this.#device.account;
    this.#prepared = nextSeed;
    return recoveryText(
      { login, server: recordServer, seed: nextSeed, retired: [seed, ...retired] },
      this.#contacts.pinned,
    );
  }

  /**
   * Gives the account the prepared key, which signs every other device out. If it is cut short, this device finishes it
   * at its next connection. It throws KEY_NOT_EVERYWHERE if it worked, but an access server may still take the old key.
   */
  async replaceKey() {
    const device = this.#device;
    const seed = this.#prepared ?? device.account.nextSeed;
    if (!seed) throw new ShineError('NO_NEW_KEY', { message: 'call prepareNewKey first, and save its text' });
    // A second try finds out whether it was only the answer that was lost.
    await replaceKey(device, seed).catch((error) =>
      isPassing(error) && device.account.replacing ? replaceKey(device, seed) : Promise.reject(error),
    );
    await this.#session.reconnect().catch(() => {});
    for (const server of this.accessServers) {
      const user = await Server.visit(server, (asked) => asked.user(device.account.login, true)).catch(() => undefined);
      if (user?.clientKey !== device.clientKey) throw new ShineError('KEY_NOT_EVERYWHERE', { details: { server } });
    }
  }

  /**
   * For a device whose key was replaced elsewhere, or that lacks the earlier keys. It keeps the history. What was
   * queued under another key is withheld: see Client.unsent.
   * @param {string} text the new recovery text
   */
  async useKey(text) {
    const device = this.#device;
    const recovery = readRecovery(text);
    await updateRecord(device, async (user) => {
      await checkRecovery(user, recovery);
      await device.adoptKey(recovery.seed, recovery.retired);
      return undefined;
    });
    await device.store.write(async (tx) => {
      for (const [peer, clientKey] of Object.entries(recovery.contacts)) await pinIfUnknown(tx, peer, clientKey);
    });
    await this.#session.reconnect();
  }

  /** For SIGNED_OUT: gives a device whose session a plain SHiNE server has lost a new one. It keeps the history. */
  async signInAgain() {
    const { error } = this.#session.status;
    if (error?.code === 'SIGNED_OUT')
      await this.#device.keepSession(error.details.server, undefined, this.#device.clientKey);
    await this.#session.online();
  }

  /**
   * For ACCOUNT_UNKNOWN: registers the account again, and takes its history back. Ask the operator first, since it
   * would spoil an import that is still to come.
   * @param {{invite?: string}} [options]
   */
  async registerAgain({ invite } = {}) {
    const { recordSources, account, identities, clientKey, accessServers } = this.#device;
    const { login } = account;
    await withHolder(recordSources, async (holder) => {
      if ((await holder.user(login, true))?.clientKey === clientKey) return;
      const previousKeys = await signChain(holder, login, {
        keys: identities.slice(0, MAX_CHAIN),
        untilMs: account.confirmed?.untilMs,
      });
      await holder.request('AddUser', { login, clientKey, accessServers, previousKeys, invite: inviteCode(invite) });
    });
    await this.#session.reconnect();
    return this.#reconcile();
  }

  /** The servers that the user's messages are sent to. */
  get accessServers() {
    return this.#device.accessServers;
  }

  /**
   * Sets the access servers, and takes the history, its files and the account state to each. If it is cut short, any
   * later connection goes on with it. Its result says what is left.
   * @param {string[]} typed
   * @param {(unfinished: Unfinished) => void} [onProgress]
   */
  async setAccessServers(typed, onProgress) {
    const device = this.#device;
    const servers = distinctServers(typed.map(serverUrl));
    if (servers.length === 0 || servers.length > MAX_ACCESS_SERVERS)
      throw new ShineError('BAD_SERVER_COUNT', { details: { limit: MAX_ACCESS_SERVERS } });
    /** A server that is listed already may be down. @param {string} url */
    const check = (url) =>
      this.#checkServer(url).catch((error) => {
        const listed = isPassing(error) && this.accessServers.find((other) => sameServer(other, url));
        return listed || Promise.reject(error);
      });
    const accessServers = distinctServers(await Promise.all(servers.map(check)));
    /** @param {import('../link/server.js').User} user */
    const move = async (user) => {
      const base = baseUpdate(device, user);
      // They are noted first, so that a lost answer cannot make this device forget them.
      await device.update((account) => {
        const all = distinctServers([
          ...base.accessServers,
          ...this.accessServers,
          ...account.former.map(({ server }) => server),
        ]);
        const dropped = all.filter((url) => !accessServers.some((kept) => sameServer(kept, url)));
        account.former = dropped.map((server) => ({ server, sinceMs: device.now() }));
        const added = accessServers.filter((url) => !base.accessServers.some((old) => sameServer(old, url)));
        account.addedHere = distinctServers([...(account.addedHere ?? []), ...added]);
      });
      return user.accessServers.join() === accessServers.join() ? undefined : { ...base, accessServers };
    };
    // What the present server confirms need not be sent again through the next.
    await atMost(GOODBYE_MS, Promise.resolve(this.#session.connection?.inbox.flushAcks()));
    await updateRecord(device, move, accessServers);
    await this.#session.reconnect().catch(() => {});
    return this.#reconcile(onProgress);
  }

  /**
   * A server of another directory would never hear of the move.
   * @param {string} url
   * @returns {Promise<string>} its own name for itself
   */
  #checkServer(url) {
    const { account, identities } = this.#device;
    return Server.visit(url, async (server) => {
      if (server.info.plain) throw new ShineError('PLAIN_SERVER', { details: { server: url } });
      const user = await server.user(account.login, true);
      if (!identities.some(({ publicKey }) => toBase64(publicKey) === user?.clientKey))
        throw new ShineError('OTHER_DIRECTORY', { details: { server: url } });
      return server.info.url;
    });
  }

  /** For a server whose address has changed: puts the new one in the account's list. @param {string} typed */
  async useServer(typed) {
    const device = this.#device;
    const known = await device.store.read(knownServers);
    await Server.visit(serverUrl(typed), async (server) => {
      checkName(server);
      const { url, info } = server;
      const names = known.filter(({ identity }) => identity && identity === info.identity).map((state) => state.url);
      const rename = (/** @type {string[]} */ urls) => renamed(urls, server, names);
      if (!rename(device.recordSources).some((other) => sameServer(other, url)))
        throw new ShineError('OTHER_SERVER', { details: { server: url } });
      await device.update((account) => {
        [account.server] = rename([account.server]);
        [account.recordServer] = rename([account.recordServer]);
        if (account.confirmed) [account.confirmed.holder] = rename([account.confirmed.holder]);
      });
      await updateRecord(device, async (user) => {
        const base = baseUpdate(device, user);
        const accessServers = rename(base.accessServers);
        return accessServers.join() === user.accessServers.join() ? undefined : { ...base, accessServers };
      });
    });
    await this.#session.reconnect();
  }

  /**
   * Compares everything with each access server, and tries again what was given up.
   * @param {(unfinished: Unfinished) => void} [onProgress]
   */
  async restore(onProgress) {
    const { server } = await this.#session.catchUp();
    if (server.info.plain) throw new ShineError('PLAIN_SERVER', { details: { server: server.url } });
    await this.#device.store.write((tx) => checkAll(tx, this.accessServers));
    return this.#reconcile(onProgress);
  }

  /** @param {(unfinished: Unfinished) => void} [onProgress] @returns {Promise<Restored>} */
  async #reconcile(onProgress) {
    const loop = this.#loop;
    const { carried } = loop;
    const ended = new AbortController();
    const report = async () => {
      onProgress?.(await loop.unfinished());
      await sleep(PROGRESS_MS);
    };
    const reporting =
      onProgress && this.#device.until(report, ended.signal).catch((error) => codeOf(error) || Promise.reject(error));
    const [unfinished] = await Promise.all([loop.run().finally(() => ended.abort()), reporting]);
    /** @type {Record<string, number>} */
    const failed = {};
    for (const { cause } of unfinished.left) failed[cause.code] = (failed[cause.code] ?? 0) + 1;
    return { ...unfinished, carried: loop.carried - carried, failed };
  }

  /** How much of what the user has done has not yet reached every server that it should. */
  async #countPending() {
    const jobs = await this.#device.store.read(countJobs);
    const { server } = await this.#session.online();
    const others = this.accessServers.filter((url) => !sameServer(url, server.url));
    const lists = server.info.plain ? [] : [await server.request('ListUndelivered')];
    for (const url of others)
      lists.push(await this.#session.visit(url, (other) => other.server.request('ListUndelivered')).catch(() => ({})));
    return lists.reduce((sum, { pending = 0 }) => sum + pending, jobs);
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
    await updateRecord(device, async (user) =>
      user.deleted ? undefined : { ...baseUpdate(device, user), deleted: true },
    );
    await this.#erase();
  }

  /**
   * Erases the key and the history at once. With no connection the session stays on the server's list, but its key is
   * gone.
   */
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
