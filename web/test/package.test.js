// The archive that `npm pack` makes, as a program of someone else's would use it.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { clients, reads } from './clients.js';
import { scratch, startServer } from './servers.js';
import { eventually, slow } from './waiting.js';

const WEB = fileURLToPath(new URL('..', import.meta.url));
const run = async (cwd, command, ...args) => (await promisify(execFile)(command, args, { cwd })).stdout;

test('the archive holds the types and a working echo bot', slow, async (t) => {
  const project = scratch();
  const [{ filename }] = JSON.parse(await run(WEB, 'npm', 'pack', '--json', '--pack-destination', project));
  // It is unpacked by hand, with the dependencies that are already here, so that the test needs no registry.
  const installed = join(project, 'node_modules', 'shinedm');
  mkdirSync(installed, { recursive: true });
  await run(project, 'tar', '-xzf', filename, '-C', installed, '--strip-components=1');
  for (const name of ['ws', 'libsql', '@types']) symlinkSync(join(WEB, 'node_modules', name), join(project, 'node_modules', name));
  copyFileSync(join(installed, 'examples', 'echo-bot.js'), join(project, 'bot.mjs'));

  const check = (file) => run(project, join(WEB, 'node_modules/.bin/tsc'), '--noEmit', '--strict', '--allowJs', '--checkJs', '--module', 'nodenext', '--types', 'node', file);
  await check('bot.mjs');
  writeFileSync(join(project, 'wrong.mts'), "import { Client } from 'shinedm'; export const use = (client: Client) => client.send(7);");
  await assert.rejects(check('wrong.mts'), ({ stdout }) => /Expected 2-3 arguments/.test(stdout));

  const server = await startServer();
  t.after(() => server.stop());
  const alice = await clients(t, server).user('Alice');
  const texts = [];
  for (const text of ['hello', 'after a restart']) {
    const bot = spawn(process.execPath, ['bot.mjs', server.url, 'echo'], { cwd: project, stdio: ['ignore', 'pipe', 'inherit'] });
    t.after(() => bot.kill());
    await once(bot.stdout, 'data');
    // Blank text cannot be echoed, and must not stop the bot.
    await alice.send('echo', ' ', { files: [new File(['x'], 'a.txt')] });
    const { id } = await alice.send('echo', text);
    texts.push(' ', text, text);
    await reads(alice, 'echo', texts);
    await eventually(async () => (await alice.message(id)).status, 'read');
    bot.kill();
    assert.deepEqual(await once(bot, 'exit'), [0, null]);
  }
});
