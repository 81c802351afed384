// Clients for the SDK's tests, and a way to stand between them and their server.

import assert from 'node:assert/strict';
import { Client, MemoryStore } from 'shinedm';
import { platform } from '../static/sdk/link/platform.js';
import { eventually } from './waiting.js';

let serial = 0;
const stores = new WeakMap();

/** The clients of one test. They are closed when it ends. */
export function clients(t, server) {
  const keep = (client) => {
    t.after(() => client.close());
    client.start();
    return client;
  };
  const enrol = async (how, { store = new MemoryStore(), ...options }) => {
    const client = keep(await Client[how](store, options));
    stores.set(client, store);
    return client;
  };
  const user = (name, options) => enrol('register', { server: server.url, login: `${name}${++serial}`, ...options });
  const device = (owner, options) => enrol('signIn', { recovery: owner.account.recovery, ...options });

  /** Another client on the same store, as after a reload or in a second tab. It has not started. */
  async function reopen(client, options) {
    const again = await Client.open(stores.get(client), options);
    stores.set(again, stores.get(client));
    t.after(() => again.close());
    return again;
  }

  /** Two users who have each written to the other, and have cleared nothing. */
  async function friends(aliceOptions, bobOptions) {
    const [alice, bob] = await Promise.all([user('Alice', aliceOptions), user('bob', bobOptions)]);
    await Promise.all([alice.accept(bob.login), bob.accept(alice.login)]);
    await Promise.all([alice.flush(), bob.flush()]);
    await Promise.all([alice.sync(), bob.sync()]);
    return [alice, bob];
  }
  return { keep, user, device, reopen, friends };
}

export const messages = async (client, peer) => (await client.history(peer, { limit: 10_000 })).messages;

/** Waits until a chat has exactly these texts. */
export const reads = (client, peer, texts) => eventually(async () => (await messages(client, peer)).map(({ text }) => text), texts);

/** Sends what waits, and runs the loop to its end. */
export async function settle(...all) {
  for (const client of all) {
    await client.flush();
    assert.equal((await client.reconcile()).done, true);
  }
}

export const closeAll = (...all) => Promise.all(all.map((client) => client.close()));

export async function replaceKey(client) {
  await client.account.prepareNewKey();
  await client.account.replaceKey();
}

export const failsWith = (client, code) => eventually(() => client.status.error?.code, code);

export const say = async (client, to, text, options) => client.sent(await client.send(to, text, options));

export const everything = (store) => store.read((tx) => tx.scan(['', '\x7f']));

/** Sees every frame of the sockets that are opened during a test. What filter returns reaches the client. */
export function tap(t) {
  const { openSocket } = platform;
  t.after(() => (platform.openSocket = openSocket));
  const wire = { sent: [], received: [], sockets: [], filter: (frame) => frame, count: (op) => wire.sent.filter((frame) => frame.op === op).length };
  platform.openSocket = (url) => {
    const real = openSocket(url);
    const socket = {
      bufferedAmount: 0,
      close: () => real.close(),
      send(text) {
        wire.sent.push(JSON.parse(text));
        real.send(text);
      },
    };
    for (const name of ['onopen', 'onclose', 'onerror']) real[name] = () => socket[name]();
    real.onmessage = ({ data }) => {
      wire.received.push(JSON.parse(data));
      const frame = wire.filter(JSON.parse(data));
      if (frame) socket.onmessage({ data: JSON.stringify(frame) });
    };
    wire.sockets.push(real);
    return socket;
  };
  return wire;
}
