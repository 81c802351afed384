// The browser's store, shared by all its tabs.

import { ShineError } from '../errors.js';
import { deleteDB, openDB, unwrap } from '../libraries.js';
import { RECORDS, STEPS } from './indexeddb-steps.js';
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

/** For a transaction's own promise, when its failure is reported by one of its requests. */
const ignore = () => {};

/**
 * Nobody awaits a write, so it gets no promise. If it fails, so does the transaction.
 * @param {import('idb').IDBPObjectStore<any, ['records'], 'records', 'readwrite'>} records
 * @param {IDBObjectStore} plain the same table
 * @returns {Transaction}
 */
const transactionOn = (records, plain) => ({
  get: (key) => records.get(key).then((value) => (value instanceof ArrayBuffer ? new Blob([value]) : value)),
  put: (key, value) => plain.put(value, key),
  delete: (key) => plain.delete(key),
  deleteRange: (range) => plain.delete(keyRange(range)),
  async scan(range, { limit, reverse } = {}) {
    if (range[0] >= range[1]) return [];
    if (!reverse) return records.getAll(keyRange(range), limit);
    const values = [];
    for await (const { value } of records.iterate(keyRange(range), 'prev')) {
      if (values.push(value) === limit) break;
    }
    return values;
  },
});

/**
 * The steps share one transaction, so a failed upgrade changes nothing.
 * @param {import('./indexeddb-steps.js').Upgrade} tx
 * @param {number} oldVersion
 */
async function upgrade(tx, oldVersion) {
  tx.done.catch(ignore);
  try {
    for (const step of STEPS.slice(oldVersion)) await step(tx);
  } catch (error) {
    console.error('upgrading the database:', error);
    if (!tx.error) tx.abort();
  }
}

export class IndexedDbStore extends Store {
  #db;
  #tabs;
  #takesBlobs = false;

  /** @param {unknown} database what openDB gave */
  constructor(database) {
    super();
    const db = /** @type {import('idb').IDBPDatabase} */ (database);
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

  /** Opens the database, and upgrades an older one. */
  static async open(name = 'shinedm') {
    try {
      const db = await openDB(name, STEPS.length, { upgrade: (_db, from, _to, tx) => upgrade(tx, from) });
      return new IndexedDbStore(db);
    } catch (error) {
      throw explained(error);
    }
  }

  /** @template T @param {'read' | 'write'} mode @param {(tx: Transaction) => Promise<T>} work */
  async transact(mode, work) {
    let tx;
    /** @type {unknown} */
    let firstFailure;
    try {
      // A read has the type of a write, because its work is given the same methods.
      const access = /** @type {'readwrite'} */ (mode === 'read' ? 'readonly' : 'readwrite');
      const open = this.#db.transaction(RECORDS, access, { durability: 'strict' });
      tx = open;
      open.done.catch(ignore);
      open.addEventListener('error', ({ target }) => (firstFailure ??= /** @type {IDBRequest} */ (target).error));
      const result = work(transactionOn(open.store, unwrap(open.store)));
      if (mode === 'read') return await result;
      result.catch(() => open.error || open.abort());
      return (await Promise.all([result, open.done]))[0];
    } catch (error) {
      // When a write fails, the requests behind it only say that they were aborted.
      throw explained(tx?.error ?? firstFailure ?? error);
    }
  }

  /** WebKit's private window stores no Blob, so there a file is stored as its bytes. @param {Blob} blob */
  async storable(blob) {
    /** @param {Transaction} tx */
    const probe = async (tx) => {
      tx.put('probe', new Blob(['probe']));
      await tx.get('probe');
      tx.delete('probe');
      return true;
    };
    this.#takesBlobs ||= await this.transact('write', probe).catch(() => false);
    return this.#takesBlobs ? blob : blob.arrayBuffer();
  }

  /** @template T @param {string} name @param {() => Promise<T>} work @returns {Promise<T>} */
  async lock(name, work) {
    return navigator.locks.request(`${this.#db.name}-${name}`, work);
  }

  /** It closes the database in every tab. */
  async erase() {
    await this.close();
    await deleteDB(this.#db.name);
    this.dispatchEvent(new Event('close'));
  }

  async close() {
    this.#db.close();
    this.#tabs.onmessage = null;
    this.#tabs.close();
  }
}
