// One message, and what can be done with it.

import { html, useEffect, useRef } from '../libraries.js';
import { splitLinks } from '../links.js';
import { client, useStored } from '../state/client.js';
import { draftOf } from '../state/drafts.js';
import { goTo } from '../state/route.js';
import { explain, formatDateTime, formatTime, hostName, summary, t } from '../text.js';
import { Attachment } from './attachment.js';
import { Button, IconButton, Item, Name, copy } from './controls.js';
import { Menu, below, confirm, openDialog } from './dialogs.js';
import { focusField } from './focus.js';
import { icon } from './icons.js';
import { ExpiryMark } from './timer.js';

/**
 * @import { Message } from '../../sdk/index.js'
 * @import { IconName } from './icons.js'
 */

const EMOJI = ['👍', '❤️', '😂', '😮', '😢', '🙏'];
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

/** @type {Record<string, IconName>} */
const STATUS_ICONS = { pending: 'sending', sent: 'sent', read: 'read', failed: 'warning', undelivered: 'warning' };

/** @param {Message} message */
const myReaction = ({ reactions }) => reactions.find(({ mine }) => mine)?.emoji;

/** @param {Message} message @param {string} emoji */
const toggleReaction = (message, emoji) => client.react(message.id, myReaction(message) === emoji ? '' : emoji);

/** @param {Message} message */
function replyTo({ peer, id }) {
  draftOf(peer).replyTo(id);
  focusField();
}

/** @param {Message} message */
function edit(message) {
  draftOf(message.peer).edit(message);
  focusField();
}

/** @param {{message: Message, at: {x: number, y: number}, close: () => void}} props */
function MessageMenu({ message, at, close }) {
  const { id, peer, text, status } = message;
  const isGone = useStored(peer, async () => !(await client.message(id)));
  useEffect(() => void (isGone && close()), [isGone]);
  // The other side may delete it while the question is open.
  const remove = () => client.delete(id).catch((error) => (error.code === 'MESSAGE_GONE' ? undefined : Promise.reject(error)));
  const confirmDelete = () => confirm({ title: t('deleteMessage'), text: t('deleteMessageText'), onConfirm: remove });
  return html`<${Menu} label=${t('messageActions')} at=${at} close=${close}>
    ${status !== 'failed' &&
    html`<div class="emoji">${EMOJI.map((emoji) => html`<${Button} class="icon-button" aria-pressed=${myReaction(message) === emoji} onClick=${() => toggleReaction(message, emoji)}>${emoji}<//>`)}</div>`}
    <${Item} name="reply" onClick=${() => replyTo(message)}>${t('reply')}<//>
    ${text && html`<${Item} name="copy" onClick=${() => copy(text)}>${t('copy')}<//>`}
    ${message.outgoing && !message.problem && html`<${Item} name="edit" onClick=${() => edit(message)}>${t('edit')}<//>`}
    <${Item} name="delete" caution onClick=${confirmDelete}>${t('delete')}<//>
  <//>`;
}

/** @param {{message: Message}} props */
function Quote({ message: { peer, quoted } }) {
  if (!quoted) return html`<p class="quote problem">${t('originalGone')}</p>`;
  return html`<${Button} class="quote" onClick=${() => goTo(peer, quoted.id)}><strong><${Name} login=${quoted.from} /></strong><span dir="auto">${summary(quoted)}</span><//>`;
}

