// Settings, and the lists of devices and blocked users.

import { html, useEffect, useState } from '../libraries.js';
import { chatUrl, mayBeErased } from '../state/account.js';
import { client, onChange, status } from '../state/client.js';
import { attempt, confirmThat } from '../state/notices.js';
import { pushIsOn, pushIsSupported, setPush } from '../state/notifications.js';
import { chatHash } from '../state/route.js';
import { formatDateTime, formatSize, t } from '../text.js';
import { DeleteAccountDialog, ReplaceKeyDialog, confirmSignOut } from './account.js';
import { Avatar, Button, Item, LanguageChoice, Name, ThemeChoice, copy, useAction } from './controls.js';
import { Dialog, confirm, openDialog } from './dialogs.js';
import { QrCode } from './qr.js';
import { RecoveryText } from './recovery.js';
import { ServersDialog } from './servers.js';

/** @typedef {{close: () => void}} DialogProps */

const NEW_DEVICE_POLL_MS = 3000;
const KEPT_FILES_LIMITS = [64, 256, 1024, 4096].map((mebibytes) => mebibytes * 2 ** 20);

/** An answer that is fetched when a dialog opens, and when the connection is back. @template T @param {() => Promise<T>} ask @returns {[T | undefined, () => Promise<unknown>]} */
function useAnswer(ask) {
  const [answer, setAnswer] = useState(/** @type {T | undefined} */ (undefined));
  const refresh = () => attempt(async () => setAnswer(await ask()));
  useEffect(() => void refresh(), [status.value.state === 'online']);
  return [answer, refresh];
}

/** It closes once the new device has signed in. @param {DialogProps & {onAdded: () => unknown}} props */
function AddDeviceDialog({ close, onAdded }) {
  const [made, setMade] = useState(/** @type {{link: string, code: string} | undefined} */ (undefined));
  useEffect(() => {
    /** @type {string[] | undefined} the devices that there were before the code was shown */
    let known;
    async function look() {
      const devices = await client.account.devices().catch(() => undefined);
      known ??= devices?.map(({ id }) => id);
      const added = devices?.find(({ id }) => !known?.includes(id));
      if (!added) return;
      close();
      confirmThat(t('deviceAdded', { device: added.name || t('unnamedDevice') }));
      onAdded();
    }
    attempt(async () => {
      const [link] = await Promise.all([client.account.deviceLink(chatUrl()), status.value.state === 'online' && look()]);
      setMade(link);
    });
    const timer = setInterval(look, NEW_DEVICE_POLL_MS);
    return () => clearInterval(timer);
  }, []);
  return html`<${Dialog} title=${t('addDevice')} close=${close}>
    <p>${t('addDeviceText')}</p>
    ${made && html`<${QrCode} text=${made.link} /><code class="secret code">${made.code}</code><${Button} onClick=${() => copy(made.link)}>${t('copyLink')}<//>`}
    <small>${t('addDeviceWarning')}</small>
  <//>`;
}

/** @param {DialogProps} props */
function DevicesDialog({ close }) {
  const [devices = [], refresh] = useAnswer(() => client.account.devices());
  /** @param {string} id @param {string} device */
  const revoke = (id, device) => confirm({ title: t('revoke'), text: t('revokeText', { device }), onConfirm: () => client.account.revoke(id).finally(refresh) });
  return html`<${Dialog} title=${t('devices')} close=${close}>
    <ul>
      ${devices.map(
        ({ id, name, lastUsedMs, current }) => html`<li class="setting" key=${id}>
          <span>${name || t('unnamedDevice')} <code class="muted">${id.slice(-6)}</code><small>${current ? t('thisDevice') : t('lastUsed', { time: formatDateTime(lastUsedMs) })}</small></span>
          ${!current && html`<${Button} class="button caution" onClick=${() => revoke(id, name || t('unnamedDevice'))}>${t('revoke')}<//>`}
        </li>`,
      )}
    </ul>
    <${Button} class="button primary" onClick=${() => openDialog(AddDeviceDialog, { onAdded: refresh })}>${t('addDevice')}<//>
    <p class="muted">${t('lostDevice')}</p>
    <${Button} onClick=${() => openDialog(ReplaceKeyDialog, { onDone: refresh })}>${t('replaceKey')}<//>
  <//>`;
}

