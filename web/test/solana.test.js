// The SDK on servers whose users are on a local Solana chain.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { Client, MemoryStore } from 'shinedm';
import { prepareAccount, readRecovery } from '../static/sdk/account/enrol.js';
import { Server } from '../static/sdk/link/server.js';
import { serverUrl } from '../static/sdk/protocol/address.js';
import { clientKeyOf } from '../static/sdk/protocol/keys.js';
import { clients, say } from './clients.js';
import { running, startChain, startServer } from './servers.js';

/** A chain, and a server for each way of using it: 'paying' or 'reading'. */
async function serve(t, ...ways) {
  const [chain] = await running(t, Promise.all([startChain()]));
  const servers = await running(t, Promise.all(ways.map((way) => startServer(...chain[way]))));
  return [chain, ...servers];
}

test('a record is changed through whichever of the user’s servers has a payer', async (t) => {
  const [, pays, reads] = await serve(t, 'paying', 'reading');
  const alice = await clients(t, pays).user('Alice');
  await alice.account.setAccessServers([reads.url]);
  await alice.account.setAccessServers([reads.url, pays.url]);
  await pays.stop();
  await assert.rejects(alice.account.setAccessServers([reads.url]), { code: 'ON_CHAIN' });
});

test('no change is built on a record that is behind the chain', async (t) => {
  const [chain, a, b, c] = await serve(t, 'paying', 'paying', 'reading');
  const alice = await clients(t, a).user('Alice');
  // b reads the record now. It is not listed, so nobody tells it of the change.
  await Server.visit(serverUrl(b.url), (server) => server.user(alice.login));
  await alice.account.setAccessServers([a.url, c.url]);
  await Promise.all([a.stop(), c.stop()]);

  await chain.setFaults({ lag: 1000 });
  await assert.rejects(alice.account.setAccessServers([b.url]), { code: 'DIRECTORY_UNAVAILABLE' });
  assert.deepEqual(alice.account.accessServers, [a.url, c.url].map(serverUrl));
});

test('a registration that another has made first with other servers is no success', async (t) => {
  const [, server] = await serve(t, 'paying');
  const store = new MemoryStore();
  const registration = { server: server.url, login: 'alice' };
  const clientKey = await clientKeyOf(readRecovery(await prepareAccount(store, registration)).seed);
  const copy = { login: 'alice', clientKey, accessServers: [serverUrl(server.url), 'ws://127.0.0.1:1/ws'] };
  await Server.visit(serverUrl(server.url), (at) => at.request('AddUser', copy));
  await assert.rejects(Client.register(store, registration), { code: 'USER_ALREADY_EXISTS' });
});

test('the sender is told when the recipient lists no server and has no device here', async (t) => {
  const [, server] = await serve(t, 'paying');
  const alice = await clients(t, server).user('Alice');
  const { clientKey } = await alice.contact(alice.login);
  await Server.visit(serverUrl(server.url), (at) => at.request('AddUser', { login: 'bob', clientKey }));
  const [[event]] = await Promise.all([once(alice, 'waits-here'), say(alice, 'bob', 'Hello?')]);
  assert.deepEqual(event.detail, { login: 'bob', server: serverUrl(server.url) });
});
