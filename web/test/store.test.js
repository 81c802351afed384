import assert from 'node:assert/strict';
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import Database from 'libsql';
import { MemoryStore, SqliteStore } from 'shinedm';
import { scratch } from './servers.js';

const newPath = () => join(scratch(), 'store.db');

for (const [name, open] of Object.entries({ memory: () => new MemoryStore(), SQLite: () => new SqliteStore(newPath()) })) {
  test(`${name}: ordered ranges, files, and all or nothing`, async () => {
    const store = open();
    await store.write(async (tx) => {
      for (const key of ['b', 'a/2', 'a/1', 'a/3']) tx.put(key, { key, bytes: Uint8Array.of(1) });
      tx.put('file', new Blob(['content']));
    });
    const keys = (options) => store.read(async (tx) => (await tx.scan(['a/', 'b'], options)).map(({ key }) => key));
    assert.deepEqual(await keys(), ['a/1', 'a/2', 'a/3']);
    assert.deepEqual(await keys({ limit: 2, reverse: true }), ['a/3', 'a/2']);
    assert.deepEqual((await store.get('b')).bytes, Uint8Array.of(1));
    assert.equal(await (await store.get('file')).text(), 'content');

    const failing = store.write(async (tx) => {
      tx.deleteRange(['a/', 'a/3']);
      assert.equal(await tx.get('a/1'), undefined);
      throw new Error('halfway');
    });
    await assert.rejects(failing, /halfway/);
    assert.deepEqual(await keys(), ['a/1', 'a/2', 'a/3']);
    await store.close();
  });
}

test('a SQLite store is private, has one user at a time, refuses newer data, and erases its files', async () => {
  const path = newPath();
  const store = new SqliteStore(path);
  assert.equal(statSync(path).mode & 0o077, 0);
  assert.throws(() => new SqliteStore(path), { code: 'STORE_IN_USE' });
  await store.erase();
  assert.equal(existsSync(path), false);

  new Database(path).exec('PRAGMA user_version = 99');
  assert.throws(() => new SqliteStore(path), { code: 'NEWER_DATA' });
});
