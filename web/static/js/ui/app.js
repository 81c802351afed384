// The frame of the signed-in chat: what concerns the whole account, the list of chats, and the open one.

import { html } from '../libraries.js';
import { client, status } from '../state/client.js';
import { announcement } from '../state/notifications.js';
import { openPeer } from '../state/route.js';
import { applyUpdate, update } from '../state/worker.js';
import { explain, t } from '../text.js';
import { EnterKeyDialog, ServersDialog, confirmSignOut } from './account.js';
import { Button } from './controls.js';
import { Conversation } from './conversation.js';
import { Overlays, openDialog } from './dialogs.js';
import { Sidebar } from './sidebar.js';

function AccountBanner() {
  const { state, error } = status.value;
  if (!error || ['OFFLINE', 'REVOKED'].includes(error.code)) return null;
  return html`<div class="banner" role="alert">
    ${explain(error)}
    ${error.code === 'SIGNED_OUT' && html`<${Button} onClick=${() => client.account.signInAgain()}>${t('signInAgain')}<//>`}
    ${['KEY_REPLACED', 'WRONG_KEY'].includes(error.code) && html`<${Button} onClick=${() => openDialog(EnterKeyDialog)}>${t('enterNewKey')}<//>`}
    ${error.code === 'NOT_ACCESS_SERVER' && html`<${Button} onClick=${() => openDialog(ServersDialog)}>${t('servers')}<//>`}
    ${state === 'signedOut' && html`<${Button} onClick=${() => confirmSignOut(t('erase'))}>${t('erase')}<//>`}
  </div>`;
}

export function App() {
  const peer = openPeer.value;
  return html`<div class="app">
    <div class="banners">
      <${AccountBanner} />
      ${update.value && html`<div class="banner good" role="status">${t('updateReady')}<${Button} onClick=${applyUpdate}>${t('update')}<//></div>`}
    </div>
    <${Sidebar} />
    <main class="pane">
      ${peer ? html`<${Conversation} key=${peer} peer=${peer} />` : html`<div class="placeholder"><img src="icon.svg" alt="" width="72" height="72" />${t('pickChat')}</div>`}
    </main>
    <div class="unseen" role="status">${announcement}</div>
    <${Overlays} />
  </div>`;
}
