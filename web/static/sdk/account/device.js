// What every part of a client shares: the store, the account that it holds, and that account's keys.

import { ShineError } from '../errors.js';
import { Key } from '../history/records.js';
import { signBlock } from '../protocol/block.js';
import { toBase64 } from '../protocol/bytes.js';
import { identityFromSeed } from '../protocol/keys.js';

/**
 * @import { Me } from '../history/records.js'
 * @import { ServerInfo } from '../net/server.js'
 * @import { Block } from '../protocol/block.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Identity } from '../protocol/keys.js'
 * @import { Store, Transaction } from '../store/store.js'
 *
 * @typedef {{id: string, publicKey: string, signingKey: CryptoKey | Bytes}} SessionRecord The key is a seed, unless the first release made it.
 *
 * @typedef {object} Account
 * @property {string} login
 * @property {Bytes} seed
 * @property {Bytes[]} retired earlier seeds, newest first
 * @property {Bytes} [nextSeed] a new key that the user has been shown, and that a server may or may not have taken
 * @property {boolean} keySaved whether the user has said that the recovery key is safe
 * @property {string} server where this device signed in
 * @property {string} recordServer where the user's record is changed, as far as this device knows
 * @property {string[]} accessServers
 * @property {number} [version] of the record that listed them
 * @property {{server: string, dueMs: number}[]} dropped former access servers that are to be read once more
 * @property {Record<string, SessionRecord>} sessions by server
 * @property {number} clockOffsetMs
 * @property {string} [host] in the user's address
 * @property {ServerInfo} [info] from the latest connection
 */

export class Device {
  /** Ends all work when the client closes. */
  life = new AbortController();
  /** @type {Identity[]} the present key, and then the retired ones */
  identities = [];
  #events;

  /** @param {Store} store @param {Account} account @param {EventTarget} events */
  constructor(store, account, events) {
    this.store = store;
    this.account = account;
    this.#events = events;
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

  /** Reads the account again, since another tab may have changed it. */
  reload() {
    return this.store.lock('account', async () => {
      /** @type {Account | undefined} */
      const account = await this.store.get(Key.account);
      if (!account) throw new ShineError('NO_ACCOUNT');
      const sameKey = this.identities.length > 0 && toBase64(account.seed) === toBase64(this.account.seed);
      if (!sameKey) this.identities = await Promise.all([account.seed, ...account.retired].map(identityFromSeed));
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

  /** Makes a seed the account's key. The sessions go, as they ended with the key that made them. @param {Bytes} seed @param {Bytes[]} [retired] */
  adoptKey(seed, retired = []) {
    return this.update((account) => {
      if (toBase64(account.seed) === toBase64(seed)) return;
      const earlier = new Map([...retired, account.seed, ...account.retired].map((old) => [toBase64(old), old]));
      earlier.delete(toBase64(seed));
      Object.assign(account, { seed, retired: [...earlier.values()], nextSeed: undefined, sessions: {} });
    });
  }

  /** @param {Block} block */
  sign(block) {
    return signBlock(block, this.identity.signingKey);
  }

  /** @param {string} type @param {unknown} [detail] */
  emit(type, detail) {
    if (!this.life.signal.aborted) this.#events.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /**
   * Resolves with the first answer of read that is not undefined. It asks again after each change of the store or the status.
   * @template T @param {() => Promise<T | undefined> | T | undefined} read @param {AbortSignal} [cancelled] @returns {Promise<T>}
   */
  async until(read, cancelled) {
    for (;;) {
      const waited = new AbortController();
      const changed = new Promise((resolve) => {
        for (const type of ['change', 'status']) this.#events.addEventListener(type, resolve, { signal: waited.signal });
        for (const signal of [this.life.signal, cancelled]) signal?.addEventListener('abort', resolve, { signal: waited.signal });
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
