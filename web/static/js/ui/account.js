// The dialogs that change an account: its key, its servers, and its end.

import { ShineError } from '../../sdk/index.js';
import { html, signal, useState } from '../libraries.js';
import { client } from '../state/client.js';
import { confirmThat } from '../state/notices.js';
import { explain, t } from '../text.js';
import { Button, Field, Form } from './controls.js';
import { Dialog, confirm } from './dialogs.js';
import { RecoveryField, SaveKey } from './recovery.js';

/**
 * @import { Restored } from '../../sdk/index.js'
 * @import { Signal } from '../libraries.js'
 *
 * @typedef {{close: () => void}} DialogProps
 */

/** A restore goes on when its dialog is closed. @type {Signal<{blocks: number, failed: Restored['failed'], done: boolean} | undefined>} */
const restoring = signal();

/** @param {string} title */
export const confirmSignOut = (title) => confirm({ title, text: t('signOutText'), onConfirm: () => client.account.signOut() });

/** @param {DialogProps & {onDone: () => unknown}} props */
export function ReplaceKeyDialog({ close, onDone }) {
  const [recovery, setRecovery] = useState('');
  async function replace() {
    await client.account.replaceKey();
    close();
    confirmThat(t('keyReplaced'));
    onDone();
  }
  return html`<${Dialog} title=${t('replaceKey')} close=${close}>
    ${recovery
      ? html`<p>${t('saveNewKeyText')}</p><${SaveKey} recovery=${recovery} action=${t('replaceKey')} onSaved=${replace} />`
      : html`<${Form} action=${t('continue')} onSubmit=${async () => setRecovery(await client.account.prepareNewKey())}><p>${t('replaceKeyText')}</p><//>`}
  <//>`;
}

/** @param {DialogProps} props */
export function EnterKeyDialog({ close }) {
  const [recovery, setRecovery] = useState('');
  return html`<${Dialog} title=${t('enterNewKey')} close=${close}>
    <${Form} action=${t('continue')} onSubmit=${() => client.account.useKey(recovery).then(close)}><${RecoveryField} value=${recovery} onText=${setRecovery} /><//>
  <//>`;
}

/** @param {() => Promise<Restored>} work */
async function showRestoring(work) {
  restoring.value = { blocks: 0, failed: {}, done: false };
  try {
    const { carried, failed } = await work();
    restoring.value = { blocks: carried, failed, done: true };
  } catch (error) {
    restoring.value = undefined;
    throw error;
  }
}

/** @param {DialogProps} props */
export function ServersDialog({ close }) {
  const [servers, setServers] = useState(client.account.accessServers.join('\n'));
  const tally = restoring.value;
  const busy = tally?.done === false;
  const move = () => showRestoring(() => client.account.setAccessServers(servers.split(/[\s,]+/).filter(Boolean)));
  return html`<${Dialog} title=${t('servers')} close=${close}>
    <${Form} action=${t('saveServers')} disabled=${busy} onSubmit=${move}>
      <p>${t('serversText')}</p>
      <${Field} label=${t('accessServers')} hint=${t('accessServersHint')} rows=${3} class="mono" required value=${servers} onInput=${(/** @type {any} */ event) => setServers(event.target.value)} />
    <//>
    <p class="muted">${t('restoreText')}</p>
    <${Button} disabled=${busy} onClick=${() => showRestoring(() => client.account.restore())}>${t('restoreHistory')}<//>
    ${tally &&
    html`<div role="status" class="notice ${Object.keys(tally.failed).length === 0 ? 'good' : ''}">
      <p>${t(tally.done ? 'restored' : 'restoring', { count: tally.blocks })}</p>
      ${Object.entries(tally.failed).map(([code, count]) => html`<p>${t('notRestored', { count, reason: explain({ code }) })}</p>`)}
    </div>`}
  <//>`;
}

/** @param {DialogProps} props */
export function DeleteAccountDialog({ close }) {
  const [force, setForce] = useState(false);
  /** @param {Record<string, string>} values */
  async function remove({ login }) {
    if (login.trim().toLowerCase() !== client.login.toLowerCase()) throw new ShineError('NOT_YOUR_LOGIN');
    await client.account.delete({ force }).catch((error) => {
      setForce(error.code === 'FORWARDS_PENDING');
      throw error;
    });
  }
  return html`<${Dialog} title=${t('deleteAccount')} close=${close}>
    <${Form} action=${t(force ? 'deleteAnyway' : 'deleteAccount')} danger onSubmit=${remove}>
      <p>${t('deleteAccountText')}</p>
      <${Field} name="login" label=${t('typeLogin')} required />
    <//>
  <//>`;
}
