// Long chats, what counts as read, search, replies, reactions and requests.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { parseBlock } from '../../static/sdk/protocol/block.js';
import { fromBase64 } from '../../static/sdk/protocol/bytes.js';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { Tap, craft, flood, submit } from './wire.js';

const server = await startServer('--rate-limit', '0');
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), server.stop()]));
const people = (t) => cast(t, browser, server.url);

const readTexts = async (person) => (await person.stored('message/')).filter(({ read }) => read).map(({ stored }) => stored.text).reverse();
const shows = (person, text) => eventually(async () => (await person.onScreen()).includes(text), true);

/** Bob has this many unread messages from Alice, and has no chat open. */
async function unread(t, count) {
  const [alice, bob] = await people(t).pair();
  await bob.leaveChat();
  await bob.sees('Choose a chat');
  const texts = await flood(server.url, alice, bob, count);
  await bob.page.getByRole('img', { name: `Unread: ${count}` }).waitFor();
  return { alice, bob, texts };
}

test('a chat opens at its first unread message, and only what was on screen counts as read', async (t) => {
  const { alice, bob, texts } = await unread(t, 130);
  await bob.openChat(alice.login);
  await bob.sees('Unread messages');
  await eventually(async () => (await readTexts(bob)).length > 0, true);
  const first = await readTexts(bob);
  assert.deepEqual(first, texts.slice(0, first.length));
  assert.ok(first.length <= (await bob.onScreen()).length + 1);

  await bob.button('Go to the latest message').click();
  await eventually(async () => (await readTexts(bob)).includes('number 129'), true);
  assert.ok(!(await readTexts(bob)).includes('number 60'));
  await bob.button('Go to the first unread message').click();
  await shows(bob, texts[first.length]);
  await bob.menu('Mark all as read');
  await eventually(() => bob.page.title(), 'shinedm');
});

test('scrolling goes through a long chat both ways with few messages in the page, and nothing moves the view', async (t) => {
  const { alice, bob } = await unread(t, 600);
  await bob.client('markRead', alice.login);
  await bob.openChat(alice.login);
  await shows(bob, 'number 599');
  const scrollTo = (text, by) =>
    eventually(async () => {
      await bob.page.locator('.scroller').evaluate((scroller, by) => scroller.scrollBy(0, by), by);
      assert.ok((await bob.page.getByRole('article').count()) < 300);
      return (await bob.onScreen()).includes(text);
    }, true);
  await scrollTo('number 0', -2000);
  await scrollTo('number 599', 2000);
  await scrollTo('number 500', -400);

  await eventually(async () => (await bob.page.locator('.text').allTextContents()).includes('number 450'), true);
  const before = await bob.onScreen();
  await alice.send('while scrolled up');
  const { timeMs } = (await bob.stored('message/')).find(({ stored }) => stored.text === 'number 460');
  await submit(server.url, await craft(alice, bob, { plaintext: 'late', timeMs }));
  await bob.bubble('late').waitFor();
  await bob.page.getByRole('img', { name: 'Unread: 2' }).waitFor();
  assert.deepEqual(await bob.onScreen(), before);
  await bob.send('an answer');
  await shows(bob, 'an answer');
  await bob.page.getByRole('img', { name: 'Unread: 1' }).waitFor();
});

test('search finds any case and script, in all chats and in one, and jumps to the message', async (t) => {
  const { alice, bob } = await unread(t, 250);
  await submit(server.url, await craft(alice, bob, { plaintext: 'Ёжик в ТУМАНЕ', timeMs: Date.now() - 600_000 }));
  await eventually(async () => (await bob.storedTexts()).length, 251);
  await bob.client('markRead', alice.login);
  await bob.search.fill('тумане ёжик');
  await bob.page.getByRole('button', { name: 'Ёжик в ТУМАНЕ' }).click();
  await shows(bob, 'Ёжик в ТУМАНЕ');
  await bob.delete('Ёжик');
  await bob.sees('No people or messages found');
  assert.doesNotMatch(JSON.stringify(await bob.stored()), /ТУМАНЕ/i);

  await bob.button('Search this chat').click();
  await bob.page.getByRole('searchbox', { name: 'Search this chat' }).fill('NUMBER 99');
  await bob.sees(/^1 of 2$/);
  await shows(bob, 'number 199');
  await bob.page.keyboard.press('Enter');
  await shows(bob, 'number 99');
});

