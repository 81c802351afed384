// The ways in which a browser is given an account's key: the recovery text, a device link, or a key that
// the user makes for the operator to set. The welcome screen and a browser whose key was replaced share them.

import { ShineError, isDeviceLink, makeSpareKey, openDeviceLink, parseRecovery } from '../../sdk/index.js';
import { html, useState } from '../libraries.js';
import { SERVER } from '../state/client.js';
import { notice } from '../state/notices.js';
import { t } from '../text.js';
import { Button, Field, Form, copy } from './controls.js';
import { Scanner, canScan } from './qr.js';
import { RecoveryField, SaveKey } from './recovery.js';

/** @typedef {(key: {recovery: string, login?: string}) => Promise<unknown>} OnKey */

/** @param {{link: string, onKey: OnKey}} props */
function LinkCode({ link, onKey }) {
  /** @param {Record<string, string>} values */
  const open = async ({ code }) => onKey({ recovery: await openDeviceLink(link, code) });
  return html`<${Form} action=${t('continue')} onSubmit=${open}>
    <${Field} name="code" label=${t('linkCode')} hint=${t('linkCodeHint')} class="mono" autocapitalize="characters" required autofocus />
  <//>`;
}

/** @param {{earlier?: string, onKey: OnKey}} props */
function LostKey({ earlier = '', onKey }) {
  const [made, setMade] = useState(/** @type {{recovery: string, command: string} | undefined} */ (undefined));
  const [saved, setSaved] = useState(false);
  const known = parseRecovery(earlier);

  /** @param {Record<string, string>} values */
  async function make(values) {
    const login = known.login ?? values.login.trim();
    const { recovery, clientKey } = await makeSpareKey({ login, server: known.server ?? SERVER, earlier });
    // A login may begin with a hyphen, which a command would take for a flag.
    setMade({ recovery, command: `shinedm admin user set-key ${login.startsWith('-') ? '-- ' : ''}${login} ${clientKey}` });
  }
  if (!made) {
    return html`<${Form} action=${t('makeNewKey')} onSubmit=${make}>
      <p>${t(earlier ? 'stolenAccountText' : 'lostKeyText')}</p>
      ${!known.login && html`<${Field} name="login" label=${t('login')} required />`}
    <//>`;
  }
  const { recovery, command } = made;
  if (!saved) {
    return html`<p>${t('saveKeyText')}</p>
      <${SaveKey} recovery=${recovery} action=${t('continue')} onSaved=${() => setSaved(true)} />`;
  }
  const finish = () =>
    onKey({ recovery }).catch((cause) => {
      const notSet = ['WRONG_KEY', 'KEY_NOT_TAKEN'].includes(cause.code);
      throw notSet ? new ShineError('KEY_NOT_SET', { cause }) : cause;
    });
  return html`<${Form} action=${t('operatorHasRunIt')} onSubmit=${finish}>
    <p>${t('askOperatorText')}</p>
    <code class="secret">${command}</code>
    <${Button} onClick=${() => copy(command)}>${t('copy')}<//>
  <//>`;
}

/**
 * @param {object} props
 * @param {string} props.action
 * @param {OnKey} props.onKey
 * @param {string} [props.link] a device link that the page was opened with
 * @param {string} [props.earlier] the recovery text that this browser has, if it is signed in
 */
export function KeyEntry({ action, onKey, link: opened, earlier }) {
  const [recovery, setRecovery] = useState('');
  const [link, setLink] = useState(opened ?? '');
  const [way, setWay] = useState(/** @type {'text' | 'scan' | 'link' | 'lost'} */ (opened ? 'link' : 'text'));
  /** @param {string} text */
  function take(text) {
    setWay(isDeviceLink(text) ? 'link' : 'text');
    if (isDeviceLink(text)) setLink(text);
    else setRecovery(text);
  }
  function goBack() {
    notice.value = undefined;
    setWay('text');
  }
  const back = html`<${Button} class="link" onClick=${goBack}>${t('goBack')}<//>`;
  if (way === 'scan') return html`<${Scanner} onText=${take} onFailure=${() => setWay('text')} />${back}`;
  if (way === 'link') return html`<${LinkCode} link=${link} onKey=${onKey} />${back}`;
  if (way === 'lost') return html`<${LostKey} earlier=${earlier} onKey=${onKey} />${back}`;

  const { login: named, seed } = parseRecovery(recovery);
  return html`<${Form} action=${action} onSubmit=${(/** @type {{login?: string}} */ { login }) => onKey({ recovery, login })}>
      <${RecoveryField} value=${recovery} onText=${take}>
        ${canScan() && html`<${Button} onClick=${() => setWay('scan')}>${t('scanCode')}<//>`}
      <//>
      ${!earlier && !(named && seed) && html`<${Field} name="login" label=${t('login')} required />`}
    <//>
    <${Button} class="link" onClick=${() => setWay('lost')}>${t('noKey')}<//>`;
}
