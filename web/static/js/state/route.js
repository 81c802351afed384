// Which chat is open, as the address bar has it, and where in that chat the user wants to be.

import { isDeviceLink } from '../../sdk/index.js';
import { signal } from '../libraries.js';
import { client, refreshChats } from './client.js';
import { attempt } from './notices.js';

/** @import { Signal } from '../libraries.js' */

/** @type {Signal<string | undefined>} */
export const openPeer = signal();

/** A message to scroll to; with no id, the latest. The chat takes it when it is open. @type {Signal<{peer: string, id?: string, query?: string} | undefined>} */
export const destination = signal();

/** The device link that the page was last opened with. @type {Signal<string | undefined>} */
export const deviceLink = signal();

/** Takes a device link out of the address bar, and so out of the browser's history. */
export function takeDeviceLink() {
  if (!isDeviceLink(location.hash)) return;
  deviceLink.value = location.href;
  history.replaceState(null, '', location.pathname);
}

/** @param {string} user */
export const chatHash = (user) => `#chat=${user}`;

/**
 * @param {string} peer
 * @param {string} [id]
 * @param {string} [query] whose words are marked in that message
 */
export function goTo(peer, id, query) {
  destination.value = { peer, id, query };
  if (openPeer.value !== peer) location.hash = chatHash(peer);
}

/** It leaves no entry behind for the Back button. */
export function leaveChat() {
  history.replaceState(null, '', location.pathname);
  openPeer.value = undefined;
}

async function follow() {
  takeDeviceLink();
  const { hash } = location;
  // The first release wrote the login alone.
  const [, user] = /^#(?:chat=)?([^=]+)$/.exec(hash) ?? [];
  refreshChats();
  if (!user) return leaveChat();
  const opened = await attempt(async () => {
    const peer = client.peer(decodeURIComponent(user));
    const { listed } = await client.chat(peer);
    // A link lists its chat, but going back to one that was since deleted does not.
    if (!listed && history.state?.visited) return leaveChat();
    if (!listed) await client.openChat(peer);
    if (location.hash !== hash) return;
    history.replaceState({ visited: true }, '');
    openPeer.value = peer;
  });
  if (!opened && location.hash === hash) leaveChat();
}

export function watchRoute() {
  addEventListener('hashchange', follow);
  follow();
}
