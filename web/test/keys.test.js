// Contacts' keys, an operator who swaps one, and a thief who has the old one.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { MemoryStore, parseRecovery } from 'shinedm';
import { baseKey, parseBlock } from '../static/sdk/protocol/block.js';
import { fromBase64, randomBytes } from '../static/sdk/protocol/bytes.js';
import { clientKeyOf } from '../static/sdk/protocol/keys.js';
import { recoveryText } from '../static/sdk/protocol/recovery.js';
import { clients, everything, failsWith, messages, reads, replaceKey, say, settle, tap } from './clients.js';
import { running, startNeighbours, startServer } from './servers.js';
import { eventually, slow } from './waiting.js';

const server = await startServer();
after(() => server.stop());

/** The operator gives a user a key. It resolves with what a device needs to sign in with that. */
async function setKey({ login, account }, ...flags) {
  const seed = randomBytes(32);
  const { seed: old, retired } = parseRecovery(account.recovery);
  await server.admin('user', 'set-key', login, await clientKeyOf(seed), ...flags);
  const text = (earlier) => ({
    account: { recovery: recoveryText({ login, server: server.url, seed, retired: earlier }) },
  });
  return { bare: text([]), whole: text([old, ...retired]) };
}

/** A client's events, as they come. */
function listening(client) {
  const events = [];
  (async () => {
    for await (const event of client.listen()) events.push(event);
  })();
  return events;
}

test('a contact replaces her key twice while a bot is offline, and the bot goes on', slow, async (t) => {
  const { friends, reopen } = clients(t, server);
  const [alice, bot] = await friends();
  await say(bot, alice.login, 'pinned');
  await bot.close();
  for (const text of ['second key', 'third key']) {
    await replaceKey(alice);
    await say(alice, bot.login, text);
  }
  const back = await reopen(bot);
  await back.send(alice.login, 'queued');
  const events = listening(back);
  await eventually(() => events.map(({ kind }) => kind), ['key-changed', 'message', 'message']);
  await reads(alice, bot.login, ['pinned', 'second key', 'third key', 'queued']);
  assert.deepEqual(await back.keyChanges(alice.login), [events[0].keyChange]);
  assert.equal(events[0].keyChange.followed, true);
});

test('a strict store holds even a signed change, whichever client opens it', async (t) => {
  const { friends, reopen } = clients(t, server);
  const [alice, first] = await friends();
  await say(first, alice.login, 'pinned');
  await first.setStrictKeys(true);
  await first.close();
  await replaceKey(alice);
  await say(alice, first.login, 'held');
  const bob = await reopen(first);
  await bob.sync();
  await reads(bob, alice.login, ['pinned']);
  await assert.rejects(bob.trust(alice.login, await bob.account.fingerprint()), { code: 'KEY_CHANGED' });
  await bob.trust(alice.login, (await alice.account.fingerprint()).toLowerCase());
  assert.deepEqual(
    (await messages(bob, alice.login)).map(({ text }) => text),
    ['pinned', 'held'],
  );
});

test('an operator swaps a key, and gets nothing: not from this device, nor from a new one', async (t) => {
  const wire = tap(t);
  const { friends, device, reopen } = clients(t, server);
  const [first, bob] = await friends();
  const old = await say(first, bob.login, 'secret');
  await settle(first);
  await first.close();
  const operator = await device((await setKey(bob)).bare);
  await say(operator, first.login, 'forged');
  await operator.clear(first.login);
  await operator.flush();

  // The server also claims that the old message was refused for its signature.
  const claim = { messages: [{ messageKey: `${old.id}|1`, server: server.url, error: 'BAD_SIGNATURE' }] };
  wire.filter = (frame) => {
    if (frame.op === 'SessionLogin') return { ...frame, payload: { ...frame.payload, allDelivered: false } };
    return frame.op === 'ListUndelivered' ? { ...frame, payload: claim } : frame;
  };
  const alice = await reopen(first);
  const events = listening(alice);
  await alice.reconcile();
  await reads(alice, bob.login, ['secret']);
  const withoutContacts = { account: { recovery: alice.account.recovery.replace(/^contact:.*\n/gm, '') } };
  const [byText, byNotes] = [await device(alice), await device(withoutContacts)];
  await byNotes.sync();
  for (const sender of [alice, byText, byNotes])
    await assert.rejects(say(sender, bob.login, 'more'), { code: 'KEY_CHANGED' });
  await operator.sync();
  assert.deepEqual(await messages(operator, alice.login), []);
  assert.deepEqual(
    events.map(({ kind, keyChange }) => [kind, keyChange.followed]),
    [['key-changed', false]],
  );
});

