// The browser and the command line are two implementations; each must read the other.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { cast, launchBrowser } from './person.js';
import { scratch, startServer, terminal } from '../servers.js';
import { eventually } from '../waiting.js';

const server = await startServer('--rate-limit', '0');
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), server.stop()]));

test('messages, files, receipts, edits and deletions cross both ways', async (t) => {
  const alice = await cast(t, browser, server.url).user('Alice');
  const carol = terminal();
  const folder = scratch();
  await carol.run('register', 'Carol', '--server', server.url);
  await alice.openChat('carol');

  const fromBrowser = { name: 'из браузера.bin', mimeType: 'application/octet-stream', buffer: randomBytes(200_000) };
  await alice.send('Привет 👋\nsecond line', [fromBrowser]);
  await carol.reads(alice.login, ['Привет 👋\nsecond line']);
  await alice.hasMark('Привет', 'Read');
  const [received] = await carol.history(alice.login);
  await carol.run('download', received.id, '--dir', folder);
  assert.ok(readFileSync(join(folder, fromBrowser.name)).equals(fromBrowser.buffer));

  const photo = await alice.photo('sky.png');
  writeFileSync(join(folder, photo.name), photo.buffer);
  await carol.run('send', alice.login.toLowerCase(), 'Ответ', '--file', join(folder, photo.name));
  await alice.reads(['Привет 👋\nsecond line', 'Ответ']);
  await alice.seesPhoto(photo.name);
  assert.ok((await alice.download(photo.name)).content.equals(photo.buffer));
  await eventually(async () => (await carol.history(alice.login))[1].read, true);

  await carol.run('edit', (await carol.history(alice.login))[1].id, 'edited in a terminal');
  await alice.edit('Привет', 'edited in a browser');
  await alice.reads(['edited in a browser', 'edited in a terminal']);
  await carol.reads(alice.login, ['edited in a browser', 'edited in a terminal']);

  await carol.run('reencrypt', alice.login);
  await eventually(async () => (await alice.stored('message/')).some((message) => message.stored.reencryptedAtMs > 0), true);
  await carol.run('delete', received.id);
  await alice.reads(['edited in a terminal']);
  await alice.clearHistory();
  await carol.reads(alice.login, []);
});

test('each takes the recovery file of the other, and shows the same fingerprint', async (t) => {
  const { user, visitor } = cast(t, browser, server.url);
  const [alice, dave] = await Promise.all([user('Alice'), visitor()]);
  const [aliceCli, daveCli] = [terminal(), terminal()];
  await daveCli.run('register', 'dave', '--server', server.url);
  await dave.addDevice(await daveCli.run('whoami', '--recovery'));
  const file = join(scratch(), 'recovery.txt');
  writeFileSync(file, alice.recovery);
  await aliceCli.run('login', '--file', file);

  await aliceCli.run('send', 'dave', 'between devices');
  await Promise.all([alice.openChat('dave'), dave.openChat(alice.login)]);
  await Promise.all([alice.reads(['between devices']), dave.reads(['between devices'])]);
  await alice.menu('Key fingerprint');
  assert.ok((await daveCli.run('whoami')).includes(await alice.dialog.locator('code').last().textContent()));
});
