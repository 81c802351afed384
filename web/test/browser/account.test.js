// Getting in, getting out, and leaving for good.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { running, startNeighbours, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { onBoth, serve } from './stories.js';
import { Tap } from './wire.js';

const server = await startServer('--rate-limit', '0');
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), server.stop()]));
const people = (t, home = server) => cast(t, browser, home.url);

test('an invited person gets from the link to a first message, and others are told what to do', async (t) => {
  const closed = await serve(t, startServer, '--registration', 'closed', '--quota', '1MiB');
  const { link } = JSON.parse(await closed.admin('invite', '--server', closed.url, '--json'));
  const { visitor } = people(t, closed);
  const [guest, stranger] = await Promise.all([visitor({ path: link }), visitor()]);
  await stranger.sees('This server takes new users by invitation');
  await guest.sees('You are invited');
  await guest.register('guest');
  await guest.openChat('guest');
  await guest.send('a first message');
  await guest.hasMark('a first message', 'Sent');
  await guest.settings();
  await guest.sees(/of 1 MB/);

  await stranger.page.getByLabel('Invitation').fill(link);
  await stranger.submitLogin('stranger');
  await stranger.sees('wrong, used up or expired');
  assert.equal(await stranger.page.getByLabel('I have saved the key').count(), 0);

  // A used link is refused before anything is typed.
  await stranger.goAway();
  await stranger.page.goto(link);
  await stranger.sees('wrong, used up or expired');
  assert.equal(await stranger.page.getByText('You are invited').count(), 0);

  const second = JSON.parse(await closed.admin('invite', '--server', closed.url, '--inviter', 'guest', '--json'));
  await stranger.page.goto(second.link);
  await stranger.sees('You are invited');
  await stranger.register('stranger');
  await stranger.page.getByRole('heading', { name: 'guest', level: 2 }).waitFor();
});

test('a server that calls itself by another name takes no login', async (t) => {
  const tap = new Tap();
  tap.filter = (frame) => (frame.op === 'GetServerInfo' ? { ...frame, payload: { ...frame.payload, url: 'wss://right.example/ws', httpUrl: 'https://right.example' } } : frame);
  const guest = await people(t).visitor(tap);
  await guest.submitLogin('early');
  await guest.page.getByRole('alert').getByText('This server calls itself https://right.example').waitFor();
  assert.ok(!tap.sent.some(({ op }) => op === 'AddUser'));
});

test('a recovery key is taken in quotes, with an extra line, and from a file', async (t) => {
  const { user, visitor } = people(t);
  const [alice, pasting, picking] = await Promise.all([user('Alice'), visitor(), visitor()]);
  await pasting.button('I have an account').click();
  await pasting.page.getByLabel('Recovery key').fill(`My key:\n“${/key: (.*)/.exec(alice.recovery)[1]}”`);
  await pasting.submitLogin(alice.login);
  await picking.button('I have an account').click();
  await picking.attach([{ name: 'key.txt', mimeType: 'text/plain', buffer: Buffer.from(`\uFEFF${alice.recovery}`) }]);
  await eventually(() => picking.page.getByLabel('Recovery key').inputValue(), alice.recovery);
  await picking.button('Add this device').click();
  await Promise.all([pasting.online(), picking.online()]);
});

test('a second device scans a QR code, and the key passes through no server', async (t) => {
  const tap = new Tap();
  const { user, visitor } = people(t);
  const [alice, phone] = await Promise.all([user('Alice', tap), visitor(tap)]);
  await alice.settings('Devices', 'Add a device');
  await alice.page.locator('.qr path:not([d=""])').waitFor();
  const code = await alice.dialog.locator('code').textContent();
  const picture = (await alice.page.getByRole('img', { name: 'QR code' }).screenshot()).toString('base64');
  // The phone's camera sees the first device's screen.
  await phone.page.evaluate(async (picture) => {
    const image = await createImageBitmap(new Blob([Uint8Array.from(atob(picture), (character) => character.charCodeAt(0))]));
    const canvas = Object.assign(document.createElement('canvas'), { width: 640, height: 640 });
    setInterval(() => canvas.getContext('2d').drawImage(image, 20, 20, 600, 600), 100);
    navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
  }, picture);
  await phone.button('I have an account').click();
  await phone.button('Scan a QR code').click();
  for (const [typed, answer] of [['0000', 'That code does not fit'], [code.toLowerCase(), 'Online']]) {
    await phone.page.getByLabel('Code', { exact: true }).fill(typed);
    await phone.button('Continue').click();
    await phone.sees(answer);
  }
  assert.ok(!JSON.stringify(tap.sent).includes(/key: (.*)/.exec(alice.recovery)[1]));

  // A phone's own camera opens the link instead.
  const made = await alice.page.evaluate(async () => (await import('./js/state/client.js')).client.account.deviceLink(`${location.origin}/`));
  const tablet = await visitor({ path: made.link });
  await tablet.page.getByLabel('Code').fill(made.code);
  assert.equal(new URL(tablet.page.url()).hash, '');
  await tablet.button('Continue').click();
  await tablet.online();
});

