// Keeps one whole version of the chat, so that it opens with no network, and shows notifications.
// Messages and files never pass through here, and a push names only its sender.

importScripts('release.js');

const worker = /** @type {ServiceWorkerGlobalScope & {release: {version: string, files: Record<string, string>}}} */ (/** @type {unknown} */ (self));
const { version, files } = worker.release;
const { scope } = worker.registration;

const VERSIONS = 'shinedm-version-';
const CACHE = VERSIONS + version;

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

/** One notification for each sender. js/state/notifications.js leaves the words and the muted chats here. @param {{fromLogin: string}} message */
async function notify({ fromLogin }) {
  const stored = await caches.match('notices', { cacheName: 'shinedm-notices' });
  const { text = '', muted = [] } = (await stored?.json()) ?? {};
  const tag = fromLogin.toLowerCase();
  const silent = muted.includes(tag);
  const options = { body: text, tag, silent, renotify: !silent, icon: 'icon-192.png' };
  await worker.registration.showNotification(fromLogin, options);
  // Browsers end the subscription of a site that shows nothing for a push, so a muted one is shown and taken back.
  if (silent) (await worker.registration.getNotifications({ tag })).forEach((shown) => shown.close());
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
worker.addEventListener('message', (event) => event.waitUntil(event.data.update ? worker.skipWaiting() : notify(event.data)));
worker.addEventListener('notificationclick', (event) => {
  event.notification.close();
  event.waitUntil(showChat(event.notification.tag));
});
