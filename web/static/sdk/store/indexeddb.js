// The browser's store, shared by all its tabs.

import { ShineError } from '../errors.js';
import { RECORDS, STEPS, resultOf } from './indexeddb-steps.js';
import { Store } from './store.js';

/** @import { Range, Transaction } from './store.js' */

/** @param {Range} range */
const keyRange = ([from, before]) => IDBKeyRange.bound(from, before, false, true);

/** @param {unknown} error */
function explained(error) {
  if (!(error instanceof DOMException)) return error;
  const code = { QuotaExceededError: 'DEVICE_FULL', VersionError: 'NEWER_DATA' }[error.name] ?? 'NO_STORAGE';
  return new ShineError(code, { message: error.message, cause: error });
}

/** @param {IDBObjectStore} records @returns {Transaction} */
const wrap = (records) => ({
  get: (key) => resultOf(records.get(key)),
  put: (key, value) => records.put(value, key),
  delete: (key) => records.delete(key),
  deleteRange: (range) => records.delete(keyRange(range)),
  async scan(range, { limit, reverse } = {}) {
    if (range[0] >= range[1]) return [];
    if (!reverse) return resultOf(records.getAll(keyRange(range), limit));
    const values = [];
    const request = records.openCursor(keyRange(range), 'prev');
    for (let cursor = await resultOf(request); cursor; cursor = await resultOf(request)) {
      if (values.push(cursor.value) === limit) break;
      cursor.continue();
    }
    return values;
  },
});

export class IndexedDbStore extends Store {
  #db;
  #tabs;

  /** @param {IDBDatabase} db */
  constructor(db) {
    super();
    this.#db = db;
    this.#tabs = new BroadcastChannel(`${db.name}-changes`);
    this.#tabs.onmessage = ({ data }) => this.dispatchEvent(new CustomEvent('change', { detail: { keys: data, remote: true } }));
    this.addEventListener('change', (event) => {
      const { keys, remote } = /** @type {CustomEvent} */ (event).detail;
      if (!remote && this.#tabs.onmessage) this.#tabs.postMessage(keys);
    });
    db.onversionchange = db.onclose = () => {
      this.close();
      this.dispatchEvent(new Event('close'));
    };
  }

  /** Opens the database, and upgrades an older one. The steps share one transaction, so a failed upgrade changes nothing. */
  static async open(name = 'shinedm') {
    try {
      const request = indexedDB.open(name, STEPS.length);
      request.onupgradeneeded = async ({ oldVersion }) => {
        const tx = /** @type {IDBTransaction} */ (request.transaction);
        try {
          for (const step of STEPS.slice(oldVersion)) await step(tx);
        } catch (error) {
          console.error('upgrading the database:', error);
          if (!tx.error) tx.abort();
        }
      };
      return new IndexedDbStore(await resultOf(request));
    } catch (error) {
      throw explained(error);
    }
  }

  /** @template T @param {'read' | 'write'} mode @param {(tx: Transaction) => Promise<T>} work */
  async transact(mode, work) {
    /** @type {IDBTransaction | undefined} */
    let tx;
    try {
      const open = (tx = this.#db.transaction(RECORDS, mode === 'read' ? 'readonly' : 'readwrite', { durability: 'strict' }));
      const done = work(wrap(open.objectStore(RECORDS)));
      if (mode === 'read') return await done;
      const committed = new Promise((resolve, reject) => {
        open.oncomplete = resolve;
        open.onabort = () => reject(open.error);
      });
      done.catch(() => open.error || open.abort());
      return (await Promise.all([done, committed]))[0];
    } catch (error) {
      // When a write fails, the requests behind it only say that they were aborted.
      throw explained(tx?.error ?? error);
    }
  }

  /** @template T @param {string} name @param {() => Promise<T>} work @returns {Promise<T>} */
  async lock(name, work) {
    return navigator.locks.request(`${this.#db.name}-${name}`, work);
  }

  /** It closes the database in every tab. */
  async erase() {
    await this.close();
    await resultOf(indexedDB.deleteDatabase(this.#db.name));
    this.dispatchEvent(new Event('close'));
  }

  async close() {
    this.#db.close();
    this.#tabs.onmessage = null;
    this.#tabs.close();
  }
}