test('two browsers of one kind are told apart, and a QR code says how long it works', async (t) => {
  const { user, visitor } = people(t);
  const [alice, twin] = await Promise.all([user('Alice'), visitor()]);
  await alice.settings('Devices', 'Add a device');
  await alice.sees('they work until you replace it');
  await alice.page.getByRole('img', { name: 'QR code' }).waitFor();
  await twin.addDevice(alice.recovery);
  await alice.sees('has been added');
  await eventually(async () => new Set(await alice.dialog.getByRole('listitem').locator('code').allTextContents()).size, 2);
});

test('while the browser may erase its data, the chat says so unasked, and offers the key', async (t) => {
  const asSafari = (context) =>
    context.addInitScript(() => {
      Object.defineProperty(navigator, 'vendor', { value: 'Apple Computer, Inc.' });
      StorageManager.prototype.persist = StorageManager.prototype.persisted = async () => Boolean(localStorage.granted);
    });
  const alice = await people(t).user('Alice', { prepare: asSafari });
  await alice.sees('Safari erases this chat’s data');
  await alice.button('Recovery key').click();
  await alice.dialog.getByText(alice.recovery.trim()).waitFor();
  await alice.closeDialogs();
  await alice.button('Dismiss').click();
  await alice.page.getByText('Safari erases this chat’s data').waitFor({ state: 'detached' });
  await alice.settings();
  await alice.sees('This browser may erase the chat’s data');

  await alice.page.evaluate(() => (localStorage.granted = 'yes'));
  await alice.page.reload();
  await alice.settings();
  await alice.sees('Stored on the server');
  assert.equal(await alice.page.getByText('may erase').count(), 0);
});

test('signing out erases the browser without waiting for a server that does not answer', async (t) => {
  const tap = new Tap();
  const alice = await people(t).user('Alice', tap);
  await alice.settings('Sign out');
  tap.filter = () => undefined;
  await alice.confirm('Sign out');
  await alice.button('Create account').waitFor();
  assert.deepEqual(await alice.stored(), []);
});

onBoth('a user leaves', async (t, start) => {
  const home = await serve(t, start);
  const [alice, bob] = await people(t, home).pair();
  await alice.send('goodbye');
  await alice.settings('Delete account');
  for (const [typed, answer] of [['yes', 'That is not your login'], [alice.login, 'Create account']]) {
    await alice.page.getByLabel('Type your login').fill(typed);
    await alice.confirm('Delete account');
    await alice.sees(answer);
  }
  assert.deepEqual(await alice.stored(), []);
  await bob.send('wait');
  await bob.sees('That account has been deleted');
  await bob.reads(['goodbye', 'wait']);
  await bob.page.reload();
  await bob.page.locator('.request', { hasText: 'That account has been deleted' }).waitFor();
  assert.equal(await bob.input.count(), 0);
});

test('two servers, each with its own bob: a link, a file, a refusal and a deletion', async (t) => {
  const [a, b] = await running(t, startNeighbours('--max-file-size', '100KiB'));
  const { visitor } = people(t, a);
  const two = await visitor({ baseURL: b.url, permissions: ['clipboard-read', 'clipboard-write'] });
  await two.register('bob');
  await two.settings('Copy a link to chat with me');
  await two.sees('Copied');
  assert.equal(await two.page.evaluate(() => navigator.clipboard.readText()), `${b.url}/#chat=bob@${b.host}`);
  await two.closeDialogs();

  const one = await visitor({ path: `/#chat=BOB@${b.host}` });
  await one.register('bob');
  await one.send('hello over there', [await one.photo('sky.png')]);
  await two.page.getByRole('link', { name: 'hello over there' }).click();
  await two.page.getByRole('heading', { name: `@${a.host}` }).waitFor();
  await two.button('Accept').click();
  await two.seesPhoto('sky.png');
  await one.hasMark('hello over there', 'Read');

  await one.send('a caption', [{ name: 'large.bin', mimeType: 'application/octet-stream', buffer: Buffer.alloc(200_000) }]);
  await one.hasMark('a caption', 'Not delivered');
  await one.sees(`Not delivered to ${b.host}. It is larger than the server takes.`);
  await one.button('Send the text alone').click();
  await two.reads(['hello over there', 'a caption']);
  await one.hasMark('a caption', 'Read');
  await two.delete('hello over there');
  await one.reads(['a caption']);
});
