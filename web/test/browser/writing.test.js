// Drafts, edits, files and media: nothing that the user has written or attached is lost, and nothing happens twice.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { after, test } from 'node:test';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { Tap } from './wire.js';

const server = await startServer('--rate-limit', '0');
const browser = await launchBrowser('--use-fake-device-for-media-stream', '--use-fake-ui-for-media-stream');
after(() => Promise.all([browser.close(), server.stop()]));
const people = (t) => cast(t, browser, server.url);

const file = (name, size = 50_000) => ({ name, mimeType: 'application/octet-stream', buffer: randomBytes(size) });
const hasDraft = (person, text) => eventually(() => person.input.inputValue(), text);
const isUpload = (url) => /^\/upload(?!-url)/.test(url.pathname);

test('saving an edit twice makes one edit, and leaves the waiting draft alone', async (t) => {
  const [alice, bob] = await people(t).pair();
  await alice.send('first');
  await alice.input.fill('a draft');
  for (const [text, save] of [
    ['first!', () => alice.button('Save').dblclick()],
    ['first!!', () => Promise.all([alice.page.keyboard.press('Enter'), alice.page.keyboard.press('Enter')])],
  ]) {
    await alice.act('first', 'Edit');
    await alice.sees('Editing');
    await alice.input.fill(text);
    await save();
    await hasDraft(alice, 'a draft');
    await bob.reads([text]);
    await alice.hasSentEverything();
    assert.deepEqual(await alice.storedTexts(), [text]);
  }
});

test('Up edits the last message even while it is unsent, and an edit of a deleted message stays as a draft', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  await alice.send('sent');
  await bob.reads(['sent']);
  await tap.cut();
  await alice.send('unsent');
  await alice.input.press('ArrowUp');
  await hasDraft(alice, 'unsent');
  await alice.send('corrected');
  tap.restore();
  await bob.reads(['sent', 'corrected']);

  await alice.act('corrected', 'Edit');
  await alice.input.fill('much typing');
  await bob.delete('corrected');
  await alice.page.getByText('Editing').waitFor({ state: 'detached' });
  await hasDraft(alice, 'much typing');
});

test('a draft and its files last through another chat, another language, a reload and a second tab, but not a sign-out', async (t) => {
  const [alice, bob] = await people(t).pair();
  await alice.input.fill('half a thought');
  await alice.attach([file('notes.bin')]);
  await alice.openChat(alice.login);
  await alice.page.getByRole('link', { name: 'Draft: half a thought' }).click();
  await alice.settings();
  await alice.page.getByLabel('Language').selectOption('Русский');
  await alice.page.getByLabel('Язык').selectOption('English');
  await alice.closeDialogs();
  await alice.sees('notes.bin');
  await alice.page.reload();
  const tab = await alice.newTab();
  for (const person of [alice, tab]) await Promise.all([hasDraft(person, 'half a thought'), person.sees('notes.bin')]);
  await tab.input.press('Enter');
  await bob.file('notes.bin').waitFor();
  await hasDraft(alice, '');

  await alice.input.fill('private');
  await alice.settings('Sign out');
  await alice.confirm('Sign out');
  await alice.register('successor');
  await alice.openChat(bob.login);
  assert.equal(await alice.input.inputValue(), '');
  assert.doesNotMatch(JSON.stringify(await alice.stored()), /private/);
});

test('a reload at the moment of Send loses neither the message nor its file', async (t) => {
  const [alice, bob] = await people(t).pair();
  const attached = file('large.bin', 5_000_000);
  await alice.attach([attached]);
  await alice.sees('large.bin');
  await alice.input.fill('just before');
  await alice.button('Send').evaluate((button) => {
    button.click();
    location.reload();
  });
  assert.ok((await bob.download('large.bin')).content.equals(attached.buffer));
  await alice.hasSentEverything();
  assert.deepEqual(await alice.storedTexts(), ['just before']);
});

