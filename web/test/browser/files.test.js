// Files that stay on the device, and what shows of a photo before it is there.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { running, startGroup, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { cast, launchBrowser } from './person.js';
import { serve } from './stories.js';

const browser = await launchBrowser();
after(() => browser.close());

const keptCount = async (person) => (await person.client('keptFiles')).count;

test('photos that were seen or sent show with no server, until they are deleted or Settings removes them', async (t) => {
  const server = await serve(t, startServer);
  const [alice, bob] = await cast(t, browser, server.url).pair({ serviceWorkers: 'allow' });
  await alice.send('sent', [await alice.photo('sent.png')]);
  await bob.reads(['sent']);
  for (const name of ['seen', 'regretted']) {
    await bob.send(name, [await bob.photo(`${name}.png`)]);
    await alice.seesPhoto(`${name}.png`);
  }
  await eventually(() => keptCount(alice), 3);
  await bob.delete('regretted');
  await eventually(() => keptCount(alice), 2);

  await alice.hasInstalled();
  await server.stop();
  await alice.page.reload();
  for (const name of ['sent.png', 'seen.png']) await alice.seesPhoto(name);

  await alice.settings();
  await alice.sees(/[1-9].* of 256 MB/);
  await alice.page.getByLabel('Keep files up to').selectOption('64 MB');
  await alice.sees(/[1-9].* of 64 MB/);
  await alice.confirm('Empty');
  await alice.confirm('Remove the files');
  await alice.sees('0 bytes of 64 MB');
  await alice.page.reload();
  await alice.reads(['sent', 'seen']);
  await alice.sees('cannot be reached');
  await server.startAgain();
  for (const name of ['sent.png', 'seen.png']) await alice.seesPhoto(name);
});

test('a photo has its shape and its colours before it has arrived, and the page does not jump', async (t) => {
  const server = await serve(t, startServer);
  const [alice, bob] = await cast(t, browser, server.url).pair();
  let letThrough;
  const held = new Promise((resolve) => (letThrough = resolve));
  await bob.page.route('**/f/*', async (route) => {
    await held;
    await route.continue();
  });
  await alice.send('upright', [await alice.photo('upright.png', 320, 400)]);
  const frame = bob.page.locator('.frame');
  const colours = (canvas) => new Set(canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data).size;
  assert.ok((await frame.locator('canvas').evaluate(colours)) > 2);
  const before = await frame.boundingBox();
  assert.equal((before.width / before.height).toFixed(2), '0.80');

  letThrough();
  await bob.seesPhoto('upright.png');
  assert.deepEqual(await frame.boundingBox(), before);
});

test('a move takes the kept files when the old server is gone', async (t) => {
  const [, old, fresh] = await running(t, startGroup());
  const { user, visitor } = cast(t, browser, old.url);
  const alice = await user('Alice');
  await alice.openChat(alice.login);
  await alice.send('a photo', [await alice.photo('sky.png')]);
  await alice.hasSentEverything();
  await old.stop();

  await alice.settings('Servers');
  await alice.moveTo(fresh.host);
  await alice.sees('Done. Your servers have all');
  const phone = await visitor({ baseURL: fresh.url });
  await phone.addDevice(alice.recovery);
  await phone.openChat(alice.login);
  await phone.seesPhoto('sky.png');
});
