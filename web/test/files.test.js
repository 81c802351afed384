// What a device keeps of files, and what a message says about them.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { MAX_PLAINTEXT, MemoryStore, previewPixels } from 'shinedm';
import { platform } from '../static/sdk/link/platform.js';
import { encodePreview } from '../static/sdk/protocol/about.js';
import { clients, everything, messages, reads, say, settle } from './clients.js';
import { backUp, running, startGroup, startServer } from './servers.js';
import { eventually } from './waiting.js';

let server;
before(async () => (server = await startServer('--rate-limit', '0')));
after(() => server.stop());

const withFile = (content) => ({ files: [new File([content], 'a.txt')] });
const contentOf = async (client, { id }) => (await client.download((await client.message(id)).files[0])).text();
const blobsIn = async (store) => (await everything(store)).filter((value) => value instanceof Blob);
const counts = (client, count) => eventually(async () => (await client.keptFiles()).count, count);

test('a file that was sent or seen opens with no network, is stored encrypted, and goes with its message', async (t) => {
  const stores = [new MemoryStore(), new MemoryStore()];
  const [alice, bob] = await clients(t, server).friends({ store: stores[0] }, { store: stores[1] });
  const texts = ['deleted', 'dropped', 'cleared'];
  const sent = [];
  for (const text of texts) sent.push(await say(alice, bob.login, text, withFile(`${text} content`)));
  await reads(bob, alice.login, texts);
  for (const message of sent) await contentOf(bob, message);

  const offline = t.mock.method(globalThis, 'fetch', () => Promise.reject(new TypeError('no network')));
  for (const client of [alice, bob]) assert.equal(await contentOf(client, sent[0]), 'deleted content');
  offline.mock.restore();
  for (const blob of await blobsIn(stores[1])) assert.doesNotMatch(await blob.text(), /content/);
  assert.deepEqual(await bob.keptFiles(), { bytes: 3 * (15 + 16), count: 3, limitBytes: 256 * 2 ** 20 });

  const steps = [() => bob.delete(sent[0].id), () => alice.sendTextAlone(sent[1].id), () => alice.clear(bob.login)];
  for (const [i, step] of steps.entries()) {
    await step();
    for (const client of [alice, bob]) await counts(client, 2 - i);
  }
  for (const store of stores) assert.deepEqual(await blobsIn(store), []);
});

test('the files that were used longest ago make room, and emptying spares a draft', async (t) => {
  const store = new MemoryStore();
  const [alice, bob] = await clients(t, server).friends({ store });
  await assert.rejects(alice.setKeptFilesLimit(-1), { code: 'BAD_LIMIT' });
  await alice.setKeptFilesLimit(2500);
  const sent = [];
  for (const content of ['a'.repeat(1000), 'b'.repeat(1000), 'c'.repeat(1000), 'd'.repeat(3000)]) {
    const startMs = Date.now();
    await eventually(() => Date.now() > startMs, true);
    sent.push(await say(alice, bob.login, '', withFile(content)));
  }
  const fetches = t.mock.method(globalThis, 'fetch');
  for (const [i, count] of [[1, 0], [2, 0], [3, 1], [0, 2]]) {
    await contentOf(alice, sent[i]);
    assert.equal(fetches.mock.callCount(), count);
  }
  assert.deepEqual(await alice.keptFiles(), { bytes: 2032, count: 2, limitBytes: 2500 });

  await alice.attach(bob.login, withFile('a draft').files);
  await alice.emptyKeptFiles();
  assert.deepEqual(await alice.keptFiles(), { bytes: 0, count: 0, limitBytes: 2500 });
  assert.deepEqual(await Promise.all((await blobsIn(store)).map((blob) => blob.text())), ['a draft']);
});

test('a kept file that is damaged is fetched again', async (t) => {
  const store = new MemoryStore();
  const [alice, bob] = await clients(t, server).friends({ store });
  const message = await say(alice, bob.login, '', withFile('content'));
  await store.write(async (tx) => tx.put(`file/${message.files[0].id}`, new Blob(['damaged'])));
  assert.equal(await contentOf(alice, message), 'content');
  await counts(alice, 1);
});

test('a move from a dead server takes the kept files along', async (t) => {
  const [directory, old, fresh] = await running(t, startGroup());
  const { friends, device } = clients(t, old);
  const [alice, bob] = await friends();
  const sent = [await say(alice, bob.login, 'sent', withFile('sent')), await say(bob, alice.login, 'seen', withFile('seen'))];
  await reads(alice, bob.login, ['sent', 'seen']);
  await contentOf(alice, sent[1]);
  await old.stop();
  const { done, left } = await alice.account.setAccessServers([fresh.url]);
  assert.deepEqual([done, left], [true, []]);
  const tablet = await device(alice, { server: directory.url });
  await reads(tablet, bob.login, ['sent', 'seen']);
  for (const message of sent) assert.equal(await contentOf(tablet, message), message.text);
});

