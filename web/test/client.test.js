// The SDK against `shinedm serve`: messages, and catching up.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { Client, MAX_PLAINTEXT, MemoryStore, SqliteStore } from 'shinedm';
import { clients, everything, messages, reads, say, tap } from './clients.js';
import { scratch, startServer } from './servers.js';
import { eventually, slow } from './waiting.js';

const server = await startServer('--max-file-size', '1MiB');
after(() => server.stop());

const bytesOf = async (blob) => Buffer.from(await blob.arrayBuffer());

async function found(client, query, options) {
  const texts = [];
  for await (const { text } of client.search(query, options)) texts.push(text);
  return texts;
}

test('send, reply, react, edit, read, delete and clear', async (t) => {
  const store = new MemoryStore();
  const [alice, bob] = await clients(t, server).friends({}, { store });
  const question = await say(alice, bob.login.toUpperCase(), 'question');
  await reads(bob, alice.login, ['question']);
  const answer = await say(bob, alice.login, 'answer', { replyTo: question.id });
  await reads(alice, bob.login, ['question', 'answer']);
  assert.equal((await alice.message(answer.id)).quoted.text, 'question');

  for (const emoji of ['👍', '🎉']) await bob.react(question.id, emoji);
  await eventually(async () => (await alice.message(question.id)).reactions, [{ login: bob.login, mine: false, emoji: '🎉' }]);
  await bob.react(question.id, '');
  await eventually(async () => (await alice.message(question.id)).reactions, []);

  await alice.edit(question.id, 'a secret');
  await reads(bob, alice.login, ['a secret', 'answer']);
  assert.equal((await bob.chat(alice.login)).unread, 1);
  await bob.markRead(alice.login);
  await eventually(async () => (await alice.message(question.id)).status, 'read');

  await alice.delete(question.id);
  await reads(bob, alice.login, ['answer']);
  assert.doesNotMatch(JSON.stringify(await everything(store)), /secret/);
  await bob.clear(alice.login);
  await reads(alice, bob.login, []);
});

test('files go up with progress and come back whole; what cannot be sent is refused', async (t) => {
  const store = new MemoryStore();
  const [alice, bob] = await clients(t, server).friends({ store });
  const content = randomBytes(300_000);
  const fractions = [];
  alice.addEventListener('progress', ({ detail }) => fractions.push(detail.fraction));
  await say(alice, bob.login, 'a file', { files: [new File([content], 'отчёт.bin')] });
  await reads(bob, alice.login, ['a file']);
  const [file] = (await messages(bob, alice.login))[0].files;
  assert.deepEqual([file.name, await bytesOf(await bob.download(file))], ['отчёт.bin', content]);
  assert.ok(fractions.includes(1));
  await alice.emptyKeptFiles();
  assert.ok(!(await everything(store)).some((value) => value instanceof Blob));

  await assert.rejects(alice.send(bob.login, ' '), { code: 'EMPTY_MESSAGE' });
  await assert.rejects(alice.send(bob.login, 'x'.repeat(MAX_PLAINTEXT + 1)), { code: 'TEXT_TOO_LONG' });
  await assert.rejects(alice.send('two words', 'x'), { code: 'BAD_LOGIN' });
  await assert.rejects(alice.send(bob.login, '', { files: [new File([Buffer.alloc(1 << 20)], 'large')] }), { code: 'FILE_TOO_LARGE' });
  await assert.rejects(say(alice, 'nobody', 'x'), { code: 'USER_NOT_FOUND' });
  await say(alice, bob.login, 'x'.repeat(MAX_PLAINTEXT));
});

test('short texts have one length and arrive as typed, and a photo goes clean unless its original is asked for', async (t) => {
  const wire = tap(t);
  const [alice, bob] = await clients(t, server).friends();
  const texts = ['no', 'yes, of course\t  '];
  for (const text of texts) await say(alice, bob.login, text);
  await reads(bob, alice.login, texts);
  const arrived = wire.received.filter(({ payload }) => payload.messageType === 1);
  assert.equal(new Set(arrived.map(({ payload }) => payload.blobB64.length)).size, 1);
  await assert.rejects(alice.send(bob.login, `${'x'.repeat(MAX_PLAINTEXT - 1)}\t`), { code: 'TEXT_TOO_LONG' });

  const { cases } = JSON.parse(readFileSync(new URL('../../testdata/vectors/photos.json', import.meta.url)));
  const photo = cases.find(({ file, clean }) => clean && clean !== file);
  const asFiles = ({ file }) => [new File([Buffer.from(file, 'base64')], 'a.jpg')];
  for (const originals of [false, true]) {
    const { files } = await say(alice, bob.login, '', { files: asFiles(photo), originals });
    assert.equal((await bytesOf(await bob.download(files[0]))).toString('base64'), originals ? photo.file : photo.clean);
  }
  const problems = await alice.attach(bob.login, asFiles(cases.find(({ refused }) => refused)));
  assert.deepEqual(problems.map(({ code }) => code), ['BAD_PHOTO']);
});

