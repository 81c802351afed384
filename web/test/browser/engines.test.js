// A short run in Firefox and in WebKit. Every other test of the chat runs in Chromium.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { clients, messages, reads, say } from '../clients.js';
import { running, startServer } from '../servers.js';
import { eventually } from '../waiting.js';
import { visit } from './visitor.js';

const GREETING = 'שלום! 新しい電話です。';

/** Runs in the page. WebKit on Linux has trouble with secrets that begin with a zero byte, as this one does. */
async function useAwkwardKey() {
  const keys = await import(new URL('sdk/protocol/keys.js', location.href));
  const { openBody, sealBody } = await import(new URL('sdk/protocol/body.js', location.href));
  const seed = new Uint8Array(32).fill(7, 1);
  const identity = await keys.identityFromSeed(seed);
  const binding = { from: 'a', to: 'b', timeMs: 1, nonce: 1, type: 1, revisionTimeMs: 0 };
  const texts = new Set();
  for (let i = 0; i < 200; i++) {
    const body = await sealBody(new TextEncoder().encode('sealed'), identity.encryptionKey, binding);
    texts.add((await openBody(body, identity, binding)).text);
  }
  const signature = await keys.signText(identity.signingKey, 'signed');
  return [...texts, await keys.verifyText(await keys.clientKeyOf(seed), 'signed', signature)];
}

for (const engine of ['Firefox', 'WebKit']) {
  test(`in ${engine}: register, chat both ways, a photo, a voice message, a reload, and no server`, async (t) => {
    const [server] = await running(t, Promise.all([startServer()]));
    const bob = await clients(t, server).user('', { login: 'bob' });
    const alice = await visit(t, engine, { width: 1100, height: 720 }, server.url);
    const seesPhotos = () => eventually(() => alice.all('.photo img', 'naturalWidth'), [480, 300]);

    assert.deepEqual(await alice.driver.evaluate(useAwkwardKey), ['sealed', true]);
    await alice.fill('Login', 'alice');
    await alice.driver.key('Enter');
    await alice.click('input', 'I have saved the key');
    await alice.press('Continue');
    await alice.sees('.connection.online');

    await alice.fill('Search', 'bob');
    await alice.driver.key('Enter');
    await alice.sees('.composer textarea:focus');
    await alice.enter('hello');
    await reads(bob, 'alice', ['hello']);
    await say(bob, 'alice', GREETING, { files: [new File([await alice.paint(480, 300)], 'theirs.jpg', { type: 'image/jpeg' })] });
    await alice.reads(['hello', GREETING]);

    await alice.attach('mine.jpg', await alice.paint(300, 400));
    await alice.sees('.chip', 'mine.jpg');
    await alice.fill('Message', 'a photo');
    await alice.driver.key('Enter');
    await reads(bob, 'alice', ['hello', GREETING, 'a photo']);
    await seesPhotos();

    await alice.press('Record a voice message');
    await eventually(async () => /0:(0[2-9]|[1-5])/.test(await alice.all('.recording')), true);
    await alice.press('Send');
    const history = ['hello', GREETING, 'a photo', ''];
    await reads(bob, 'alice', history);
    const [photo, voice] = (await messages(bob, 'alice')).slice(2).map(({ files }) => files[0]);
    assert.deepEqual([photo.kind, photo.width, photo.height], ['photo', 300, 400]);
    assert.equal((await bob.download(photo)).size, photo.size);
    assert.equal(voice.kind, 'audio');
    assert.ok(voice.durationMs >= 2000, `it lasts ${voice.durationMs} ms`);

    await alice.driver.reload();
    await alice.reads(history);
    await alice.sees('.connection.online');
    await alice.press('Play Voice message');
    const isLoaded = async () => (await alice.all('.sound audio', 'readyState'))[0] > 0;
    await eventually(async () => (await isLoaded()) || alice.all('.attachment'), true);

    await eventually(() => alice.driver.evaluate(() => Boolean(navigator.serviceWorker.controller)), true);
    await server.stop();
    await alice.driver.reload();
    await alice.reads(history);
    await alice.driver.evaluate(() => document.querySelector('.photo, .frame').scrollIntoView());
    await seesPhotos();
    await alice.fill('Message', 'with no server');
    await alice.driver.key('Enter');
    await alice.sees('.status.pending');
    await server.startAgain();
    await reads(bob, 'alice', [...history, 'with no server']);
  });
}
