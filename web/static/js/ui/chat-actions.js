// What can be done with a whole chat.

import { html } from '../libraries.js';
import { client } from '../state/client.js';
import { saveText } from '../state/files.js';
import { leaveChat } from '../state/route.js';
import { t } from '../text.js';
import { Button, Field, Form, Item } from './controls.js';
import { Dialog, Menu, confirm, openDialog } from './dialogs.js';
import { FingerprintDialog } from './keys.js';
import { TimerDialog } from './timer.js';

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

/** @param {{chat: Chat, close: () => void}} props */
function NicknameDialog({ chat, close }) {
  /** @param {Record<string, string>} values */
  async function save({ nickname }) {
    await client.setNickname(chat.peer, nickname);
    close();
  }
  return html`<${Dialog} title=${t('nickname')} close=${close}>
    <${Form} action=${t('save')} onSubmit=${save}>
      <${Field} name="nickname" label=${t('nicknameOf', chat)} hint=${t('nicknameHint')} defaultValue=${chat.nickname}
        dir="auto" autocapitalize="words" autofocus />
    <//>
  <//>`;
}

/** @param {{chat: Chat, at: {x: number, y: number}, close: () => void}} props */
export function ChatMenu({ chat, at, close }) {
  const { peer, muted } = chat;
  const confirmClear = () => confirm({ title: t('clearHistory'), text: t('clearText', chat), onConfirm: () => client.clear(peer) });
  return html`<${Menu} label=${t('chatMenu')} at=${at} close=${close}>
    ${chat.unread > 0 && !chat.request && html`<${Item} name="read" onClick=${() => client.markRead(peer)}>${t('markAllRead')}<//>`}
    ${!chat.blocked && html`<${Item} name="timer" onClick=${() => openDialog(TimerDialog, { chat })}>${t('timer')}<//>`}
    <${Item} name="edit" onClick=${() => openDialog(NicknameDialog, { chat })}>${t('nickname')}<//>
    <${Item} name="muted" onClick=${() => client.setMuted(peer, !muted)}>${t(muted ? 'unmute' : 'mute')}<//>
    <${Item} name="fingerprint" onClick=${() => openDialog(FingerprintDialog, { chat })}>${t('fingerprint')}<//>
    <${Item} name="download" onClick=${() => saveCopy(chat)}>${t('saveCopy')}<//>
    ${!chat.blocked && peer !== client.login.toLowerCase() && html`<${Item} name="block" caution onClick=${() => confirmBlock(chat)}>${t('block')}<//>`}
    <${Item} name="clear" caution onClick=${confirmClear}>${t('clearHistory')}<//>
    <${Item} name="delete" caution onClick=${() => confirmDeleteChat(chat)}>${t('deleteChat')}<//>
  <//>`;
}