test('a draft keeps its good files, and is sent once', async (t) => {
  const [alice, bob] = await clients(t, server).friends();
  const problems = await alice.attach(bob.login, [new File(['1'], 'good'), new File([], 'empty'), new File([Buffer.alloc(1 << 20)], 'large')]);
  assert.deepEqual(problems.map(({ code, details }) => [code, details.name]), [['FILE_EMPTY', 'empty'], ['FILE_TOO_LARGE', 'large']]);
  await Promise.all([alice.sendDraft(bob.login, { text: '' }), alice.sendDraft(bob.login, { text: '' })]);
  for (let i = 0; i < 2; i++) await alice.sendDraft(bob.login, { text: 'repeated after a reload', token: 'a' });
  await alice.flush();
  await bob.sync();
  assert.deepEqual((await messages(alice, bob.login)).map(({ files }) => files.map(({ name }) => name)), [['good'], []]);
});

test('pages, the first unread message, and search in any case and script', async (t) => {
  const [alice, bob] = await clients(t, server).friends();
  const texts = ['Straße', 'ПРИВЕТ, Ёжик', ...Array.from({ length: 8 }, (_, i) => `number ${i}`)];
  for (const text of texts) await alice.send(bob.login, text);
  await reads(bob, alice.login, texts);
  const ids = (await messages(bob, alice.login)).map(({ id }) => id);
  const page = async (options) => {
    const { messages, hasEarlier, hasLater } = await bob.history(alice.login, { limit: 4, ...options });
    return [hasEarlier, messages.map(({ id }) => ids.indexOf(id)), hasLater];
  };
  assert.deepEqual(await page({}), [true, [6, 7, 8, 9], false]);
  assert.deepEqual(await page({ before: ids[3] }), [false, [0, 1, 2], true]);
  assert.deepEqual(await page({ after: ids[3] }), [true, [4, 5, 6, 7], true]);
  assert.deepEqual(await page({ around: ids[4] }), [true, [3, 4, 5, 6], true]);
  await bob.markRead(alice.login, ids.slice(0, 3));
  assert.equal(await bob.firstUnread(alice.login), ids[3]);
  assert.deepEqual(await found(bob, 'STRASSE'), ['Straße']);
  assert.deepEqual(await found(bob, 'ёжик привет', { user: alice.login }), ['ПРИВЕТ, Ёжик']);
  await bob.delete(ids[1]);
  assert.deepEqual(await found(bob, 'ёжик'), []);
});

test('reading 520 messages takes two notes, and every device agrees', slow, async (t) => {
  const wire = tap(t);
  const { friends, device } = clients(t, server);
  const [alice, bob] = await friends();
  for (let i = 0; i < 520; i++) await alice.send(bob.login, `number ${i}`);
  await alice.flush();
  await eventually(async () => (await bob.chat(alice.login)).unread, 520);
  const own = wire.received.filter(({ payload }) => payload.messageType === 2);
  assert.deepEqual(own, [], 'the sender gets no echo');

  await bob.markRead(alice.login);
  await eventually(async () => (await messages(alice, bob.login)).every(({ read }) => read), true);
  assert.equal(wire.received.filter(({ payload }) => payload.messageType === 3 && payload.fromLogin === bob.login && payload.toLogin === alice.login).length, 2);

  wire.received.length = 0;
  const phone = await device(bob, { newestFirst: true });
  await phone.sync();
  assert.equal((await phone.chat(alice.login)).unread, 0);
  assert.equal((await messages(phone, alice.login)).length, 520);
  assert.ok(phone.status.received > 520);
});

test('a first message is a request, which sends no receipt until any device accepts it', async (t) => {
  const { user, device } = clients(t, server);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob')]);
  const phone = await device(bob);
  const { id } = await say(alice, bob.login, 'hello, stranger');
  await eventually(async () => (await bob.chat(alice.login)).request && (await phone.chat(alice.login)).request, true);
  await bob.markRead(alice.login);
  await bob.flush();
  await alice.sync();
  assert.equal((await alice.message(id)).status, 'sent');
  await bob.accept(alice.login);
  await eventually(async () => (await phone.chat(alice.login)).request, false);
});

