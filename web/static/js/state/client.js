// The signed-in client, and what every screen shows of it.

import { computed, signal, useEffect, useState } from '../libraries.js';
import { attempt, report } from './notices.js';

/**
 * @import { Chat, Client, Status } from '../../sdk/index.js'
 * @import { Signal } from '../libraries.js'
 *
 * @typedef {{peers?: string[], kinds: string[], remote: boolean}} Change
 */

export const CLIENT_OPTIONS = { newestFirst: true };

// After this long out of sight a page may have slept, and its connection may be dead.
const AWAY_MS = 30_000;

/** The server that this page came from. */
export const SERVER = new URL('ws', location.href).href;

/** @type {Client} */
export let client;

/** @type {Signal<Status>} */
export const status = signal({ state: 'connecting', catchingUp: false, received: 0 });

/** @type {Signal<Chat[] | undefined>} */
export const chats = signal();

// As text, the list changes only when a nickname does, and not with every message.
const nicknameList = computed(() =>
  JSON.stringify((chats.value ?? []).filter(({ nickname }) => nickname).map(({ peer, nickname }) => [peer, nickname]).sort()),
);
const nicknames = computed(() => /** @type {Map<string, string>} */ (new Map(JSON.parse(nicknameList.value))));

/** @param {string} login */
export const nicknameOf = (login) => nicknames.value.get(login.toLowerCase()) ?? '';

/** Gives a function that runs work one call at a time. Calls that come meanwhile make one more run. @param {() => Promise<unknown>} work */
export function coalesced(work) {
  let [running, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      await attempt(work);
    }
    running = false;
  };
}

/** @param {(change: Change) => unknown} listener @returns {() => void} which stops it */
export function onChange(listener) {
  const stop = new AbortController();
  client.addEventListener('change', (event) => listener(/** @type {CustomEvent} */ (event).detail), { signal: stop.signal });
  return () => stop.abort();
}

/**
 * Calls the listener when messages may have been deleted, or have expired.
 * @param {() => unknown} listener
 * @returns {() => void} which stops it
 */
export function onRemoval(listener) {
  const stop = onChange(({ kinds }) => (kinds.includes('tombstone') || kinds.includes('boundary')) && listener());
  client.addEventListener('expired', listener);
  return () => {
    stop();
    client.removeEventListener('expired', listener);
  };
}

/** Whether a change is more than a keystroke in a draft. @param {Change} change */
const isBeyondTyping = ({ kinds }) => kinds.some((kind) => kind !== 'draft');

/** @param {string} peer @param {() => unknown} listener */
export const onChatChange = (peer, listener) => onChange((change) => (change.peers?.includes(peer) ?? true) && isBeyondTyping(change) && listener());

/** Something about a chat that is read from the store, and read again when the chat changes. @template T @param {string} peer @param {() => Promise<T>} read @param {unknown} [key] what else it depends on */
export function useStored(peer, read, key) {
  const [value, setValue] = useState(/** @type {T | undefined} */ (undefined));
  useEffect(() => {
    const refresh = coalesced(async () => setValue(await read()));
    refresh();
    return onChatChange(peer, refresh);
  }, [peer, key]);
  return value;
}

export const refreshChats = coalesced(async () => {
  // A stranger whom the user has blocked, on any device, is no longer a request to answer.
  chats.value = (await client.chats()).filter(({ request, blocked }) => !(request && blocked));
});

/** @param {Client} opened */
export function startClient(opened) {
  client = opened;
  client.addEventListener('status', () => JSON.stringify(client.status) === JSON.stringify(status.peek()) || (status.value = client.status));
  client.addEventListener('waits-here', (event) => report({ code: 'WAITS_HERE', details: /** @type {CustomEvent} */ (event).detail }));
  client.addEventListener('fault', (event) => report(/** @type {CustomEvent} */ (event).detail));
  onChange((change) => change.peers?.length !== 0 && (isBeyondTyping(change) || change.remote) && refreshChats());
  addEventListener('online', () => client.wake());
  let hiddenMs = 0;
  document.addEventListener('visibilitychange', () => {
    if (document.hidden) hiddenMs = Date.now();
    else if (Date.now() - hiddenMs > AWAY_MS || client.status.state !== 'online') client.wake();
  });
  refreshChats();
  client.start();
}