test('a slow upload keeps the order of its chat, holds up no other, and can be cancelled', async (t) => {
  const [alice, bob] = await people(t).pair();
  const held = [];
  await alice.page.route(isUpload, (route) => held.push(route));
  await alice.send('with a file', [file('slow.bin')]);
  await alice.send('after it');
  await eventually(() => held.length, 1);
  await alice.openChat(alice.login);
  await alice.send('elsewhere');
  await alice.hasMark('elsewhere', 'Sent');
  await bob.reads([]);
  await held[0].continue();
  await bob.reads(['with a file', 'after it']);

  await alice.openChat(bob.login);
  await alice.send('second thoughts', [file('stuck.bin'), file('wanted.bin')]);
  await alice.send('the next');
  await alice.button('Cancel the transfer of stuck.bin').click();
  await bob.reads(['with a file', 'after it', 'the next']);

  // Only that file is gone. The rest is back in the field.
  await hasDraft(alice, 'second thoughts');
  await alice.button('Remove wanted.bin').waitFor();
  await alice.page.unroute(isUpload);
  await alice.input.press('Enter');
  await bob.file('wanted.bin').waitFor();
  assert.equal(await bob.file('stuck.bin').count(), 0);
});

for (const [name, refuse, reason] of [
  ['is cut', (route) => route.abort(), 'The connection broke during the upload'],
  ['meets a full disk', (route) => route.fulfill({ status: 507, json: { ok: false, error: 'STORAGE_FULL' } }), 'The server has no room left'],
  ["meets a proxy's limit", (route) => route.fulfill({ status: 413, body: '<h1>Too large</h1>' }), 'It is larger than the server takes'],
]) {
  test(`an upload that ${name} shows the cause, with Retry and Cancel`, async (t) => {
    const alice = await people(t).user('Alice');
    await alice.openChat(alice.login);
    await alice.page.route(isUpload, refuse);
    await alice.send('given up', [file('a.bin')]);
    await alice.sees(reason);
    await alice.button('Cancel').click();
    await alice.reads([]);
    await hasDraft(alice, 'given up');
    await alice.button('Remove a.bin').click();
    await eventually(() => alice.stored('file/'), []);

    await alice.send('tried again', [file('b.bin')]);
    await alice.sees(reason);
    await alice.button('Retry').click();
    await alice.page.unroute(isUpload);
    await eventually(async () => {
      await alice.button('Retry').click({ timeout: 500 }).catch(() => {});
      return alice.page.getByRole('img', { name: 'Sent', exact: true }).count();
    }, 1);
  });
}

test('a download shows progress, can be cancelled, runs once, and outlives a change of chat', async (t) => {
  const [alice, bob] = await people(t).pair();
  const attached = file('report.bin');
  await alice.send('', [attached]);
  const held = [];
  await bob.page.route('**/f/*', (route) => held.push(route));
  await bob.file('report.bin').click();
  await bob.page.getByRole('progressbar').waitFor();
  await eventually(() => held.length, 1);
  await bob.button('Cancel the transfer of report.bin').click();
  await bob.page.getByRole('progressbar').waitFor({ state: 'detached' });

  for (let i = 0; i < 2; i++) await bob.file('report.bin').click();
  await bob.openChat(bob.login);
  assert.ok((await bob.saved(() => held[1].continue())).content.equals(attached.buffer));
  assert.equal(held.length, 2);
});

test('a pasted photo opens large, and a video plays in place, can be sought, and gives way to a voice', async (t) => {
  const [alice, bob] = await people(t).pair({ permissions: ['microphone'] });
  await alice.input.evaluate(async (field) => {
    const canvas = Object.assign(document.createElement('canvas'), { width: 320, height: 200 });
    const painting = setInterval(() => canvas.getContext('2d').fillRect(Math.random() * 300, 40, 20, 20), 30);
    const recorder = new MediaRecorder(canvas.captureStream());
    const video = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
    recorder.onstart = () => setTimeout(() => recorder.stop(), 2000);
    recorder.start();
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([await video], 'clip.webm', { type: 'video/webm' }));
    clearInterval(painting);
    clipboardData.items.add(new File([await new Promise((resolve) => canvas.toBlob(resolve))], 'sky.png', { type: 'image/png' }));
    field.dispatchEvent(new ClipboardEvent('paste', { clipboardData }));
  });
  await alice.input.press('Enter');
  await bob.button('sky.png').click();
  await bob.dialog.getByRole('img', { name: 'sky.png' }).waitFor();
  await bob.closeDialogs();

  await bob.button('Play clip.webm').click();
  const video = bob.page.locator('video');
  await eventually(() => video.evaluate((player) => player.ended && player.videoWidth), 320);
  const [half, reached] = await video.evaluate(async (player) => {
    player.currentTime = player.duration / 2;
    await new Promise((resolve) => (player.onseeked = resolve));
    return [player.duration / 2, player.currentTime];
  });
  assert.ok(half > 0 && Math.abs(half - reached) < 0.01);

  await video.evaluate((player) => Object.assign(player, { loop: true }).play());
  await alice.button('Record a voice message').click();
  await alice.sees(/Recording 0:0[1-9]/);
  await alice.button('Send').click();
  await bob.button('Play Voice message').click();
  await eventually(() => video.evaluate((player) => player.paused), true);
});

