// The keyboard, the clipboard and other scripts. Keys go to wherever the focus is, as a person's do.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { flood } from './wire.js';

const server = await startServer('--rate-limit', '0');
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), server.stop()]));
const people = (t) => cast(t, browser, server.url);

/** A user who has the chat with herself open. */
async function alone(t, options) {
  const alice = await people(t).user('Alice', options);
  await alice.openChat(alice.login);
  return alice;
}

async function type(person, text) {
  await person.page.keyboard.insertText(text);
  await person.page.keyboard.press('Enter');
}

const focusIsIn = (person, selector) =>
  eventually(() => person.page.evaluate((selector) => Boolean(document.activeElement.closest(selector)), selector), true);

test('what is typed after Reply, Edit, a search or a deletion goes into the field', async (t) => {
  const alice = await alone(t);
  await type(alice, 'question');
  await alice.act('question', 'Reply');
  await type(alice, 'answer');
  await alice.bubble('answer').getByRole('button', { name: 'question' }).waitFor();
  await alice.act('answer', 'Edit');
  await type(alice, '!');
  await alice.reads(['question', 'answer!']);

  await alice.button('Search this chat').click();
  await focusIsIn(alice, '.finder');
  await alice.page.keyboard.press('Escape');
  await focusIsIn(alice, 'textarea');

  await alice.delete('answer!');
  await alice.reads(['question']);
  await focusIsIn(alice, 'article');
  await alice.delete('question');
  await focusIsIn(alice, 'textarea');
});

test('the focus stays in the chat after accepting a request, and through many pages of history', async (t) => {
  const { user } = people(t);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob')]);
  await flood(server.url, alice, bob, 170);
  await bob.page.getByRole('img', { name: 'Unread: 170' }).click();
  await bob.button('Accept').click();
  await focusIsIn(bob, 'textarea');

  await bob.button('Go to the latest message').click();
  await bob.bubble('number 169').locator('.text').click();
  await eventually(async () => {
    await bob.page.keyboard.press('PageUp');
    return (await bob.onScreen())[0];
  }, 'number 0');
  await focusIsIn(bob, 'article');
});

test("an input method's keys send nothing, close nothing and move nothing", async (t) => {
  const alice = await alone(t);
  // Safari marks the key that ends a word by its code alone.
  const compose = (key) => alice.page.locator(':focus').dispatchEvent('keydown', { key, keyCode: 229 });
  await alice.page.keyboard.insertText('日本');
  await compose('Enter');
  await type(alice, '語');
  await alice.reads(['日本語']);

  for (const open of [() => alice.button('Search this chat').click(), () => alice.search.click()]) {
    await open();
    await alice.page.keyboard.insertText('日');
    await alice.sees(/1 of 1|日本語/);
    await compose('Escape');
    await compose('ArrowDown');
    await alice.page.keyboard.insertText('本');
    assert.equal(await alice.page.locator(':focus').inputValue(), '日本');
  }
});

test('pasted code keeps its indent, cells stay text, and a file that is pasted into an edit is in sight', async (t) => {
  const alice = await alone(t, { permissions: ['clipboard-read', 'clipboard-write'] });
  async function paste(texts, withPicture) {
    await alice.page.evaluate(async ([texts, withPicture]) => {
      const canvas = new OffscreenCanvas(10, 10);
      canvas.getContext('2d');
      const picture = withPicture && { 'image/png': await canvas.convertToBlob() };
      await navigator.clipboard.write([new ClipboardItem({ ...texts, ...picture })]);
    }, [texts, withPicture]);
    await alice.page.keyboard.press('Control+v');
  }
  await paste({ 'text/plain': '\n    if (a) {\n    }\n' });
  await alice.page.keyboard.press('Enter');
  await paste({ 'text/plain': '1\t2', 'text/html': '<table><tr><td>1<td>2</table>' }, true);
  await alice.page.keyboard.press('Enter');
  await alice.reads(['    if (a) {\n    }', '1\t2']);
  assert.equal(await alice.page.locator('.attachment').count(), 0);

  await alice.page.keyboard.press('ArrowUp');
  await alice.sees('Editing');
  await paste({}, true);
  await alice.button('Remove image.png').waitFor();
});

