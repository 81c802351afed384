// What the account still has to do or to decide. It is read from the store, so a reload and every tab show the same.

import { signal } from '../libraries.js';
import { client, coalesced, onChange } from './client.js';
import { preferences } from './preferences.js';

/**
 * @import { Unfinished, Unsent } from '../../sdk/index.js'
 * @import { Signal } from '../libraries.js'
 */

const UNFINISHED_KINDS = ['carry', 'left', 'fact', 'server', 'account'];
const UNSENT_KINDS = ['messages', 'deletions', 'undelivered'];
// A move changes the store many times a second, and nobody reads a number that fast.
const PAUSE_MS = 300;

/** @type {Signal<Unfinished>} */
export const unfinished = signal({ done: true, blocks: 0, facts: 0, waiting: [], left: [], former: [] });

/**
 * What was written under a key that has since been replaced, and waits for the user to send or drop it.
 * @type {Signal<Unsent[]>}
 */
export const withheld = signal([]);

/** Whether the user signed in with a bare key, although the account had others before it. */
export const oldKeysMissing = signal(false);

/** Whether the browser has not promised to keep the key and unsent messages. */
export const mayBeErased = signal(false);

/** @param {string} warning names it and its subject, so that a new subject shows it again */
export const isDismissed = (warning) => preferences.dismissed.value.split('\n').includes(warning);

/** @param {string} warning */
export function dismiss(warning) {
  preferences.dismissed.value = `${preferences.dismissed.value}\n${warning}`.trim();
}

/** Where this user's chat is served. After a move that is no longer this page's server. */
export function chatUrl() {
  const served = client.serverInfo?.httpUrl;
  return served ? `${served.replace(/\/$/, '')}/` : new URL('.', location.href).href;
}

/**
 * Runs read now, and after each change of one of these kinds.
 * @param {string[]} kinds
 * @param {() => Promise<unknown>} read
 */
function follow(kinds, read) {
  const refresh = coalesced(async () => {
    await read();
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  });
  onChange((change) => change.kinds.some((kind) => kinds.includes(kind)) && refresh());
  refresh();
}

async function askToKeepData() {
  mayBeErased.value = !(await navigator.storage?.persisted());
  // Firefox asks the user, who may never answer.
  if (await navigator.storage?.persist()) mayBeErased.value = false;
}

export function watchAccount() {
  askToKeepData().catch(console.warn);
  follow(UNFINISHED_KINDS, async () => {
    unfinished.value = await client.unfinished();
    oldKeysMissing.value = client.account.oldKeysMissing;
  });
  follow(UNSENT_KINDS, async () => {
    withheld.value = (await client.unsent()).filter(({ cause }) => cause?.code === 'WITHHELD');
  });
}
