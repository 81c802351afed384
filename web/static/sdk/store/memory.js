// A store that lasts as long as the program, for tests and one-off scripts.

import { ShineError } from '../errors.js';
import { Store } from './store.js';

/** @import { Range, Transaction } from './store.js' */

export class MemoryStore extends Store {
  /** @type {string[]} in order */
  #keys = [];
  /** @type {Map<string, unknown>} */
  #values = new Map();
  #erased = false;

  /** @template T @param {'read' | 'write'} mode @param {(tx: Transaction) => Promise<T>} work */
  transact(mode, work) {
    return this.lock('transaction', async () => {
      // Work that was under way must not leave a trace of an account that has signed out.
      if (this.#erased && mode === 'write') throw new ShineError('CANCELLED');
      /** @type {[string, unknown][]} */
      const undo = [];
      /** @param {string} key @param {unknown} [value] */
      const put = (key, value) => {
        undo.push([key, this.#values.get(key)]);
        this.#set(key, structuredClone(value));
      };
      /** @param {string} key */
      const get = (key) => structuredClone(this.#values.get(key));
      try {
        return await work({
          get: async (key) => get(key),
          scan: async (range, { limit, reverse } = {}) => this.#keysIn(range, limit, reverse).map(get),
          put,
          delete: (key) => put(key),
          deleteRange: (range) => this.#keysIn(range).forEach((key) => put(key)),
        });
      } catch (error) {
        for (const [key, value] of undo.reverse()) this.#set(key, value);
        throw error;
      }
    });
  }

  erase() {
    return this.lock('transaction', async () => {
      this.#erased = true;
      this.#keys = [];
      this.#values.clear();
      this.dispatchEvent(new Event('close'));
    });
  }

  /** @param {string} key @param {unknown} value undefined removes the key */
  #set(key, value) {
    if (value === undefined) {
      if (this.#values.delete(key)) this.#keys.splice(this.#indexOf(key), 1);
      return;
    }
    if (!this.#values.has(key)) this.#keys.splice(this.#indexOf(key), 0, key);
    this.#values.set(key, value);
  }

  /** @param {Range} range */
  #keysIn([from, before], limit = Infinity, reverse = false) {
    const [start, end] = [this.#indexOf(from), this.#indexOf(before)];
    return reverse ? this.#keys.slice(Math.max(start, end - limit), end).reverse() : this.#keys.slice(start, Math.min(end, start + limit));
  }

  /** Where the key is, or would go. @param {string} key */
  #indexOf(key) {
    let [low, high] = [0, this.#keys.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.#keys[middle] < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
