// What can be done with a whole chat.

import { keyFingerprint } from '../../sdk/index.js';
import { html } from '../libraries.js';
import { client, useStored } from '../state/client.js';
import { saveText } from '../state/files.js';
import { leaveChat } from '../state/route.js';
import { t } from '../text.js';
import { Button, Item } from './controls.js';
import { Dialog, Menu, confirm, openDialog } from './dialogs.js';

/** @import { Chat } from '../../sdk/index.js' */

/** @param {Chat} chat */
const saveCopy = async ({ peer }) => saveText(await client.exportChat(peer), `shinedm-chat-${peer}.txt`);

/** @param {Chat} chat */
export const confirmBlock = (chat) =>
  confirm({
    title: t('block'),
    text: t('blockText', chat),
    extra: html`<${Button} onClick=${() => saveCopy(chat)}>${t('saveCopy')}<//>`,
    async onConfirm() {
      await client.setBlocked(chat.peer, true);
      if (!chat.request) return;
      await client.hideChat(chat.peer);
      leaveChat();
    },
  });

/** @param {Chat} chat */
export const confirmDeleteChat = (chat) =>
  confirm({
    title: t('deleteChat'),
    text: t('deleteChatText', chat),
    extra: html`<label class="check"><input type="checkbox" name="clear" />${t('alsoClear')}</label>`,
    async onConfirm({ clear }) {
      if (clear) await client.clear(chat.peer);
      await client.hideChat(chat.peer);
      leaveChat();
    },
  });

/** Both users see the two keys in the same order. @param {string} peer */
async function fingerprintsOf(peer) {
  const contact = (await client.knownContact(peer)) ?? (await client.contact(peer));
  const { login, changedKey, doubtedKey } = contact;
  const me = peer.includes('@') ? client.address : client.login;
  const theirs = { login, label: changedKey ? t('newKeyOf', { login }) : login, print: await keyFingerprint(changedKey ?? contact.clientKey) };
  const rows = peer === me.toLowerCase() ? [theirs] : [theirs, { login: me, label: me, print: await client.account.fingerprint() }];
  rows.sort((a, b) => (a.login.toLowerCase() < b.login.toLowerCase() ? -1 : 1));
  if (doubtedKey && !changedKey) rows.push({ login, label: t('earlierKeyOf', { login }), print: await keyFingerprint(doubtedKey) });
  return { rows, changedKey, doubtedKey };
}

/** @param {{chat: Chat, close: () => void}} props */
export function FingerprintDialog({ chat, close }) {
  const { rows = [], changedKey, doubtedKey } = useStored(chat.peer, () => fingerprintsOf(chat.peer)) ?? {};
  const inQuestion = changedKey ?? doubtedKey;
  return html`<${Dialog} title=${t('fingerprint')} close=${close}>
    <p>${t(doubtedKey && !changedKey ? 'earlierKeyText' : 'fingerprintText', chat)}</p>
    ${rows.map(({ label, print }) => html`<div><h3>${label}</h3><code class="secret print">${print}</code></div>`)}
    ${inQuestion && html`<${Button} class="button primary" onClick=${() => client.trust(chat.peer, inQuestion).then(close)}>${t(changedKey ? 'acceptKey' : 'acceptEarlierKey')}<//>`}
  <//>`;
}

/** @param {{chat: Chat, at: {x: number, y: number}, close: () => void}} props */
export function ChatMenu({ chat, at, close }) {
  const { peer, muted } = chat;
  const confirmClear = () => confirm({ title: t('clearHistory'), text: t('clearText', chat), onConfirm: () => client.clear(peer) });
  return html`<${Menu} label=${t('chatMenu')} at=${at} close=${close}>
    ${chat.unread > 0 && !chat.request && html`<${Item} name="read" onClick=${() => client.markRead(peer)}>${t('markAllRead')}<//>`}
    <${Item} name="muted" onClick=${() => client.setMuted(peer, !muted)}>${t(muted ? 'unmute' : 'mute')}<//>
    <${Item} name="fingerprint" onClick=${() => openDialog(FingerprintDialog, { chat })}>${t('fingerprint')}<//>
    <${Item} name="download" onClick=${() => saveCopy(chat)}>${t('saveCopy')}<//>
    ${!chat.blocked && peer !== client.login.toLowerCase() && html`<${Item} name="block" caution onClick=${() => confirmBlock(chat)}>${t('block')}<//>`}
    <${Item} name="clear" caution onClick=${confirmClear}>${t('clearHistory')}<//>
    <${Item} name="delete" caution onClick=${() => confirmDeleteChat(chat)}>${t('deleteChat')}<//>
  <//>`;
}
