// Messages that disappear.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { clients, reads } from '../clients.js';
import { running, startNeighbours, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { Tap } from './wire.js';

const browser = await launchBrowser();
after(() => browser.close());

const FIVE_MINUTES_MS = 300_000;

async function setTimer(person, choice) {
  await person.menu('Disappearing messages');
  await person.page.getByRole('radio', { name: choice, exact: true }).check();
  await person.confirm('Save');
}

const hasTimer = (person, age) => person.page.getByRole('img', { name: `Messages disappear after ${age}` }).waitFor();

test('either user sets the timer, and it shows in the heading, in the conversation and on each message', async (t) => {
  const [server] = await running(t, Promise.all([startServer()]));
  const [alice, bob] = await cast(t, browser, server.url).pair();
  await bob.goAway();
  await setTimer(alice, '1 day');
  await alice.sees('You set messages to disappear after 1 day');
  await alice.sees(`The timer starts when the app of ${bob.login} has answered`);
  await alice.send('while it waits');
  await alice.hasMark('while it waits', 'Sent');

  await bob.comeBack();
  await bob.sees(`${alice.login} set messages to disappear after 1 day`);
  for (const person of [alice, bob]) await hasTimer(person, '1 day');
  await alice.send('for a day');
  await bob.reads(['while it waits', 'for a day']);

  await bob.menu('Disappearing messages');
  await bob.page.getByRole('radio', { name: 'Another time' }).check();
  await bob.page.getByLabel('How many').fill('4');
  await bob.page.getByLabel('Unit').selectOption('seconds');
  await bob.confirm('Save');
  await bob.sees('A timer is from 5 seconds to 365 days.');
  await bob.page.getByLabel('Unit').selectOption('hours');
  await bob.confirm('Save');
  await hasTimer(alice, '4 hours');

  await setTimer(alice, 'Off');
  await bob.sees(`${alice.login} turned off disappearing messages`);
  await bob.send('for good');
  for (const person of [alice, bob]) {
    await person.reads(['while it waits', 'for a day', 'for good']);
    const marked = person.page.getByRole('article').filter({ has: person.page.getByRole('img', { name: /^Disappears/ }) });
    assert.deepEqual(await marked.locator('.text').allTextContents(), ['for a day']);
    assert.equal(await person.page.locator('.bar .timer').count(), 0);
  }
});

/** Two users of two servers, each with the other's chat open and one message in it. */
async function neighbours(t, bobOptions) {
  const [here, there] = await running(t, startNeighbours());
  const [alice, bob] = await Promise.all([
    cast(t, browser, here.url).user('alice'),
    cast(t, browser, there.url).user('bob', bobOptions),
  ]);
  await alice.openChat(`${bob.login}@${there.host}`);
  await bob.openChat(`${alice.login}@${here.host}`);
  await bob.send('this stays');
  await alice.reads(['this stays']);
  return { alice, bob, here, there };
}

test('a message with a photo expires across two servers, on a browser that is offline, and does not come back', async (t) => {
  const tap = new Tap();
  const { alice, bob, here, there } = await neighbours(t, tap);
  const photo = await alice.photo('secret.png');
  const peer = `${bob.login}@${there.host}`;
  const photosOnScreen = () => bob.page.locator('.photo img').count();

  // On a slow machine a message may expire before it is seen. It is then sent again, with a longer timer.
  for (let ms = 5000; (await photosOnScreen()) === 0; ms *= 3) {
    tap.restore();
    await alice.client('setTimer', peer, ms);
    await eventually(async () => (await alice.client('timer', peer)).waiting, false);
    await alice.send('the secret', [photo]);
    const lateMs = Date.now() + ms;
    await eventually(async () => (await photosOnScreen()) > 0 || Date.now() > lateMs, true);
    await tap.cut();
  }
  for (const person of [bob, alice]) await person.reads(['this stays']);
  await bob.sees('No connection');
  await eventually(async () => (await bob.client('keptFiles')).count, 0);

  for (const [person, server, other] of [[alice, here, peer], [bob, there, `${alice.login}@${here.host}`]]) {
    const device = await clients(t, server).device({ account: { recovery: person.recovery } });
    await device.sync();
    await reads(device, other, ['this stays']);
  }
});

// This test moves the browser's clock, so that it has all the time it needs before the message expires.
test('an expired message leaves the search, quotations, the chat list, an open photo, the store and other tabs', async (t) => {
  const { alice, bob, there } = await neighbours(t, { prepare: (context) => context.clock.install() });
  const { page } = bob;
  await setTimer(alice, '5 minutes');
  for (const person of [alice, bob]) await hasTimer(person, '5 minutes');

  await alice.send('the secret', [await alice.photo('secret.png')]);
  await bob.seesPhoto('secret.png');
  const photoUrl = await page.getByRole('img', { name: 'secret.png', exact: true }).getAttribute('src');
  await setTimer(bob, 'Off');
  await bob.sees('You turned off');
  await bob.act('the secret', 'Reply');
  await bob.send('an answer');
  await alice.reads(['this stays', 'the secret', 'an answer']);
  await alice.sees('turned off disappearing messages');
  await setTimer(alice, '5 minutes');
  await alice.send('the last secret');
  await bob.page.getByRole('link', { name: 'the last secret' }).waitFor();
  const tab = await bob.newTab();
  await bob.search.fill('secret');
  await page.getByRole('region', { name: 'Messages' }).getByText('the last secret').waitFor();
  await bob.button('secret.png').click();
  await bob.dialog.getByRole('img', { name: 'secret.png' }).waitFor();
  assert.equal((await bob.client('keptFiles')).count, 1);

  await there.stop();
  await page.clock.fastForward(FIVE_MINUTES_MS);
  for (const person of [bob, tab]) {
    await person.reads(['this stays', 'an answer']);
    await person.sees('The original message is not here');
    await eventually(() => person.page.evaluate(() => document.body.textContent.includes('secret')), false);
  }
  assert.equal(await page.getByRole('dialog').count(), 0);
  assert.equal(await page.evaluate((src) => Object.assign(new Image(), { src }).decode().then(() => 'shows', () => 'gone'), photoUrl), 'gone');
  assert.equal((await bob.client('keptFiles')).count, 0);
  assert.doesNotMatch(JSON.stringify(await bob.stored()), /secret/);
});
