// What the client needs of storage: values under ordered keys, in transactions.

import { ShineError } from '../errors.js';

/**
 * @typedef {[from: string, before: string]} Range Keys are ASCII, in byte order. The first bound is included, the second is not.
 *
 * @typedef {object} Transaction Its work may await only these methods, because IndexedDB commits at any other wait.
 * @property {(key: string) => Promise<any>} get undefined if there is no such key
 * @property {(range: Range, options?: {limit?: number, reverse?: boolean}) => Promise<any[]>} scan values in the order of their keys
 * @property {(key: string, value: unknown) => void} put a value is what structuredClone copies; a Blob is only ever a whole value
 * @property {(key: string) => void} delete
 * @property {(range: Range) => void} deleteRange
 */

/**
 * The base of every store. A new kind of store implements transact and erase, and close if it holds something open.
 * It emits "change" with {keys, remote} after a write, and "close" when the data is gone or out of reach.
 */
export class Store extends EventTarget {
  /** @type {Map<string, Promise<unknown>>} */
  #locks = new Map();

  /**
   * Runs work alone. All of a write is durable when this resolves, and none of it if it rejects.
   * @template T @param {'read' | 'write'} _mode @param {(tx: Transaction) => Promise<T>} _work @returns {Promise<T>}
   */
  transact(_mode, _work) {
    throw new ShineError('NO_STORAGE', { message: 'this store lacks transact' });
  }

  /** Removes everything, and closes the store. @returns {Promise<void>} */
  erase() {
    throw new ShineError('NO_STORAGE', { message: 'this store lacks erase' });
  }

  async close() {}

  /**
   * What to put in place of a Blob, which get then gives back. A transaction cannot wait for a Blob to be read.
   * @param {Blob} blob
   * @returns {Promise<unknown>}
   */
  async storable(blob) {
    return blob;
  }

  /** Runs work while nobody else who uses the store holds this name. @template T @param {string} name @param {() => Promise<T>} work @returns {Promise<T>} */
  lock(name, work) {
    const result = (this.#locks.get(name) ?? Promise.resolve()).then(work);
    /** @type {Promise<unknown>} */
    const released = result.catch(() => {}).then(() => this.#locks.get(name) === released && this.#locks.delete(name));
    this.#locks.set(name, released);
    return result;
  }

  /** @template T @param {(tx: Transaction) => Promise<T>} work */
  read(work) {
    return this.transact('read', work);
  }

  /** @param {string} key */
  get(key) {
    return this.read((tx) => tx.get(key));
  }

  /** @template T @param {(tx: Transaction) => Promise<T>} work */
  async write(work) {
    /** @type {Set<string>} */
    const keys = new Set();
    const result = await this.transact('write', (tx) =>
      work({
        ...tx,
        put: (key, value) => keys.add(key) && tx.put(key, value),
        delete: (key) => keys.add(key) && tx.delete(key),
        deleteRange: (range) => keys.add(range[0]) && tx.deleteRange(range),
      }),
    );
    if (keys.size > 0) this.dispatchEvent(new CustomEvent('change', { detail: { keys: [...keys], remote: false } }));
    return result;
  }
}
