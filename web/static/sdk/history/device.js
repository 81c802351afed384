// What every part of a client shares: the store, the account that it holds, and that account's keys.

import { ShineError } from '../errors.js';
import { distinctServers, hostOf, parseUser, sameServer } from '../protocol/address.js';
import { signBlock } from '../protocol/block.js';
import { toBase64 } from '../protocol/bytes.js';
import { identityFromSeed } from '../protocol/keys.js';
import { Eraser } from './expiry.js';
import { forgetUnsentFacts } from './facts.js';
import { Key } from './records.js';
import { withholdJobs } from './unsent.js';

/**
 * @import { ServerInfo, User } from '../link/server.js'
 * @import { Block } from '../protocol/block.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Identity } from '../protocol/keys.js'
 * @import { Store, Transaction } from '../store/store.js'
 * @import { Me, Wrote } from './records.js'
 * @import { Action } from './writing.js'
 *
 * @typedef {{id: string, publicKey: string, signingKey: CryptoKey | Bytes}} SessionRecord
 * The key is a seed, unless the first release made it.
 *
 * @typedef {{holder: string, version: number, accessServers: string[], untilMs: Record<string, number>, vouches:
 * boolean}} Confirmed
 * The record as its holder last gave it under this device's key. It has the time of each previous key, and says whether
 * this key vouches for the one before it.
 *
 * @typedef {{server: string, sinceMs: number, excused?: boolean}} Former
 * A server that this device has left and not yet told so. If it is excused, the move counts as done without it.
 *
 * @typedef {object} Account
 * @property {string} login
 * @property {Bytes} seed
 * @property {Bytes[]} retired earlier seeds, newest first
 * @property {Bytes} [nextSeed] a new key that the user has been shown
 * @property {boolean} [replacing] whether the user has confirmed it, so that the holder may have taken it
 * @property {string[]} [replacedHere] keys that this store replaced. It may sign again what it wrote under them
 * @property {number} [replacedAt] the version of a record in which another device had replaced this one's key
 * @property {boolean} keySaved whether the user has said that the recovery key is safe
 * @property {string} server where this device signed in
 * @property {string} recordServer where the user's record is changed, as far as this device knows
 * @property {string[]} accessServers
 * @property {number} [version] of the record that listed them
 * @property {Confirmed} [confirmed]
 * @property {Former[]} former
 * @property {string[]} [addedHere] the servers that this device has put on the list
 * @property {number} [roundMs] when the other listed servers and the record's holder were last asked
 * @property {Record<string, SessionRecord>} sessions by server, under the present key
 * @property {string[]} [lostSessions] the ids of earlier ones under that key, which the user may have closed
 * @property {boolean} [revoked]
 * @property {boolean} [strictKeys]
 * @property {number} clockOffsetMs
 * @property {string} [host] in the user's address
 * @property {ServerInfo} [info] from the latest connection
 */

const MAX_LOST_SESSIONS = 32;

/** @param {User} user @returns {Confirmed} */
export function confirmedOf({ source, version, accessServers, clientKey, previousKeys }) {
  const earlier = previousKeys.filter((key) => key.clientKey !== clientKey).reverse();
  return {
    holder: source,
    version,
    accessServers,
    untilMs: Object.fromEntries(earlier.map((key) => [key.clientKey, key.untilMs])),
    vouches: Boolean(previousKeys[0]?.signatureB64),
  };
}

/** @param {Account} account */
const seedsOf = ({ seed, retired }) => [seed, ...retired].map(toBase64).join();

export class Device {
  /** Ends all work when the client closes. */
  life = new AbortController();
  /** @type {Identity[]} the present key, and then the retired ones */
  identities = [];
  /** @type {{now(): number} | undefined} the latest connection, once there has been one */
  clock;
  /** Where events go: the client. */
  events = new EventTarget();

  /**
   * @param {Store} store
   * @param {Account} account
   */
  constructor(store, account) {
    this.store = store;
    this.account = account;
    this.eraser = new Eraser(this);
  }

  get identity() {
    return this.identities[0];
  }

  get clientKey() {
    return toBase64(this.identity.publicKey);
  }

  /** @returns {Me} */
  get me() {
    return { login: this.account.login, host: this.account.host ?? '' };
  }

  /** The server's time, so that a wrong clock on this device does no harm. */
  now() {
    return this.clock?.now() ?? Date.now() + this.account.clockOffsetMs;
  }

  /** The time by which records expire. Both clocks must have reached it, so that one that is fast erases nothing. */
  expiryTime() {
    return Math.min(Date.now(), this.now());
  }

  /** The login or address that a person has typed. @param {string} typed */
  nameOf(typed) {
    const { host } = this.me;
    const name = parseUser(typed, host);
    if (hostOf(name) && !host) throw new ShineError('NO_ADDRESSES');
    return name;
  }

  /** Runs one of the user's actions in a transaction. @template T @param {(action: Action) => Promise<T>} work */
  act(work) {
    return this.eraser.after(() => this.store.write((tx) => work({ tx, me: this.me, nowMs: this.now() })));
  }

  /**
   * Reads what the user is to see. Nothing that has expired is among it, even if this program has been asleep.
   * @template T
   * @param {(tx: Transaction) => Promise<T>} work
   */
  read(work) {
    return this.eraser.after(() => this.store.read(work));
  }

  /** A user who lists none is served where they signed in. */
  get accessServers() {
    const { accessServers, server } = this.account;
    return accessServers.length > 0 ? accessServers : [server];
  }

