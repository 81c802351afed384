// Messages that disappear. Most timers here are an hour long, and the tests move this process's clock past them.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { Client, MIN_TIMER_MS, SqliteStore } from 'shinedm';
import { parseBlock } from '../static/sdk/protocol/block.js';
import { fromBase64 } from '../static/sdk/protocol/bytes.js';
import { clients, closeAll, everything, messages, reads, replaceKey, say, settle, tap } from './clients.js';
import { scratch, startServer } from './servers.js';
import { eventually } from './waiting.js';

const HOUR = 3600_000;

let server;
before(async () => (server = await startServer('--rate-limit', '0')));
after(() => server.stop());

function shiftClock(t, ms) {
  const { now } = Date;
  t.mock.method(Date, 'now', () => now() + ms);
}

async function hasTimer(client, peer, expected) {
  const read = async () => {
    const { ms, by, waiting } = await client.timer(peer.login);
    return [ms, by, waiting];
  };
  await eventually(read, expected);
}

/** Resolves when the timer is in force for the user who sets it. */
async function agree(setter, other, ms) {
  await setter.setTimer(other.login, ms);
  await hasTimer(setter, other, [ms, setter.login.toLowerCase(), false]);
  await hasTimer(other, setter, [ms, setter.login.toLowerCase(), false]);
}

const pairsSent = (wire) =>
  wire.sent.filter(({ op }) => op === 'SendMessagePair').map(({ payload }) => parseBlock(fromBase64(payload.incomingBlobB64)));

test('a timer waits for the answer, holds for both, and outlives a clear on a new device', async (t) => {
  const { friends, reopen, device } = clients(t, server);
  const [alice, first] = await friends();
  const by = alice.login.toLowerCase();
  await first.close();
  for (const ms of [-1, 4999, 5000.5, 366 * 24 * HOUR, '5000']) {
    await assert.rejects(alice.setTimer(first.login, ms), { code: 'BAD_TIMER' });
  }
  await alice.setTimer(first.login, HOUR);
  await hasTimer(alice, first, [HOUR, by, true]);
  assert.equal((await say(alice, first.login, 'stays')).expiresAtMs, 0);

  const bob = await reopen(first);
  bob.start();
  await hasTimer(alice, bob, [HOUR, by, false]);
  const sent = await say(bob, alice.login, 'goes');
  assert.equal(sent.expiresAtMs, sent.timeMs + HOUR);
  await bob.edit(sent.id, 'goes, edited');
  await reads(alice, bob.login, ['stays', 'goes, edited']);
  assert.equal((await alice.message(sent.id)).expiresAtMs, sent.expiresAtMs);

  await agree(bob, alice, 2 * HOUR);
  const changes = await alice.timerChanges(bob.login);
  assert.deepEqual(changes.map(({ ms, mine }) => [ms, mine]), [[HOUR, true], [2 * HOUR, false]]);
  await settle(alice, bob);
  await alice.clear(bob.login);
  await settle(alice);
  await hasTimer(await device(alice), bob, [2 * HOUR, bob.login, false]);

  await agree(alice, bob, 0);
  assert.equal((await say(bob, alice.login, 'stays again')).expiresAtMs, 0);
});

test("a stranger's timer is neither answered nor written down until the request is accepted", async (t) => {
  const wire = tap(t);
  const { user } = clients(t, server);
  const [alice, stranger] = await Promise.all([user('Alice'), user('stranger')]);
  await stranger.setTimer(alice.login, HOUR);
  await hasTimer(alice, stranger, [HOUR, stranger.login, false]);
  await settle(alice, stranger);
  assert.deepEqual(pairsSent(wire).filter(({ from, to }) => from === alice.login && to !== from), []);
  await hasTimer(stranger, alice, [HOUR, stranger.login, true]);
  await alice.accept(stranger.login);
  await hasTimer(stranger, alice, [HOUR, stranger.login, false]);
});

