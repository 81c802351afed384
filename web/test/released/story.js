// What the Node store and the browser database of a release hold, and how to check it.
//
// Alice and bob have cleared their chat, and since then read, reacted, replied, edited, deleted and sent a file. Each
// has a new key, which the other has trusted. Carol is a request, frank is blocked, and gina is accepted and muted,
// with a changed key that is not yet trusted. Alice has revoked a device. With no connection she has saved a draft,
// and has an edit, a deletion and a message with a file to send. One message waits for her at the server.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { clients, messages, reads } from '../clients.js';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';

/** The stores name these addresses. The member has its users from the Node store's server. */
export const ADDRESSES = { node: '127.0.0.1:18893', browser: '127.0.0.1:18894', member: '127.0.0.1:18895' };

export const BEFORE_THE_MOVE = ['from mia, with a file', 'to mia'];

export const fixturePath = (release, name) => fileURLToPath(new URL(`${release}/${name}`, import.meta.url));

export const loadJson = (release, name) => JSON.parse(readFileSync(fixturePath(release, name), 'utf8'));

export const fileNamed = (name) => new File([`the content of ${name}`], name);

export const serveAt = (address, ...flags) => startServer('--listen', address, '--allow-private-peers', ...flags);

export async function serveExport(t, address, path) {
  const server = await serveAt(address);
  t.after(() => server.stop());
  await server.admin('import', path);
  return server;
}

/** Gives a function that calls a client's method by its name, such as "account.devices". */
export const asCalls = (client) => (name, ...args) => {
  const owner = name.startsWith('account.') ? client.account : client;
  return owner[name.split('.').at(-1)](...args);
};

/** The same for the client of a person's page. */
export const inPage = ({ page }) => (name, ...args) =>
  page.evaluate(async ([name, args]) => {
    const { client } = await import('./js/state/client.js');
    const owner = name.startsWith('account.') ? client.account : client;
    return owner[name.split('.').at(-1)](...args);
  }, [name, args]);

const pick = (object, names) => Object.fromEntries(names.split(' ').map((name) => [name, object[name] ?? null]));

/** What Alice sees with no connection. */
export async function describe(alice) {
  const shown = { fingerprint: await alice('account.fingerprint') };
  for (const chat of await alice('chats')) {
    const history = await alice('history', chat.peer);
    shown[chat.peer] = {
      ...pick(chat, 'login unread clearedMs muted request blocked draft pendingDeletions'),
      pinnedKey: (await alice('knownContact', chat.peer)).clientKey,
      messages: history.messages.map((message) => ({
        ...pick(message, 'id text edited read status replyTo reactions'),
        files: message.files.map(({ name }) => name),
      })),
    };
  }
  return shown;
}

/** Checks Alice's store with no connection, calls connect, and checks that all that waited gets through. */
export async function holdsTheStory(t, alice, { shown, bob: recovery }, connect) {
  assert.deepEqual(await describe(alice), shown);
  await connect();
  const texts = ['Привет', 'with a file', 'corrected', 'an unsent edit', 'waiting at the server', 'unsent'];
  await eventually(async () => (await alice('history', 'bob')).messages.map(({ text }) => text), texts);
  const bob = await clients(t).device({ account: { recovery } });
  await reads(bob, 'alice', texts);
  const unsent = await bob.download((await messages(bob, 'alice')).at(-1).files[0]);
  assert.equal(await unsent.text(), 'the content of unsent.txt');
  assert.deepEqual(await alice('blocked'), ['frank']);

  // The released chat replaced gina's key with no signature for the next one, so it stays held.
  await alice('contact', 'gina');
  assert.equal((await alice('chat', 'gina')).keyChanged, true);
}
