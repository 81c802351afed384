// The same files against the Lambda stack, whose gateway closes a socket on a frame over 32 KB.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { after, test } from 'node:test';
import { MAX_PLAINTEXT } from '../../static/sdk/protocol/body.js';
import { cast, launchBrowser } from './person.js';
import { startStack } from '../servers.js';

const stack = await startStack();
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), stack.stop()]));

test('a send, a 16 KB message and a file through the Lambda stack', async (t) => {
  const [alice, bob] = await cast(t, browser, stack.url).pair();
  await alice.send('hello');
  await bob.reads(['hello']);
  await alice.hasMark('hello', 'Read');

  const long = 'x'.repeat(MAX_PLAINTEXT);
  await bob.send(long);
  await alice.reads(['hello', long]);

  // Larger than a Lambda's payload, so it can only travel presigned.
  const file = { name: 'large.bin', mimeType: 'application/octet-stream', buffer: randomBytes(7_000_000) };
  await alice.send('two files', [file, await alice.photo('sky.png')]);
  await bob.seesPhoto('sky.png');
  assert.ok((await bob.download('large.bin')).content.equals(file.buffer));

  await bob.delete('hello');
  await alice.reads([long, 'two files']);
});
