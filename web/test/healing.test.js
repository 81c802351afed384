// The SDK against a server, with its default limits, that is put back from a backup.

import assert from 'node:assert/strict';
import { cpSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { Client, MemoryStore } from 'shinedm';
import { clients, closeAll, failsWith, messages, reads, replaceKey, say, settle, tap } from './clients.js';
import { backUp, running, scratch, startGroup, startServer } from './servers.js';
import { eventually, slow } from './waiting.js';

async function serve(t, ...flags) {
  const [server] = await running(t, Promise.all([startServer(...flags)]));
  return { server, ...clients(t, server) };
}

/** Like an export, but of the data directory, so that nothing tells a device of the restore. */
async function copyData(server) {
  const copy = scratch();
  await server.stop();
  cpSync(server.data, copy, { recursive: true });
  await server.startAgain();
  return async () => {
    await server.stop();
    rmSync(server.data, { recursive: true });
    cpSync(copy, server.data, { recursive: true });
    await server.startAgain();
  };
}

async function exportData(server) {
  const backup = await backUp(server);
  return () => server.putBack(backup);
}

for (const [name, save] of Object.entries({ 'an import': exportData, 'a copied directory': copyData })) {
  test(`after ${name}, deletions, unfetched messages, blocks and sign-outs are put right unasked`, async (t) => {
    const { server, friends, user, device, reopen } = await serve(t);
    const [alice, bob] = await friends();
    const [pest, phone] = await Promise.all([user('pest'), device(alice, { deviceName: 'Phone' })]);
    const doomed = await say(alice, bob.login, 'deleted');
    await reads(bob, alice.login, ['deleted']);
    await settle(alice, bob, phone);
    await closeAll(bob, phone);
    const putBack = await save(server);

    await alice.delete(doomed.id);
    await say(alice, bob.login, 'not yet fetched');
    await alice.setBlocked(pest.login, true);
    await alice.account.revoke((await alice.account.devices()).find(({ name }) => name === 'Phone').id);
    await settle(alice);
    await alice.close();
    await putBack();

    const back = await reopen(alice);
    back.start();
    await reads(await device(bob), alice.login, ['not yet fetched']);
    await eventually(async () => (await back.unfinished()).done, true);
    await reads(await device(alice), bob.login, ['not yet fetched']);
    await assert.rejects(say(pest, alice.login, 'again'), { code: 'NOT_ACCEPTED' });
    await assert.rejects((await reopen(phone)).sync(), { code: 'REVOKED' });
  });
}

test('a send whose checkpoint the server never heard of is checked too', async (t) => {
  const wire = tap(t);
  const { server, friends, device } = await serve(t);
  const store = new MemoryStore();
  const [alice, bob] = await friends({ store });
  await settle(alice, bob);
  await bob.close();
  // From here on no checkpoint is confirmed.
  const refusal = { ok: false, status: 500, error: 'INTERNAL_ERROR' };
  wire.filter = (frame) => (frame.op === 'AckSessionDelivery' ? { ...frame, ...refusal } : frame);
  const putBack = await copyData(server);
  await say(alice, bob.login, 'just before the crash');
  await putBack();
  wire.filter = (frame) => frame;
  await reads(await device(bob), alice.login, ['just before the crash']);
});

test('an unconfirmed send is checked although another device has restored half of its pair', async (t) => {
  const wire = tap(t);
  const { server, friends, device, reopen } = await serve(t);
  const [alice, bob] = await friends();
  const laptop = await device(alice);
  await settle(alice, bob, laptop);
  await closeAll(bob, laptop);
  const refusal = { ok: false, status: 500, error: 'INTERNAL_ERROR' };
  wire.filter = (frame) => (frame.op === 'AckSessionDelivery' ? { ...frame, ...refusal } : frame);
  const putBack = await copyData(server);
  await say(alice, bob.login, 'lost');
  await alice.close();
  wire.filter = (frame) => frame;
  const witness = await reopen(laptop);
  await settle(witness);
  await witness.close();
  await putBack();

  await settle(await reopen(laptop));
  await settle(await reopen(alice));
  await reads(await device(bob), alice.login, ['lost']);
});

test('a backup from two keys ago: the stolen key is shut out, and a contact follows the chain', async (t) => {
  const { server, friends, device, reopen } = await serve(t);
  const [alice, bob] = await friends();
  const stolen = alice.account.recovery;
  await say(alice, bob.login, 'first key');
  await settle(bob);
  await bob.close();
  const backup = await backUp(server);
  for (const text of ['second key', 'third key']) {
    await replaceKey(alice);
    await say(alice, bob.login, text);
  }
  await server.putBack(backup);

  await settle(alice);
  await assert.rejects(Client.signIn(new MemoryStore(), { recovery: stolen }), { code: 'KEY_REPLACED' });
  const back = await reopen(bob);
  back.start();
  for (const [reader, peer] of [
    [back, alice],
    [await device(alice), bob],
  ]) {
    await reads(reader, peer.login, ['first key', 'second key', 'third key']);
  }
});

test('what is submitted again unasked is sealed to its first key, not to one that was merely followed', async (t) => {
  const { server, user, device, reopen } = await serve(t);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob')]);
  await alice.contact(bob.login);
  await replaceKey(bob);
  await bob.close();
  const backup = await backUp(server);
  // Alice has looked bob up too lately to look again.
  await say(alice, bob.login, 'for the first key');
  await alice.contact(bob.login);
  await alice.close();
  await server.putBack(backup);
  await settle(await reopen(alice));

  const newKeyAlone = { account: { recovery: bob.account.recovery.replace(/^retired:.*\n/gm, '') } };
  await reads(await device(bob), alice.login, ['for the first key']);
  await reads(await device(newKeyAlone), alice.login, ['']);
});

test("a contact's blocks wait while the server has that contact's old key", slow, async (t) => {
  const { server, friends, device, reopen } = await serve(t);
  const [alice, bob] = await friends();
  const backup = await backUp(server);
  await replaceKey(alice);
  await say(alice, bob.login, 'new key');
  await reads(bob, alice.login, ['new key']);
  await alice.close();
  await server.putBack(backup);

  const { done, waiting } = await bob.reconcile();
  assert.deepEqual([done, waiting.map(({ cause }) => cause.code)], [false, ['SIGNER_BEHIND']]);
  assert.deepEqual(await bob.heldKeys(), []);
  await settle(await reopen(alice), bob);
  await reads(await device(bob), alice.login, ['new key']);
});

test('a directory that went back is put right by the next new key', async (t) => {
  const [directory, member] = await running(t, startGroup());
  const alice = await clients(t, member).user('Alice');
  const stolen = alice.account.recovery;
  const backup = await backUp(directory);
  await replaceKey(alice);
  await directory.putBack(backup);
  await replaceKey(alice);
  await settle(alice);
  for (const { url } of [directory, member]) {
    await assert.rejects(Client.signIn(new MemoryStore(), { recovery: stolen, server: url }), { code: 'KEY_REPLACED' });
  }
});

test('a lost message that another device wrote is marked, and its lost file leaves the text', slow, async (t) => {
  const { server, friends, device } = await serve(t);
  const [alice, bob] = await friends();
  const phone = await device(alice);
  await alice.setKeptFilesLimit(0);
  await bob.close();
  const backup = await backUp(server);
  const { id } = await say(phone, bob.login, 'from the phone');
  const photo = await say(alice, bob.login, 'a caption', { files: [new File(['content'], 'a.txt')] });
  await reads(alice, bob.login, ['from the phone', 'a caption']);
  await phone.close();
  await server.putBack(backup);

  const { left } = await alice.reconcile();
  assert.deepEqual(
    left.map(({ id, cause, textKept }) => [id, cause.code, textKept]),
    [[photo.id, 'FILE_NOT_FOUND', true]],
  );
  assert.deepEqual(
    (await alice.unsent()).map(({ id, cause }) => [id, cause.code]),
    [[id, 'LOST']],
  );
  const reader = await device(bob);
  await reads(reader, alice.login, ['a caption']);
  await alice.sendAgain(id);
  await reads(reader, alice.login, ['from the phone', 'a caption']);
  await eventually(async () => (await messages(alice, bob.login))[0].status, 'sent');
});

test('a device that was revoked stays out, although the server has forgotten its session', slow, async (t) => {
  const { server, user, device, reopen } = await serve(t);
  const alice = await user('Alice');
  const backup = await backUp(server);
  const phone = await device(alice, { deviceName: 'Phone' });
  await settle(phone);
  await phone.close();
  await alice.account.revoke((await alice.account.devices()).find(({ name }) => name === 'Phone').id);
  await server.putBack(backup);
  await settle(alice);
  const back = await reopen(phone);
  const { id } = await back.send(alice.login, 'typed after the revocation');
  back.start();
  await failsWith(back, 'REVOKED');
  assert.equal((await back.message(id)).status, 'pending');
  await eventually(async () => (await alice.account.devices()).length, 1);
});

test('an account that is newer than the backup waits, and registers again only when asked', slow, async (t) => {
  const { server, user, device } = await serve(t);
  const bob = await user('bob');
  const backup = await backUp(server);
  const alice = await user('Alice');
  await say(alice, bob.login, 'old key');
  await replaceKey(alice);
  await server.putBack(backup);
  await alice.send(bob.login, 'queued');
  await failsWith(alice, 'ACCOUNT_UNKNOWN');
  assert.equal((await alice.account.registerAgain()).done, true);
  for (const [owner, peer] of [
    [alice, bob],
    [bob, alice],
  ])
    await reads(await device(owner), peer.login, ['old key', 'queued']);
});

test('an ordinary login asks for nothing that the loop needs', async (t) => {
  const wire = tap(t);
  const { friends, reopen } = await serve(t);
  const [alice, bob] = await friends();
  await say(alice, bob.login, 'hello');
  await alice.setBlocked('pest', true);
  await settle(alice, bob);
  await closeAll(alice, bob);
  wire.sent.length = 0;
  const back = await reopen(alice);
  back.start();
  await eventually(() => back.status.state === 'online' && !back.status.catchingUp, true);
  await back.reconcile();
  await back.close();
  // The Ping is that of reconcile(), which also asks what is undelivered unless the login's word is still unused.
  assert.match(wire.sent.map(({ op }) => op).join(' '), /^GetServerInfo SessionLogin Ping( ListUndelivered)?$/);
});

test('account state shows on an open device, and outlives a clear of the notes that carried it', async (t) => {
  const { friends, device } = await serve(t);
  const [alice, bob] = await friends();
  const phone = await device(alice);
  for (const blocked of [true, false]) {
    await alice.setBlocked(bob.login, blocked);
    await eventually(async () => (await phone.chat(bob.login)).blocked, blocked);
  }
  await say(alice, bob.login, 'cleared');
  for (const peer of [bob, alice]) await alice.clear(peer.login);
  await settle(alice, phone);
  await say(bob, alice.login, 'after the clear');
  const tablet = await device(alice);
  await tablet.sync();
  await reads(tablet, bob.login, ['after the clear']);
  assert.equal((await tablet.chat(bob.login)).request, false);
});

test("another device's deletion that a server refuses for its key is put to the user", async (t) => {
  const wire = tap(t);
  const { friends, device } = await serve(t);
  const [alice, bob] = await friends();
  const phone = await device(alice);
  const { id } = await say(phone, bob.login, 'deleted');
  await phone.delete(id);
  await settle(phone, alice);
  await phone.close();
  // Deletions are offered first.
  wire.filter = (frame) => {
    if (frame.op !== 'RestoreHistory') return frame;
    frame.payload.outcomes[0] = 'BAD_SIGNATURE';
    wire.filter = (later) => later;
    return frame;
  };
  await alice.account.restore();
  const unsent = (await alice.unsent()).map(({ id, kind, cause }) => [id, kind, cause.code]);
  assert.deepEqual(unsent, [[id, 'deletion', 'BAD_SIGNATURE']]);
  await alice.sendAgain(id);
  await alice.flush();
  assert.deepEqual([await alice.unsent(), (await alice.unfinished()).left], [[], []]);
});

test('a suspended user can still delete', async (t) => {
  const { server, friends, reopen } = await serve(t);
  const [alice, bob] = await friends();
  const { id } = await say(alice, bob.login, 'regretted');
  await reads(bob, alice.login, ['regretted']);
  await alice.close();
  await server.admin('user', 'suspend', alice.login);
  const back = await reopen(alice);
  back.start();
  await failsWith(back, 'USER_SUSPENDED');
  await back.delete(id);
  await back.flush();
  await reads(bob, alice.login, []);
});
