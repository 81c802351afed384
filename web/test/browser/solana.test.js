// The chat on servers whose users are on Solana. The browser has no wallet, and talks only to the servers.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { cast, launchBrowser } from './person.js';
import { serve } from './stories.js';
import { startChain, startServer } from '../servers.js';

const chain = await startChain();
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), chain.stop()]));

test('a visitor registers on chain with no wallet, replaces the key, and leaves a server that has died', async (t) => {
  const [a, b] = await Promise.all([serve(t, startServer, ...chain.paying), serve(t, startServer, ...chain.paying)]);
  const { user } = cast(t, browser, a.url);
  const [alice, bob] = await Promise.all([user('Alice'), user('bob', { baseURL: b.url })]);
  // The two servers share nothing but the chain, so each can find the other's user only there.
  await Promise.all([alice.openChat(bob.login), bob.openChat(alice.login)]);
  await Promise.all([alice.accept(bob.login), bob.accept(alice.login)]);
  await alice.send('hello');
  await bob.reads(['hello']);

  await alice.replaceKey();
  await alice.send('with a new key');
  await bob.reads(['hello', 'with a new key']);
  await alice.hasSentEverything();

  await a.stop();
  await alice.settings('Servers');
  await alice.moveTo(b.host);
  await alice.sees('Done.');
  await alice.closeDialogs();
  await bob.send('welcome');
  await alice.reads(['hello', 'with a new key', 'welcome']);
});

test('a server with no payer says where accounts are made', async (t) => {
  const server = await serve(t, startServer, ...chain.reading);
  const visitor = await cast(t, browser, server.url).visitor();
  await visitor.sees('accounts are made on Solana');
  assert.equal(await visitor.page.getByLabel('Login').count(), 0);
});
