// Keeps one whole version of the chat, so that it opens with no network, and shows notifications.
// Messages and files never pass through here, and a push names only its sender.

importScripts('release.js');

const worker = /** @type {ServiceWorkerGlobalScope & {release: {version: string, files: Record<string, string>}}} */ (/** @type {unknown} */ (self));
const { version, files } = worker.release;
const { scope } = worker.registration;

const VERSIONS = 'shinedm-version-';
const CACHE = VERSIONS + version;

// Browsers end the subscription of a site that shows nothing for its pushes, and Firefox looks 3 seconds after each.
// So a muted chat's notification is shown without a sound for this long.
const MUTED_SHOWN_MS = 5000;
// No browser keeps an idle worker for longer.
const MAX_WAIT_MS = 300_000;

/** @typedef {{fromLogin: string, timeMs: number, expiresAtMs?: number}} Arrival */

const otherVersions = async () => (await caches.keys()).filter((name) => name.startsWith(VERSIONS) && name !== CACHE);

/** The hashes make this fail, and be tried again later, if the server changes version halfway. */
async function install() {
  const cache = await caches.open(CACHE);
  await cache.addAll(Object.entries(files).map(([name, integrity]) => new Request(name, { integrity, cache: 'no-cache' })));
  // An update waits until the user asks for it or closes the chat, because open pages still run the old files.
  if ((await otherVersions()).length === 0) await worker.skipWaiting();
}

async function activate() {
  await Promise.all((await otherVersions()).map((name) => caches.delete(name)));
  await worker.clients.claim();
}

/** @type {Promise<unknown>} */
let lastStep = Promise.resolve();

/** Chromium forgets a notification if they are listed while it is being shown. @param {() => Promise<unknown>} step */
const inTurn = (step) => (lastStep = lastStep.then(step, step));

/** @param {(shown: Notification) => boolean} isStale */
const closeNotifications = (isStale) =>
  inTurn(async () => (await worker.registration.getNotifications()).filter(isStale).forEach((shown) => shown.close()));

/** A notification's data is the time when it is to close. */
const closeEnded = () => closeNotifications(({ data }) => data && data <= Date.now());

/**
 * One notification for each sender.
 * js/state/notifications.js leaves the words, the muted chats and the nicknames in a cache.
 * @param {Arrival} message
 */
async function notify({ fromLogin, timeMs, expiresAtMs }) {
  const stored = await caches.match('notices', { cacheName: 'shinedm-notices' });
  const { text = '', muted = [], nicknames = [] } = (await stored?.json()) ?? {};
  const tag = fromLogin.toLowerCase();
  const nickname = new Map(nicknames).get(tag);
  // The two marks keep a right-to-left nickname from reordering the login.
  const title = nickname ? `\u2068${nickname}\u2069 (${fromLogin})` : fromLogin;
  const silent = muted.includes(tag);
  const options = { body: text, tag, silent, renotify: !silent, icon: 'icon-192.png' };
  // This goes by the timer's length, as the device's clock may be wrong.
  const lifeMs = expiresAtMs ? expiresAtMs - timeMs : Infinity;

  await closeEnded();
  await inTurn(async () => {
    const [earlier] = await worker.registration.getNotifications({ tag });
    // It stands for the earlier one's messages too.
    const earlierEndMs = earlier ? (earlier.data ?? Infinity) : 0;
    const endMs = silent ? Date.now() + MUTED_SHOWN_MS : Math.max(Date.now() + lifeMs, earlierEndMs);
    await worker.registration.showNotification(title, { ...options, data: endMs });
    // Waiting for this would hold up the next push. If the worker is stopped first, the next push closes it.
    if (endMs - Date.now() < MAX_WAIT_MS) setTimeout(closeEnded, endMs - Date.now() + 100);
  });
}

/**
 * Does what a page asks. It names the chats whose notifications are to close, or else the only ones to keep.
 * @param {{update?: true, notify?: Arrival, close?: string[], keep?: string[]}} request
 */
async function serve(request) {
  const { close, keep } = request;
  if (request.update) await worker.skipWaiting();
  if (request.notify) await notify(request.notify);
  if (close) await closeNotifications(({ tag }) => close.includes(tag));
  if (keep) await closeNotifications(({ tag }) => !keep.includes(tag));
}

/** @param {string} peer */
async function showChat(peer) {
  const [tab] = await worker.clients.matchAll({ type: 'window', includeUncontrolled: true });
  if (!tab) return worker.clients.openWindow(`./#chat=${encodeURIComponent(peer)}`);
  tab.postMessage({ open: peer });
  return tab.focus();
}

worker.addEventListener('install', (event) => event.waitUntil(install()));
worker.addEventListener('activate', (event) => event.waitUntil(activate()));
worker.addEventListener('fetch', (event) => {
  const { origin, pathname } = new URL(event.request.url);
  const name = (origin + pathname).replace(scope, '') || 'index.html';
  if (event.request.method !== 'GET' || !Object.hasOwn(files, name)) return;
  event.respondWith(caches.match(name, { cacheName: CACHE }).then((stored) => stored ?? fetch(event.request)));
});
worker.addEventListener('push', (event) => event.waitUntil(notify(event.data?.json())));
worker.addEventListener('message', (event) => event.waitUntil(serve(event.data)));
worker.addEventListener('notificationclick', (event) => {
  event.notification.close();
  event.waitUntil(showChat(event.notification.tag));
});
