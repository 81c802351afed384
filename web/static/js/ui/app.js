// The frame of the signed-in chat: what concerns the whole account, the list of chats, and the open one.

import { html, useEffect } from '../libraries.js';
import { announcement } from '../state/notifications.js';
import { deviceLink, openPeer } from '../state/route.js';
import { t } from '../text.js';
import { EnterKeyDialog } from './account.js';
import { Banners } from './banners.js';
import { Conversation } from './conversation.js';
import { Overlays, openDialog } from './dialogs.js';
import { Sidebar } from './sidebar.js';

const Announcement = () => announcement.value.text;

export function App() {
  const peer = openPeer.value;
  const link = deviceLink.value;
  useEffect(() => {
    // A browser that is signed in opens a device link to get the key that has replaced its own.
    if (link) openDialog(EnterKeyDialog, { link });
    deviceLink.value = undefined;
  }, [link]);
  return html`<div class="app">
    <${Banners} />
    <${Sidebar} />
    <main class="pane">
      ${peer ? html`<${Conversation} key=${peer} peer=${peer} />` : html`<div class="placeholder"><img src="icon.svg" alt="" width="72" height="72" />${t('pickChat')}</div>`}
    </main>
    <div class="unseen" role="status"><${Announcement} /></div>
    <${Overlays} />
  </div>`;
}
