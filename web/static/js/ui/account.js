// The dialogs that change an account: its key, and its end.

import { ShineError } from '../../sdk/index.js';
import { html, useState } from '../libraries.js';
import { client } from '../state/client.js';
import { confirmThat, report } from '../state/notices.js';
import { t } from '../text.js';
import { Field, Form } from './controls.js';
import { Dialog, confirm } from './dialogs.js';
import { KeyEntry } from './key-entry.js';
import { SaveKey } from './recovery.js';

/** @typedef {{close: () => void}} DialogProps */

/** @param {string} title */
export const confirmSignOut = (title) => confirm({ title, text: t('signOutText'), onConfirm: () => client.account.signOut() });

/** @param {DialogProps & {onDone: () => unknown}} props */
export function ReplaceKeyDialog({ close, onDone }) {
  const [recovery, setRecovery] = useState('');
  async function replace() {
    let warning;
    try {
      await client.account.replaceKey();
    } catch (error) {
      // After this one the key has been replaced, so the dialog must not offer to do it again.
      if (!(error instanceof ShineError) || error.code !== 'KEY_NOT_EVERYWHERE') throw error;
      warning = error;
    }
    close();
    if (warning) report(warning);
    else confirmThat(t('keyReplaced'));
    onDone();
  }
  return html`<${Dialog} title=${t('replaceKey')} close=${close}>
    ${recovery
      ? html`<p>${t('saveNewKeyText')}</p><${SaveKey} recovery=${recovery} action=${t('replaceKey')} onSaved=${replace} />`
      : html`<${Form} action=${t('continue')} onSubmit=${async () => setRecovery(await client.account.prepareNewKey())}><p>${t('replaceKeyText')}</p><//>`}
  <//>`;
}

/** @param {DialogProps & {title?: string, link?: string}} props */
export function EnterKeyDialog({ close, title = t('enterNewKey'), link }) {
  /** @param {{recovery: string}} key */
  async function onKey({ recovery }) {
    await client.account.useKey(recovery);
    close();
    confirmThat(t('keyTaken'));
  }
  return html`<${Dialog} title=${title} close=${close}>
    <${KeyEntry} action=${t('continue')} link=${link} earlier=${client.account.recovery} onKey=${onKey} />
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
