// Nothing is lost and nothing comes back, whatever the network, the clock and the order of arrival.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { after, test } from 'node:test';
import { toBase64 } from '../../static/sdk/protocol/bytes.js';
import { identityFromSeed } from '../../static/sdk/protocol/keys.js';
import { Person, cast, launchBrowser } from './person.js';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { Tap, craft, flood } from './wire.js';

const server = await startServer('--rate-limit', '0');
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), server.stop()]));
const people = (t) => cast(t, browser, server.url);

const isLookUp = (frame) => ['GetUser', 'RefreshUser'].includes(frame.op);
const withKey = (person, clientKey) => (frame) => (isLookUp(frame) && frame.payload.login === person.login ? { ...frame, payload: { ...frame.payload, clientKey } } : frame);

test('both sides resume after the server restarts', async (t) => {
  const [alice, bob] = await people(t).pair();
  await server.stop();
  await alice.sees('No connection');
  await alice.send('while it was down');
  await alice.hasMark('while it was down', 'Sending');
  await server.startAgain();
  await bob.reads(['while it was down']);
  await alice.hasMark('while it was down', 'Read');
});

test('unsent messages, files, edits and deletions survive a reload', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  await alice.send('to edit');
  await alice.send('to delete');
  await alice.hasMark('to delete', 'Read');
  await tap.cut();
  await alice.edit('to edit', 'edited offline');
  await alice.delete('to delete');
  await alice.send('written offline', [await alice.photo('sky.png')]);
  await alice.hasMark('written offline', 'Sending');
  await alice.send('second thoughts');
  await alice.delete('second thoughts');
  await alice.reads(['edited offline', 'written offline']);

  await alice.page.reload();
  await alice.reads(['edited offline', 'written offline']);
  await alice.seesPhoto('sky.png');
  tap.restore();
  await alice.hasSentEverything();
  await bob.reads(['edited offline', 'written offline']);
  await bob.seesPhoto('sky.png');
});

test('a late copy revives nothing, and a forged one is rejected; each is acknowledged', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair({}, tap);
  await alice.send('cleared');
  await bob.reads(['cleared']);
  await alice.clearHistory();
  await alice.send('deleted');
  await alice.send('original');
  await bob.reads(['deleted', 'original']);
  await alice.edit('original', 'the edit');
  await alice.delete('deleted');
  await bob.reads(['the edit']);
  await bob.page.reload();
  await bob.online();

  const forged = await craft(alice, bob, { plaintext: 'forged', signer: await identityFromSeed(randomBytes(32)) });
  const misdirected = await craft(alice, alice);
  for (const payload of [...tap.deliveries.toReversed(), ...[forged, misdirected, 'AAAA', '!'].map((blobB64) => ({ blobB64 }))]) {
    await eventually(tap.deliver(payload), true);
  }
  assert.deepEqual(await bob.storedTexts(), ['the edit']);
  assert.ok(tap.acks.some((ack) => ack.revisionTimeMs > 0 && ack.reencryptedAtMs === 0));
});

test('a block that could not be stored is not acknowledged until it is', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair({}, tap);
  await bob.client('sync');
  tap.sent.length = 0;
  await bob.page.evaluate(() => {
    const { put } = IDBObjectStore.prototype;
    window.refusals = 0;
    window.makeRoom = () => (IDBObjectStore.prototype.put = put);
    IDBObjectStore.prototype.put = function (...args) {
      if (!args[1].startsWith('message/')) return put.apply(this, args);
      window.refusals++;
      throw new DOMException('full', 'QuotaExceededError');
    };
  });
  await alice.send('no room');
  await eventually(() => bob.page.evaluate(() => window.refusals > 1), true);
  await bob.sees('free some space');
  assert.deepEqual(tap.acks, []);
  await bob.page.evaluate(() => window.makeRoom());
  await bob.reads(['no room']);
  await eventually(() => tap.acks.length > 0, true);
});

