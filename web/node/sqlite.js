// A store in one SQLite file, for one process at a time.

import { closeSync, openSync, rmSync } from 'node:fs';
import { deserialize, serialize } from 'node:v8';
import Database from 'libsql';
import { ShineError } from '../static/sdk/errors.js';
import { Store } from '../static/sdk/store/store.js';

/** @import { Transaction } from '../static/sdk/store/store.js' */

/** Step n takes the file from version n - 1 to version n. */
const STEPS = [
  'CREATE TABLE records (key TEXT PRIMARY KEY, is_file INTEGER NOT NULL, value BLOB NOT NULL)',
  '-- Version 2 has the same table. Client.open upgrades its records, which older code would misread.',
];

// A journal that is truncated, and secure_delete, leave nothing of a deleted message in the files.
const SETTINGS = 'PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA busy_timeout = 0';

/** @param {any} error */
function explained(error) {
  if (!String(error?.code).startsWith('SQLITE_')) return error;
  const code = { SQLITE_FULL: 'DEVICE_FULL', SQLITE_BUSY: 'STORE_IN_USE' }[String(error.code)] ?? 'NO_STORAGE';
  return new ShineError(code, { message: error.message, cause: error });
}

/** @param {any} row */
const valueOf = ({ is_file: isFile, value }) => (isFile ? new Blob([value]) : deserialize(Buffer.from(value)));

export class SqliteStore extends Store {
  #path;
  #db;
  #guard;
  #isOpen = true;
  /** @type {Map<string, Database.Statement<unknown[]>>} */
  #statements = new Map();

  /** Opens the file, or creates it for its owner alone. It holds the account's key. @param {string} path */
  constructor(path) {
    super();
    this.#path = path;
    closeSync(openSync(path, 'a', 0o600));
    // An open transaction on a second file is a lock that the system releases when the process dies.
    this.#guard = new Database(`${path}-lock`);
    this.#db = new Database(path);
    try {
      this.#guard.exec('PRAGMA journal_mode = OFF; PRAGMA busy_timeout = 0; BEGIN EXCLUSIVE');
      this.#db.exec(SETTINGS);
      const version = /** @type {any} */ (this.#db.prepare('PRAGMA user_version').get()).user_version;
      if (version > STEPS.length) throw new ShineError('NEWER_DATA', { message: `a newer version of this package wrote ${path}` });
      if (version < STEPS.length) this.#db.exec(['BEGIN', ...STEPS.slice(version), `PRAGMA user_version = ${STEPS.length}`, 'COMMIT'].join(';\n'));
    } catch (error) {
      this.#release();
      throw explained(error);
    }
  }

  /** @param {string} sql */
  #statement(sql) {
    const statement = this.#statements.get(sql) ?? this.#db.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }

  /** @template T @param {'read' | 'write'} _mode @param {(tx: Transaction) => Promise<T>} work */
  transact(_mode, work) {
    return this.lock('transaction', async () => {
      if (!this.#isOpen) throw new ShineError('CLOSED');
      // A Blob is read asynchronously, so each operation waits for the ones before it.
      /** @type {Promise<any>} */
      let last = Promise.resolve();
      /** @param {() => unknown} step */
      const inTurn = (step) => {
        last = last.then(step);
        last.catch(() => {});
        return last;
      };
      /** @param {string} key @param {unknown} value */
      const put = async (key, value) => {
        const bytes = value instanceof Blob ? Buffer.from(await value.arrayBuffer()) : serialize(value);
        this.#statement('INSERT OR REPLACE INTO records VALUES (?, ?, ?)').run([key, Number(value instanceof Blob), bytes]);
      };
      try {
        this.#db.exec('BEGIN');
        const result = await work({
          get: (key) => inTurn(() => this.#statement('SELECT is_file, value FROM records WHERE key = ?').all([key]).map(valueOf)[0]),
          scan: (range, { limit = -1, reverse } = {}) =>
            inTurn(() => this.#statement(`SELECT is_file, value FROM records WHERE key >= ? AND key < ? ORDER BY key ${reverse ? 'DESC' : 'ASC'} LIMIT ?`).all([...range, limit]).map(valueOf)),
          put: (key, value) => {
            const copy = value instanceof Blob ? value : structuredClone(value);
            inTurn(() => put(key, copy));
          },
          delete: (key) => inTurn(() => this.#statement('DELETE FROM records WHERE key = ?').run([key])),
          deleteRange: (range) => inTurn(() => this.#statement('DELETE FROM records WHERE key >= ? AND key < ?').run(range)),
        });
        await last;
        this.#db.exec('COMMIT');
        return result;
      } catch (error) {
        await last.catch(() => {});
        if (this.#db.inTransaction) this.#db.exec('ROLLBACK');
        throw explained(error);
      }
    });
  }

  async erase() {
    await this.transact('write', async (tx) => tx.deleteRange(['', '\x7f']));
    await this.close();
    for (const suffix of ['', '-journal', '-lock']) rmSync(this.#path + suffix, { force: true });
    this.dispatchEvent(new Event('close'));
  }

  close() {
    return this.lock('transaction', async () => void (this.#isOpen && this.#release()));
  }

  #release() {
    this.#isOpen = false;
    this.#statements.clear();
    this.#db.close();
    if (this.#guard.inTransaction) this.#guard.exec('ROLLBACK');
    this.#guard.close();
  }
}
