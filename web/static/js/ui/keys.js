// A contact's key: comparing it, trusting one that is held, and the line that a change leaves in the conversation.

import { keyFingerprint } from '../../sdk/index.js';
import { html, useEffect } from '../libraries.js';
import { client, status, useStored } from '../state/client.js';
import { formatRecent, t } from '../text.js';
import { Button } from './controls.js';
import { Dialog, openDialog } from './dialogs.js';

/** @import { Chat, KeyChange } from '../../sdk/index.js' */

/** Both users see the two keys in the same order. @param {string} peer */
async function fingerprintsOf(peer) {
  const contact = (await client.knownContact(peer)) ?? (await client.contact(peer));
  const { login, changedKey, doubtedKey } = contact;
  const me = peer.includes('@') ? client.address : client.login;
  const label = changedKey ? t('newKeyOf', { login }) : login;
  const rows = [{ login, label, print: await keyFingerprint(changedKey ?? contact.clientKey) }];
  if (peer !== me.toLowerCase()) rows.push({ login: me, label: me, print: await client.account.fingerprint() });
  rows.sort((a, b) => (a.login.toLowerCase() < b.login.toLowerCase() ? -1 : 1));
  if (doubtedKey && !changedKey) {
    rows.push({ login, label: t('earlierKeyOf', { login }), print: await keyFingerprint(doubtedKey) });
  }
  return { rows, changedKey, doubtedKey };
}

/** @param {{chat: Chat, close: () => void}} props */
export function FingerprintDialog({ chat, close }) {
  const { peer, login } = chat;
  const online = status.value.state === 'online';
  // The contact may have replaced the key a moment ago. With no answer, the stored key is shown.
  useEffect(() => void (online && client.contact(peer).catch(() => {})), [online]);
  const { rows = [], changedKey, doubtedKey } = useStored(peer, () => fingerprintsOf(peer)) ?? {};
  const inQuestion = changedKey ?? doubtedKey;
  const steps = /** @type {const} */ (['heldStepAsk', 'heldStepRead', 'heldStepAccept']);
  return html`<${Dialog} title=${t('fingerprint')} close=${close}>
    ${changedKey
      ? html`<p>${t('heldKeyText', { login })}</p><ol>${steps.map((step) => html`<li>${t(step, { login })}</li>`)}</ol>`
      : html`<p>${t(doubtedKey ? 'earlierKeyText' : 'fingerprintText', { login })}</p>`}
    ${rows.map(({ label, print }) => html`<div><h3>${label}</h3><code class="secret print">${print}</code></div>`)}
    ${inQuestion &&
    html`<${Button} class="button primary" onClick=${() => client.trust(peer, inQuestion).then(close)}>
      ${t(changedKey ? 'acceptKey' : 'acceptEarlierKey')}
    <//>`}
  <//>`;
}

/** @param {{chat: Chat, change: KeyChange}} props */
export function KeyLine({ chat, change: { login, followed, earlier, timeMs } }) {
  const accepted = earlier ? 'earlierKeyAccepted' : 'keyAccepted';
  return html`<p class="event">
    <${Button} onClick=${() => openDialog(FingerprintDialog, { chat })}>
      ${t(followed ? 'keyFollowed' : accepted, { login })} · ${formatRecent(timeMs)}
    <//>
  </p>`;
}
