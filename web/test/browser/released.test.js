// The browser database that each release wrote opens whole.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { clients, messages, reads } from '../clients.js';
import { ADDRESSES, fixturePath, holdsTheStory, inPage, loadJson, serveExport } from '../released/story.js';
import { scratch, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { Tap } from './wire.js';

const browser = await launchBrowser();
after(() => browser.close());

const fixture = (name) => readFileSync(fixturePath('8896500', name), 'utf8');
const saved = JSON.parse(fixture('browser.json'));

/** Runs in the page. */
async function writeDatabase({ version, tables }) {
  const bytes = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  async function decode(value) {
    if (value?.$bytes) return bytes(value.$bytes);
    if (value?.$blob) return new Blob([bytes(value.$blob)]);
    if (value?.$key) return crypto.subtle.importKey('pkcs8', bytes(value.$key), 'Ed25519', false, ['sign']);
    if (Array.isArray(value)) return Promise.all(value.map(decode));
    if (value?.constructor !== Object) return value;
    return Object.fromEntries(await Promise.all(Object.entries(value).map(async ([name, field]) => [name, await decode(field)])));
  }
  const decoded = await decode(tables);
  const request = indexedDB.open('shinedm', version);
  request.onupgradeneeded = () => {
    for (const { name, keyPath, autoIncrement, indexes, keys, values } of decoded) {
      const table = request.result.createObjectStore(name, { keyPath, autoIncrement });
      for (const index of indexes) table.createIndex(...index);
      values.forEach((value, i) => table.put(value, keyPath ? undefined : keys[i]));
    }
  };
  await new Promise((resolve) => (request.onsuccess = resolve));
  request.result.close();
}

/** A server with the released one's data, under its own address. */
async function importedServer(t) {
  const server = await startServer();
  t.after(() => server.stop());
  await server.stop();
  const file = join(scratch(), 'export.jsonl');
  const lines = fixture('server.jsonl').replaceAll(new URL(saved.server).host, server.host).replace(/^{"end".*\n/m, '');
  writeFileSync(file, `${lines}${JSON.stringify({ end: { sha256: createHash('sha256').update(lines).digest('hex') } })}\n`);
  await server.admin('import', file);
  await server.startAgain();
  return server;
}

test("the first release's database opens whole with no server, and then sends what waited and fetches its blocks", async (t) => {
  const server = await importedServer(t);
  const tap = new Tap();
  await tap.cut();
  const alice = await cast(t, browser, server.url).visitor({ path: '/app.webmanifest', prepare: tap.prepare });
  await alice.page.evaluate(writeDatabase, saved);
  await alice.page.evaluate(() => sessionStorage.setItem('shinedm.draft.bob', 'a draft'));
  await alice.page.goto('/#bob');

  const texts = ['Привет', 'with a file', 'corrected', 'an unsent edit', 'unsent'];
  await alice.reads(texts);
  await Promise.all([alice.sees('History cleared'), alice.hasMark('Привет', 'Read'), alice.hasMark('an unsent edit', 'Sending'), alice.sees('The deletion will reach bob')]);
  assert.match(await alice.bubble('corrected').textContent(), /edited/);
  await eventually(() => alice.input.inputValue(), 'a draft');
  assert.deepEqual((await alice.client('chats')).map(({ login, unread, request }) => [login, unread, request]), [['bob', 0, false], ['carol', 1, true]]);
  assert.equal((await alice.stored('tombstone/')).length, 2);
  assert.equal((await alice.stored('contact/')).length, 2);
  assert.equal((await alice.download('unsent.txt')).content.toString(), 'the content of unsent.txt');

  tap.restore();
  texts.splice(4, 0, 'waiting at the server');
  await alice.reads(texts);
  assert.equal((await alice.download('received.txt')).content.toString(), 'the content of received.txt');
  const bob = await clients(t, server).device({ account: { recovery: saved.bob } }, { server: server.url });
  await reads(bob, 'alice', texts);
  assert.equal(await (await bob.download((await messages(bob, 'alice')).at(-1).files[0])).text(), 'the content of unsent.txt');

  const kept = async () => (await Promise.all(['block/', 'tombstone/', 'boundary/'].map((prefix) => alice.stored(prefix)))).flat();
  await eventually(async () => (await kept()).filter(({ blob }) => !blob), []);
  await alice.page.reload();
  await alice.online();
  await alice.client('sync');
  assert.deepEqual(['CreateAuthSession', 'ResendHistory'].map((op) => tap.sent.filter((frame) => frame.op === op).length), [0, 1]);
});

test("the second release's database opens whole with no server, and then sends what waited", async (t) => {
  const server = await serveExport(t, ADDRESSES.browser, fixturePath('94f25f2', 'server.jsonl'));
  const database = loadJson('94f25f2', 'browser.json');
  const tap = new Tap();
  await tap.cut();
  const alice = await cast(t, browser, server.url).visitor({ path: '/app.webmanifest', prepare: tap.prepare });
  await alice.page.evaluate(writeDatabase, database);
  await alice.page.goto('/');
  await alice.sees('No connection');
  await holdsTheStory(t, inPage(alice), database, async () => {
    tap.restore();
    await alice.client('wake');
  });
  await alice.page.goto('/#bob');
  assert.equal((await alice.download('received.txt')).content.toString(), 'the content of received.txt');
  assert.equal(tap.sent.filter(({ op }) => op === 'CreateAuthSession').length, 0);
});

test('data that a newer chat wrote is refused, and left alone', async (t) => {
  const server = await startServer();
  t.after(() => server.stop());
  const guest = await cast(t, browser, server.url).visitor({ path: '/app.webmanifest' });
  await guest.page.evaluate(writeDatabase, { version: 99, tables: [] });
  await guest.page.goto('/');
  await guest.sees('A newer version of the chat');
  assert.deepEqual(await guest.page.evaluate(() => indexedDB.databases()), [{ name: 'shinedm', version: 99 }]);
});
