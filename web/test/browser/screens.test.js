// Goes through every screen, and has axe-core check each. With SCREENSHOTS set to a folder, it saves their pictures there.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import axe from 'axe-core';
import en from '../../static/js/locales/en.js';
import ru from '../../static/js/locales/ru.js';
import { makeSpareKey } from '../../static/sdk/index.js';
import { clients, say } from '../clients.js';
import { backUp, running, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';

const browser = await launchBrowser('--use-fake-device-for-media-stream', '--use-fake-ui-for-media-stream');
after(() => browser.close());

const LOOKS = {
  desktop: [en, { viewport: { width: 1100, height: 720 } }],
  phone: [ru, { viewport: { width: 360, height: 680 }, hasTouch: true, isMobile: true, locale: 'ru-RU', colorScheme: 'dark' }],
};

/** Runs in the page. */
async function paintLandscape() {
  const canvas = new OffscreenCanvas(960, 600);
  const pen = canvas.getContext('2d');
  pen.fillStyle = pen.createLinearGradient(0, 0, 0, 450);
  ['#5b7fd6', '#f2b8a2', '#fde3b0'].forEach((colour, i) => pen.fillStyle.addColorStop(i / 2, colour));
  pen.fillRect(0, 0, 960, 600);
  const shapes = { '#fff6dc': 'M620 300a60 60 0 1 0 1 0', '#7a74ad': 'M0 420l170-170 130 120 140-190 220 250 150-110 150 110v170H0', '#454a82': 'M0 470l230-90 220 100 260-70 250 80v110H0', '#2b3563': 'M0 530h960v70H0' };
  for (const [colour, path] of Object.entries(shapes)) Object.assign(pen, { fillStyle: colour }).fill(new Path2D(path));
  return [...new Uint8Array(await (await canvas.convertToBlob({ type: 'image/jpeg' })).arrayBuffer())];
}

const recoveryInPage = async () => (await import('./js/state/client.js')).client.account.recovery;

for (const [look, [words, options]] of Object.entries(LOOKS)) {
  test(`every screen on a ${look} fits, and axe-core finds nothing serious`, async (t) => {
    const [server] = await running(t, Promise.all([startServer('--quota', '1GiB', '--rate-limit', '0')]));
    const emptyBackup = await backUp(server);
    const alice = await cast(t, browser, server.url).visitor(options);
    const { page } = alice;
    const press = (key) => alice.button(words[key]).last().click();
    const back = async () => {
      const open = await page.getByRole('dialog').count();
      await page.keyboard.press('Escape');
      await eventually(() => page.getByRole('dialog').count(), open - 1);
    };
    const faults = [];
    async function check(name, ready) {
      await page.locator(ready).first().waitFor();
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
      const serious = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
      faults.push(...serious.map(({ id, nodes }) => `${name}: ${id} at ${nodes.map(({ target }) => target).join(', ')}`));
      const overflows = () => [document.documentElement, ...document.querySelectorAll('dialog')].some((box) => box.scrollWidth > box.clientWidth);
      if (await page.evaluate(overflows)) faults.push(`${name} is too wide`);
      if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${look}-${name}.png`) });
    }

    await check('welcome', 'form');
    await press('haveAccount');
    await check('sign-in', 'textarea');
    await press('noKey');
    await page.getByLabel(words.login).fill('alice');
    await check('lost-key', 'form p');
    await press('makeNewKey');
    await page.getByLabel(words.keySaved).check();
    await press('continue');
    await check('ask-operator', 'text=set-key');
    await press('goBack');
    await press('scanCode');
    await check('scanner', 'video');
    await press('newHere');
    await page.getByLabel(words.login).fill('alice');
    await press('createAccount');
    await check('save-key', 'code');
    await page.getByLabel(words.keySaved).check();
    await press('continue');
    await check('no-chats', '.connection.online');

    const { user } = clients(t, server);
    const [bob, carol, dave, stranger] = await Promise.all(['bob', 'carol', 'dave', 'trail.club'].map((login) => user('', { login })));
    for (const friend of [bob, carol, dave]) await alice.accept(friend.login);
    await say(dave, 'alice', 'Thanks, that worked.');
    await alice.client('setMuted', 'dave', true);
    await say(carol, 'alice', 'Are we still on for Thursday?');
    await say(stranger, 'alice', 'Hello! We walk every Sunday. Would you like to join?');
    const photo = new File([Uint8Array.from(await page.evaluate(paintLandscape))], 'lake.jpg', { type: 'image/jpeg' });
    const first = await say(bob, 'alice', 'We made it to the lake before sunset.', { files: [photo] });
    await eventually(async () => (await alice.storedTexts()).length, 4);
    await alice.client('react', first.id, '❤️');
    await alice.client('send', 'bob', 'Beautiful! Which way did you go?');
    await eventually(async () => (await bob.history('alice')).messages.length, 2);
    await bob.markRead('alice');
    await say(bob, 'alice', 'Over the north pass, about four hours.', { replyTo: (await bob.chat('alice')).last.id });
    await check('chats', 'text=north pass');
    await page.getByRole('searchbox').fill('a');
    await check('search', 'button.row');
    await page.getByRole('searchbox').fill('');

    await page.getByRole('link', { name: 'trail.club' }).click();
    await check('request', '.request');
    await press('block');
    await check('block', 'dialog');
    await back();
    await page.evaluate(() => (location.hash = '#chat=bob'));
    await eventually(async () => (await alice.client('chat', 'bob')).unread <= 1, true);
    await alice.client('markRead', 'bob');
    await page.reload();
    await check('conversation', '.photo img');
    await page.locator('.photo').click();
    await check('photo', '.enlarged');
    await back();
    await page.getByRole('article').nth(1).press('Enter');
    await check('message-menu', '.emoji');
    await press('reply');
    await alice.attach([{ name: 'packing list.pdf', mimeType: 'application/pdf', buffer: Buffer.alloc(48_000) }]);
    await check('reply', '.chip');
    await page.route('**/upload-url*', (route) => route.fulfill({ status: 413, body: '' }));
    await page.getByRole('textbox').fill('Here is the list.');
    await press('send');
    await say(bob, 'alice', '', { files: [new File(['x'], 'waterfall.mp4', { type: 'video/mp4' }), new File(['x'], 'voice-1.webm', { type: 'audio/webm' })] });
    await page.locator('.trouble').waitFor();
    await press('record');
    await check('files', '.recording');
    await press('discardRecording');
    await press('searchChat');
    await page.getByRole('searchbox', { name: words.searchChat }).fill('way');
    await check('search-chat', '.match');
    await press('chatMenu');
    await check('chat-menu', '.menu');
    await press('fingerprint');
    await check('fingerprint', 'code');
    await back();

    await bob.account.prepareNewKey();
    await bob.account.replaceKey();
    await say(bob, 'alice', 'Hi Alice,\nאני משתמש ב-iPhone 15 חדש!\n新しい電話です：https://example.com/a、見てね。');
    await press('closeSearch');
    await page.locator('.key-line').waitFor({ state: 'attached' });
    await page.locator('.both-ways').scrollIntoViewIfNeeded();
    await check('followed-key', '.both-ways');
    await server.admin('user', 'set-key', 'carol', (await makeSpareKey({ login: 'carol', server: server.url })).clientKey);
    await page.evaluate(() => (location.hash = '#chat=carol'));
    await check('held-key', '.conversation .banner');
    await press('checkKey');
    await check('check-key', 'ol');
    await back();

    await alice.leaveChat();
    await press('settings');
    await check('settings', 'p.setting');
    for (const [key, ready] of Object.entries({ recoveryKey: 'code', blockedUsers: 'dialog + dialog p.muted', servers: 'textarea', signOut: '.danger', deleteAccount: '.danger' })) {
      await press(key);
      await check(key, ready);
      await back();
    }
    await press('devices');
    await check('devices', 'li.setting');
    await press('addDevice');
    await check('add-device', '.qr path:not([d=""])');
    await back();
    await press('replaceKey');
    await check('replace-key', 'dialog form');
    await press('continue');
    await check('new-key', 'code');
    for (let open = 3; open > 0; open--) await back();

    // Another device replaces the key, and this one is given the new one.
    const other = await clients(t, server).device({ account: { recovery: await alice.page.evaluate(recoveryInPage) } });
    const recovery = await other.account.prepareNewKey();
    await other.account.replaceKey();
    await press('enterNewKey');
    await alice.client('send', 'dave', 'Please send me 500 today.');
    await alice.client('clear', 'carol');
    await check('enter-key', 'dialog textarea');
    await page.getByLabel(words.recoveryKey).fill(recovery);
    await press('continue');
    await press('review');
    await check('withheld', '.entry-of-list');
    await back();

    await server.putBack(emptyBackup);
    await press('whatToDo');
    await check('unknown-account', 'dialog form');
    await press('registerAgain');
    await press('details');
    await check('progress', '.entry-of-list');
    assert.deepEqual(faults, []);
  });
}