test('a message written before an unseen clearing is stamped later and arrives', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  await tap.cut();
  await alice.sees('No connection');
  await alice.send('written offline');
  await alice.hasMark('written offline', 'Sending');
  await bob.clearHistory();
  await bob.hasSentEverything();
  tap.restore();
  await bob.reads(['written offline']);
  await alice.hasMark('written offline', 'Read');
});

test('a reaction to an unsent message follows it past an unseen clearing, to every device', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  const phone = await people(t).visitor();
  await phone.addDevice(alice.recovery);
  await phone.openChat(bob.login);
  await tap.cut();
  await alice.sees('No connection');
  await alice.send('written offline');
  await alice.act('written offline', '👍');
  await alice.button(`${alice.login}: 👍`).waitFor();
  await bob.clearHistory();
  await bob.hasSentEverything();
  tap.restore();
  await alice.hasMark('written offline', 'Read');
  for (const person of [alice, phone, bob]) {
    await eventually(() => person.bubble('written offline').locator('.reaction').allTextContents(), ['👍']);
  }
});

test('a message that was accepted unheard and then cleared does not come back by itself', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  tap.filter = (frame) => (frame.event || frame.op === 'SendMessagePair' ? undefined : frame);
  await alice.send('heard by bob alone');
  await bob.reads(['heard by bob alone']);
  await tap.cut();
  await bob.clearHistory();
  await bob.hasSentEverything();
  tap.filter = (frame) => frame;
  tap.restore();
  await alice.sees('The history was cleared while it was on its way');
  await bob.reads([]);
  await alice.button('Retry').click();
  await bob.reads(['heard by bob alone']);
});

test("a gateway's own error in place of a reply is retried", async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  tap.filter = (frame) => {
    if (frame.op !== 'SendMessagePair') return frame.event ? undefined : frame;
    tap.filter = (later) => later;
    return { message: 'Internal server error', connectionId: 'c', requestId: 'r' };
  };
  await alice.send('once');
  await alice.hasMark('once', 'Read');
  await bob.reads(['once']);
});

test('two tabs share one history and one outbox, and sign out together', async (t) => {
  const [alice, bob] = await people(t).pair();
  const tab = await alice.newTab();
  const write = async (person, name) => {
    for (let i = 0; i < 8; i++) await person.send(`${name} ${i}`);
  };
  await Promise.all([write(alice, 'one'), write(tab, 'two'), write(bob, 'bob')]);
  await eventually(() => bob.page.getByRole('article').count(), 24);
  const texts = await bob.page.locator('.text').allTextContents();
  assert.equal(new Set(texts).size, 24);
  await Promise.all([alice.reads(texts), tab.reads(texts), alice.hasSentEverything()]);

  await tab.settings('Sign out');
  await tab.confirm('Sign out');
  await alice.page.getByLabel('Login').waitFor();
  assert.deepEqual(await alice.stored(), []);
});

test('a long backlog comes newest first, and is acknowledged in batches', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair({}, tap);
  await tap.cut();
  const texts = await flood(server.url, alice, bob, 150);
  tap.restore();
  await eventually(() => bob.storedTexts(), texts);
  assert.ok(tap.sent.some((frame) => frame.op === 'SessionLogin' && frame.payload.order === 'newest'));
  const batches = () => tap.sent.filter((frame) => frame.payload.acks?.some((ack) => ack.messageKey.endsWith('|1')));
  await eventually(() => tap.acks.filter((ack) => ack.messageKey.endsWith('|1')).length, 150);
  assert.ok(batches().length < 150);
});

test('a device whose clock is a day ahead logs in and sends', async (t) => {
  const [alice, bob] = await people(t).pair({ prepare: (context) => context.clock.setSystemTime(Date.now() + 86_400_000) });
  await alice.send('from tomorrow');
  await bob.reads(['from tomorrow']);
});

