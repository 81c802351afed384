// Everything that a user can do, against `shinedm serve`.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { after, test } from 'node:test';
import { MAX_PLAINTEXT } from '../../static/sdk/protocol/body.js';
import { cast, launchBrowser } from './person.js';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { craft, submit } from './wire.js';

const server = await startServer('--max-file-size', '5MiB');
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), server.stop()]));
const people = (t) => cast(t, browser, server.url);

test('find a user, count unread messages, send receipts, edit and delete', async (t) => {
  const { user } = people(t);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob')]);
  await alice.search.fill('nobody');
  await alice.sees('No people or messages found');
  await alice.search.fill(' BO');
  await alice.page.getByRole('link', { name: bob.login }).click();
  await alice.send('first');
  await alice.send('second');
  await alice.hasMark('second', 'Sent');

  await bob.page.getByRole('img', { name: 'Unread: 2' }).waitFor();
  assert.equal(await bob.page.title(), '(2) shinedm');
  await bob.page.getByRole('link', { name: alice.login }).click();
  await bob.reads(['first', 'second']);
  await bob.button('Accept').click();
  await eventually(() => bob.page.title(), 'shinedm');
  await alice.hasMark('first', 'Read');

  const element = await bob.bubble('first').elementHandle();
  await alice.edit('first', 'corrected');
  await bob.reads(['corrected', 'second']);
  assert.match(await element.textContent(), /corrected.*edited/, 'the bubble is updated in place');

  await alice.delete('corrected');
  await bob.reads(['second']);
  await bob.delete('second');
  for (const person of [alice, bob]) {
    await person.reads([]);
    assert.doesNotMatch(JSON.stringify(await person.stored()), /first|second|corrected/);
  }
});

test('clear the history, and delete a chat with and without it', async (t) => {
  const [alice, bob] = await people(t).pair();
  await alice.send('old news');
  await bob.reads(['old news']);
  await bob.clearHistory();
  for (const person of [alice, bob]) {
    await person.page.getByRole('log').getByText('History cleared').waitFor();
    await person.reads([]);
    assert.doesNotMatch(JSON.stringify(await person.stored()), /old news/);
  }
  await alice.send('kept');
  await bob.reads(['kept']);

  await bob.menu('Delete chat');
  await bob.confirm('Delete chat');
  await bob.page.getByRole('link').waitFor({ state: 'detached' });
  await alice.send('back again');
  await bob.page.getByRole('link', { name: 'back again' }).click();
  await bob.reads(['kept', 'back again']);

  await bob.menu('Delete chat');
  await bob.page.getByLabel('Also clear the history').check();
  await bob.confirm('Delete chat');
  await alice.reads([]);
  await bob.hasSentEverything();
  assert.equal(await bob.page.getByRole('link').count(), 0);
});

test('add a device, revoke it, and sign out', async (t) => {
  const { pair, visitor } = people(t);
  const [alice, bob] = await pair();
  await alice.send('from the laptop');
  await bob.send('to both');
  await alice.hasMark('from the laptop', 'Read');
  await bob.hasMark('to both', 'Read');
  const history = await alice.page.locator('.text').allTextContents();

  const phone = await visitor();
  await phone.addDevice(alice.recovery.replaceAll('\n', '\r\n'));
  await phone.page.getByRole('link', { name: bob.login }).waitFor();
  await eventually(async () => (await phone.stored('message/')).map((message) => message.read), [true, true]);
  await phone.openChat(bob.login);
  await phone.send('from the phone');
  await alice.reads([...history, 'from the phone']);

  await alice.settings('Devices');
  await alice.sees('This device');
  await alice.sees(/Chrome, \w+ \S{6}Last connected/);
  await alice.button('Revoke').click();
  await alice.confirm('Revoke');
  await phone.sees('This device was signed out');
  assert.deepEqual(await phone.stored(), []);
  await eventually(() => alice.dialog.getByRole('listitem').count(), 1);

  await alice.page.keyboard.press('Escape');
  await alice.button('Recovery key').click();
  const text = await alice.dialog.locator('code').textContent();
  // It has gained a line for her contact's key.
  assert.equal(text.replace(/^contact: bob\d+ \S+\n/m, ''), alice.recovery);
  await alice.page.keyboard.press('Escape');
  await alice.button('Sign out').click();
  await alice.confirm('Sign out');
  await alice.button('Create account').waitFor();
  assert.deepEqual(await alice.stored(), []);
});