/** @param {DialogProps} props */
function BlockedDialog({ close }) {
  const [logins, refresh] = useAnswer(() => client.blocked());
  // Another device may block or unblock while this is open.
  useEffect(() => onChange(({ kinds }) => kinds.includes('chat') && refresh()), []);
  return html`<${Dialog} title=${t('blockedUsers')} close=${close}>
    ${logins?.length === 0
      ? html`<p class="muted">${t('nobodyBlocked')}</p>`
      : html`<ul>${logins?.map(
          (login) => html`<li class="setting" key=${login}><${Name} login=${login} /><${Button} onClick=${() => client.setBlocked(login, false).then(refresh)}>${t('unblock')}<//></li>`,
        )}</ul>`}
  <//>`;
}

/** @param {DialogProps} props */
export const RecoveryDialog = ({ close }) =>
  html`<${Dialog} title=${t('recoveryKey')} close=${close}><p>${t('saveKeyText')}</p><${RecoveryText} recovery=${client.account.recovery} /><//>`;

function NotificationSwitch() {
  const [busy, run] = useAction();
  const on = pushIsOn();
  return html`<label class="setting">${t('notifications')}<input type="checkbox" role="switch" checked=${on !== busy} aria-busy=${busy} onChange=${() => run(() => setPush(!on))} /></label>`;
}

/** @param {{bytes: number, quota: number, atLeast?: boolean}} usage */
function usageText({ bytes, quota, atLeast }) {
  const used = formatSize(bytes);
  if (quota) return t('usedOf', { used, quota: formatSize(quota) });
  return atLeast ? t('usedAtLeast', { used }) : used;
}

function KeptFiles() {
  const [kept, refresh] = useAnswer(() => client.keptFiles());
  useEffect(() => onChange(({ kinds }) => kinds.includes('kept') && refresh()), []);
  if (!kept) return null;
  const { bytes, limitBytes } = kept;
  const limits = [...new Set([...KEPT_FILES_LIMITS, limitBytes])].sort((a, b) => a - b);
  /** @param {{currentTarget: HTMLSelectElement}} event */
  const setLimit = ({ currentTarget: { value } }) => attempt(() => client.setKeptFilesLimit(Number(value)).then(refresh));
  const empty = () =>
    confirm({ title: t('emptyKeptFiles'), text: t('emptyKeptFilesText'), onConfirm: () => client.emptyKeptFiles() });
  return html`<div class="setting">
      <span>${t('keptFiles')}<small>${usageText({ bytes, quota: limitBytes })}</small></span>
      <${Button} disabled=${bytes === 0} onClick=${empty}>${t('empty')}<//>
    </div>
    <div class="setting">
      <span aria-hidden="true">${t('keptFilesLimit')}</span>
      <select aria-label=${t('keptFilesLimit')} value=${limitBytes} onChange=${setLimit}>
        ${limits.map((limit) => html`<option value=${limit}>${formatSize(limit)}</option>`)}
      </select>
    </div>`;
}

/** @param {DialogProps} props */
export function SettingsDialog({ close }) {
  const name = client.address || client.login;
  const [print] = useAnswer(() => client.account.fingerprint());
  const [usage] = useAnswer(async () => (status.value.state === 'online' && !client.serverInfo?.plain ? client.account.usage() : undefined));
  return html`<${Dialog} title=${t('settings')} close=${close}>
    <div class="profile"><${Avatar} login=${name} /><div><strong><${Name} login=${name} /></strong><small class="mono">${print}</small></div></div>
    <div>
      <div class="setting"><span aria-hidden="true">${t('language')}</span><${LanguageChoice} /></div>
      <div class="setting"><span aria-hidden="true">${t('theme')}</span><${ThemeChoice} /></div>
      ${pushIsSupported() ? html`<${NotificationSwitch} />` : html`<p class="muted">${t('noPush')}</p>`}
      ${usage && html`<p class="setting">${t('storage')}<span class="muted">${usageText(usage)}</span></p>`}
      <${KeptFiles} />
      ${mayBeErased.value && html`<p><small>${t('mayBeErased')}</small></p>`}
    </div>
    <div class="items">
      <${Item} name="person" onClick=${() => copy(chatUrl() + chatHash(name))}>${t('copyChatLink')}<//>
      <${Item} name="device" onClick=${() => openDialog(DevicesDialog)}>${t('devices')}<//>
      <${Item} name="key" onClick=${() => openDialog(RecoveryDialog)}>${t('recoveryKey')}<//>
      <${Item} name="block" onClick=${() => openDialog(BlockedDialog)}>${t('blockedUsers')}<//>
      <${Item} name="server" onClick=${() => openDialog(ServersDialog)}>${t('servers')}<//>
      <${Item} name="leave" caution onClick=${() => confirmSignOut(t('signOut'))}>${t('signOut')}<//>
      <${Item} name="delete" caution onClick=${() => openDialog(DeleteAccountDialog)}>${t('deleteAccount')}<//>
    </div>
  <//>`;
}
