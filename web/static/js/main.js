// Starts the chat: checks the browser, opens its storage and picks the screen.

import { Client, IndexedDbStore, ShineError } from '../sdk/index.js';
import { html, render } from './libraries.js';
import { watchAccount } from './state/account.js';
import { CLIENT_OPTIONS, startClient } from './state/client.js';
import { resumeDrafts } from './state/drafts.js';
import { watchFiles } from './state/files.js';
import { forgetNotifications, watchNotifications } from './state/notifications.js';
import { preferences } from './state/preferences.js';
import { deviceLink, watchRoute } from './state/route.js';
import { startWorker } from './state/worker.js';
import { explain } from './text.js';
import { App } from './ui/app.js';
import { watchKeyboard } from './ui/focus.js';
import { Card, SaveKeyCard, Welcome } from './ui/welcome.js';

/** @import { Children } from './libraries.js' */

const REVOKED_SLOT = 'shinedm.revoked';

/** @param {Children} screen */
const show = (screen) => render(screen, document.body);

async function openStore() {
  if (!isSecureContext) throw new ShineError('INSECURE_PAGE');
  const curves = [crypto.subtle.generateKey('Ed25519', false, ['sign']), crypto.subtle.generateKey('X25519', false, ['deriveBits'])];
  // WebKit on Linux has both, and now and then fails with another error.
  const lacksCurve = (await Promise.allSettled(curves)).some((made) => 'reason' in made && made.reason.name !== 'OperationError');
  if (lacksCurve) throw new ShineError('OLD_BROWSER');
  return IndexedDbStore.open();
}

/** Waits until this tab or another has signed in. @param {IndexedDbStore} store @returns {Promise<Client>} */
function welcome(store) {
  const revoked = sessionStorage.getItem(REVOKED_SLOT) !== null;
  sessionStorage.removeItem(REVOKED_SLOT);
  preferences.dismissed.value = '';
  forgetNotifications().catch(console.warn);
  const done = new AbortController();
  return new Promise((resolve) => {
    /** @param {Event} event */
    async function onChange(event) {
      const client = /** @type {CustomEvent} */ (event).detail.remote && (await Client.open(store, CLIENT_OPTIONS));
      if (client) resolve(client);
    }
    store.addEventListener('change', onChange, { signal: done.signal });
    show(html`<${Welcome} store=${store} revoked=${revoked} onDone=${resolve} />`);
  }).finally(() => {
    done.abort();
    deviceLink.value = undefined;
  });
}

async function start() {
  const store = await openStore();
  watchKeyboard();
  startWorker().catch(console.warn);
  let revoked = false;
  // The data has been erased or upgraded, here or in another tab. A new page holds nothing of it in memory.
  store.addEventListener('close', () => {
    sessionStorage.clear();
    if (revoked) sessionStorage.setItem(REVOKED_SLOT, 'yes');
    history.replaceState(null, '', location.pathname);
    location.reload();
  });

  const client = (await Client.open(store, CLIENT_OPTIONS)) ?? (await welcome(store));
  if (!client.account.keySaved) {
    await new Promise((resolve) => show(html`<${SaveKeyCard} recovery=${client.account.recovery} onContinue=${() => client.account.markKeySaved().then(resolve)} />`));
  }
  client.addEventListener('status', () => {
    if (revoked || client.status.error?.code !== 'REVOKED') return;
    revoked = true;
    client.account.signOut();
  });

  startClient(client);
  watchAccount();
  resumeDrafts();
  watchRoute();
  watchFiles();
  watchNotifications();
  show(html`<${App} />`);
}

start().catch((error) => show(html`<${Card} title="shinedm"><p class="notice" role="alert">${explain(error)}</p><//>`));