test('messages written offline around a clear keep their order', async (t) => {
  const { friends } = clients(t, server);
  const [first, bob] = await friends();
  const alice = await Client.signIn(new MemoryStore(), { recovery: first.account.recovery });
  t.after(() => alice.close());
  const one = await alice.send(bob.login, 'one');
  await alice.send(bob.login, 'two', { replyTo: one.id });
  await eventually(() => Date.now() > one.timeMs + 50, true);
  await bob.clear(alice.login);
  await bob.flush();
  await alice.send(bob.login, 'three');
  await alice.flush();
  await reads(bob, alice.login, ['one', 'two', 'three']);
  assert.equal((await messages(bob, alice.login))[1].quoted.text, 'one');
});

test('a store that is put back from a copy is put right, and a second run fetches nothing', async (t) => {
  const wire = tap(t);
  const path = join(scratch(), 'bob.db');
  const [alice, first] = await clients(t, server).friends({}, { store: new SqliteStore(path) });
  const doomed = await say(alice, first.login, 'deleted words');
  await reads(first, alice.login, ['deleted words']);
  await first.close();
  copyFileSync(path, `${path}.copy`);

  async function run(work) {
    const bob = await Client.open(new SqliteStore(path));
    await bob.sync();
    await work(bob).finally(() => bob.close());
  }
  await say(alice, first.login, 'new');
  await alice.delete(doomed.id);
  await alice.flush();
  await run((bob) => say(bob, alice.login, 'own'));
  await reads(alice, first.login, ['new', 'own']);
  assert.ok(!readFileSync(path).includes('deleted words'));
  wire.received.length = 0;
  await run(async () => assert.deepEqual(wire.received.filter(({ op }) => op === 'SignedMessageArrived'), []));

  copyFileSync(`${path}.copy`, path);
  await run(async (bob) => assert.deepEqual((await messages(bob, alice.login)).map(({ text }) => text), ['new', 'own']));
  assert.equal(wire.count('ResendHistory'), 1);
});

test("a gateway's throttle frame and a 429 are waited out on the same connection, and no ack is dropped", async (t) => {
  const wire = tap(t);
  const [alice, bob] = await clients(t, server).friends();
  const sockets = wire.sockets.length;
  const refusals = {
    SendMessagePair: [() => ({ message: 'Too Many Requests', connectionId: 'c', requestId: 'r' })],
    AckSessionDelivery: [(frame) => ({ ...frame, ok: false, status: 429, error: 'RATE_LIMITED', payload: { retryAfterMs: 50 } })],
  };
  wire.filter = (frame) => refusals[frame.op]?.pop()?.(frame) ?? frame;
  await say(alice, bob.login, 'once');
  await reads(bob, alice.login, ['once']);
  await bob.sync();
  assert.equal(wire.sent.filter(({ payload }) => payload.acks?.some((ack) => ack.messageKey.endsWith('|1'))).length, 2);
  assert.equal(wire.sockets.length, sockets);
});

test("a client whose clock is two minutes slow goes by the server's", async (t) => {
  const now = Date.now;
  t.mock.method(Date, 'now', () => now() - 120_000);
  const [alice, bob] = await clients(t, server).friends();
  const { timeMs } = await say(alice, bob.login, 'on time');
  assert.ok(timeMs > now() - 60_000);
});

test('listen gives an event again after a restart, unless the next was asked for', async (t) => {
  const path = join(scratch(), 'bot.db');
  const [alice, first] = await clients(t, server).friends({}, { store: new SqliteStore(path) });
  const events = first.listen();
  const coming = events.next();
  await first.sync();
  for (const text of ['one', 'two']) await say(alice, first.login, text);
  assert.equal((await coming).value.message.text, 'one');
  assert.equal((await events.next()).value.message.text, 'two');
  await first.close();
  const bot = clients(t, server).keep(await Client.open(new SqliteStore(path)));
  assert.equal((await bot.listen().next()).value.message.text, 'two');
});

test('an edit that is dated too far ahead says until when it waits, and holds up no other message', async (t) => {
  const wire = tap(t);
  const [alice, bob] = await clients(t, server).friends();
  const { id } = await say(alice, bob.login, 'early');
  await alice.flush();
  const refusals = [{ ok: false, status: 422, error: 'TIME_IN_FUTURE', payload: { retryAfterMs: 3 * 3600_000 } }];
  wire.filter = (frame) => (!frame.event && frame.payload.baseKey?.toLowerCase() === id ? { ...frame, ...refusals.pop() } : frame);
  await alice.edit(id, 'edited');
  await assert.rejects(alice.sent({ id }), ({ code, details }) => code === 'TIME_IN_FUTURE' && details.untilMs > Date.now());
  assert.equal((await say(alice, bob.login, 'later')).status, 'sent');
});