test('the welcome screen names what is wrong, and asks for the key to be saved after a reload', async (t) => {
  const { user, visitor } = people(t);
  const [alice, guest] = await Promise.all([user('Alice'), visitor()]);
  await guest.submitLogin('two words');
  await guest.sees('A login is 1 to 60');
  await guest.submitLogin(alice.login.toUpperCase());
  await guest.sees('That login is taken');

  await guest.button('I have an account').click();
  for (const [login, key, message] of [
    [alice.login, 'short', 'That is not a recovery key'],
    [alice.login, randomBytes(32).toString('base64'), 'That key does not belong'],
    ['nobody', randomBytes(32).toString('base64'), 'knows nobody with that login'],
  ]) {
    await guest.page.getByLabel('Recovery key').fill(key);
    await guest.submitLogin(login);
    await guest.sees(message);
  }

  await guest.button('New account').click();
  await guest.submitLogin(' carol ');
  const key = await guest.page.locator('code').textContent();
  await guest.page.reload();
  assert.equal(await guest.page.locator('code').textContent(), key);
  assert.equal(await guest.button('Continue').isDisabled(), true);
});

test('files, photos and markup, from a page opened under another loopback name', async (t) => {
  const [alice, bob] = await people(t).pair({ baseURL: server.url.replace('127.0.0.1', 'localhost') });
  const markup = '<img src=x onerror=alert(1)> <b>bold</b> https://a.example/x?y=1, javascript:alert(1)';
  const file = { name: '<i>отчёт|1.bin', mimeType: 'application/octet-stream', buffer: randomBytes(3_000_000) };
  await alice.attach([file, await alice.photo('sky.png'), { name: 'nothing', mimeType: 'text/plain', buffer: Buffer.of() }]);
  await alice.sees('nothing is empty');
  await alice.send(markup);
  await bob.reads([markup]);
  assert.deepEqual(await bob.page.locator('.text *').evaluateAll((all) => all.map((element) => element.href)), ['https://a.example/x?y=1']);
  await bob.seesPhoto('sky.png');
  assert.ok((await alice.download('<i_отчёт_1.bin')).content.equals(file.buffer));

  const held = new Promise((resolve) => bob.page.route('**/f/*', resolve, { times: 1 }));
  await bob.file('<i_отчёт_1.bin').click();
  await bob.page.locator('progress:visible').waitFor();
  await (await held).fulfill({ body: 'other bytes' });
  await bob.sees('The file is damaged');
  assert.ok((await bob.download('<i_отчёт_1.bin')).content.equals(file.buffer));

  await alice.edit('bold', 'a new caption');
  await bob.reads(['a new caption']);
  await bob.seesPhoto('sky.png');
  assert.equal((await alice.stored('file/')).length, 2, 'only the kept ciphertexts are left');

  const posted = alice.page.waitForResponse('**/rpc');
  await alice.send('x'.repeat(MAX_PLAINTEXT));
  assert.equal((await posted).status(), 200);
  await bob.reads(['a new caption', 'x'.repeat(MAX_PLAINTEXT)]);
});

test('what is past a limit is refused, and the draft stays', async (t) => {
  const alice = await people(t).user('Alice');
  await alice.openChat(alice.login);
  const text = 'я'.repeat(MAX_PLAINTEXT / 2 + 1);
  await alice.send(text);
  await alice.sees('too long by 2 bytes');
  await eventually(async () => (await alice.stored('draft/'))[0]?.text, text);
  await alice.page.reload();
  await eventually(() => alice.input.inputValue(), text);

  const files = Array.from({ length: 13 }, (_, i) => ({ name: `${i}.txt`, mimeType: 'text/plain', buffer: Buffer.of(i) }));
  await alice.attach(files);
  await alice.sees('12 files at most. 12.txt and');
  await eventually(() => alice.page.locator('.chip').count(), 12);
  await alice.online();
  await alice.page.locator('.conversation').evaluate((element) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(5 << 20)], 'film.mp4'));
    element.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }));
  });
  await alice.sees('film.mp4 is too large. This server takes files under 5 MB.');

  await alice.send('a note to myself');
  await alice.hasMark('a note to myself', 'Sent');
  await alice.reads(['a note to myself']);
});

