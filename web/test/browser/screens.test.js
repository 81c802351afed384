// Goes through every screen, and has axe-core check each. With SCREENSHOTS set to a folder, it saves their pictures
// there. ENGINE=Firefox or ENGINE=WebKit takes the place of Chromium.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import axe from 'axe-core';
import en from '../../static/js/locales/en.js';
import ru from '../../static/js/locales/ru.js';
import { makeSpareKey } from '../../static/sdk/index.js';
import { clients, say } from '../clients.js';
import { backUp, running, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { visit } from './visitor.js';

const { ENGINE = 'Chromium', SCREENSHOTS } = process.env;

const LOOKS = {
  desktop: { screen: { width: 1100, height: 720 }, words: en, language: 'en', theme: 'light' },
  phone: { screen: { width: 360, height: 680, touch: true }, words: ru, language: 'ru', theme: 'dark' },
};

/** Runs in the page, and gives what is wrong with it. */
async function inspect() {
  const { violations } = await window.axe.run({ preload: false });
  const serious = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
  const faults = serious.map(({ id, nodes }) => `${id} at ${nodes.map(({ target }) => target).join(', ')}`);
  const boxes = [document.documentElement, ...document.querySelectorAll('dialog')];
  return boxes.some((box) => box.scrollWidth > box.clientWidth) ? [...faults, 'too wide'] : faults;
}

/** Runs in the page. */
async function choose({ language, theme }) {
  const { preferences } = await import(new URL('js/state/preferences.js', location.href));
  preferences.language.value = language;
  preferences.theme.value = theme;
}

async function beforeSigningIn({ alice, words, press, check }) {
  await check('welcome', 'form');
  await press('haveAccount');
  await check('sign-in', 'textarea');
  await press('noKey');
  await alice.fill(words.login, 'alice');
  await check('lost-key', 'form p');
  await press('makeNewKey');
  await alice.click('input', words.keySaved);
  await press('continue');
  await check('ask-operator', 'code', 'set-key');
  await press('goBack');
  await press('scanCode');
  await check('scanner', 'video');
  await press('newHere');
  await alice.fill(words.login, 'alice');
  await press('createAccount');
  await check('save-key', 'code');
  await alice.click('input', words.keySaved);
  await press('continue');
  await check('no-chats', '.connection.online');
}

async function chatList({ alice, words, press, check }, { bob, dana, yuki, stranger }) {
  for (const friend of [bob, dana, yuki]) await alice.client('accept', friend.login);
  await alice.client('setNickname', 'dana', 'דנה (עבודה)');
  await alice.client('setNickname', 'yuki', '田中ゆき');
  await alice.client('setMuted', 'yuki', true);
  await say(yuki, 'alice', 'ありがとうございます。木曜日の予定はそのままで大丈夫ですか？');
  await say(dana, 'alice', 'היי אליס, נפגשים ביום חמישי ב-Café Nord בשעה 18:30?');
  await say(stranger, 'alice', 'Hello! We walk every Sunday. Would you like to join?');
  const files = [{ file: new File([await alice.paint(960, 600)], 'lake.jpg', { type: 'image/jpeg' }), width: 960, height: 600 }];
  const first = await say(bob, 'alice', 'We made it to the lake before sunset.', { files });
  await alice.sees('.preview', 'before sunset');
  await alice.client('react', first.id, '❤️');
  await alice.client('send', 'bob', 'Beautiful! Which way did you go?');
  await eventually(async () => (await bob.history('alice')).messages.length, 2);
  await bob.markRead('alice');
  await say(bob, 'alice', 'Over the north pass, about four hours.', { replyTo: (await bob.chat('alice')).last.id });
  await check('chats', '.preview', 'north pass');
  await alice.fill(words.search, 'a');
  await check('search', 'button.row');
  await alice.driver.key('Escape');

  await alice.open('trail.club');
  await check('request', '.request');
  await press('block');
  await check('block', 'dialog');
  await alice.escape();
}

async function conversation({ alice, words, press, check }, { bob }) {
  await alice.client('markRead', 'bob');
  await alice.open('bob');
  await check('conversation', '.photo img');
  await alice.click('.photo');
  await check('photo', '.enlarged');
  await alice.escape();
  await alice.driver.evaluate(() => document.querySelector('.outgoing').focus());
  await alice.driver.key('Enter');
  await check('message-menu', '.emoji');
  await press('reply');
  // The quota has no room for it.
  await alice.attach('packing list.pdf', Buffer.alloc(3 << 20));
  await check('reply', '.chip');
  await alice.fill(words.message, 'Here is the list.');
  await press('send');
  const voice = { file: new File(['x'], 'voice-1.webm', { type: 'audio/webm' }), durationMs: 83_000 };
  await say(bob, 'alice', '', { files: [new File(['x'], 'waterfall.mp4', { type: 'video/mp4' }), voice] });
  await alice.sees('.trouble');
  await press('record');
  await check('files', '.recording');
  await press('discardRecording');
  await press('searchChat');
  await alice.fill(words.searchChat, 'way');
  await check('search-chat', '.match');
  await press('closeSearch');
  await press('chatMenu');
  await check('chat-menu', '.menu');
  await press('fingerprint');
  await check('fingerprint', 'code');
  await alice.escape();
}

async function otherScriptsAndTimers({ alice, words, press, check }, { dana }) {
  await alice.open('dana');
  await alice.sees('.conversation h2', 'dana');
  await press('chatMenu');
  await press('nickname');
  await check('nickname', 'dialog input');
  await alice.escape();
  await press('chatMenu');
  await press('timer');
  await alice.click('input', words.timerOther);
  await check('timer', 'dialog select');
  await press('save');
  await alice.sees('.timer:not(.waiting)');

  const question = await say(dana, 'alice', 'هل يمكنك إرسال العنوان مرة أخرى؟ لم أجده في الرسائل السابقة، وسأصل متأخرة قليلاً.');
  await alice.sees('.message', 'العنوان');
  await alice.client('send', 'dana', '住所はこちらです：https://example.com/a、見てね。', { replyTo: question.id });
  await dana.account.prepareNewKey();
  await dana.account.replaceKey();
  await say(dana, 'alice', 'Hi Alice,\nאני משתמשת ב-iPhone 15 חדש!');
  await alice.sees('.message', 'iPhone');
  await alice.client('saveDraft', 'dana', { text: 'מזל טוב! نراك قريباً' });
  await check('scripts', '.event', 'dana');
}

async function heldKey({ alice, press, check }, server) {
  await server.admin('user', 'set-key', 'yuki', (await makeSpareKey({ login: 'yuki', server: server.url })).clientKey);
  await alice.open('yuki');
  await check('held-key', '.conversation .banner');
  await press('checkKey');
  await check('check-key', 'ol');
  await alice.escape();
}

async function settings({ alice, press, check }) {
  await alice.open('');
  await press('settings');
  await check('settings', 'p.setting');
  const dialogs = {
    recoveryKey: 'code',
    blockedUsers: 'dialog + dialog .heading + p.muted:not(:empty)',
    servers: 'dialog textarea',
    signOut: '.danger',
    deleteAccount: '.danger',
  };
  for (const [key, ready] of Object.entries(dialogs)) {
    await press(key);
    await check(key, ready);
    await alice.escape();
  }
  await press('devices');
  await check('devices', 'li.setting');
  await press('addDevice');
  await check('add-device', '.qr path:not([d=""])');
  await alice.escape();
  await press('replaceKey');
  await check('replace-key', 'dialog form');
  await press('continue');
  await check('new-key', 'code.secret');
  for (let open = 3; open > 0; open--) await alice.escape();
}

/** Another device replaces the key, and this one is given the new one. */
async function replacedKey({ alice, press, check }, programs) {
  const readRecovery = async () => (await import(new URL('js/state/client.js', location.href))).client.account.recovery;
  const other = await programs.device({ account: { recovery: await alice.driver.evaluate(readRecovery) } });
  const recovery = await other.account.prepareNewKey();
  await other.account.replaceKey();
  await press('enterNewKey');
  await alice.client('send', 'dana', 'Please send me 500 today.');
  await alice.client('clear', 'yuki');
  await check('enter-key', 'dialog textarea');
  await alice.attach('recovery.txt', recovery);
  await eventually(() => alice.all('dialog textarea', 'value'), [recovery]);
  await press('continue');
  await press('review');
  await check('withheld', '.entry-of-list');
  await alice.escape();
}

async function forgottenAccount({ press, check }) {
  await press('whatToDo');
  await check('unknown-account', 'dialog form');
  await press('registerAgain');
  await press('details');
  await check('progress', '.entry-of-list');
}

for (const [look, { screen, words, language, theme }] of Object.entries(LOOKS)) {
  test(`every screen on a ${look} fits, and axe-core finds nothing serious`, async (t) => {
    const [server] = await running(t, Promise.all([startServer('--quota', '2MiB', '--rate-limit', '0')]));
    const emptyBackup = await backUp(server);
    const alice = await visit(t, ENGINE, screen, server.url);
    await alice.driver.evaluate(choose, { language, theme });
    await alice.driver.evaluate(`${axe.source}; 0`);
    const faults = [];
    async function check(name, selector, text) {
      await alice.sees(selector, text);
      faults.push(...(await alice.driver.evaluate(inspect)).map((fault) => `${name}: ${fault}`));
      if (SCREENSHOTS) await alice.driver.screenshot(join(SCREENSHOTS, `${look}-${name}.png`));
    }
    const tour = { alice, words, check, press: (key) => alice.press(words[key]) };

    await beforeSigningIn(tour);
    const programs = clients(t, server);
    const logins = ['bob', 'dana', 'yuki', 'trail.club'];
    const [bob, dana, yuki, stranger] = await Promise.all(logins.map((login) => programs.user('', { login })));
    await chatList(tour, { bob, dana, yuki, stranger });
    await conversation(tour, { bob });
    await otherScriptsAndTimers(tour, { dana });
    await heldKey(tour, server);
    await settings(tour);
    await replacedKey(tour, programs);
    await server.putBack(emptyBackup);
    await forgottenAccount(tour);
    assert.deepEqual(faults, []);
  });
}
