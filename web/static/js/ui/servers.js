// The dialogs about a user's servers: moving, a server's new address, and a server that has forgotten the user.

import { registrationAt } from '../../sdk/index.js';
import { html, useEffect, useState } from '../libraries.js';
import { unfinished } from '../state/account.js';
import { SERVER, client, status } from '../state/client.js';
import { confirmThat } from '../state/notices.js';
import { hostName, t } from '../text.js';
import { Button, Field, Form } from './controls.js';
import { Dialog, openDialog } from './dialogs.js';
import { ProgressReport } from './progress.js';

/** @typedef {{close: () => void}} DialogProps */

/** @param {DialogProps} props */
function NewAddressDialog({ close }) {
  /** @param {Record<string, string>} values */
  async function use({ address }) {
    await client.account.useServer(address);
    close();
  }
  return html`<${Dialog} title=${t('newAddress')} close=${close}>
    <${Form} action=${t('continue')} onSubmit=${use}>
      <p>${t('newAddressText')}</p>
      <${Field} name="address" label=${t('address')} class="mono" required />
    <//>
  <//>`;
}

/** The work goes on when the dialog is closed. @param {DialogProps} props */
export function ServersDialog({ close }) {
  const [typed, setTyped] = useState(/** @type {string | undefined} */ (undefined));
  const [hasRun, setHasRun] = useState(false);
  const servers = typed ?? client.account.accessServers.join('\n');
  const { done, left, former } = unfinished.value;

  /** @param {() => Promise<import('../../sdk/index.js').Unfinished>} work */
  async function run(work) {
    setHasRun(false);
    unfinished.value = await work();
    setHasRun(true);
  }
  const lines = servers.split(/[\n,]/).map((line) => line.trim()).filter(Boolean);
  const hasNews = hasRun || !done || left.length + former.length > 0;
  return html`<${Dialog} title=${t('servers')} close=${close}>
    <${Form} action=${t('saveServers')} onSubmit=${() => run(() => client.account.setAccessServers(lines))}>
      <p>${t('serversText')}</p>
      <${Field} label=${t('accessServers')} hint=${t('accessServersHint')} rows=${3} class="mono" required
        value=${servers} onInput=${(/** @type {any} */ event) => setTyped(event.target.value)} />
    <//>
    ${hasNews && html`<${ProgressReport} />`}
    <p class="muted">${t('restoreText')}</p>
    <${Button} onClick=${() => run(() => client.account.restore())}>${t('restoreHistory')}<//>
    <${Button} class="link" onClick=${() => openDialog(NewAddressDialog)}>${t('newAddress')}<//>
  <//>`;
}

/** The chat never registers by itself, because that could spoil an import that is still to come. @param {DialogProps} props */
export function UnknownAccountDialog({ close }) {
  const [server] = useState(String(status.value.error?.details?.server ?? SERVER));
  const [way, setWay] = useState('');
  useEffect(() => void registrationAt(server).then(setWay, () => setWay('open')), []);
  /** @param {Record<string, string>} values */
  async function register({ invite }) {
    await client.account.registerAgain({ invite });
    close();
    confirmThat(t('registeredAgain'));
  }
  return html`<${Dialog} title=${t('unknownAccount')} close=${close}>
    <p>${t('unknownAccountText', { server: hostName(server) })}</p>
    <${Form} action=${t('registerAgain')} onSubmit=${register}>
      <p>${t('registerAgainText')}</p>
      ${way === 'invite' && html`<${Field} name="invite" label=${t('invitation')} hint=${t('invitationHint')} required />`}
    <//>
    <${Button} class="link" onClick=${() => openDialog(NewAddressDialog)}>${t('newAddress')}<//>
  <//>`;
}