test("a contact's new key is not used until it is accepted", async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  const signer = await identityFromSeed(randomBytes(32));
  tap.filter = withKey(bob, toBase64(signer.publicKey));
  tap.sent.length = 0;
  await alice.page.reload();
  await alice.sees('has changed');
  await alice.page.getByRole('img', { name: 'Key changed' }).waitFor();
  const acknowledged = tap.deliver({ blobB64: await craft(bob, alice, { plaintext: 'under the new key', signer }) });
  await alice.send('held back');
  await alice.hasMark('held back', 'Sending');
  await alice.button('Check the key').click();
  await alice.sees('new key');
  assert.equal(acknowledged(), false);
  assert.equal(tap.sent.some((frame) => frame.op === 'SendMessagePair'), false);
  await alice.confirm('Accept the new key');
  await alice.reads(['under the new key', 'held back']);
  await bob.reads(['Could not decrypt the message']);
});

test("another server's challenge is not signed", async (t) => {
  const tap = new Tap();
  tap.filter = (frame) => (frame.op === 'AuthChallenge' ? { ...frame, payload: { authNonce: 'home.example:443|r' } } : frame);
  const guest = await people(t).visitor(tap);
  await guest.submitLogin('dave');
  await guest.page.getByLabel('I have saved the key').check();
  await guest.button('Continue').click();
  await guest.sees('This server calls itself');
  assert.equal(tap.sent.some((frame) => frame.op === 'CreateAuthSession'), false);

  // The name was taken by that attempt, with a key that this browser still has.
  tap.filter = (frame) => frame;
  await guest.button('Back').click();
  await guest.page.reload();
  await guest.register('dave');
});

/** Makes a revoked session look like one that the server has lost. */
const asLost = (frame) => (frame.error === 'SESSION_NOT_FOUND' ? { ...frame, payload: {} } : frame);

/** A second device with a history and an unsent message, which was revoked while it was away. It is still cut off. */
async function signedOutPhone(t, tap) {
  const { pair, visitor } = people(t);
  const [[alice, bob], phone] = await Promise.all([pair(), visitor(tap)]);
  await phone.addDevice(alice.recovery);
  await phone.openChat(bob.login);
  await phone.send('kept');
  await phone.hasMark('kept', 'Read');
  await tap.cut();
  await phone.send('unsent');
  await alice.settings('Devices');
  await alice.button('Revoke').click();
  await alice.confirm('Revoke');
  await eventually(() => alice.dialog.getByRole('listitem').count(), 1);
  return [phone, bob];
}

test('a device that was revoked while it was away erases itself', async (t) => {
  const tap = new Tap();
  const [phone] = await signedOutPhone(t, tap);
  tap.restore();
  await phone.sees('This device was signed out');
  assert.deepEqual(await phone.stored(), []);
});

test('a revoked device erases itself even if the server has forgotten that, and sends nothing first', async (t) => {
  const tap = new Tap();
  const [phone, bob] = await signedOutPhone(t, tap);
  tap.filter = asLost;
  tap.restore();
  await phone.sees('This device was signed out');
  assert.deepEqual(await phone.stored(), []);
  await bob.client('sync');
  assert.deepEqual(await bob.storedTexts(), ['kept']);
});

/** A device with a history and an unsent message, whose server says at first that it has no such session. */
async function forgottenDevice(t, filter = (frame) => frame) {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  await alice.send('kept');
  await alice.hasMark('kept', 'Read');
  await tap.cut();
  await alice.send('unsent');
  const sessions = () => tap.sent.filter(({ op }) => op === 'CreateAuthSession').length;
  const lost = { ok: false, status: 404, error: 'SESSION_NOT_FOUND', payload: {} };
  tap.filter = (frame) => {
    if (frame.op === 'GetServerInfo') return filter({ ...frame, payload: { ...frame.payload, nonce: undefined } });
    return frame.op === 'SessionChallenge' && sessions() === 1 ? { ...frame, ...lost } : filter(frame);
  };
  tap.restore();
  return [alice, bob, sessions];
}

test('a session that the server has lost is renewed unasked', async (t) => {
  const [alice, bob, sessions] = await forgottenDevice(t);
  await Promise.all([alice.reads(['kept', 'unsent']), bob.reads(['kept', 'unsent'])]);
  assert.equal(sessions(), 2);
});

/** A plain SHiNE server cannot tell a lost session from a revoked one. */
const asPlain = (frame) => (frame.op === 'GetServerInfo' ? { ...frame, payload: { ...frame.payload, httpUrl: '' } } : frame);

