// Moves between servers that have their default limits.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { cpSync } from 'node:fs';
import { test } from 'node:test';
import { Client, MemoryStore } from 'shinedm';
import { Server } from '../static/sdk/link/server.js';
import { serverUrl } from '../static/sdk/protocol/address.js';
import { clients, closeAll, messages, reads, replaceKey, say, settle, tap } from './clients.js';
import { backUp, running, startGroup, startServer } from './servers.js';
import { eventually, slow } from './waiting.js';

/** Alice is at old, and bob at the directory. */
async function serve(t, startLast) {
  const [directory, old, fresh] = await running(t, startGroup(startLast));
  const cast = clients(t, old);
  const [alice, bob] = await cast.friends({}, { server: directory.url });
  return { directory, old, fresh, alice, bob, ...cast };
}

test('more contacts than a server looks up at once all arrive, and the former server is told', slow, async (t) => {
  const wire = tap(t);
  const { directory, fresh, alice, device } = await serve(t);
  const logins = Array.from({ length: 130 }, (_, i) => `contact${i}`);
  const clientKey = (await alice.contact(alice.login)).clientKey;
  await Server.visit(serverUrl(directory.url), async (server) => {
    for (const login of logins) await server.request('AddUser', { login, clientKey });
  });
  for (const login of logins) await alice.send(login, 'hello');
  await alice.flush();

  const { done, left, former } = await alice.account.setAccessServers([fresh.url]);
  assert.deepEqual([done, left, former], [true, [], []]);
  assert.equal(wire.count('CompleteMove'), 1);
  const tablet = await device(alice);
  await tablet.sync();
  await eventually(async () => (await tablet.chats()).length, logins.length);
});

test('a move goes on where it stopped, over cut links, a reload and two tabs', slow, async (t) => {
  const wire = tap(t);
  const { fresh, alice, bob, device, reopen } = await serve(t);
  const texts = Array.from({ length: 12 }, (_, i) => `${i} ${'x'.repeat(10_000)}`);
  for (const text of texts) await say(alice, bob.login, text, { files: [new File([text], 'a.txt')] });

  // No connection lives to see a second answer.
  let answers = 0;
  wire.filter = (frame) => {
    if (frame.op !== 'RestoreHistory' || frame.payload.uploads?.length || ++answers % 2) return frame;
    for (const socket of wire.sockets.splice(0)) socket.close();
    return undefined;
  };
  const moving = alice.account.setAccessServers([fresh.url]).catch(({ code }) => code);
  await eventually(() => answers >= 2, true);
  await alice.close();
  assert.equal(await moving, 'CLOSED');

  const tabs = [await reopen(alice), await reopen(alice)];
  const { done, blocks } = await tabs[0].unfinished();
  assert.ok(!done && blocks > 0);
  for (const tab of tabs) tab.start();
  await eventually(() => answers >= 6, true);
  wire.filter = (frame) => frame;
  await settle(...tabs);
  const tablet = await device(alice);
  await reads(tablet, bob.login, texts);
  assert.equal(await (await tablet.download((await messages(tablet, bob.login))[11].files[0])).text(), texts[11]);
});

test("a file that is too large is named, and the user's own text survives", async (t) => {
  const small = (...flags) => startServer(...flags, '--max-file-size', '10KiB');
  const { fresh, alice, bob, device } = await serve(t, small);
  const files = [new File([randomBytes(50_000)], 'large.bin')];
  const own = await say(alice, bob.login, 'mine', { files });
  const theirs = await say(bob, alice.login, 'theirs', { files });
  await reads(alice, bob.login, ['mine', 'theirs']);

  const { done, left, failed } = await alice.account.setAccessServers([fresh.url]);
  assert.deepEqual([done, failed], [true, { TOO_LARGE: 2 }]);
  assert.deepEqual(
    left.map(({ id, textKept }) => [id, textKept]),
    [
      [theirs.id, false],
      [own.id, true],
    ],
  );
  await reads(await device(alice), bob.login, ['mine']);
});

test('blocks that wait for a key to be trusted follow the move', slow, async (t) => {
  const { fresh, alice, bob, device } = await serve(t);
  await alice.setStrictKeys(true);
  const doomed = await say(bob, alice.login, 'deleted');
  await reads(alice, bob.login, ['deleted']);
  await replaceKey(bob);
  await bob.delete(doomed.id);
  await say(bob, alice.login, 'held');
  await settle(bob);
  await eventually(async () => (await alice.heldKeys()).length, 1);

  assert.equal((await alice.account.setAccessServers([fresh.url])).done, false);
  await alice.trust(bob.login, await bob.account.fingerprint());
  await settle(alice);
  await reads(await device(alice), bob.login, ['held']);
});