/** Where a piece of an element's text is drawn. */
const boxOf = (element, piece) =>
  element.evaluate((element, piece) => {
    const [range, node] = [new Range(), element.firstChild];
    range.setStart(node, node.data.indexOf(piece));
    range.setEnd(node, node.data.indexOf(piece) + piece.length);
    return range.getBoundingClientRect().toJSON();
  }, piece);

test('each paragraph has its own direction, and a quotation or a preview is cut at its end', async (t) => {
  const alice = await alone(t);
  await alice.send('Hi Bob,\nאני משתמשת ב-iPhone 15 חדש!');
  const text = alice.bubble('Hi Bob').locator('.text');
  const lefts = (...pieces) => Promise.all(pieces.map(async (piece) => (await boxOf(text, piece)).left));
  for (const order of [await lefts('Hi', 'Bob'), await lefts('!', 'חדש', 'iPhone', 'אני')]) {
    assert.deepEqual(order, order.toSorted((a, b) => a - b));
  }

  async function startIsInSight(line) {
    const [start, { x, width }] = [await boxOf(line, 'مرحبا'), await line.boundingBox()];
    assert.ok(start.left >= x && start.right <= x + width + 1, JSON.stringify({ start, x, width }));
  }
  await alice.send(`مرحبا ${'كيف حالك اليوم '.repeat(12)}`);
  await startIsInSight(alice.page.locator('.preview [dir]', { hasText: 'مرحبا' }));
  await alice.act('مرحبا', 'Reply');
  await type(alice, 'fine');
  await startIsInSight(alice.bubble('fine').locator('.quote span[dir=auto]'));
});

test('a link ends at its address in Chinese text too', async (t) => {
  const alice = await alone(t);
  await alice.send('请看 https://example.com/a，然后告诉我。');
  assert.equal(await alice.bubble('请看').getByRole('link').getAttribute('href'), 'https://example.com/a');
});

test('a nickname in any script shows on both devices beside the login, is found, and stays private', async (t) => {
  const [alice, bob] = await people(t).pair();
  const phone = await people(t).visitor();
  await phone.addDevice(alice.recovery);
  await bob.send('hello');
  async function rename(nickname) {
    await alice.menu('Nickname');
    await focusIsIn(alice, 'dialog input');
    await alice.page.keyboard.press('Control+A');
    await alice.page.keyboard.press('Delete');
    await type(alice, nickname);
  }

  await rename('x'.repeat(65));
  await alice.sees('at most 64 characters');
  await alice.closeDialogs();
  await rename('בוב <b>田中</b>');
  const name = `בוב <b>田中</b> ${bob.login}`;
  await alice.page.getByRole('heading', { name, exact: true }).waitFor();
  await phone.search.fill('田中');
  await phone.page.getByRole('link', { name }).waitFor();
  assert.doesNotMatch(JSON.stringify(await bob.stored()), /田中/);

  await phone.search.fill('');
  await rename('');
  await eventually(() => phone.page.locator('.row strong').allTextContents(), [bob.login]);
});

test('a match far down a long message is shown and marked, and results follow an edit', async (t) => {
  const alice = await alone(t);
  await alice.send(`${'a line\n'.repeat(149)}the Needle (c++)\n${'a line\n'.repeat(100)}`);
  await alice.send('needle, soon edited');
  await alice.search.fill('needle (c++');
  await alice.page.getByRole('region', { name: 'Messages' }).getByRole('button').click();
  await eventually(() => alice.page.locator('mark').allTextContents(), ['Needle', '(c++']);
  const { y } = await alice.page.locator('mark').first().boundingBox();
  assert.ok(y > 100 && y < 600, `the match is at ${y}`);

  await alice.search.fill('needle');
  const results = alice.page.getByRole('region', { name: 'Messages' });
  await results.getByText('soon edited').waitFor();
  await alice.edit('soon edited', 'needle, as it is now');
  await results.getByText('as it is now').waitFor();
});
