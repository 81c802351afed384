// What concerns the whole account, above every screen of the chat.

import { html, useEffect, useState } from '../libraries.js';
import { dismiss, isDismissed, mayBeErased, oldKeysMissing, unfinished, withheld } from '../state/account.js';
import { client, status } from '../state/client.js';
import { applyUpdate, update } from '../state/worker.js';
import { explain, t } from '../text.js';
import { EnterKeyDialog, confirmSignOut } from './account.js';
import { Button } from './controls.js';
import { openDialog } from './dialogs.js';
import { ProgressDialog, progressText } from './progress.js';
import { ServersDialog, UnknownAccountDialog } from './servers.js';
import { RecoveryDialog } from './settings.js';
import { WithheldDialog } from './withheld.js';

/** @import { TextKey } from '../text.js' */

// Most work is done sooner than this, and a banner would only flicker.
const PATIENCE_MS = 1500;

/**
 * @param {TextKey} label
 * @param {() => unknown} onClick
 */
const action = (label, onClick) => html`<${Button} onClick=${onClick}>${t(label)}<//>`;

/** The way out of each trouble that has one. @type {Record<string, [TextKey, () => unknown]>} */
const REMEDIES = {
  SIGNED_OUT: ['signInAgain', () => client.account.signInAgain()],
  KEY_REPLACED: ['enterNewKey', () => openDialog(EnterKeyDialog)],
  WRONG_KEY: ['enterNewKey', () => openDialog(EnterKeyDialog)],
  NOT_ACCESS_SERVER: ['servers', () => openDialog(ServersDialog)],
  ACCOUNT_UNKNOWN: ['whatToDo', () => openDialog(UnknownAccountDialog)],
};

/** What stops the chat from working, other than a lost connection. */
function trouble() {
  const { error } = status.value;
  return error && !['OFFLINE', 'REVOKED'].includes(error.code) ? error : undefined;
}

function Trouble() {
  const error = trouble();
  if (!error) return null;
  return html`<div class="banner" role="alert">
    ${explain(error)}
    ${Object.hasOwn(REMEDIES, error.code) && action(...REMEDIES[error.code])}
    ${status.value.state === 'signedOut' && action('erase', () => confirmSignOut(t('erase')))}
  </div>`;
}

function Progress() {
  const { done, blocks, waiting, left } = unfinished.value;
  const [isSlow, setSlow] = useState(false);
  useEffect(() => {
    if (done) return setSlow(false);
    const timer = setTimeout(() => setSlow(true), PATIENCE_MS);
    return () => clearTimeout(timer);
  }, [done]);

  if (trouble() || (done ? left.length === 0 : !isSlow)) return null;
  const text = progressText(unfinished.value);
  const details = action('details', () => openDialog(ProgressDialog));
  const isStuck = done || (blocks > 0 && blocks === waiting.length);
  if (!isStuck) return html`<div class="banner">${text}${details}</div>`;

  // This may last for good. Once it is dismissed, the Servers dialog still has it.
  const warning = `stuck ${blocks} ${left.length} ${left.at(-1)?.id}`;
  if (isDismissed(warning)) return null;
  return html`<div class="banner" role="alert">${text}${details}${action('dismiss', () => dismiss(warning))}</div>`;
}

function Withheld() {
  const count = withheld.value.length;
  if (count === 0) return null;
  const review = action('review', () => openDialog(WithheldDialog));
  return html`<div class="banner" role="alert">${t('withheldCount', { count })}${review}</div>`;
}

function OldKeys() {
  if (!oldKeysMissing.value || isDismissed('old keys')) return null;
  return html`<div class="banner" role="alert">
    ${t('oldKeysMissing')}
    ${action('enterWholeText', () => openDialog(EnterKeyDialog, { title: t('enterWholeText') }))}
    ${action('dismiss', () => dismiss('old keys'))}
  </div>`;
}

/** Other browsers erase data only when they run out of room, and for them the line in Settings is enough. */
function SafariWarning() {
  const isSafari = navigator.vendor.startsWith('Apple');
  const isInstalled = matchMedia('(display-mode: standalone)').matches;
  if (!mayBeErased.value || !isSafari || isInstalled || isDismissed('safari')) return null;
  return html`<div class="banner" role="status">
    ${t('safariErases')}
    ${action('recoveryKey', () => openDialog(RecoveryDialog))}
    ${action('dismiss', () => dismiss('safari'))}
  </div>`;
}

export const Banners = () =>
  html`<div class="banners">
    <${Trouble} />
    <${Withheld} />
    <${OldKeys} />
    <${Progress} />
    <${SafariWarning} />
    ${update.value && html`<div class="banner good" role="status">${t('updateReady')}${action('update', applyUpdate)}</div>`}
  </div>`;