test('a server that the user has left shows nothing, and the reason is given', async (t) => {
  const { old, fresh, alice, bob, device } = await serve(t);
  const { id } = await say(alice, bob.login, 'deleted');
  await alice.account.setAccessServers([fresh.url]);
  await alice.delete(id);
  await settle(alice);
  await fresh.stop();
  const tablet = await device(alice, { server: old.url });
  await assert.rejects(tablet.sync(), { code: 'NOT_ACCESS_SERVER' });
  assert.deepEqual(await tablet.chats(), []);
});

test('a message that waits for a dead peer arrives after a new key and a move', slow, async (t) => {
  const { directory, old, fresh, user } = await serve(t);
  const [alice, carol] = await Promise.all([user('Alice'), user('carol', { server: fresh.url })]);
  await fresh.stop();
  await say(alice, carol.login, 'waiting');
  await replaceKey(alice);
  await alice.account.setAccessServers([directory.url]);
  await alice.flush();
  await old.stop();
  await fresh.startAgain();
  await reads(carol, alice.login, ['waiting']);
});

test("a server's new address replaces its old one in the account", async (t) => {
  const [first, second] = await running(t, Promise.all([startServer(), startServer()]));
  const { friends, reopen, keep } = clients(t, first);
  const [alice, bob] = await friends();
  await say(alice, bob.login, 'before');
  await assert.rejects(alice.account.useServer(second.url), { code: 'OTHER_SERVER' });
  await closeAll(alice, bob);
  await Promise.all([first.stop(), second.stop()]);
  cpSync(first.data, second.data, { recursive: true });
  await second.startAgain();

  const back = await reopen(alice);
  await back.account.useServer(second.url);
  const tablet = keep(await Client.signIn(new MemoryStore(), { recovery: bob.account.recovery, server: second.url }));
  for (const client of [back, tablet]) assert.deepEqual(client.account.accessServers, [serverUrl(second.url)]);
  await say(back, bob.login, 'after');
  await reads(tablet, alice.login, ['before', 'after']);
});

test('files that a dead former server had follow once it is back', slow, async (t) => {
  const { directory, old, fresh, user, device } = await serve(t);
  const [alice, carol] = await Promise.all([user('Alice'), user('carol')]);
  await alice.setKeptFilesLimit(0);
  for (const [from, to] of [
    [alice, carol],
    [carol, alice],
  ]) {
    await say(from, to.login, from.login, { files: [new File([from.login], 'a.txt')] });
  }
  await reads(alice, carol.login, [alice.login, carol.login]);
  await old.stop();
  const { done, failed } = await alice.account.setAccessServers([fresh.url]);
  assert.deepEqual([done, failed], [true, { FILE_NOT_FOUND: 2 }]);

  await old.startAgain();
  const { left, former } = await alice.reconcile();
  assert.deepEqual([left, former], [[], []]);
  await old.stop();
  const tablet = await device(alice, { server: directory.url });
  await reads(tablet, carol.login, [alice.login, carol.login]);
  for (const { text, files } of await messages(tablet, carol.login)) {
    assert.equal(await (await tablet.download(files[0])).text(), text);
  }
});

test('what one of two servers took and never passed on reaches the other', slow, async (t) => {
  const { directory, old, fresh, alice, bob, device } = await serve(t);
  await alice.account.setAccessServers([old.url, fresh.url]);
  await Promise.all([directory.stop(), fresh.stop()]);
  await say(alice, alice.login, 'to herself');
  await old.stop();
  await Promise.all([directory.startAgain(), fresh.startAgain()]);
  await reads(await device(alice), alice.login, ['to herself']);
  await say(alice, bob.login, 'through the other');
  await reads(bob, alice.login, ['through the other']);
});

test("a former server cannot win a user back by claiming the new one's address", async (t) => {
  const wire = tap(t);
  const { old, fresh, alice, device } = await serve(t);
  const progress = [];
  await alice.account.setAccessServers([fresh.url], ({ done }) => progress.push(done));
  assert.equal(progress[0], false);
  wire.filter = (frame) => {
    if (frame.payload?.httpUrl === old.url) frame.payload.formerUrls = alice.account.accessServers;
    return frame;
  };
  const tablet = await device(alice, { server: old.url });
  assert.deepEqual(tablet.account.accessServers, [serverUrl(fresh.url)]);
});