test('a voice message is recorded, sent and played', async (t) => {
  const [alice, bob] = await people(t).pair({ permissions: ['microphone'] });
  await alice.button('Record a voice message').click();
  await alice.sees(/Recording 0:0[1-9]/);
  await alice.button('Send').click();
  await bob.sees('Voice message');
  await bob.page.getByRole('button', { name: /^Download Voice message \d:\d\d$/ }).waitFor();
  await bob.button('Play Voice message').click();
  await eventually(() => bob.page.locator('audio').evaluate((player) => player.currentTime > 0), true);
});

test('a recording starts only in its own chat, is not lost to a reload unasked, and can be heard first', async (t) => {
  const alice = await people(t).user('Alice', { permissions: ['microphone'] });
  await alice.openChat(alice.login);
  await alice.page.evaluate(async () => {
    const stream = (window.late = await navigator.mediaDevices.getUserMedia({ audio: true }));
    navigator.mediaDevices.getUserMedia = () => new Promise((resolve) => (window.grant = () => resolve(stream)));
  });
  await alice.button('Record a voice message').click();
  await alice.leaveChat();
  await alice.sees('Choose a chat');
  await alice.page.evaluate(() => delete navigator.mediaDevices.getUserMedia && window.grant());
  await eventually(() => alice.page.evaluate(() => window.late.active), false);

  await alice.openChat(alice.login);
  await alice.button('Record a voice message').click();
  await alice.sees(/Recording 0:0[1-9]/);
  const asked = alice.page.waitForEvent('dialog');
  await alice.page.evaluate(() => setTimeout(() => location.reload()));
  await (await asked).dismiss();
  await alice.button('Stop recording').click();
  await alice.button('Play Voice message').click();
  await eventually(() => alice.page.locator('audio').evaluate((player) => player.currentTime > 0), true);
});

test('a tall picture shows whole and opens at its own size, and a cut video says so', async (t) => {
  const alice = await people(t).user('Alice');
  await alice.openChat(alice.login);
  const cut = { ...file('cut.webm', 100), mimeType: 'video/webm' };
  await alice.send('', [await alice.photo('tall.png', 600, 5000), cut]);
  await alice.page.getByRole('img', { name: 'Sent', exact: true }).waitFor();
  await alice.button('Play cut.webm').click();
  await alice.sees('this browser cannot show it');
  const fit = alice.page.getByRole('img', { name: 'tall.png' }).evaluate((image) => getComputedStyle(image).objectFit);
  assert.equal(await fit, 'contain');
  await alice.button('tall.png').click();
  await alice.confirm('tall.png');
  await eventually(async () => (await alice.dialog.getByRole('img').boundingBox()).width, 600);
});

test("a photo's place goes along only when the sender says so", async (t) => {
  const alice = await people(t).user('Alice');
  await alice.openChat(alice.login);
  const { buffer: clean, mimeType } = await alice.photo('');
  const located = Buffer.concat([clean, Buffer.from('GPS 48.858N 2.294E')]);
  const cut = clean.subarray(0, 60);
  const photos = { 'cleaned.png': located, 'original.png': located, 'cut.png': cut, 'unwanted.png': cut };
  await alice.attach(Object.entries(photos).map(([name, buffer]) => ({ name, mimeType, buffer })));
  for (const [name, answer] of [['cut.png', 'Attach the original'], ['unwanted.png', 'Cancel']]) {
    await alice.sees(`${name} is damaged`);
    await alice.button(answer).click();
  }
  await alice.button('Original…', alice.page.getByRole('listitem').filter({ hasText: 'original.png' })).click();
  await alice.button('Attach the original').click();
  await alice.send('three photos');
  await alice.hasMark('three photos', 'Sent');
  assert.ok(!(await alice.download('cleaned.png')).content.includes('GPS'));
  assert.deepEqual((await alice.download('original.png')).content, located);
  assert.deepEqual((await alice.download('cut.png')).content, cut);
  assert.equal(await alice.file('unwanted.png').count(), 0);
});
