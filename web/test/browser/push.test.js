// Web Push from the server to the service worker. A browser subscribes only with its
// maker's push service, so a loopback one stands in for that and for the link from it.

import assert from 'node:assert/strict';
import { createDecipheriv, createECDH, hkdfSync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { cast, launchBrowser } from './person.js';
import { serve } from './stories.js';
import { startServer } from '../servers.js';
import { eventually } from '../waiting.js';

const server = await startServer('--allow-private-peers');
const browser = await launchBrowser();
after(() => Promise.all([browser.close(), server.stop()]));

const FIVE_MINUTES_MS = 300_000;

/** Opens a push of one record, as RFC 8291 lays it out. */
function decrypt(body, ecdh, auth) {
  const hkdf = (...args) => Buffer.from(hkdfSync('sha256', ...args));
  const [salt, senderKey, record] = [body.subarray(0, 16), body.subarray(21, 86), body.subarray(86)];
  const secret = hkdf(ecdh.computeSecret(senderKey), auth, Buffer.concat([Buffer.from('WebPush: info\0'), ecdh.getPublicKey(), senderKey]), 32);
  const derive = (name, length) => hkdf(secret, salt, `Content-Encoding: ${name}\0`, length);
  const decipher = createDecipheriv('aes-128-gcm', derive('aes128gcm', 16), derive('nonce', 12)).setAuthTag(record.subarray(-16));
  const padded = Buffer.concat([decipher.update(record.subarray(0, -16)), decipher.final()]);
  return padded.subarray(0, padded.lastIndexOf(2)).toString();
}

async function startPushService(t) {
  const ecdh = createECDH('prime256v1');
  const auth = randomBytes(16);
  const pushes = [];
  const service = createServer(async (request, response) => {
    pushes.push({ authorization: request.headers.authorization, data: decrypt(await buffer(request), ecdh, auth) });
    response.writeHead(201, { connection: 'close' }).end();
  });
  await once(service.listen(0, '127.0.0.1'), 'listening');
  t.after(() => service.close());
  const keys = { p256dh: ecdh.generateKeys('base64url'), auth: auth.toString('base64url') };
  return { pushes, subscription: { endpoint: `http://127.0.0.1:${service.address().port}/push`, keys } };
}

function standInForSubscribing(subscription) {
  const made = { options: {}, toJSON: () => subscription, unsubscribe: async () => localStorage.removeItem('subscribed') };
  PushManager.prototype.getSubscription = async () => (localStorage.subscribed ? made : null);
  PushManager.prototype.subscribe = async ({ applicationServerKey }) => {
    window.subscribedWith = [...applicationServerKey];
    localStorage.subscribed = 'yes';
    return made;
  };
}

/** Runs in the worker. Chromium forgets a notification if they are listed while it is being shown, so the two take turns. It also notes the last one to be closed. */
function listBetweenShowings() {
  const { registration } = self;
  const show = registration.showNotification.bind(registration);
  let last = Promise.resolve();
  const inTurn = (step) => (last = last.then(step));
  registration.showNotification = (...args) => inTurn(() => show(...args));
  const { close } = Notification.prototype;
  Notification.prototype.close = function () {
    self.lastClosed = { title: this.title, silent: this.silent, lastedMs: Date.now() - this.timestamp };
    close.call(this);
  };
  self.listNotifications = () => inTurn(() => registration.getNotifications());
}

test('a closed chat gets a push, and a hidden one notifies by itself unless the chat is muted', async (t) => {
  const { pushes, subscription } = await startPushService(t);
  const prepare = (context) => context.addInitScript(standInForSubscribing, subscription);
  const [alice, bob] = await cast(t, browser, server.url).pair({}, { permissions: ['notifications'], serviceWorkers: 'allow', prepare });
  const { page } = bob;
  const toggle = page.getByRole('switch', { name: 'Notifications' });
  await bob.button('Settings').click();
  await toggle.check();
  await eventually(async () => [await toggle.getAttribute('aria-busy'), await toggle.isChecked()], ['false', true]);
  const vapidKey = Buffer.from(await page.evaluate(() => window.subscribedWith)).toString('base64url');
  const [worker] = page.context().serviceWorkers();
  await worker.evaluate(listBetweenShowings);
  const notifications = () => worker.evaluate(async () => (await self.listNotifications()).map(({ title, body }) => [title, body]));

  // A page of the same origin that holds no connection.
  await page.goto('/app.webmanifest');
  await eventually(async () => {
    await alice.send('are you there?');
    await alice.hasSentEverything();
    return pushes.length > 0;
  }, true);
  assert.ok(pushes[0].authorization.endsWith(`k=${vapidKey}`));
  const devtools = await page.context().newCDPSession(page);
  const registered = new Promise((resolve) => {
    devtools.on('ServiceWorker.workerRegistrationUpdated', ({ registrations }) => registrations.forEach(resolve));
  });
  await devtools.send('ServiceWorker.enable');
  const { registrationId } = await registered;
  await devtools.send('ServiceWorker.deliverPushMessage', { origin: server.url, registrationId, data: pushes[0].data });
  await eventually(notifications, [[alice.login, 'New message']]);

  // A push for a message with a timer closes by itself, and leaves the other one.
  const timed = JSON.stringify({ fromLogin: 'carol', timeMs: 1000, expiresAtMs: 6000 });
  await devtools.send('ServiceWorker.deliverPushMessage', { origin: server.url, registrationId, data: timed });
  await eventually(() => worker.evaluate(() => self.lastClosed?.title), 'carol');
  await eventually(notifications, [[alice.login, 'New message']]);

  await page.goto('/');
  await bob.online();
  await worker.evaluate(async () => (await self.listNotifications()).forEach((shown) => shown.close()));
  await eventually(notifications, []);
  await page.evaluate(() => void Object.defineProperty(document, 'hidden', { value: true }));
  await alice.send('and now?');
  await eventually(notifications, [[alice.login, 'New message']]);

  await bob.openChat(alice.login);
  await bob.menu('Mute');
  await eventually(() => page.evaluate(async () => (await (await caches.match('notices')).json()).muted), [alice.login.toLowerCase()]);
  assert.equal(await page.title(), 'shinedm');
  await devtools.send('ServiceWorker.deliverPushMessage', { origin: server.url, registrationId, data: pushes[0].data });
  await eventually(notifications, []);
  // Firefox ends the subscription unless a notification is still showing 3 seconds after a push.
  const { silent, lastedMs } = await worker.evaluate(() => self.lastClosed);
  assert.ok(silent && lastedMs > 3000, `it showed for ${lastedMs} ms`);

  await bob.button('Settings').click();
  await toggle.uncheck();
  await eventually(() => page.evaluate(() => localStorage.subscribed), undefined);
});

test('a notification has the nickname, and goes when its message expires', async (t) => {
  const { subscription } = await startPushService(t);
  async function prepare(context) {
    await context.addInitScript(standInForSubscribing, subscription);
    await context.clock.install();
  }
  const own = await serve(t, startServer, '--allow-private-peers');
  const [alice, bob] = await cast(t, browser, own.url).pair({}, { permissions: ['notifications'], serviceWorkers: 'allow', prepare });
  const toggle = bob.page.getByRole('switch', { name: 'Notifications' });
  await bob.settings();
  await toggle.check();
  await eventually(async () => [await toggle.getAttribute('aria-busy'), await toggle.isChecked()], ['false', true]);
  const [worker] = bob.page.context().serviceWorkers();
  await worker.evaluate(listBetweenShowings);
  const titles = () => worker.evaluate(async () => (await self.listNotifications()).map(({ title }) => title));
  await bob.client('setNickname', alice.login, 'אליס');
  await eventually(() => bob.page.evaluate(async () => (await (await caches.match('notices')).json()).nicknames.length), 1);
  await alice.client('setTimer', bob.login, FIVE_MINUTES_MS);
  await eventually(async () => (await alice.client('timer', bob.login)).waiting, false);

  await bob.page.evaluate(() => void Object.defineProperty(document, 'hidden', { value: true }));
  await alice.send('soon gone');
  await eventually(titles, [`\u2068אליס\u2069 (${alice.login})`]);
  await own.stop();
  await bob.page.clock.fastForward(FIVE_MINUTES_MS);
  await eventually(titles, []);
  assert.equal(await bob.page.title(), 'shinedm');
});

test('a browser with no push is told of the home screen', async (t) => {
  const alice = await cast(t, browser, server.url).visitor({ prepare: (context) => context.addInitScript(() => delete window.PushManager) });
  await alice.register('iphone');
  await alice.button('Settings').click();
  await alice.sees('add the chat to the home screen');
});
