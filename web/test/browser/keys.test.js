// Keys that change: by their owner's wish, by the operator's, and after a theft or a loss.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { Client, SqliteStore, makeSpareKey } from 'shinedm';
import { clients, messages, reads, say } from '../clients.js';
import { scratch, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { onBoth, serve } from './stories.js';
import { Tap } from './wire.js';

const browser = await launchBrowser();
after(() => browser.close());

/** Alice is at a browser, with bob's chat open. He is a program, and they have each written once. */
async function aliceAndBob(t, server, options) {
  const people = cast(t, browser, server.url);
  const programs = clients(t, server);
  const [alice, bob] = await Promise.all([people.user('Alice', options), programs.user('bob')]);
  await alice.openChat(bob.login);
  await alice.send('hello');
  await reads(bob, alice.login, ['hello']);
  await say(bob, alice.login, 'hi');
  await alice.reads(['hello', 'hi']);
  return { alice, bob, ...people, programs };
}

onBoth('a contact replaces her key twice, and the chat and a bot that were away go on', async (t, start) => {
  const server = await serve(t, start);
  const { pair } = cast(t, browser, server.url);
  const path = join(scratch(), 'bot.db');
  const bot = await Client.register(new SqliteStore(path), { server: server.url, login: 'bot' });
  const [alice, bob] = await pair();
  await say(bot, alice.login, 'an alert');
  await bob.send('before');
  await alice.reads(['before']);
  await Promise.all([bob.goAway(), bot.close()]);

  await alice.replaceKey();
  await alice.send('under the second key');
  await alice.hasMark('under the second key', 'Sent');
  await alice.replaceKey();
  await alice.send('under the third');

  await bob.comeBack();
  await bob.reads(['before', 'under the second key', 'under the third']);
  await bob.sees(`${alice.login} has a new key, signed by the old one`);
  assert.equal(await bob.button('Check the key').count(), 0);
  await bob.send('still here');
  await alice.reads(['before', 'under the second key', 'under the third', 'still here']);
  assert.deepEqual(await bob.fingerprints(), await alice.fingerprints());

  const restarted = clients(t, server).keep(await Client.open(new SqliteStore(path)));
  await say(restarted, alice.login, 'another alert');
  await alice.page.getByRole('link', { name: 'another alert' }).waitFor();
});

onBoth('an operator swaps a key, and gets nothing', async (t, start) => {
  const server = await serve(t, start);
  const tap = new Tap();
  const { alice, bob, programs } = await aliceAndBob(t, server, tap);
  await alice.hasSentEverything();
  const { recovery, clientKey } = await makeSpareKey({ login: bob.login, server: server.url });
  await server.admin('user', 'set-key', bob.login, clientKey);
  const operator = await programs.device({ account: { recovery } });
  await say(operator, alice.login, 'it is me, bob');
  await operator.clear(alice.login);
  await operator.flush();

  await alice.sees('their old key did not sign for it');
  tap.sent.length = 0;
  await alice.send('a secret');
  await alice.page.reload();
  await alice.bubble('a secret').getByText('Check it first').waitFor();
  await alice.button('Check the key').click();
  await alice.sees(`Call or meet ${bob.login}`);
  await alice.dialog.getByText(await operator.account.fingerprint()).waitFor();
  await alice.client('sync');
  await alice.reads(['hello', 'hi', 'a secret']);

  const toOperator = ({ payload }) => Buffer.from(payload.incomingBlobB64 ?? '', 'base64').includes(bob.login);
  assert.deepEqual(tap.sent.filter((frame) => frame.payload && toOperator(frame)), []);
  await operator.sync();
  assert.deepEqual(await messages(operator, alice.login), []);
});

onBoth('a stolen laptop comes back, and sends nothing unasked', async (t, start) => {
  const server = await serve(t, start);
  const { alice, bob, visitor } = await aliceAndBob(t, server);
  const laptop = await visitor();
  await laptop.addDevice(alice.recovery);
  await laptop.openChat(bob.login);
  await laptop.reads(['hello', 'hi']);

  await alice.replaceKey();
  await laptop.sees('This key has been replaced');
  await alice.send('after the theft');
  await reads(bob, alice.login, ['hello', 'hi', 'after the theft']);
  assert.deepEqual(await laptop.storedTexts(), ['hello', 'hi']);
  await laptop.clearHistory();
  await laptop.send('send me money');
  await laptop.send('I have it back');
  await laptop.reads(['send me money', 'I have it back']);

  // She gives it the new key by the link in her phone's QR code.
  const { link, code } = await alice.deviceLink();
  await laptop.page.goto(link);
  await laptop.page.getByLabel('Code').fill(code);
  await laptop.confirm('Continue');
  await laptop.online();
  await laptop.sees('Written before your key was replaced, and not sent: 3');
  await laptop.hasSentEverything();
  await bob.sync();
  await reads(bob, alice.login, ['hello', 'hi', 'after the theft']);

  await laptop.button('Review').first().click();
  for (const [what, choice] of [['The clearing', 'Drop'], ['send me money', 'Drop'], ['I have it back', 'Send']]) {
    const entry = laptop.dialog.getByRole('listitem').filter({ hasText: what });
    await laptop.button(choice, entry).click();
    await entry.waitFor({ state: 'detached' });
  }
  const all = ['hello', 'hi', 'after the theft', 'I have it back'];
  await reads(bob, alice.login, all);
  await laptop.openChat(bob.login);
  await Promise.all([alice.reads(all), laptop.reads(all)]);
});

/** From "I do not have the key" to the operator's command, which is tried once too early. */
async function haveKeySet(person, server, login) {
  await person.button('I do not have the key').click();
  if (login) await person.page.getByLabel('Login').fill(login);
  await person.button('Make a new key').click();
  await person.page.getByLabel('I have saved the key').check();
  await person.button('Continue').click();
  const command = await person.page.getByText('shinedm admin').textContent();
  await person.button('The operator has run it').click();
  await person.sees('does not have this key yet');
  await server.admin(...command.split(' ').slice(2));
  await person.button('The operator has run it').click();
  await person.online();
}

onBoth('a user with no key left gets her account back, and her contact checks it', async (t, start) => {
  const server = await serve(t, start);
  const { pair, visitor } = cast(t, browser, server.url);
  const [[alice, bob], phone] = await Promise.all([pair(), visitor()]);
  await alice.send('before the loss');
  await bob.reads(['before the loss']);
  await alice.goAway();

  await phone.button('I have an account').click();
  await haveKeySet(phone, server, alice.login);
  await phone.openChat(bob.login);
  await phone.send('a new phone');
  await bob.button('Check the key').click();
  await phone.settings();
  await bob.dialog.getByText(await phone.dialog.getByText(/^(\w{4} ){7}\w{4}$/).textContent()).waitFor();
  await Promise.all([bob.closeDialogs(), phone.closeDialogs()]);
  await bob.reads(['before the loss']);

  await bob.acceptKey();
  await bob.sees(`You accepted a new key for ${alice.login}`);
  await bob.send('welcome back');
  await bob.reads(['before the loss', 'a new phone', 'welcome back']);
  await phone.bubble('welcome back').waitFor();
});

test('a browser whose key a thief has replaced gets the account back, with its history', async (t) => {
  const server = await serve(t, startServer);
  const { alice, programs } = await aliceAndBob(t, server);
  const thief = await programs.device({ account: alice });
  await thief.account.prepareNewKey();
  await thief.account.replaceKey();
  await alice.button('Enter the new key').click();
  await haveKeySet(alice, server);
  await alice.reads(['hello', 'hi']);
  await eventually(() => thief.status.state, 'signedOut');
});

test('a cancelled replacement never takes effect, one whose answer is lost does, and its bare key is not enough', async (t) => {
  const server = await serve(t, startServer);
  const tap = new Tap();
  const { alice, bob, visitor } = await aliceAndBob(t, server, tap);
  await alice.settings('Devices', 'Replace the key', 'Continue');
  const cancelled = (await alice.saved(() => alice.confirm('Save as a file'))).content.toString();
  await alice.closeDialogs();
  const phone = await visitor();
  await phone.button('I have an account').click();
  await phone.page.getByLabel('Recovery key').fill(cancelled);
  await phone.button('Add this device').click();
  await phone.sees('a replacement that was never finished');
  await alice.page.reload();
  await alice.online();
  assert.equal((await bob.contact(alice.login)).previous.length, 0);

  const answerWasLost = tap.loseAnswerTo('UpdateUser');
  await alice.replaceKey();
  assert.ok(answerWasLost());

  await phone.page.getByLabel('Recovery key').fill(/key: (.*)/.exec(alice.recovery)[1]);
  await phone.submitLogin(alice.login);
  await phone.sees('Earlier messages open only with the whole recovery text');
  await phone.button('Enter the whole text').click();
  await phone.page.getByLabel('Recovery key').fill(alice.recovery);
  await phone.confirm('Continue');
  await phone.button('Enter the whole text').waitFor({ state: 'detached' });
  await eventually(() => phone.page.getByRole('dialog').count(), 0);
  await phone.openChat(bob.login);
  await phone.reads(['hello', 'hi']);
});
