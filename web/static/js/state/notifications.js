// Notifications: Web Push while the chat is closed, and the same notice while its tab is in the background.

import { ShineError } from '../../sdk/index.js';
import { computed, effect, signal } from '../libraries.js';
import { summary, t } from '../text.js';
import { chats, client, coalesced, onRemoval, status } from './client.js';
import { attempt } from './notices.js';
import { preferences } from './preferences.js';
import { chatHash } from './route.js';
import { checkForUpdate, workerRegistration } from './worker.js';

/** @import { Chat } from '../../sdk/index.js' */

// The service worker reads what it needs from here.
const CACHE = 'shinedm-notices';

/** The latest message, for a screen reader to announce. */
export const announcement = signal({ id: '', text: '' });

export const pushIsSupported = () => 'serviceWorker' in navigator && 'PushManager' in window;

export const pushIsOn = () => pushIsSupported() && preferences.notifications.value === 'on' && Notification.permission === 'granted';

const subscription = async () => (await workerRegistration())?.pushManager?.getSubscription();

async function subscribe() {
  const key = atob((client.serverInfo?.vapidPublicKey ?? '').replaceAll('-', '+').replaceAll('_', '/'));
  const applicationServerKey = Uint8Array.from(key, (character) => character.charCodeAt(0));
  if (!key || !(await workerRegistration())) throw new ShineError('PUSH_UNAVAILABLE');
  const { pushManager } = await navigator.serviceWorker.ready;
  const old = await pushManager.getSubscription();
  const oldKey = old?.options.applicationServerKey;
  if (oldKey && new Uint8Array(oldKey).join() !== applicationServerKey.join()) await old.unsubscribe();
  const made = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey }).catch((cause) => Promise.reject(new ShineError('PUSH_UNAVAILABLE', { cause })));
  await client.account.setPushSubscription(made.toJSON());
}

/** The server drops an ended subscription when the push service says so. @param {boolean} on */
export async function setPush(on) {
  if (on && (await Notification.requestPermission()) !== 'granted') throw new ShineError('PUSH_DENIED');
  await (on ? subscribe() : (await subscription())?.unsubscribe());
  preferences.notifications.value = on ? 'on' : 'off';
}

/** Leaves nothing of an account that has signed out. */
export async function forgetNotifications() {
  preferences.notifications.value = '';
  await caches.delete(CACHE);
  await (await subscription())?.unsubscribe();
  for (const shown of (await (await workerRegistration())?.getNotifications()) ?? []) shown.close();
}

/** A browser may replace its subscription at any time. The first release kept no setting, only the subscription. */
async function renewPush() {
  if (!preferences.notifications.peek() && (await subscription())) preferences.notifications.value = 'on';
  if (pushIsOn()) await subscribe();
}

/** @param {object} request */
const tellWorker = async (request) => (await workerRegistration())?.active?.postMessage(request);

/** @param {{peer: string, id: string}} arrived */
async function notify({ peer, id }) {
  const [chat, message] = await Promise.all([client.chat(peer), client.message(id)]);
  if (chat.muted || !message) return;
  announcement.value = { id, text: `${chat.login}: ${summary(message)}` };
  // The server pushes only to a device that does not answer.
  const { timeMs, expiresAtMs } = message;
  if (document.hidden && pushIsOn()) await tellWorker({ notify: { fromLogin: chat.login, timeMs, expiresAtMs } });
}

async function dropGoneAnnouncement() {
  const { id } = announcement.value;
  const isGone = id && !(await client.message(id));
  if (isGone && announcement.value.id === id) announcement.value = { id: '', text: '' };
}

/** @param {Chat[]} list */
const unreadPeers = (list) => list.filter(({ unread }) => unread > 0).map(({ peer }) => peer);

/** A chat's notification goes when its messages have been read or deleted, or have expired. */
function closeStaleNotifications() {
  /** @type {string[]} */
  let before = [];
  chats.subscribe((list) => {
    const now = unreadPeers(list ?? []);
    const close = before.filter((peer) => !now.includes(peer));
    before = now;
    if (close.length > 0) tellWorker({ close }).catch(console.warn);
  });
  // A push may be about a message that never arrives here. Only a device that has caught up can tell.
  const hasCaughtUp = computed(() => status.value.state === 'online' && !status.value.catchingUp);
  hasCaughtUp.subscribe((has) => has && attempt(async () => tellWorker({ keep: unreadPeers(await client.chats()) })));
}

/** What the service worker needs to word a notification. @param {Chat[]} list */
const noticesOf = (list) => ({
  text: t('newMessage'),
  muted: list.filter(({ muted }) => muted).map(({ peer }) => peer).sort(),
  nicknames: list.filter(({ nickname }) => nickname).map(({ peer, nickname }) => [peer, nickname]).sort(),
});

export function watchNotifications() {
  client.addEventListener('message', (event) => attempt(() => notify(/** @type {CustomEvent} */ (event).detail)));
  onRemoval(coalesced(dropGoneAnnouncement));
  closeStaleNotifications();
  navigator.serviceWorker?.addEventListener('message', ({ data }) => data.open && (location.hash = chatHash(data.open)));

  computed(() => status.value.state).subscribe((state) => {
    if (state !== 'online') return;
    renewPush().catch(console.warn);
    checkForUpdate();
  });
  const forWorker = computed(() => chats.value && JSON.stringify(noticesOf(chats.value)));
  forWorker.subscribe((json) => json && caches.open(CACHE).then((cache) => cache.put('notices', new Response(json))).catch(console.warn));
  effect(() => {
    const unread = (chats.value ?? []).reduce((sum, chat) => sum + (chat.muted ? 0 : chat.unread), 0);
    document.title = unread > 0 ? `(${unread}) shinedm` : 'shinedm';
  });
}
