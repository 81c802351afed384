// Moves and restored backups heal by themselves, and the chat shows how far that has come.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { clients, reads, say } from '../clients.js';
import { backUp, running, startGroup, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { onBoth, serve } from './stories.js';

const browser = await launchBrowser();
after(() => browser.close());

/** All that a browser shows of its chats: each one's texts, and whether it is a request or blocked. */
const everythingOn = (person) =>
  person.page.evaluate(async () => {
    const { client } = await import('./js/state/client.js');
    const shown = {};
    for (const { peer, request, blocked } of await client.chats()) {
      const { messages } = await client.history(peer);
      shown[peer] = { request, blocked, texts: messages.map(({ text, problem }) => problem ?? text) };
    }
    return shown;
  });

async function write(from, to, text) {
  const message = await from.client('send', to.login, text);
  await eventually(async () => (await to.storedTexts()).includes(text), true);
  return message;
}

/** Waits until a browser has heard all that its server has, and has nothing left to give it. */
async function settled(person) {
  await person.client('sync');
  await person.client('flush');
  await eventually(async () => (await person.client('unfinished')).done, true);
}

onBoth("five people chat, and yesterday's backup comes back", async (t, start) => {
  const server = await serve(t, start);
  const { user, visitor } = cast(t, browser, server.url);
  const five = [];
  for (const name of ['ann', 'ben', 'cat', 'dan', 'eve']) five.push(await user(name));
  const [ann, ben, cat, dan, eve] = five;
  const [regretted, mistyped] = await Promise.all([
    write(ann, ben, 'regretted'),
    write(ben, cat, 'mistypd'),
    write(cat, dan, 'cleared'),
    write(eve, dan, 'yesterday'),
  ]);
  const stolen = ann.recovery;
  const backup = await backUp(server);

  await ann.client('delete', regretted.id);
  await ann.client('flush');
  await ann.replaceKey();
  await ben.client('edit', mistyped.id, 'corrected');
  await cat.client('clear', dan.login);
  await write(ann, ben, 'under a new key');
  await Promise.all([write(ben, ann, 'to the new key'), write(dan, cat, 'after the clearing'), write(dan, eve, 'go away')]);
  await dan.openChat(eve.login);
  await dan.menu('Block');
  await dan.confirm('Block');
  await dan.sees('You have blocked');
  for (const person of [...five, ...five]) await settled(person);
  const before = await Promise.all(five.map(everythingOn));
  assert.deepEqual(before.map((chats) => Object.values(chats).flatMap(({ texts }) => texts).sort()), [
    ['to the new key', 'under a new key'],
    ['corrected', 'to the new key', 'under a new key'],
    ['after the clearing', 'corrected'],
    ['after the clearing', 'go away', 'yesterday'],
    ['go away', 'yesterday'],
  ]);

  await Promise.all(five.map((person) => person.goAway()));
  await server.putBack(backup);
  // Ann comes last, so that the others first meet a server that still has her old key.
  for (const person of five.toReversed()) await person.comeBack();
  for (const person of five) await settled(person);
  assert.deepEqual(await Promise.all(five.map(everythingOn)), before);
  await Promise.all(five.map((person) => person.goAway()));

  for (const [i, person] of five.entries()) {
    const device = await visitor();
    await device.addDevice(person.recovery);
    await device.client('sync');
    await eventually(() => everythingOn(device), before[i]);
    if (person === eve) {
      await device.openChat(dan.login);
      await device.send('let me in');
      await device.sees('does not accept your messages');
    }
    await device.goAway();
  }
  await assert.rejects(clients(t, server).device({ account: { recovery: stolen } }), { code: 'KEY_REPLACED' });
});

onBoth('an account that is newer than the backup is told what to do, and gets its history back', async (t, start) => {
  const server = await serve(t, start);
  const { user, visitor } = cast(t, browser, server.url);
  const bob = await clients(t, server).user('bob');
  const backup = await backUp(server);
  const alice = await user('Alice');
  await alice.openChat(bob.login);
  await alice.send('from today');
  await alice.hasMark('from today', 'Sent');
  await server.putBack(backup);

  await alice.sees(`${server.host} no longer knows your account`);
  await alice.send('meanwhile');
  await alice.button('What to do').click();
  await alice.sees('whether a backup that has your account is still to come');
  await assert.rejects(bob.contact(alice.login));
  await alice.confirm('Register again');
  await alice.online();
  await reads(bob, alice.login, ['from today', 'meanwhile']);

  const phone = await visitor();
  await phone.addDevice(alice.recovery);
  await phone.openChat(bob.login);
  await phone.reads(['from today', 'meanwhile']);
});

onBoth('an access server closes down', async (t, start) => {
  const [directory, old, fresh] = await running(t, startGroup(start));
  const { user, visitor } = cast(t, browser, directory.url);
  const [alice, bob, phone] = await Promise.all([user('Alice', { baseURL: old.url }), user('bob'), visitor()]);
  await Promise.all([alice.openChat(bob.login), bob.openChat(alice.login)]);
  await bob.send('before the move', [await bob.photo('sky.png')]);
  await alice.button('Accept').click();
  await alice.seesPhoto('sky.png');

  // The directory is not one of her access servers, so a device that signs in there goes to the one that is.
  await phone.addDevice(alice.recovery);
  await phone.page.getByRole('link', { name: 'before the move' }).waitFor();

  await old.stop();
  await alice.sees(`Your messages go to ${old.host}, which cannot be reached`);
  await alice.button('Servers').click();
  await alice.moveTo(fresh.host);
  await alice.sees('Done.');
  await alice.sees(`${old.host} has not yet heard that you have left`);
  await alice.closeDialogs();
  await bob.send('after the move');
  await alice.reads(['before the move', 'after the move']);

  const { link, code } = await alice.deviceLink();
  assert.equal(new URL(link).origin, fresh.url);
  const tablet = await visitor({ path: link });
  await tablet.page.getByLabel('Code').fill(code);
  await tablet.button('Continue').click();
  await tablet.online();
  await tablet.openChat(bob.login);
  await tablet.reads(['before the move', 'after the move']);
  await tablet.seesPhoto('sky.png');
});

test('a move goes on after a reload, shows what is left, and names what could not be carried', async (t) => {
  const [, old, fresh] = await running(t, startGroup((...flags) => startServer(...flags, '--max-file-size', '100KiB')));
  const gone = await serve(t, startServer);
  const { user, visitor } = cast(t, browser, old.url);
  const alice = await user('Alice', { permissions: ['clipboard-read', 'clipboard-write'] });
  await alice.openChat(alice.login);
  await alice.send('a photo', [await alice.photo('sky.png')]);
  await alice.send('a large file', [{ name: 'large.bin', mimeType: 'application/zip', buffer: Buffer.alloc(200_000) }]);
  await alice.hasSentEverything();

  await alice.settings('Servers');
  await alice.moveTo('not a server!');
  await alice.sees('“not a server!” is not');
  await gone.stop();
  await alice.moveTo(`${fresh.host}\n${gone.host}`);
  await alice.sees(`${gone.host} cannot be reached`);

  const isUpload = (url) => url.host === fresh.host && url.pathname.startsWith('/upload');
  await alice.page.route(isUpload, (route) => route.abort());
  await alice.moveTo(fresh.host);
  await alice.dialog.getByText(/Left: [1-9]/).waitFor();
  await alice.page.reload();
  await alice.sees(/Bringing your servers up to date\. Left: [1-9]/);
  await alice.page.unroute(isUpload);

  await alice.sees('Could not be copied to your servers: 1');
  await alice.button('Details').click();
  const entry = alice.dialog.getByRole('listitem');
  await entry.getByText('a large file').waitFor();
  await entry.getByText(/larger than the server takes|too large/).waitFor();
  await entry.getByText('Its text was copied without the files').waitFor();
  await alice.closeDialogs();
  await alice.button('Dismiss').click();
  await alice.button('Details').waitFor({ state: 'detached' });

  await alice.settings('Copy a link to chat with me');
  await alice.sees('Copied');
  assert.equal(new URL(await alice.page.evaluate(() => navigator.clipboard.readText())).origin, fresh.url);
  const phone = await visitor({ baseURL: fresh.url });
  await phone.addDevice(alice.recovery);
  await phone.openChat(alice.login);
  await phone.reads(['a photo', 'a large file']);
  await phone.seesPhoto('sky.png');
});

test('a second open device follows a block, an unblock and an accepted request, and a cleared friend stays one', async (t) => {
  const server = await serve(t, startServer);
  const { user, visitor } = cast(t, browser, server.url);
  const programs = clients(t, server);
  const [alice, phone, friend, pest] = await Promise.all([user('Alice'), visitor(), programs.user('friend'), programs.user('pest')]);
  await phone.addDevice(alice.recovery);
  const requests = (person) => person.page.getByRole('region', { name: 'Message requests' }).locator('.name').allTextContents();
  await say(friend, alice.login, 'hello');
  await say(pest, alice.login, 'buy now');
  // Each sender dates its message by its own clock, so either may come first.
  await eventually(async () => (await requests(phone)).sort(), [friend.login, pest.login]);

  await phone.settings('Blocked users');
  await alice.openChat(pest.login);
  await alice.button('Block').click();
  await alice.confirm('Block');
  await phone.dialog.getByText(pest.login).waitFor();
  await phone.closeDialogs();
  await eventually(() => requests(phone), [friend.login]);
  await alice.openChat(friend.login);
  await alice.button('Accept').click();
  await eventually(() => requests(phone), []);

  await alice.settings('Blocked users');
  await phone.settings('Blocked users', 'Unblock');
  await alice.sees('You have blocked nobody');
  await alice.closeDialogs();

  await alice.clearHistory();
  await alice.hasSentEverything();
  await reads(friend, alice.login, []);
  await say(friend, alice.login, 'again');
  const tablet = await visitor();
  await tablet.addDevice(alice.recovery);
  await tablet.page.getByRole('link', { name: 'again' }).waitFor();
  await eventually(() => requests(tablet), [pest.login]);
});