test('a timer that a clear erases before it is answered is written again', async (t) => {
  const { friends, reopen } = clients(t, server);
  const [alice, bob] = await friends();
  await bob.close();
  await alice.setTimer(bob.login, HOUR);
  await alice.flush();
  const { timeMs } = await alice.timer(bob.login);
  await eventually(() => alice.now() > timeMs, true);
  await alice.clear(bob.login);
  await settle(alice);
  (await reopen(bob)).start();
  await hasTimer(alice, bob, [HOUR, alice.login.toLowerCase(), false]);
});

test('a timer that a thief set on a device whose key is then replaced does not hold', async (t) => {
  const { friends, device, reopen } = clients(t, server);
  const [first, bob] = await friends();
  await agree(bob, first, 2 * HOUR);
  const phone = await device(first);
  await settle(first, phone);
  await first.close();
  const stolen = await reopen(first);
  await stolen.setTimer(bob.login, MIN_TIMER_MS);
  await replaceKey(phone);
  await stolen.account.useKey(phone.account.recovery);
  await settle(stolen);
  const { timeMs, expiresAtMs } = await say(stolen, bob.login, 'mine again');
  assert.equal(expiresAtMs, timeMs + 2 * HOUR);
  await hasTimer(bob, stolen, [2 * HOUR, bob.login, false]);
});

test('a note lasts as long as the messages that it names', async (t) => {
  const wire = tap(t);
  const [alice, bob] = await clients(t, server).friends();
  const lasting = await say(alice, bob.login, 'lasting');
  await agree(alice, bob, 2 * HOUR);
  const long = await say(alice, bob.login, 'long');
  await agree(alice, bob, HOUR);
  const short = await say(alice, bob.login, 'short');
  await reads(bob, alice.login, ['lasting', 'long', 'short']);
  await settle(alice, bob);

  const noteOf = async (acting) => {
    await acting;
    await bob.flush();
    return pairsSent(wire).findLast(({ from, to }) => from === bob.login && to !== from);
  };
  assert.equal((await noteOf(bob.react(lasting.id, '👍'))).expiresAtMs, 0);
  assert.equal((await noteOf(bob.react(long.id, '👍'))).expiresAtMs, long.expiresAtMs);
  const read = await noteOf(bob.markRead(alice.login, [short.id]));
  assert.equal(read.expiresAtMs, read.timeMs + HOUR);
  assert.equal((await noteOf(bob.markRead(alice.login))).expiresAtMs, 0);
});

test('with no connection, a message leaves every place at its time, and its bytes leave the file', async (t) => {
  const path = join(scratch(), 'bob.db');
  const first = new SqliteStore(path);
  const [alice, bob] = await clients(t, server).friends({}, { store: first });
  await bob.listen({ signal: AbortSignal.abort() }).next();
  await agree(alice, bob, HOUR);
  const secret = await say(alice, bob.login, 'a secret', { files: [new File(['a picture'], 'secret.bin')] });
  await reads(bob, alice.login, ['a secret']);
  await bob.download((await bob.message(secret.id)).files[0]);
  await bob.react(secret.id, '🤫');
  const own = await say(bob, alice.login, 'my secret');
  await agree(alice, bob, 0);
  await say(alice, bob.login, 'an answer', { replyTo: secret.id });
  await agree(alice, bob, HOUR);
  await reads(bob, alice.login, ['a secret', 'my secret', 'an answer']);
  await bob.flush();
  const blobs = (await everything(first)).filter((record) => record.blob && record.expiresAtMs).map(({ blob }) => blob);
  assert.equal(blobs.length, 3);
  await closeAll(alice, bob);

  const store = new SqliteStore(path);
  const offline = await Client.open(store);
  t.after(() => offline.close());
  const queued = await offline.send(alice.login, 'a queued secret', { files: [new File(['secret bytes'], 'q.bin')] });
  const editing = { id: own.id, text: 'my secret, edited' };
  await offline.saveDraft(alice.login, { editing });
  shiftClock(t, 2 * HOUR);

  const [answer, ...more] = await messages(offline, alice.login);
  assert.deepEqual([answer.text, answer.quoted, more], ['an answer', undefined, []]);
  assert.equal((await offline.search('secret').next()).done, true);
  const [chat] = await offline.chats();
  assert.deepEqual([chat.last.text, chat.unread], ['an answer', 1]);
  await offline.saveDraft(alice.login, { editing });
  assert.deepEqual(await offline.draft(alice.login), { text: '', files: [] });

  const records = await everything(store);
  assert.deepEqual(records.filter((record) => record instanceof Blob), []);
  const naming = (record) => [secret, own, queued].some(({ id }) => JSON.stringify(record).includes(id.split('|')[3]));
  // The answer still names what it answered.
  const traces = records.filter((record) => !record.stored && naming(record));
  assert.deepEqual(traces.map(({ kind, id }) => [kind, id]), [secret, own, queued].map(({ id }) => ['expired', id]));
  await assert.rejects(offline.sent(queued), { code: 'EXPIRED' });
  await offline.close();
  const bytes = Buffer.concat(['', '-journal'].map((suffix) => readFileSync(path + suffix)));
  for (const needle of ['secret', '🤫', Buffer.from('🤫', 'utf16le'), ...blobs.map((blob) => blob.subarray(-64))]) {
    assert.equal(bytes.includes(needle), false);
  }
});