/** Alice's laptop sends to bob, whose server is down. Her own then dies with the forward still waiting. */
async function loseForward({ old, fresh, laptop, bob }, meanwhile) {
  await fresh.stop();
  await say(laptop, bob.login, 'never forwarded');
  await meanwhile?.();
  await laptop.close();
  await old.stop();
  await fresh.startAgain();
}

test("a pair is submitted again although another device has brought the user's own copy first", slow, async (t) => {
  const [directory, old, fresh] = await running(t, startGroup());
  const { friends, device, reopen } = clients(t, old);
  const [laptop, bob] = await friends({}, { server: fresh.url });
  await laptop.account.setAccessServers([old.url, fresh.url]);
  const phone = await device(laptop, { server: old.url });
  await settle(laptop, phone);
  await loseForward({ old, fresh, laptop, bob }, () => reads(phone, bob.login, ['never forwarded']));
  await reads(await device(laptop, { server: directory.url }), bob.login, ['never forwarded']);

  (await reopen(laptop)).start();
  await reads(bob, laptop.login, ['never forwarded']);
});

test('what a device sent through a server that another has left is submitted at the new one', slow, async (t) => {
  const [directory, old, fresh] = await running(t, startGroup());
  const { friends, device, reopen } = clients(t, old);
  const [laptop, bob] = await friends({}, { server: fresh.url });
  const phone = await device(laptop, { server: old.url });
  await settle(laptop, phone);
  await phone.close();
  await loseForward({ old, fresh, laptop, bob });
  await (await reopen(phone)).account.setAccessServers([directory.url]);

  (await reopen(laptop)).start();
  await reads(bob, laptop.login, ['never forwarded']);
});

test('what a dead former server never passed on is submitted at the new one', async (t) => {
  const [directory, old, fresh] = await running(t, startGroup());
  const { friends, reopen } = clients(t, old);
  const [laptop, bob] = await friends({}, { server: fresh.url });
  await loseForward({ old, fresh, laptop, bob });
  assert.equal((await (await reopen(laptop)).account.setAccessServers([directory.url])).done, true);
  await reads(bob, laptop.login, ['never forwarded']);
});

test('what a former server has lost to a backup is submitted at the new one, and nothing else is', slow, async (t) => {
  const wire = tap(t);
  const [directory, old, fresh] = await running(t, startGroup());
  const { friends, reopen } = clients(t, old);
  const [laptop, bob] = await friends({}, { server: fresh.url });
  await say(bob, laptop.login, 'arrived');
  await settle(laptop, bob);
  const backup = await backUp(old);
  await loseForward({ old, fresh, laptop, bob });
  const back = await reopen(laptop);
  // The laptop makes the move without a login at the restored server, which would put that right first.
  await old.putBack(backup);
  await back.account.setAccessServers([directory.url]);
  await reads(bob, laptop.login, ['arrived', 'never forwarded']);

  await settle(bob);
  await back.close();
  wire.sent.length = 0;
  await bob.account.setAccessServers([directory.url]);
  assert.equal(wire.count('SendMessagePair'), 0);
});

test('a server on a list that its directory went back to counts as a former one again', async (t) => {
  const { directory, old, fresh, alice } = await serve(t);
  const backup = await backUp(directory);
  assert.deepEqual((await alice.account.setAccessServers([fresh.url])).former, []);
  await old.stop();
  await directory.putBack(backup);
  await replaceKey(alice);
  assert.deepEqual((await alice.unfinished()).former, [serverUrl(old.url)]);
});

test('another device finishes a move that was cut short', slow, async (t) => {
  const { directory, old, fresh, user, device, reopen } = await serve(t);
  const [alice, carol] = await Promise.all([user('Alice'), user('carol')]);
  const [laptop, tablet] = await Promise.all([device(alice), device(alice)]);
  await settle(alice, laptop);
  await Promise.all([alice.close(), laptop.close()]);
  // The old server does not pass on what a device has fetched.
  await say(carol, alice.login, 'fetched by the tablet');
  await reads(tablet, carol.login, ['fetched by the tablet']);
  await tablet.sync();
  await tablet.close();
  await old.stop();
  const mover = await reopen(laptop);
  await mover.account.setAccessServers([fresh.url]);
  await mover.close();

  const phone = await reopen(alice);
  assert.deepEqual((await phone.reconcile()).former, [serverUrl(old.url)]);
  await old.startAgain();
  assert.deepEqual((await phone.reconcile()).former, []);
  await reads(await device(phone, { server: directory.url }), carol.login, ['fetched by the tablet']);
});