  /** @param {string} url */
  lists(url) {
    return this.accessServers.some((listed) => sameServer(listed, url));
  }

  /** A server is noted before the record changes, and is a former one only once it has. */
  get formerServers() {
    return this.account.former.filter(({ server }) => !this.lists(server));
  }

  /** Every server that could be asked about the user's record, best first. */
  get recordSources() {
    return distinctServers([this.account.recordServer, ...this.accessServers, this.account.server]);
  }

  /** Reads the account again, since another tab may have changed it. */
  reload() {
    return this.store.lock('account', async () => {
      /** @type {Account | undefined} */
      const account = await this.store.get(Key.account);
      if (!account) throw new ShineError('NO_ACCOUNT');
      if (this.identities.length === 0 || seedsOf(account) !== seedsOf(this.account)) {
        this.identities = await Promise.all([account.seed, ...account.retired].map(identityFromSeed));
      }
      this.account = account;
    });
  }

  /** @param {(account: Account, tx: Transaction) => unknown} change it alters the stored account in place */
  async update(change) {
    await this.store.write(async (tx) => {
      const account = await tx.get(Key.account);
      if (!account) throw new ShineError('NO_ACCOUNT');
      await change(account, tx);
      tx.put(Key.account, account);
    });
    await this.reload();
  }

  /**
   * Makes a seed the account's key, and keeps every earlier one. Unless this store made the change, a thief may have
   * had the device, so what it has queued is withheld.
   * @param {Bytes} seed
   * @param {Bytes[]} [retired]
   */
  adoptKey(seed, retired = []) {
    const [oldKey, newSeed] = [this.clientKey, toBase64(seed)];
    return this.update(async (account, tx) => {
      const earlier = new Map([...retired, account.seed, ...account.retired].map((old) => [toBase64(old), old]));
      earlier.delete(newSeed);
      // A key that is new to this device may open blocks that it could not read.
      const held = seedsOf(account);
      if (retired.some((old) => !held.includes(toBase64(old)))) tx.put(Key.resend, true);
      Object.assign(account, { retired: [...earlier.values()], replacedAt: undefined });
      if (toBase64(account.seed) === newSeed) return;

      const madeHere = account.replacing && account.nextSeed && toBase64(account.nextSeed) === newSeed;
      if (!madeHere) {
        await withholdJobs(tx);
        await forgetUnsentFacts(tx);
      }
      const replacedHere = madeHere ? [oldKey, ...(account.replacedHere ?? [])] : [];
      Object.assign(account, { seed, replacedHere, nextSeed: undefined, replacing: false, confirmed: undefined });
      Object.assign(account, { sessions: {}, lostSessions: [], revoked: false });
    });
  }

  /**
   * How a block is submitted now.
   * @param {string} [sealedTo]
   * @returns {Wrote}
   */
  writing(sealedTo) {
    return { signer: this.clientKey, servers: this.accessServers, sealedTo, atMs: this.now() };
  }

  /** Whether this device may sign a block again unasked. @param {Wrote} [wrote] */
  maySignAgain(wrote) {
    return wrote !== undefined && [this.clientKey, ...(this.account.replacedHere ?? [])].includes(wrote.signer);
  }

  /** @param {string} url */
  sessionAt(url) {
    return Object.entries(this.account.sessions).find(([server]) => sameServer(server, url))?.[1];
  }

  /**
   * @param {string} url
   * @param {SessionRecord | undefined} session
   * @param {string} clientKey the key that made it
   */
  async keepSession(url, session, clientKey) {
    await this.reload();
    if (clientKey !== this.clientKey) throw new ShineError('OFFLINE', { details: { server: url } });
    await this.update((account) => {
      const name = Object.keys(account.sessions).find((server) => sameServer(server, url)) ?? url;
      const lost = account.sessions[name];
      if (lost) account.lostSessions = [lost.id, ...(account.lostSessions ?? [])].slice(0, MAX_LOST_SESSIONS);
      if (session) account.sessions[name] = session;
      else delete account.sessions[name];
    });
  }

  /** It is stored, so that a server which forgets the revocation does not let this device back in. */
  markRevoked() {
    return this.update((account) => (account.revoked = true));
  }

  /** @param {Block} block */
  sign(block) {
    return signBlock(block, this.identity.signingKey);
  }

  /**
   * @param {string} type
   * @param {unknown} [detail]
   */
  emit(type, detail) {
    if (!this.life.signal.aborted) this.events.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /**
   * Resolves with the first answer of read that is not undefined. It asks again after each change of the store or the
   * status.
   * @template T
   * @param {() => Promise<T | undefined> | T | undefined} read
   * @param {AbortSignal} [cancelled]
   * @returns {Promise<T>}
   */
  async until(read, cancelled) {
    for (;;) {
      const waited = new AbortController();
      const changed = new Promise((resolve) => {
        for (const type of ['change', 'status']) this.events.addEventListener(type, resolve, { signal: waited.signal });
        for (const signal of [this.life.signal, cancelled])
          signal?.addEventListener('abort', resolve, { signal: waited.signal });
      });
      try {
        if (this.life.signal.aborted) throw new ShineError('CLOSED');
        if (cancelled?.aborted) throw new ShineError('CANCELLED');
        const answer = await read();
        if (answer !== undefined) return answer;
        await changed;
      } finally {
        waited.abort();
      }
    }
  }
}
