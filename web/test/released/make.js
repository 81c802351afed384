// Writes this commit's Node store and browser database, each with its server's export. Run it at the commit of
// a release. The files that it makes are committed, and never change.
//
//     node test/released/make.js COMMIT

import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, SqliteStore } from 'shinedm';
import { cast, launchBrowser } from '../browser/person.js';
import { Tap } from '../browser/wire.js';
import { clients, reads, say } from '../clients.js';
import { scratch } from '../servers.js';
import { eventually } from '../waiting.js';
import { ADDRESSES, BEFORE_THE_MOVE, asCalls, describe, fileNamed, fixturePath, inPage, serveAt } from './story.js';

const release = process.argv[2];
const saveJson = (name, value) => writeFileSync(fixturePath(release, name), `${JSON.stringify(value, null, 1)}\n`);
const cleanUps = [];
const t = { after: (cleanUp) => cleanUps.push(cleanUp) };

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

async function replaceKey(client) {
  await client.account.prepareNewKey();
  await client.account.replaceKey();
}

/** What Alice does with a connection. story.js lists what it leaves. */
async function chat(alice, server) {
  const { user, device } = clients(t, server);
  const [bob, carol, frank, gina] = await Promise.all(['bob', 'carol', 'frank', 'gina'].map((login) => user('', { login })));
  const settle = async () => {
    await Promise.all([alice('flush'), bob.flush()]);
    await Promise.all([alice('sync'), bob.sync()]);
  };
  const aliceSays = async (text, options) => alice('sent', await alice('send', 'bob', text, options));
  await say(bob, 'alice', 'cleared');
  await settle();
  await bob.clear('alice');
  await settle();
  const greeting = await aliceSays('Привет');
  await settle();
  await bob.markRead('alice');
  await bob.react(greeting.id, '👍');
  await say(bob, 'alice', 'with a file', { files: [fileNamed('received.txt')], replyTo: greeting.id });
  await bob.edit((await say(bob, 'alice', 'a typo')).id, 'corrected');
  await bob.delete((await say(bob, 'alice', 'deleted')).id);
  for (const stranger of [carol, frank, gina]) await say(stranger, 'alice', `from ${stranger.login}`);
  await settle();
  await alice('markRead', 'bob');
  await alice('accept', 'gina');
  await alice('setMuted', 'gina', true);
  await alice('setBlocked', 'frank', true);
  await settle();

  await Promise.all([replaceKey(bob), replaceKey(gina)]);
  await alice('trust', 'bob', (await alice('contact', 'bob')).changedKey);
  await alice('contact', 'gina');
  const recovery = await alice('account.prepareNewKey');
  await alice('account.replaceKey');
  await bob.sync();
  await bob.trust('alice', (await bob.contact('alice')).changedKey);
  const written = [await aliceSays('to edit'), await aliceSays('to delete')];
  await (await device({ account: { recovery } })).sync();
  await alice('account.revoke', (await alice('account.devices'))[1].id);
  await settle();
  return { bob, written };
}

async function writeOffline(alice, { written }) {
  await alice('edit', written[0].id, 'an unsent edit');
  await alice('delete', written[1].id);
  await alice('saveDraft', 'carol', { text: 'a draft' });
}

async function exportServer(server, name) {
  await Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp()));
  await server.admin('export', fixturePath(release, name));
}

/** Mia's move stops after its first batch, which has only her deletion. */
async function startToMove(server, bob) {
  const member = await serveAt(ADDRESSES.member, `--directory=${server.url}`);
  const path = join(scratch(), 'store.db');
  const mia = await Client.register(new SqliteStore(path), { server: server.url, login: 'mia' });
  await say(mia, 'bob', BEFORE_THE_MOVE[0], { files: [fileNamed('moved.txt')] });
  await mia.delete((await say(mia, 'bob', 'deleted')).id);
  await say(bob, 'mia', BEFORE_THE_MOVE[1]);
  await mia.flush();
  await reads(mia, 'bob', BEFORE_THE_MOVE);
  const stop = () => {
    throw new Error('cut off');
  };
  await mia.account.setAccessServers([member.url], stop).catch(() => {});
  await mia.close();
  await member.stop();
  copyFileSync(path, fixturePath(release, 'node-moving.db'));
}

async function writeNodeStore() {
  const server = await serveAt(ADDRESSES.node);
  const path = join(scratch(), 'store.db');
  const online = await Client.register(new SqliteStore(path), { server: server.url, login: 'Alice' });
  const story = await chat(asCalls(online), server);
  await startToMove(server, story.bob);
  await online.close();

  const offline = await Client.open(new SqliteStore(path));
  await say(story.bob, 'alice', 'waiting at the server');
  await server.stop();
  await writeOffline(asCalls(offline), story);
  await offline.send('bob', 'unsent', { files: [fileNamed('unsent.txt')] });
  saveJson('node.json', { bob: story.bob.account.recovery, shown: await describe(asCalls(offline)) });
  await offline.close();
  copyFileSync(path, fixturePath(release, 'node.db'));
  await exportServer(server, 'node-server.jsonl');
}

async function writeBrowserDatabase() {
  const [server, browser, tap] = [await serveAt(ADDRESSES.browser), await launchBrowser(), new Tap()];
  const prepare = (context) => Promise.all([tap.prepare(context), context.addInitScript(makeKeysExtractable)]);
  const alice = await cast(t, browser, server.url).visitor({ prepare });
  await alice.register('Alice');
  const story = await chat(inPage(alice), server);

  await tap.cut();
  await alice.sees('No connection');
  await say(story.bob, 'alice', 'waiting at the server');
  await writeOffline(inPage(alice), story);
  await alice.page.goto('/#bob');
  await alice.send('unsent', [{ name: 'unsent.txt', mimeType: 'text/plain', buffer: Buffer.from(await fileNamed('unsent.txt').text()) }]);
  await eventually(() => alice.page.getByRole('img', { name: 'Sending' }).count(), 2);
  const shown = await describe(inPage(alice));
  saveJson('browser.json', { bob: story.bob.account.recovery, shown, ...(await alice.page.evaluate(dump)) });
  await server.stop();
  await exportServer(server, 'server.jsonl');
  await browser.close();
}

mkdirSync(fixturePath(release, ''));
await writeNodeStore();
await writeBrowserDatabase();