test('at a plain SHiNE server, messages and files go, and none of our ops is asked for', async (t) => {
  const wire = tap(t);
  wire.filter = (frame) => (frame.op === 'GetServerInfo' ? { ...frame, payload: { url: frame.payload.url } } : frame);
  const [alice, bob] = await clients(t, server).friends();
  await say(alice, bob.login, 'hello', { files: [new File(['content'], 'a.txt')] });
  await reads(bob, alice.login, ['hello']);
  assert.equal(await (await bob.download((await messages(bob, alice.login))[0].files[0])).text(), 'content');
  assert.equal((await alice.reconcile()).done, true);
  await assert.rejects(alice.setBlocked(bob.login, true), { code: 'PLAIN_SERVER' });
  const ours = ['RefreshUser', 'ListBlocked', 'ListUndelivered', 'RestoreHistory', 'ResendHistory'];
  assert.deepEqual(ours.filter(wire.count), []);
});

test('an unknown id, a path for a file and a text for an emoji are refused by name', async (t) => {
  const [alice, bob] = await clients(t, server).friends();
  const { id } = await say(alice, bob.login, 'kept');
  for (const unknown of ['5c1e09ab', `${id}0`]) await assert.rejects(alice.delete(unknown), { code: 'MESSAGE_GONE' });
  for (const file of ['report.pdf', Buffer.from('content')]) {
    await assert.rejects(alice.send(bob.login, 'a file', { files: [file] }), { code: 'NOT_A_FILE' });
  }
  for (const emoji of ['not one', '好'.repeat(22)]) await assert.rejects(alice.react(id, emoji), { code: 'BAD_EMOJI' });
  await alice.react(id, '👩🏽‍❤️‍💋‍👨🏿');
});

test('a reaction to an unsent message follows it past a clear, on every device', async (t) => {
  const { friends, reopen, device } = clients(t, server);
  const [first, bob] = await friends();
  await first.close();
  const alice = await reopen(first);
  const { id, timeMs } = await alice.send(bob.login, 'written offline');
  await alice.react(id, '👍');
  await eventually(() => bob.now() > timeMs + 1, true);
  await bob.clear(alice.login);
  await bob.flush();
  await alice.flush();
  for (const [reader, peer] of [[alice, bob], [bob, alice], [await device(alice), bob]]) {
    const shown = async () => (await messages(reader, peer.login)).map(({ text, reactions }) => [text, reactions[0]?.emoji]);
    await eventually(shown, [['written offline', '👍']]);
  }
});

test("a nickname in any script reaches the user's own devices, and nobody else", async (t) => {
  const { friends, device } = clients(t, server);
  const [alice, bob] = await friends();
  const phone = await device(alice);
  for (const text of ['x'.repeat(65), 'two\nlines', 'half \ud83d']) {
    await assert.rejects(alice.setNickname(bob.login, text), { code: 'BAD_NICKNAME' });
  }
  for (const text of ['ボブ 👨‍👩‍👧', '', '😀'.repeat(64), 'בוב']) {
    await alice.setNickname(bob.login.toUpperCase(), ` ${text} `);
    await eventually(async () => (await phone.chat(bob.login)).nickname, text);
  }
  await bob.sync();
  assert.equal((await bob.chat(alice.login)).nickname, '');
});

test('a backlog that comes out of order, as from AWS, gives its events in order', async (t) => {
  const wire = tap(t);
  const { friends, reopen } = clients(t, server);
  const [alice, first] = await friends();
  await first.close();
  const texts = Array.from({ length: 8 }, (_, i) => `number ${i}`);
  for (const text of texts) await say(alice, first.login, text);
  wire.filter = (frame) => {
    if (frame.op === 'GetServerInfo') frame.payload.pingIntervalMs = 240_000;
    return frame;
  };
  const events = (await reopen(first, { newestFirst: true })).listen();
  const heard = [];
  while (heard.length < texts.length) heard.push((await events.next()).value.message.text);
  assert.deepEqual(heard, texts);
});

test('a server that bills replies gives none to a lone ack, which is repeated if it may have failed', async (t) => {
  const wire = tap(t);
  wire.filter = (frame) => {
    if (frame.op === 'GetServerInfo') frame.payload.pingIntervalMs = 240_000;
    return frame;
  };
  const [alice, bob] = await clients(t, server).friends();
  const acksOf = ({ timeMs }) =>
    wire.sent.filter(({ payload }) => payload.acks?.some((ack) => ack.messageKey.includes(`|${timeMs}|`)));
  await say(alice, bob.login, 'first');
  await reads(bob, alice.login, ['first']);
  await bob.sync();
  const message = await say(alice, bob.login, 'second');
  await eventually(() => acksOf(message).length, 1);
  for (const socket of wire.sockets) socket.onmessage({ data: '{"message": "Too Many Requests"}' });
  await eventually(() => acksOf(message).length, 2);
  assert.deepEqual(acksOf(message).map(({ payload }) => payload.reply), [false, undefined]);
  assert.ok(!wire.received.some((frame) => frame.requestId === 'told'));
});
