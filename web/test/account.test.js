// The SDK against `shinedm serve`: devices and keys.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { after, test } from 'node:test';
import { Client, MemoryStore, openDeviceLink, prepareAccount } from 'shinedm';
import { Key } from '../static/sdk/history/records.js';
import { clients, everything, failsWith, messages, reads, say, tap } from './clients.js';
import { startServer } from './servers.js';

const server = await startServer();
after(() => server.stop());

test('the key exists before the account, and a wrong sign-in says why', async (t) => {
  const store = new MemoryStore();
  const recovery = await prepareAccount(store, { server: server.url, login: ' Dave ' });
  await assert.rejects(Client.signIn(new MemoryStore(), { recovery }), { code: 'USER_NOT_FOUND' });
  const dave = clients(t, server).keep(await Client.register(store, { server: server.url, login: 'Dave' }));
  assert.equal(dave.account.recovery, recovery);
  await assert.rejects(prepareAccount(new MemoryStore(), { server: server.url, login: 'DAVE' }), { code: 'USER_ALREADY_EXISTS' });
  await assert.rejects(Client.register(store, { server: server.url, login: 'eve' }), { code: 'ALREADY_SIGNED_IN' });
  await assert.rejects(Client.signIn(new MemoryStore(), { recovery: randomBytes(32).toString('base64'), login: 'dave', server: server.url }), { code: 'WRONG_KEY' });
  await assert.rejects(Client.signIn(new MemoryStore(), { recovery: 'short' }), { code: 'BAD_RECOVERY_KEY' });
});

test('a device link opens only with its code, however that is typed', async (t) => {
  const alice = await clients(t, server).user('Alice');
  const { link, code } = await alice.account.deviceLink('https://chat.example/');
  assert.equal(await openDeviceLink(link, ` ${code.toLowerCase().replaceAll('-', ' ').replaceAll('0', 'o')}`), alice.account.recovery);
  await assert.rejects(openDeviceLink(link, 'AAAA-AAAA-AAAA'), { code: 'WRONG_LINK_CODE' });
});

test('a sign-out whose note is refused is not called done', async (t) => {
  const wire = tap(t);
  const { user, device } = clients(t, server);
  const alice = await user('Alice');
  const phone = await device(alice, { deviceName: 'Phone' });
  await phone.sync();
  const { id } = (await alice.account.devices()).find(({ name }) => name === 'Phone');
  const refusal = { ok: false, status: 403, error: 'QUOTA_EXCEEDED', payload: {} };
  wire.filter = (frame) => (frame.op === 'SendMessagePair' ? { ...frame, ...refusal } : frame);
  await assert.rejects(alice.account.revoke(id), { code: 'SIGN_OUT_UNFINISHED' });
  await failsWith(phone, 'REVOKED');
  wire.filter = (frame) => frame;
  assert.equal((await alice.reconcile()).done, true);
});

test('a revoked device stays out, and one whose session was lost signs in again', async (t) => {
  const { user, device } = clients(t, server);
  const store = new MemoryStore();
  const alice = await user('Alice', { store });
  const phone = await device(alice, { deviceName: 'Phone' });
  await phone.sync();
  await alice.account.revoke((await alice.account.devices()).find(({ name }) => name === 'Phone').id);
  await failsWith(phone, 'REVOKED');
  await assert.rejects(phone.sync(), { code: 'REVOKED' });

  await alice.close();
  await store.write(async (tx) => {
    const account = await tx.get(Key.account);
    for (const session of Object.values(account.sessions)) session.id = 'lost';
    tx.put(Key.account, account);
  });
  const again = clients(t, server).keep(await Client.open(store));
  await again.sync();
  await again.account.signOut();
  assert.deepEqual(await everything(store), []);
});

test('a laptop is stolen', async (t) => {
  const { friends, device } = clients(t, server);
  const [alice, bob] = await friends();
  const laptop = await device(alice);
  await say(alice, bob.login, 'before');
  await say(bob, alice.login, 'to the old key');
  const oldText = alice.account.recovery;
  const recovery = await alice.account.prepareNewKey();
  await alice.account.replaceKey();
  assert.equal(alice.account.recovery, recovery);
  await failsWith(laptop, 'KEY_REPLACED');
  await assert.rejects(Client.signIn(new MemoryStore(), { recovery: oldText }), { code: 'KEY_REPLACED' });

  await say(alice, bob.login, 'after');
  await reads(bob, alice.login, ['before', 'to the old key', 'after']);
  await say(bob, alice.login, 'to the new key');

  const all = ['before', 'to the old key', 'after', 'to the new key'];
  await laptop.account.useKey(recovery);
  for (const reader of [alice, laptop, await device(alice)]) await reads(reader, bob.login, all);
  for (const reader of [bob, await device(bob)]) await reads(reader, alice.login, all);
});

test('a replacement whose answer was lost has worked, and signing in never starts one', async (t) => {
  const wire = tap(t);
  const { user, keep } = clients(t, server);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob')]);
  wire.filter = (frame) => (frame.op === 'UpdateUser' ? { ...frame, ok: false, status: 502, error: 'HTTP_502' } : frame);
  const recovery = await alice.account.prepareNewKey();
  await Promise.all([alice.account.replaceKey(), alice.account.replaceKey()]);
  assert.equal(alice.account.recovery, recovery);
  assert.equal(wire.count('UpdateUser'), 1);

  const cancelled = await bob.account.prepareNewKey();
  await assert.rejects(Client.signIn(new MemoryStore(), { recovery: cancelled }), { code: 'KEY_NOT_TAKEN' });
  await assert.rejects(bob.account.useKey(cancelled), { code: 'KEY_NOT_TAKEN' });
  await keep(await Client.signIn(new MemoryStore(), { recovery: bob.account.recovery })).sync();
  assert.equal(wire.count('UpdateUser'), 1);
});

test('an earlier key that only the server vouches for is put to the user', async (t) => {
  const wire = tap(t);
  const { user, keep } = clients(t, server);
  const alice = await user('Alice');
  const bob = await Client.register(new MemoryStore(), { server: server.url, login: 'newcomer' });
  await say(alice, bob.login, 'under the old key');
  await alice.account.prepareNewKey();
  await alice.account.replaceKey();
  wire.filter = (frame) => {
    for (const previous of frame.payload?.previousKeys ?? []) previous.signatureB64 = '';
    return frame;
  };
  const phone = keep(bob);
  await phone.sync();
  assert.deepEqual(await messages(phone, alice.login), []);
  await phone.trust(alice.login, (await phone.knownContact(alice.login)).doubtedKey);
  await reads(phone, alice.login, ['under the old key']);
});

test('a user leaves', async (t) => {
  const store = new MemoryStore();
  const { friends, device } = clients(t, server);
  const [alice, bob] = await friends({ store });
  const phone = await device(alice);
  await alice.send(bob.login, 'goodbye');
  await alice.account.delete();
  assert.deepEqual(await everything(store), []);
  await failsWith(phone, 'ACCOUNT_DELETED');
  await reads(bob, alice.login, ['goodbye']);
  await assert.rejects(say(bob, alice.login, 'wait'), { code: 'USER_DELETED' });
});