test('a stolen laptop comes back, and sends nothing unasked', async (t) => {
  const { friends, device } = clients(t, server);
  const [alice, bob] = await friends();
  const laptop = await device(alice);
  await say(alice, bob.login, 'kept');
  await alice.setBlocked('pest', true);
  await reads(laptop, bob.login, ['kept']);
  await eventually(() => laptop.blocked(), ['pest']);
  await replaceKey(alice);
  await failsWith(laptop, 'KEY_REPLACED');
  await laptop.clear(bob.login);
  for (const text of ['by the thief', 'by the owner']) await laptop.send(bob.login, text);
  await laptop.setBlocked('pest', false);

  await laptop.account.useKey(alice.account.recovery);
  await laptop.account.restore();
  await settle(laptop, alice, bob);
  await reads(bob, alice.login, ['kept']);
  assert.deepEqual(await laptop.blocked(), ['pest']);
  const unsent = await laptop.unsent();
  assert.deepEqual(
    unsent.map(({ kind, text }) => text || kind),
    ['by the thief', 'by the owner', 'clear'],
  );
  await Promise.all([laptop.dismiss(unsent[0].id), laptop.sendAgain(unsent[1].id), laptop.dismiss(unsent[2].id)]);
  await reads(laptop, bob.login, ['kept', 'by the owner']);
  await reads(bob, alice.login, ['kept', 'by the owner']);
});

test("after a new key, a device signs again what it wrote itself, and asks about a thief's", slow, async (t) => {
  const wire = tap(t);
  const [home, far] = await running(t, startNeighbours());
  const [alice, bob] = await Promise.all([clients(t, home).user('Alice'), clients(t, far).user('bob')]);
  const kept = await say(alice, bob.address, 'kept');
  await reads(bob, alice.address, ['kept']);
  const thief = await clients(t, home).device(alice);
  await reads(thief, bob.address, ['kept']);
  await far.stop();
  await say(thief, bob.address, 'by the thief');
  await thief.delete(kept.id);
  await thief.flush();
  const own = await say(alice, bob.address, 'by the owner');
  wire.sent.length = 0;
  await replaceKey(alice);
  const asked = async () => (await alice.unsent()).map(({ kind, text, cause }) => [text || kind, cause.code]);
  await eventually(asked, [
    ['by the thief', 'WITHHELD'],
    ['deletion', 'WITHHELD'],
  ]);
  await alice.flush();
  const blocks = wire.sent.flatMap(({ payload }) => payload.incomingBlobB64 ?? payload.blobB64 ?? []);
  const signedAgain = blocks.map((blob) => parseBlock(fromBase64(blob))).filter(({ to }) => to !== alice.login);
  assert.deepEqual(signedAgain.map(baseKey), [own.id]);
  await far.startAgain();
  await eventually(async () => (await bob.message(own.id))?.text, 'by the owner');
});

test('a bare key is told that the whole text is needed, and the whole text opens the history', async (t) => {
  const { friends, device } = clients(t, server);
  const [alice, bob] = await friends();
  await say(bob, alice.login, 'to the old key');
  await replaceKey(alice);
  const bare = { account: { recovery: alice.account.recovery.replace(/^retired:.*\n/gm, '') } };
  const store = new MemoryStore();
  const phone = await device(bare, { store });
  await reads(phone, bob.login, ['']);
  assert.equal(phone.account.oldKeysMissing, true);
  await phone.account.useKey(alice.account.recovery);
  await reads(phone, bob.login, ['to the old key']);
  assert.equal(phone.account.oldKeysMissing, false);
  assert.ok(!(await everything(store)).some(({ unreadable }) => unreadable));
});

test("once the operator has undone a thief's key, the owner's earlier messages verify again", slow, async (t) => {
  const wire = tap(t);
  const { friends, device, reopen } = clients(t, server);
  const [alice, first] = await friends();
  await say(first, alice.login, 'pinned');
  await first.close();
  await say(alice, first.login, 'by the owner');
  await replaceKey(await device(alice));
  // The thief's record says that the owner's key never counted.
  wire.filter = (frame) => {
    for (const previous of frame.payload?.previousKeys ?? []) previous.untilMs = 1;
    return frame;
  };
  const bob = await reopen(first);
  await bob.contact(alice.login);
  await bob.sync();
  wire.filter = (frame) => frame;

  const owner = await device((await setKey(alice, '--drop-keys', '1')).whole);
  await bob.trust(alice.login, await owner.account.fingerprint());
  await reads(bob, alice.login, ['pinned', 'by the owner']);
  await reads(owner, bob.login, ['pinned', 'by the owner']);
});

test('a message under a key that the directory has lost is fetched again once the key is back', async (t) => {
  const wire = tap(t);
  const { friends, reopen } = clients(t, server);
  const [alice, first] = await friends();
  await say(alice, first.login, 'before');
  await reads(first, alice.login, ['before']);
  await first.close();
  const lost = await clientKeyOf(parseRecovery(alice.account.recovery).seed);
  await replaceKey(alice);
  await say(alice, first.login, 'after');
  wire.filter = (frame) => {
    const user = frame.payload;
    if (user?.clientKey && user.login === alice.login) Object.assign(user, { clientKey: lost, version: 0, previousKeys: [] });
    return frame;
  };
  await alice.close();
  const bob = await reopen(first);
  await bob.sync();
  await reads(bob, alice.login, ['before']);

  wire.filter = (frame) => frame;
  await bob.reconcile();
  await reads(bob, alice.login, ['before', 'after']);
});