test('a device whose own clock is fast erases nothing early', async (t) => {
  shiftClock(t, 2 * HOUR);
  const { friends, reopen } = clients(t, server);
  const [alice, bob] = await friends();
  await agree(alice, bob, HOUR);
  await say(alice, bob.login, 'still here');
  await reads(bob, alice.login, ['still here']);
  await bob.close();
  await reads(await reopen(bob), alice.login, ['still here']);
});

test('an open client erases unasked, and says so', async (t) => {
  const { friends, reopen } = clients(t, server);
  const [first, bob] = await friends();
  await agree(first, bob, MIN_TIMER_MS);
  await first.close();
  const alice = await reopen(first);
  const expired = once(alice, 'expired');
  const { id } = await alice.send(bob.login, 'brief');
  assert.equal((await expired)[0].detail.id, id);
});

test('what has expired at the server alone is never sent, and is no loss', async (t) => {
  shiftClock(t, -HOUR);
  const wire = tap(t);
  const { friends, reopen } = clients(t, server);
  const [first, bob] = await friends();
  await agree(first, bob, MIN_TIMER_MS);
  await closeAll(first, bob);
  const alice = await reopen(first);
  const queued = await alice.send(bob.login, 'queued');
  // The device holds a sent message too, unless this machine is so slow that it expires on its way.
  const other = await clients(t, server).friends();
  await agree(other[0], other[1], MIN_TIMER_MS);
  const { expiresAtMs } = await other[0].send(other[1].login, 'sent');
  await other[0].flush();
  await eventually(() => other[0].now() > expiresAtMs && alice.now() > queued.expiresAtMs + 2000, true);

  wire.sent.length = 0;
  await assert.rejects(alice.sent(queued), { code: 'EXPIRED' });
  const { done, left } = await other[0].account.restore();
  assert.deepEqual([done, left, await other[0].unsent(), await alice.unsent()], [true, [], [], []]);
  const restored = wire.sent.flatMap(({ payload }) => payload.blobsB64 ?? []).map((blob) => parseBlock(fromBase64(blob)));
  assert.deepEqual([...restored, ...pairsSent(wire)].filter((block) => block.expiresAtMs), []);
});

test('a server that cannot read timers is named as the cause', async (t) => {
  const wire = tap(t);
  const [alice, bob] = await clients(t, server).friends();
  await agree(alice, bob, HOUR);
  await settle(alice, bob);
  const refusal = { ok: false, status: 400, error: 'BAD_BLOCK' };
  wire.filter = (frame) => (frame.op === 'SendMessagePair' ? { ...frame, ...refusal } : frame);
  await assert.rejects(say(alice, bob.login, 'refused'), { code: 'TIMER_UNSUPPORTED' });
});
