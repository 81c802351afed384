// One chat: its heading, what the user should know about it, its history and the field.

import { html, useEffect, useLayoutEffect, useRef, useState } from '../libraries.js';
import { client, status, useStored } from '../state/client.js';
import { draftOf } from '../state/drafts.js';
import { goTo } from '../state/route.js';
import { useMessageSearch } from '../state/search.js';
import { explain, t } from '../text.js';
import { ChatMenu, confirmBlock, confirmDeleteChat } from './chat-actions.js';
import { Composer } from './composer.js';
import { Avatar, Button, IconButton, Name } from './controls.js';
import { below, openDialog } from './dialogs.js';
import { icon } from './icons.js';
import { FingerprintDialog } from './keys.js';
import { connectionText } from './sidebar.js';
import { Timeline } from './timeline.js';
import { TimerMark } from './timer.js';
import { WithheldDialog } from './withheld.js';

/** @import { Chat } from '../../sdk/index.js' */

const MATCHES = 100;

/** @param {{peer: string, close: () => void}} props */
function SearchBar({ peer, close }) {
  const [query, setQuery] = useState('');
  const [at, setAt] = useState(0);
  const { messages, done, more } = useMessageSearch(query.trim(), MATCHES * Math.ceil((at + 2) / MATCHES), peer);
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  useLayoutEffect(() => input.current?.focus(), []);
  const id = messages[at]?.id;
  useEffect(() => void (id && goTo(peer, id, query)), [id]);
  /** @param {number} by */
  const step = (by) => messages[at + by] && setAt(at + by);
  /** @param {KeyboardEvent} event */
  const onKeyDown = ({ key, shiftKey }) => (key === 'Escape' ? close() : key === 'Enter' && step(shiftKey ? -1 : 1));
  /** @param {any} event */
  function onInput(event) {
    setQuery(event.target.value);
    setAt(0);
  }
  const count = id ? t('matchOf', { number: at + 1, count: `${messages.length}${more || !done ? '+' : ''}` }) : query.trim() && t(done ? 'noMatches' : 'searching');
  return html`<div class="finder" role="search">
    <input type="search" dir="auto" ref=${input} aria-label=${t('searchChat')} placeholder=${t('searchChat')} autocomplete="off" value=${query} onInput=${onInput} onKeyDown=${onKeyDown} />
    <small role="status">${count}</small>
    <${IconButton} name="up" label=${t('earlierMatch')} repeats disabled=${!messages[at + 1]} onClick=${() => step(1)} />
    <${IconButton} name="down" label=${t('laterMatch')} repeats disabled=${at === 0} onClick=${() => step(-1)} />
    <${IconButton} name="close" label=${t('closeSearch')} onClick=${close} />
  </div>`;
}

/** @param {{chat: Chat}} props */
function Warnings({ chat }) {
  const { peer, login, deletionError } = chat;
  const waiting = chat.pendingDeletions > 0 && !deletionError && status.value.state !== 'online';
  const isWithheld = deletionError?.code === 'WITHHELD';
  const goOn = () => (isWithheld ? openDialog(WithheldDialog) : client.retryDeletions(peer));
  return html`${chat.keyChanged &&
    html`<div class="banner" role="alert">${t('keyChanged', { login })}<${Button} onClick=${() => openDialog(FingerprintDialog, { chat })}>${t('checkKey')}<//></div>`}
    ${chat.timer.ms > 0 && chat.timer.waiting && !chat.request &&
    html`<div class="banner" role="status">${t('timerWaiting', { login })}</div>`}
    ${waiting && html`<div class="banner" role="status">${t('deletionPending', { login })}</div>`}
    ${deletionError &&
    html`<div class="banner" role="alert">
      ${t('deletionFailed', { login, reason: explain(deletionError) })}
      <${Button} onClick=${goOn}>${t(isWithheld ? 'review' : 'retry')}<//>
    </div>`}`;
}

/** @param {{chat: Chat}} props */
function Footer({ chat }) {
  const { peer, login } = chat;
  if (chat.deleted) return html`<div class="request"><p>${t('USER_DELETED')}</p></div>`;
  if (chat.blocked) return html`<div class="request"><p>${t('youBlocked', { login })}</p><${Button} onClick=${() => client.setBlocked(peer, false)}>${t('unblock')}<//></div>`;
  return html`${chat.request &&
    html`<div class="request">
      <p>${t('requestText', { login })}</p>
      <${Button} class="button caution" onClick=${() => confirmBlock(chat)}>${t('block')}<//>
      <${Button} class="button caution" onClick=${() => confirmDeleteChat(chat)}>${t('delete')}<//>
      <${Button} class="button primary" onClick=${() => client.accept(peer)}>${t('accept')}<//>
    </div>`}
    <${Composer} peer=${peer} />`;
}

/** @param {{peer: string}} props */
export function Conversation({ peer }) {
  const chat = useStored(peer, () => client.chat(peer));
  const [searching, setSearching] = useState(false);
  const online = status.value.state === 'online';
  // This is how a changed key is noticed before anything is written. With no answer, sending asks again.
  useEffect(() => void (online && client.contact(peer).catch(() => {})), [online]);
  if (!chat) return null;

  /** @param {DragEvent} event */
  function onDrag(event) {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault();
    if (event.type === 'drop') draftOf(peer).attach([...event.dataTransfer.files]);
  }
  return html`<section class="conversation" aria-label=${chat.login} onDragOver=${onDrag} onDrop=${onDrag}>
    <div class="bar">
      <a class="icon-button back" href="#" title=${t('back')} aria-label=${t('back')}>${icon('back')}</a>
      <${Avatar} login=${chat.login} />
      <div class="title">
        <h2><${Name} login=${chat.login} /></h2>
        <small><${TimerMark} timer=${chat.timer} />${connectionText() === t('online') ? t(chat.muted ? 'mutedMark' : 'encrypted') : connectionText()}</small>
      </div>
      <${IconButton} name="search" label=${t('searchChat')} onClick=${() => setSearching(!searching)} />
      <${IconButton} name="more" label=${t('chatMenu')} onClick=${(/** @type {Event} */ event) => openDialog(ChatMenu, { chat, at: below(event) })} />
    </div>
    ${searching && html`<${SearchBar} peer=${peer} close=${() => setSearching(false)} />`}
    <${Warnings} chat=${chat} />
    <${Timeline} chat=${chat} />
    <${Footer} chat=${chat} />
  </section>`;
}
