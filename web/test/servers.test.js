// The SDK against servers of each kind: a group with a directory, a closed one, and two strangers.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';
import { MemoryStore, checkInvite, prepareAccount, registrationAt } from 'shinedm';
import { clients, everything, messages, reads, say, settle, tap } from './clients.js';
import { running, startGroup, startNeighbours, startServer } from './servers.js';
import { eventually, slow } from './waiting.js';

test('an access server closes down', slow, async (t) => {
  const [directory, old, fresh] = await running(t, startGroup());
  const { user, device } = clients(t, old);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob', { server: directory.url })]);
  const phone = await device(alice, { server: directory.url });
  await say(bob, alice.login, 'with a file', { files: [new File(['content'], 'a.txt')] });
  const doomed = await say(bob, alice.login, 'deleted');
  await reads(phone, bob.login, ['with a file', 'deleted']);
  await reads(alice, bob.login, ['with a file', 'deleted']);
  await alice.delete(doomed.id);
  await alice.setBlocked('pest', true);
  await reads(bob, alice.login, ['with a file']);
  await old.stop();

  const [stranger] = await running(t, Promise.all([startServer()]));
  await assert.rejects(alice.account.setAccessServers([stranger.url]), { code: 'OTHER_DIRECTORY' });
  const { done, left, former } = await alice.account.setAccessServers([fresh.url]);
  assert.deepEqual([done, left, former.length], [true, [], 1]);
  await say(bob, alice.login, 'after the move');
  phone.wake();
  const tablet = await device(alice);
  for (const reader of [alice, phone, tablet]) await reads(reader, bob.login, ['with a file', 'after the move']);
  assert.equal(await (await tablet.download((await messages(tablet, bob.login))[0].files[0])).text(), 'content');
  await eventually(() => tablet.blocked(), ['pest']);
});

test('an invitation opens a closed server once', async (t) => {
  const [closed] = await running(t, Promise.all([startServer('--registration', 'closed')]));
  assert.equal(await registrationAt(closed.url), 'invite');
  const { link } = JSON.parse(await closed.admin('invite', '--server', closed.url, '--json'));
  const { user } = clients(t, closed);
  await assert.rejects(user('Alice'), { code: 'REGISTRATION_CLOSED' });
  await checkInvite(closed.url, link);
  await user('Alice', { invite: link });
  await assert.rejects(checkInvite(closed.url, link), { code: 'BAD_INVITE' });
  const late = { server: closed.url, login: 'late', invite: link };
  await assert.rejects(prepareAccount(new MemoryStore(), late), { code: 'BAD_INVITE' });
  await assert.rejects(user('bob', { invite: link }), { code: 'BAD_INVITE' });
});

test('blocking holds on every device, and uploads carry a warrant and count as usage', async (t) => {
  const [strict] = await running(t, Promise.all([startServer('--anonymous-uploads', '0', '--quota', '10MiB')]));
  const { friends, device } = clients(t, strict);
  const [alice, bob] = await friends();
  await say(alice, bob.login, '', { files: [new File([randomBytes(100_000)], 'a.bin')] });
  assert.equal((await alice.account.usage()).quota, 10 << 20);

  await bob.setBlocked(alice.login, true);
  const refused = await alice.send(bob.login, 'hello?');
  await assert.rejects(alice.sent(refused), { code: 'NOT_ACCEPTED' });
  const phone = await device(bob);
  await eventually(async () => (await phone.chat(alice.login)).blocked, true);
  await phone.setBlocked(alice.login, false);
  assert.deepEqual(await bob.blocked(), []);
  await alice.retry(refused.id);
  await reads(bob, alice.login, ['', 'hello?']);
});

test('two servers, each with its own bob; a file that is too large for the other is marked, and the text goes alone', async (t) => {
  const [a, b] = await running(t, startNeighbours('--max-file-size', '10KiB'));
  const [one, two] = await Promise.all([a, b].map((home) => clients(t, home).user('', { login: 'bob' })));
  assert.equal(one.peer(`BOB@${a.host}`), 'bob');
  await say(one, two.address.toUpperCase(), 'hello');
  await reads(two, one.address, ['hello']);

  const { id } = await say(one, two.address, 'a caption', { files: [new File([randomBytes(50_000)], 'large.bin')] });
  await eventually(async () => (await one.message(id)).status, 'undelivered');
  assert.equal((await one.message(id)).canSendTextAlone, true);
  await one.sendTextAlone(id);
  await reads(two, one.address, ['hello', 'a caption']);
  await two.accept(one.address);
  await two.markRead(one.address);
  await eventually(async () => (await one.message(id)).status, 'read');
  await two.delete(id);
  await reads(one, two.address, ['hello']);
});

test('an edit that the other server refuses before its own answer comes is marked', async (t) => {
  const wire = tap(t);
  const [a, b] = await running(t, startNeighbours());
  const store = new MemoryStore();
  const [alice, bob] = await Promise.all([clients(t, a).user('alice', { store }), clients(t, b).user('bob')]);
  const { id } = await say(alice, bob.address, 'hello');
  await reads(bob, alice.address, ['hello']);
  await bob.setBlocked(alice.address, true);
  await settle(alice, bob);
  await bob.close();

  let answer;
  wire.filter = (frame) => (frame.op === 'SendMessagePair' ? void (answer = frame) : frame);
  await alice.edit(id, 'edited');
  await eventually(async () => (await everything(store)).some((record) => record?.cause?.code === 'NOT_ACCEPTED'), true);
  wire.filter = (frame) => frame;
  for (const socket of wire.sockets) socket.onmessage({ data: JSON.stringify(answer) });
  await alice.flush();
  await eventually(async () => (await alice.message(id)).status, 'undelivered');
});
