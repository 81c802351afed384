// The Node store that a release wrote opens whole. released/story.js says what is in it.

import assert from 'node:assert/strict';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Client, SqliteStore } from 'shinedm';
import { clients, messages, reads } from './clients.js';
import { ADDRESSES, BEFORE_THE_MOVE, asCalls, fixturePath, holdsTheStory, loadJson, serveAt, serveExport } from './released/story.js';
import { scratch } from './servers.js';

const RELEASE = '94f25f2';

async function open(t, name) {
  const path = join(scratch(), name);
  copyFileSync(fixturePath(RELEASE, name), path);
  const client = await Client.open(new SqliteStore(path));
  t.after(() => client.close());
  return client;
}

const serve = (t) => serveExport(t, ADDRESSES.node, fixturePath(RELEASE, 'node-server.jsonl'));

test('a released store opens whole with no server, and then sends what waited', async (t) => {
  await serve(t);
  const alice = await open(t, 'node.db');
  await holdsTheStory(t, asCalls(alice), loadJson(RELEASE, 'node.json'), () => alice.start());
  const received = await alice.download((await messages(alice, 'bob'))[1].files[0]);
  assert.equal(await received.text(), 'the content of received.txt');
  assert.equal((await alice.account.devices()).length, 1);
});

test('a released store that was cut off in a move finishes it', async (t) => {
  const server = await serve(t);
  const member = await serveAt(ADDRESSES.member, `--directory=${server.url}`);
  t.after(() => member.stop());
  const mia = await open(t, 'node-moving.db');
  await mia.account.setAccessServers([member.url]);
  const laptop = await clients(t).device(mia);
  await reads(laptop, 'bob', BEFORE_THE_MOVE);
  const moved = await laptop.download((await messages(laptop, 'bob'))[0].files[0]);
  assert.equal(await moved.text(), 'the content of moved.txt');
});
