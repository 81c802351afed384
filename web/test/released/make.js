// Has the released chat, commit 8896500, write a browser database, and saves it with its server's export.
// The files that it made are committed and must not change. To repeat it:
//
//     SHINEDM_BIN=/path/to/the/released/binary node test/released/make.js

import { writeFileSync } from 'node:fs';
import { cast, launchBrowser } from '../browser/person.js';
import { Tap } from '../browser/wire.js';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';

/** Runs in the page. The session's key could not be saved otherwise. */
function makeKeysExtractable() {
  const generateKey = crypto.subtle.generateKey.bind(crypto.subtle);
  crypto.subtle.generateKey = (algorithm, _, usages) => generateKey(algorithm, true, usages);
}

/** Runs in the page. It gives the schema and every record, with what JSON cannot hold marked by a $ key. */
async function dump() {
  const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
  const base64 = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes)));
  async function encode(value) {
    if (value instanceof Uint8Array) return { $bytes: base64(value) };
    if (value instanceof Blob) return { $blob: base64(await value.arrayBuffer()) };
    if (value instanceof CryptoKey) return { $key: base64(await crypto.subtle.exportKey('pkcs8', value)) };
    if (Array.isArray(value)) return Promise.all(value.map(encode));
    if (value?.constructor !== Object) return value;
    return Object.fromEntries(await Promise.all(Object.entries(value).map(async ([name, field]) => [name, await encode(field)])));
  }
  const db = await result(indexedDB.open('shinedm'));
  const tables = [];
  for (const name of db.objectStoreNames) {
    const table = db.transaction(name).objectStore(name);
    const indexes = [...table.indexNames].map((index) => [index, table.index(index).keyPath]);
    const [keys, values] = await Promise.all([result(table.getAllKeys()), result(table.getAll())]);
    tables.push({ name, keyPath: table.keyPath, autoIncrement: table.autoIncrement, indexes, keys, values: await encode(values) });
  }
  return { version: db.version, tables };
}

const server = await startServer();
const browser = await launchBrowser();
const { visitor } = cast({ after() {} }, browser, server.url);
const tap = new Tap();
const alice = await visitor({ prepare: (context) => Promise.all([tap.prepare(context), context.addInitScript(makeKeysExtractable)]) });
const [bob, carol] = [await visitor(), await visitor()];
for (const [login, person] of Object.entries({ Alice: alice, bob, carol })) {
  await person.register(login);
  person.search = person.page.getByRole('searchbox');
}

const file = (name) => ({ name, mimeType: 'text/plain', buffer: Buffer.from(`the content of ${name}`) });
const shows = (person, text) => person.bubble(text).waitFor();
async function act(person, text, action) {
  await person.bubble(text).hover();
  await person.button(action, person.bubble(text)).click();
}
async function edit(person, text, newText) {
  await act(person, text, 'Edit');
  await person.send(newText);
  await shows(person, newText);
}
async function remove(person, text) {
  await act(person, text, 'Delete');
  await person.confirm('Delete message');
  await person.bubble(text).waitFor({ state: 'detached' });
}

await Promise.all([alice.openChat('bob'), bob.openChat('Alice'), carol.openChat('Alice')]);
await bob.send('cleared');
await shows(alice, 'cleared');
await bob.button('Clear history').click();
await bob.confirm('Clear history');
await alice.reads([]);
for (const [person, text, files] of [[alice, 'Привет'], [bob, 'with a file', [file('received.txt')]], [bob, 'a typo'], [bob, 'deleted'], [alice, 'to edit'], [alice, 'to delete']]) {
  await person.send(text, files);
  await person.hasMark(text, 'Read');
}
await edit(bob, 'a typo', 'corrected');
await remove(bob, 'deleted');
await alice.reads(['Привет', 'with a file', 'corrected', 'to edit', 'to delete']);
await carol.send('unread');
await eventually(() => tap.acks.some(({ messageKey }) => messageKey.startsWith('carol')), true);

await tap.cut();
await alice.sees('No connection');
await bob.send('waiting at the server');
await bob.hasMark('waiting', 'Sent');
await edit(alice, 'to edit', 'an unsent edit');
await remove(alice, 'to delete');
await alice.send('unsent', [file('unsent.txt')]);
await alice.sees('unsent.txt');
await eventually(() => alice.page.getByRole('img', { name: 'Sending' }).count(), 2);

const here = (name) => new URL(name, import.meta.url).pathname;
writeFileSync(here('browser.json'), `${JSON.stringify({ server: server.url, bob: bob.recovery, ...(await alice.page.evaluate(dump)) }, null, 1)}\n`);
await browser.close();
await server.stop();
await server.admin('export', here('server.jsonl'));