test('the three messages that cannot be shown, and an empty revision, in both languages', async (t) => {
  const [alice, bob] = await people(t).pair();
  const start = Date.now() - 1000;
  const bodies = [{ body: Buffer.from('another format') }, { body: Buffer.from(`HPK1${'x'.repeat(60)}`) }, { plaintext: [0xff] }, {}];
  for (const [i, fields] of bodies.entries()) await submit(server.url, await craft(alice, bob, { timeMs: start + i, nonce: i, ...fields }));
  await bob.reads(['Message format not supported', 'Could not decrypt the message', 'Message damaged', 'text']);
  await submit(server.url, await craft(alice, bob, { format: '1.0', timeMs: start + 3, nonce: 3, revisionTimeMs: 1, body: Buffer.of() }));

  await bob.button('Settings').click();
  await bob.page.getByLabel('Theme').selectOption('Dark');
  await bob.page.getByLabel('Language').selectOption('Русский');
  await bob.reads(['Формат сообщения не поддерживается', 'Не удалось расшифровать сообщение', 'Сообщение повреждено']);
  assert.equal(await bob.page.evaluate(() => getComputedStyle(document.body).backgroundColor), 'rgb(16, 18, 25)');
});

test('both users see the same fingerprints', async (t) => {
  const [mine, theirs] = await Promise.all(
    (await people(t).pair()).map(async (person) => {
      await person.menu('Key fingerprint');
      await person.dialog.locator('code').first().waitFor();
      return person.dialog.locator('code').allTextContents();
    }),
  );
  assert.match(mine.join(' '), /^([0-9A-F]{4} ?){16}$/);
  assert.notEqual(mine[0], mine[1]);
  assert.deepEqual(mine, theirs);
});

test('a keyboard is enough, and a phone shows one pane at a time', async (t) => {
  const { user } = people(t);
  const phone = { viewport: { width: 360, height: 640 }, hasTouch: true, isMobile: true };
  const [alice, bob] = await Promise.all([user('Alice'), user('bob', phone)]);
  const { keyboard } = alice.page;
  const press = async (...keys) => {
    for (const key of keys) await keyboard.press(key);
  };
  await alice.openChat(bob.login);
  await press('a', 'Shift+Enter', 'b', 'Enter');
  await alice.hasMark('b', 'Sent');
  await press('ArrowUp');
  await alice.sees('Editing');
  await press('c', 'Enter');
  await alice.reads(['a\nbc']);

  await bob.page.getByRole('link', { name: alice.login }).tap();
  await bob.input.fill('w'.repeat(300));
  await bob.button('Send').tap();
  await bob.reads(['a\nbc', 'w'.repeat(300)]);
  assert.equal(await bob.search.isVisible(), false);
  assert.equal(await bob.page.evaluate(() => document.documentElement.scrollWidth), 360);
  await bob.bubble('www').getByText('www').tap();
  await bob.button('Delete', bob.dialog).tap();
  await bob.confirm('Delete message');
  await bob.page.getByRole('link', { name: 'Back to chats' }).tap();
  await bob.search.waitFor();

  await eventually(async () => (await alice.stored('tombstone/')).length, 1);
  await alice.reads(['a\nbc']);
  await press('Shift+Tab', 'Shift+Tab', 'Enter');
  await alice.button('Delete', alice.dialog).waitFor();
  await press(...Array(9).fill('ArrowDown'), 'Enter');
  await alice.button('Delete message').waitFor();
  await press('Tab', 'Enter');
  await alice.reads([]);
});
