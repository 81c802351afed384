// The recovery key: showing it, having it saved, and asking for it.

import { ShineError, parseRecovery } from '../../sdk/index.js';
import { html, useState } from '../libraries.js';
import { saveText } from '../state/files.js';
import { t } from '../text.js';
import { Button, Field, FilePicker, Form, copy } from './controls.js';

/** @import { Children } from '../libraries.js' */

const MAX_FILE_SIZE = 100_000;

/** @param {{recovery: string}} props */
export const RecoveryText = ({ recovery }) =>
  html`<code class="secret long" tabindex="0">${recovery}</code>
    <div class="pair">
      <${Button} onClick=${() => saveText(recovery, `shinedm-${parseRecovery(recovery).login}.txt`)}>${t('saveFile')}<//>
      <${Button} onClick=${() => copy(recovery)}>${t('copy')}<//>
    </div>`;

/** Goes on only once the user says that the key is safe. @param {{recovery: string, action: string, onSaved: () => unknown}} props */
export function SaveKey({ recovery, action, onSaved }) {
  const [saved, setSaved] = useState(false);
  return html`<${Form} action=${action} disabled=${!saved} onSubmit=${onSaved}>
    <${RecoveryText} recovery=${recovery} />
    <label class="check"><input type="checkbox" checked=${saved} onChange=${() => setSaved(!saved)} />${t('keySaved')}</label>
  <//>`;
}

/** @param {{value: string, onText: (text: string) => void, children?: Children}} props */
export function RecoveryField({ value, onText, children }) {
  /** @param {File[]} files */
  async function readFile([file]) {
    if (file.size > MAX_FILE_SIZE) throw new ShineError('BAD_RECOVERY_KEY');
    onText(await file.text());
  }
  return html`<${Field} label=${t('recoveryKey')} hint=${t('recoveryHint')} rows=${3} class="mono" required value=${value} onInput=${(/** @type {any} */ event) => onText(event.target.value)} />
    <div class="pair"><${FilePicker} label=${t('chooseFile')} onFiles=${readFile} />${children}</div>`;
}
