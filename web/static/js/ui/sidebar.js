// The list of chats, and the search for chats, people and messages.

import { matcherOf } from '../../sdk/index.js';
import { html, useState } from '../libraries.js';
import { chats, client, status } from '../state/client.js';
import { chatHash, goTo, openPeer } from '../state/route.js';
import { useMessageSearch, useUserSearch } from '../state/search.js';
import { explain, formatRecent, summary, t } from '../text.js';
import { Avatar, Button, IconButton, Name, arrowKeys } from './controls.js';
import { openDialog } from './dialogs.js';
import { icon } from './icons.js';
import { SettingsDialog } from './settings.js';

/**
 * @import { Chat } from '../../sdk/index.js'
 * @import { Children } from '../libraries.js'
 * @import { IconName } from './icons.js'
 */

const RESULTS = 30;
// A handful of waiting messages arrives too quickly to be worth a word.
const MIN_SHOWN_BACKLOG = 100;

export function connectionText() {
  const { state, catchingUp, received } = status.value;
  return catchingUp && received >= MIN_SHOWN_BACKLOG ? t('catchingUp', { count: received }) : t(state);
}

/** @param {IconName} name @param {string} label */
const mark = (name, label) => html`<span class="mark ${name}" role="img" title=${label} aria-label=${label}>${icon(name)}</span>`;

/** A user's text has its own direction, and is cut at its own end. @param {string} text */
const line = (text) => html`<span dir="auto">${text}</span>`;

/** @param {Chat} chat */
function preview({ peer, draft, last, clearedMs }) {
  if (draft && peer !== openPeer.value) return html`<span class="error">${t('draft')} </span>${line(draft.slice(0, 200))}`;
  if (!last) return clearedMs > 0 ? t('cleared') : '';
  return html`${last.outgoing && html`<span>${t('you')} </span>`}${line(summary(last))}`;
}

/** @param {{chat: Chat}} props */
function ChatRow({ chat }) {
  const { peer, login, unread, muted, last } = chat;
  return html`<li><a class="row" href=${chatHash(peer)} aria-current=${peer === openPeer.value ? 'page' : undefined}>
    <${Avatar} login=${login} />
    <strong><${Name} login=${login} /></strong>
    <small>${last && formatRecent(last.timeMs)}</small>
    <span class="preview">${preview(chat)}</span>
    <span class="marks">
      ${chat.keyChanged && mark('key', t('keyChangedMark'))}
      ${(last?.status === 'failed' || last?.status === 'undelivered') && mark('warning', t(last.status))}
      ${chat.blocked && mark('block', t('blockedMark'))}
      ${muted && mark('muted', t('mutedMark'))}
      ${unread > 0 && html`<span class="badge ${muted ? 'quiet' : ''}" role="img" aria-label=${t('unread', { count: unread })}>${unread}</span>`}
    </span>
  </a></li>`;
}

/** @param {string} title @param {Children[]} rows @param {Children} [note] */
const section = (title, rows, note) => (rows.length > 0 || note) && html`<section aria-label=${title}><h2>${title}</h2><ul>${rows}</ul>${note}</section>`;

/** @param {Chat[]} list */
const chatRows = (list) => list.map((chat) => html`<${ChatRow} key=${chat.peer} chat=${chat} />`);

function ChatList() {
  const all = chats.value;
  if (!all) return null;
  if (all.length === 0) return html`<p class="hint">${t('noChats')}</p>`;
  const [requests, accepted] = [true, false].map((wanted) => chatRows(all.filter(({ request }) => request === wanted)));
  if (requests.length === 0) return html`<ul>${accepted}</ul>`;
  return html`${section(t('requests'), requests)}${section(t('chats'), accepted)}`;
}

/** @param {{query: string, onChosen: () => void}} props */
function Results({ query, onChosen }) {
  const [limit, setLimit] = useState(RESULTS);
  const matches = matcherOf(query);
  const own = (chats.value ?? []).filter(({ peer, nickname }) => matches?.(`${nickname} ${peer}`));
  const users = useUserSearch(query);
  const found = useMessageSearch(query, limit);
  const people = users.logins
    .filter((login) => !own.some(({ peer }) => peer === login.toLowerCase()))
    .map((login) => html`<li key=${login}><a class="row single" href=${chatHash(login)}><${Avatar} login=${login} /><strong><${Name} login=${login} /></strong></a></li>`);
  const aboutPeople = users.error ? (users.error.code === 'OFFLINE' ? t('peopleOffline') : explain(users.error)) : users.more && t('morePeople');
  const messages = found.messages.map(
    (message) => html`<li key=${message.id}><button type="button" class="row" onClick=${() => goTo(message.peer, message.id, query)}>
      <${Avatar} login=${message.peer} />
      <strong><${Name} login=${message.outgoing ? message.to : message.from} /></strong>
      <small>${formatRecent(message.timeMs)}</small>
      <span class="preview">${line(summary({ ...message, text: excerpt(message.text, query) }))}</span>
    </button></li>`,
  );
  const nothing = users.done && found.done && !aboutPeople && own.length + people.length + messages.length === 0;
  return html`<div onClick=${(/** @type {any} */ event) => event.target.closest('a') && onChosen()}>
    ${section(t('chats'), chatRows(own))}
    ${section(t('people'), people, aboutPeople && html`<p class="hint">${aboutPeople}</p>`)}
    ${section(t('messages'), messages, found.more && html`<${Button} class="link" onClick=${() => setLimit(limit + RESULTS)}>${t('showMore')}<//>`)}
    <p class="hint" role="status">${nothing ? t('nothingFound') : !found.done && t('searching')}</p>
  </div>`;
}

/** The part of a text where the first word of a query is. @param {string} text @param {string} query */
function excerpt(text, query) {
  const at = text.toLowerCase().indexOf(query.toLowerCase().split(' ')[0]);
  return at > 20 ? `…${text.slice(Math.max(text.lastIndexOf(' ', at - 8) + 1, at - 20))}` : text;
}

export function Sidebar() {
  const [typed, setTyped] = useState('');
  const query = typed.trim().replace(/^.*#chat=/, '');

  /** Enter opens the chat with exactly that user. @param {KeyboardEvent} event */
  async function onKeyDown({ key }) {
    if (key === 'Escape') setTyped('');
    if (key !== 'Enter' || !/^[\w.-]+(@\S+)?$/.test(query)) return;
    // If there is no such user, the results say so.
    if (!(await client.openChat(query).then(() => true, () => false))) return;
    location.hash = chatHash(query);
    setTyped('');
  }
  return html`<nav class="sidebar" aria-label=${t('chats')} onKeyDown=${arrowKeys('input, .row')}>
    <div class="bar">
      <${Avatar} login=${client.login} />
      <div class="title">
        <h1>${client.login}</h1>
        <small class="connection ${status.value.state}">${connectionText()}</small>
      </div>
      <${IconButton} name="settings" label=${t('settings')} onClick=${() => openDialog(SettingsDialog)} />
    </div>
    <div class="search-field">
      ${icon('search')}
      <input type="search" dir="auto" aria-label=${t('search')} placeholder=${t('search')} autocomplete="off" autocapitalize="none" spellcheck=${false}
        value=${typed} onInput=${(/** @type {any} */ event) => setTyped(event.target.value)} onKeyDown=${onKeyDown} />
    </div>
    <div class="lists">${query ? html`<${Results} query=${query} onChosen=${() => setTyped('')} />` : html`<${ChatList} />`}</div>
  </nav>`;
}