test('at a plain SHiNE server a device whose session is gone keeps everything, and signs in again in every tab', async (t) => {
  const [alice, bob] = await forgottenDevice(t, asPlain);
  await alice.sees('This device is signed out');
  await alice.reads(['kept', 'unsent']);
  const tab = new Person(await alice.page.context().newPage());
  await tab.page.goto('/');
  await tab.button('Sign in again').click();
  await Promise.all([tab.online(), alice.online(), bob.reads(['kept', 'unsent'])]);
});

test('a device whose session is gone is erased only on request', async (t) => {
  const [alice] = await forgottenDevice(t, asPlain);
  await alice.sees('This device is signed out');
  assert.equal((await alice.stored('account')).length, 1);
  await alice.button('Erase this device').click();
  await alice.confirm('Erase this device');
  await alice.button('Create account').waitFor();
  assert.deepEqual(await alice.stored(), []);
});

for (const reason of ['too_many_sessions', 'key_changed']) {
  test(`a session that the server ends with ${reason} erases nothing`, async (t) => {
    const tap = new Tap();
    const alice = await people(t).user('Alice', tap);
    const [{ id: sessionId }] = await alice.page.evaluate(async () => (await import('./js/state/client.js')).client.account.devices());
    tap.sent.length = 0;
    tap.tell('SessionRevoked', { sessionId, reason });
    await eventually(() => tap.sent.some(({ op }) => op === 'SessionLogin'), true);
    await alice.online();
  });
}

test('a new key is accepted only after what the old one signed has arrived', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  await bob.send('deleted');
  await alice.reads(['deleted']);
  const clientKey = toBase64((await identityFromSeed(randomBytes(32))).publicKey);
  const rekey = withKey(bob, clientKey);
  tap.filter = (frame) => (frame.event ? undefined : rekey(frame));
  await bob.delete('deleted');
  await bob.send('pending');
  await bob.hasMark('pending', 'Sent');
  await alice.page.reload();
  await alice.button('Check the key').click();
  await alice.confirm('Accept the new key');
  await alice.sees('Messages are still arriving');

  tap.filter = rekey;
  await alice.page.reload();
  await alice.reads(['pending']);
  await alice.acceptKey();
  await eventually(tap.deliver({ blobB64: await craft(bob, alice, { plaintext: 'from a thief' }) }), true);
  assert.deepEqual(await alice.storedTexts(), ['pending']);
});

test('a block waits while the server does not know its sender', async (t) => {
  const tap = new Tap();
  const { user } = people(t);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob', tap)]);
  const texts = () => bob.storedTexts();
  async function waits(blobB64) {
    let lookups = 0;
    tap.filter = (frame) => (isLookUp(frame) && ++lookups ? { ...frame, payload: { exists: false } } : frame);
    const acknowledged = tap.deliver({ blobB64 });
    await eventually(() => lookups > 1 || acknowledged(), true);
    assert.equal(acknowledged(), false);
    tap.filter = (frame) => frame;
    await eventually(acknowledged, true);
  }
  await waits(await craft(alice, bob, { plaintext: 'from a stranger' }));
  assert.deepEqual(await texts(), ['from a stranger']);

  // Another key may be the sender's new one, which only the server can tell.
  await bob.page.reload();
  await bob.online();
  await waits(await craft(alice, bob, { signer: await identityFromSeed(randomBytes(32)) }));
  assert.deepEqual(await texts(), ['from a stranger']);
});

test('before its first connection a fast clock clears nothing, and delays no message', async (t) => {
  const tap = new Tap();
  const prepare = (context) => Promise.all([tap.prepare(context), context.clock.setSystemTime(Date.now() + 3_600_000)]);
  const [alice, bob] = await people(t).pair({ prepare });
  await tap.cut();
  await alice.page.reload();
  await alice.clearHistory();
  await alice.sees('once the chat has reached the server');
  await alice.closeDialogs();
  await alice.send('written offline');
  await bob.send('after the attempt');
  tap.restore();
  await eventually(async () => (await bob.storedTexts()).length, 2);
  await alice.sees('after the attempt');
});