/** Why a message has not arrived, and the ways on. @param {{message: Message}} props */
function Trouble({ message }) {
  const { id, peer, status, error, canSendTextAlone } = message;
  const reason = explain(error);
  if (error?.code === 'WITHHELD') {
    return html`<div class="trouble">
      <span class="error" role="status">${t('notSent', { reason })}</span>
      <${Button} onClick=${() => client.dismiss(id)}>${t('drop')}<//>
      <${Button} onClick=${() => client.sendAgain(id)}>${t('send')}<//>
    </div>`;
  }
  const text = status === 'undelivered' ? t('notDelivered', { server: hostName(error?.details.server), reason }) : t(status === 'failed' ? 'notSent' : 'notSentYet', { reason });
  return html`<div class="trouble">
    <span class="error" role="status">${text}</span>
    <${Button} onClick=${() => client.retry(id)}>${t('retry')}<//>
    ${canSendTextAlone && html`<${Button} onClick=${() => client.sendTextAlone(id)}>${t('sendTextAlone')}<//>`}
    ${status !== 'undelivered' && html`<${Button} onClick=${() => draftOf(peer).takeBack(message).then(focusField)}>${t('cancel')}<//>`}
  </div>`;
}

/**
 * @param {string} text
 * @param {string} query
 */
function withMarks(text, query) {
  const words = query.split(/\s+/).filter(Boolean).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&'));
  if (words.length === 0) return text;
  return text.split(new RegExp(`(${words.join('|')})`, 'iu')).map((part, i) => (i % 2 ? html`<mark>${part}</mark>` : part));
}

/** @param {{text: string, query?: string}} props */
function Text({ text, query = '' }) {
  const parts = splitLinks(text).map((part, i) => {
    const shown = withMarks(part, query);
    return i % 2 ? html`<a href=${part} dir="ltr" target="_blank" rel="noopener noreferrer">${shown}</a>` : shown;
  });
  return html`<span class="text ${RIGHT_TO_LEFT.test(text) ? 'both-ways' : ''}">${parts}</span>`;
}

/** @param {{message: Message, isRequest: boolean, match?: {query?: string}, isTabStop: boolean}} props */
export function MessageRow({ message, isRequest, match, isTabStop }) {
  const { id, outgoing, text, problem, status, timeMs } = message;
  const row = useRef(/** @type {HTMLElement | null} */ (null));
  /** @param {{x: number, y: number}} at */
  function showMenu(at) {
    // The menu gives the focus back to where it was, and by then the message's buttons are hidden.
    row.current?.focus({ preventScroll: true });
    openDialog(MessageMenu, { message, at });
  }

  /** A finger has no hover, so a tap opens the menu. @param {PointerEvent} event */
  function onPress(event) {
    const onControl = /** @type {HTMLElement} */ (event.target).closest('a, button, video, audio');
    const wanted = (event.type === 'contextmenu') !== (event.pointerType === 'touch');
    if (onControl || !wanted || !getSelection()?.isCollapsed) return;
    event.preventDefault();
    showMenu({ x: event.clientX, y: event.clientY });
  }
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (event.key !== 'Enter' || event.target !== event.currentTarget) return;
    event.preventDefault();
    showMenu(below({ currentTarget: /** @type {HTMLElement} */ (event.target).firstElementChild }));
  }
  return html`<article class="message ${outgoing ? 'outgoing' : 'incoming'} ${match ? 'match' : ''}" ref=${row} data-id=${id} tabindex=${isTabStop ? 0 : -1} onKeyDown=${onKeyDown}>
    <div class="bubble" onClick=${onPress} onContextMenu=${onPress}>
      <span class="unseen">${message.from}: </span>
      ${message.replyTo && html`<${Quote} message=${message} />`}
      ${message.files.map((file) => html`<${Attachment} message=${message} file=${file} locked=${isRequest} />`)}
      ${problem ? html`<span class="text problem">${icon('warning')}${t(problem)}</span>` : html`<${Text} text=${text} query=${match?.query} />`}
      <small class="meta">
        ${message.edited && html`<span>${t('edited')}</span>`}
        ${message.expiresAtMs > 0 && html`<${ExpiryMark} atMs=${message.expiresAtMs} />`}
        <time title=${formatDateTime(timeMs)}>${formatTime(timeMs)}</time>
        ${status !== 'received' && html`<span class="status ${status}" role="img" title=${t(status)} aria-label=${t(status)}>${icon(STATUS_ICONS[status])}</span>`}
      </small>
      ${message.reactions.length > 0 &&
      html`<div class="reactions">${message.reactions.map(
        ({ login, emoji, mine }) => html`<${Button} class="reaction" title=${login} aria-label="${login}: ${emoji}" aria-pressed=${mine} onClick=${() => toggleReaction(message, emoji)}>${emoji}<//>`,
      )}</div>`}
      ${message.error && html`<${Trouble} message=${message} />`}
    </div>
    <div class="actions">
      <${IconButton} name="reply" label=${t('reply')} onClick=${() => replyTo(message)} />
      <${IconButton} name="more" label=${t('messageActions')} onClick=${(/** @type {Event} */ event) => showMenu(below(event))} />
    </div>
  </article>`;
}
