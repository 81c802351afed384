import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { scratch } from './servers.js';

const WEB = fileURLToPath(new URL('..', import.meta.url));

test('static/third-party is exactly what `npm run libraries` makes of the locked packages', () => {
  const [fresh, committed] = [scratch(), join(WEB, 'static/third-party')];
  execFileSync(process.execPath, ['tools/copy-libraries.js', fresh], { cwd: WEB });
  assert.deepEqual(readdirSync(committed), readdirSync(fresh));
  for (const name of readdirSync(fresh)) {
    assert.ok(readFileSync(join(committed, name)).equals(readFileSync(join(fresh, name))), `${name} differs`);
  }
});
