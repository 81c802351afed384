// A program that follows the last release's manual keeps working.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { after, test } from 'node:test';
import * as sdk from 'shinedm';
import { clients, reads } from './clients.js';
import { fixturePath } from './released/story.js';
import { scratch, startServer } from './servers.js';

const server = await startServer();
after(() => server.stop());

const EXPORTS = 'Client IndexedDbStore MemoryStore ShineError SqliteStore Store skipIfFinal';
const CONSTRUCTORS = 'open register signIn';
const METHODS = `send edit react delete clear markRead sent flush retry discard sendTextAlone
  draft saveDraft attach detach sendDraft chats chat history message firstUnread search exportChat
  listen sync download start close findUsers contact trust accept setBlocked blocked setMuted addEventListener`;
const ACCOUNT_METHODS = 'devices revoke usage prepareNewKey replaceKey setAccessServers restore delete signOut';

const missing = (object, names) => names.split(/\s+/).filter((name) => typeof object[name] !== 'function');

test("the manual's names are still there", async (t) => {
  const client = await clients(t, server).user('Alice');
  assert.deepEqual(missing(sdk, EXPORTS), []);
  assert.deepEqual(missing(sdk.Client, CONSTRUCTORS), []);
  assert.deepEqual(missing(client, METHODS), []);
  assert.deepEqual(missing(client.account, ACCOUNT_METHODS), []);
  assert.match(client.account.recovery, /^login: Alice\d+\nserver: \S+\nkey: \S+\n/);
});

test("the manual's echo bot runs unchanged", async (t) => {
  const args = [fixturePath('94f25f2', 'echo-bot.js'), server.host, 'bot'];
  const bot = spawn(process.execPath, args, { cwd: scratch(), stdio: ['ignore', 'pipe', 'inherit'] });
  t.after(() => bot.kill());
  await once(bot.stdout, 'data');
  const alice = await clients(t, server).user('Alice');
  await alice.send('bot', 'hello');
  await reads(alice, 'bot', ['hello', 'hello']);
});