test('a server that is put back from a backup gets a lost file again', async (t) => {
  const [own] = await running(t, Promise.all([startServer()]));
  const { friends, device } = clients(t, own);
  const [alice, bob] = await friends();
  await bob.close();
  const backup = await backUp(own);
  const message = await say(alice, bob.login, 'a caption', withFile('content'));
  await own.putBack(backup);
  await settle(alice);
  const reader = await device(bob);
  await reads(reader, alice.login, ['a caption']);
  assert.equal(await contentOf(reader, message), 'content');
});

test('a device that has a file adds it to a message that another restored without it', async (t) => {
  const [own] = await running(t, Promise.all([startServer()]));
  const { friends, device, reopen } = clients(t, own);
  const [alice, bob] = await friends();
  const phone = await device(bob);
  await phone.sync();
  const backup = await backUp(own);
  const message = await say(alice, bob.login, 'a caption', withFile('content'));
  await reads(phone, alice.login, ['a caption']);
  await reads(bob, alice.login, ['a caption']);
  assert.equal(await contentOf(phone, message), 'content');
  await Promise.all([alice.close(), phone.close()]);
  await own.putBack(backup);

  const { left } = await bob.reconcile();
  assert.deepEqual(left.map(({ id, textKept }) => [id, textKept]), [[message.id, true]]);
  const reader = await device(bob);
  await reads(reader, alice.login, ['a caption']);
  await assert.rejects(contentOf(reader, message), { code: 'FILE_NOT_FOUND' });
  await settle(await reopen(phone));
  assert.equal(await contentOf(reader, message), 'content');
});

test("a file's shape, preview and length arrive, outlast an edit, and give way to a long text", async (t) => {
  const [alice, bob] = await clients(t, server).friends();
  const pixels = { width: 2, height: 1, data: Uint8ClampedArray.of(1, 2, 3, 255, 4, 5, 6, 255) };
  t.mock.method(platform, 'measurePicture', async () => ({ width: 600, height: 300, preview: encodePreview(pixels) }));
  const photo = new File(['a picture'], 'a.gif', { type: 'image/gif' });
  const voice = { file: new File(['a sound'], 'a.ogg', { type: 'audio/ogg' }), durationMs: 5200.4 };
  const { id } = await say(alice, bob.login, 'look', { files: [photo, voice] });
  const shown = async () => (await bob.message(id)).files.map((file) => [file.width, file.durationMs, previewPixels(file)]);

  await alice.edit(id, 'look here');
  await reads(bob, alice.login, ['look here']);
  assert.deepEqual(await shown(), [[600, undefined, pixels], [undefined, 5200, undefined]]);
  const long = 'x'.repeat(MAX_PLAINTEXT - 500);
  await alice.edit(id, long);
  await reads(bob, alice.login, [long]);
  assert.deepEqual(await shown(), [[undefined, undefined, undefined], [undefined, undefined, undefined]]);
});

test('a message that is taken back stops its upload, and returns to the draft whole', async (t) => {
  const [alice, bob] = await clients(t, server).friends();
  const original = await say(alice, bob.login, 'the original');
  await assert.rejects(alice.takeBack(original.id), { code: 'ALREADY_SENT' });
  let upload;
  const stuck = t.mock.method(platform, 'upload', (_target, _body, signal) => {
    upload = signal;
    return new Promise((_, reject) => signal.addEventListener('abort', reject));
  });
  const files = ['one', 'two'].map((name) => new File([name], name));
  const { id } = await alice.send(bob.login, 'a caption', { files, replyTo: original.id });
  await alice.saveDraft(bob.login, { text: 'typed since' });
  await eventually(() => upload?.aborted, false);
  await alice.takeBack(id);
  await eventually(() => upload.aborted, true);
  stuck.mock.restore();

  const draft = await alice.draft(bob.login);
  assert.deepEqual([draft.text, draft.replyTo], ['a caption\ntyped since', original.id]);
  assert.equal(await (await alice.download(draft.files[0])).text(), 'one');
  await alice.detach(bob.login, draft.files[0].id);
  await alice.sendDraft(bob.login, draft);
  await reads(bob, alice.login, ['the original', draft.text]);
  assert.equal(await contentOf(bob, (await messages(bob, alice.login))[1]), 'two');
});