test('a search for people says when there may be more, and finds own chats with no connection', async (t) => {
  const tap = new Tap();
  const [alice, bob] = await people(t).pair(tap);
  for (let i = 0; i < 6; i++) {
    const payload = { login: `many${i}`, clientKey: (await alice.client('knownContact', bob.login)).clientKey };
    await fetch(`${server.url}/rpc`, { method: 'POST', body: JSON.stringify({ op: 'AddUser', requestId: '1', payload }) });
  }
  await tap.cut();
  await alice.search.fill('BO');
  await alice.sees('when the connection is back');
  await alice.page.getByRole('link', { name: bob.login }).waitFor();
  await alice.search.fill('many');
  tap.restore();
  await alice.sees('There may be more');
  assert.equal(await alice.page.getByText('when the connection is back').count(), 0);
});

test('replies and reactions; a deleted original leaves no quotation', async (t) => {
  const [alice, bob] = await people(t).pair();
  await alice.send('lunch?');
  await bob.act('lunch?', '👍');
  await alice.button(`${bob.login}: 👍`).waitFor();
  await bob.button(`${bob.login}: 👍`).click();
  await alice.button(`${bob.login}: 👍`).waitFor({ state: 'detached' });
  await bob.act('lunch?', 'Reply');
  await bob.send('at noon');
  await alice.bubble('at noon').getByRole('button', { name: 'lunch?' }).click();
  await alice.page.locator('.match', { hasText: 'lunch?' }).waitFor();
  await alice.delete('lunch?');
  await bob.sees('The original message is not here');
  assert.doesNotMatch(JSON.stringify(await bob.stored()), /lunch/);
});

test('a request is shown apart, fetches no file and sends no receipt, and can be blocked with a copy kept', async (t) => {
  const tap = new Tap();
  const { user } = people(t);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob', tap)]);
  const fetched = [];
  bob.page.on('request', (request) => request.url().includes('/f/') && fetched.push(request.url()));
  await alice.openChat(bob.login);
  await alice.send('buy this', [await alice.photo('advert.png')]);
  await bob.page.getByRole('region', { name: 'Message requests' }).getByRole('link').click();
  await bob.sees('Accept the request to open it');
  await bob.button('Block').click();
  assert.match((await bob.saved(() => bob.confirm('Save a copy of the chat'))).content.toString(), /buy this\n {4}\[advert.png/);
  await bob.confirm('Block');
  await bob.sees('No chats yet');
  assert.deepEqual(fetched, []);
  // The block is a note from bob to himself. Nothing has gone to the stranger.
  const pairs = tap.sent.filter(({ op }) => op === 'SendMessagePair');
  const recipients = pairs.map(({ payload }) => parseBlock(fromBase64(payload.incomingBlobB64)).to.toLowerCase());
  assert.deepEqual(recipients.filter((login) => login !== bob.login), []);

  await alice.send('and this');
  await alice.sees('The recipient does not accept your messages');
  await bob.settings('Blocked users', 'Unblock');
  await bob.sees('You have blocked nobody');
  await bob.closeDialogs();
  await alice.button('Retry').click();
  await bob.page.getByRole('link', { name: 'and this' }).click();
  await bob.button('Accept').click();
  await bob.seesPhoto('advert.png');
  await alice.hasMark('and this', 'Read');
});

test('a deleted chat stays deleted after Back', async (t) => {
  const [alice, bob] = await people(t).pair();
  await alice.openChat(alice.login);
  await alice.openChat(bob.login);
  await alice.menu('Delete chat');
  await alice.confirm('Delete chat');
  await alice.sees('Choose a chat');
  await alice.page.goBack();
  await alice.page.getByRole('heading', { name: alice.login, level: 2 }).waitFor();
  await alice.page.goBack();
  await alice.sees('Choose a chat');
  assert.equal(await alice.page.getByRole('link', { name: bob.login }).count(), 0);
});

test('"Today" becomes "Yesterday" at midnight', async (t) => {
  const alice = await people(t).user('Alice', { prepare: (context) => context.clock.install() });
  await alice.openChat(alice.login);
  await alice.send('before midnight');
  await alice.sees('Today');
  await alice.page.clock.fastForward('24:00:00');
  await alice.sees('Yesterday');
});

test("a long message's actions are on screen on a phone", async (t) => {
  const alice = await people(t).user('Alice', { viewport: { width: 360, height: 640 }, hasTouch: true, isMobile: true });
  await alice.openChat(alice.login);
  await alice.input.fill('line\n'.repeat(200));
  await alice.button('Send').tap();
  await alice.hasMark('line', 'Sent');
  await alice.page.touchscreen.tap(300, 300);
  await alice.button('Delete', alice.dialog).waitFor();
  const { y, height } = await alice.dialog.boundingBox();
  assert.ok(y >= 0 && y + height <= 640);
});
