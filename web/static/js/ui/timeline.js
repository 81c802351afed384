// A chat's history. The page holds only the messages around those on screen, and that window moves with the scrolling.

import { Component, createRef, html } from '../libraries.js';
import { client, coalesced, onChatChange } from '../state/client.js';
import { attempt } from '../state/notices.js';
import { destination } from '../state/route.js';
import { formatDateTime, formatDay, midnight, t, timeOf } from '../text.js';
import { IconButton, arrowKeys } from './controls.js';
import { KeyLine } from './keys.js';
import { MessageRow } from './message.js';
import { TimerLine } from './timer.js';

/**
 * @import { Chat, Message, Page } from '../../sdk/index.js'
 *
 * @typedef {{id?: string, query?: string, as: 'divider' | 'match' | 'end'}} Target Where to scroll once the next page is shown.
 * @typedef {{timeMs: number, line: Function, change: object}} ChatEvent What is no message, and has a line among them.
 * @typedef {Page & {events: ChatEvent[], loaded: boolean, firstUnread?: string, divider?: string, match?: Target, focused?: string, atEnd: boolean, unreadAbove: boolean}} State
 * @typedef {{follow: boolean, anchors: [row: HTMLElement, top: number][]}} Snapshot
 */

const WINDOW = 160;
// The window moves when fewer messages than this are left beyond the screen.
const MARGIN = 20;
const END_PX = 48;
const SEEN_PX = 16;
// What flies past has not been read.
const SEEN_MS = 200;

/**
 * The changes of the contact's key and of the timer, oldest first.
 * @param {string} peer
 * @returns {Promise<ChatEvent[]>}
 */
async function eventsOf(peer) {
  const [keyChanges, timerChanges] = await Promise.all([client.keyChanges(peer), client.timerChanges(peer)]);
  return [
    ...keyChanges.map((change) => ({ timeMs: change.timeMs, line: KeyLine, change })),
    ...timerChanges.map((change) => ({ timeMs: change.timeMs, line: TimerLine, change })),
  ].sort((a, b) => a.timeMs - b.timeMs);
}

const Base = /** @type {typeof Component<{chat: Chat}, State>} */ (Component);

export class Timeline extends Base {
  /** @type {State} */
  state = { messages: [], events: [], hasEarlier: false, hasLater: false, loaded: false, atEnd: true, unreadAbove: false };
  /** @type {import('preact').RefObject<HTMLElement | null>} */
  #scroller = createRef();
  /** @type {Target | undefined} */
  #wanted = { as: 'divider' };
  /** @type {Target | undefined} */
  #arriving;
  #pinned = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #seenTimer;
  /** @type {(() => void)[]} */
  #cleanUps = [];
  #refresh = coalesced(() => this.#load());

  get #element() {
    return /** @type {HTMLElement} */ (this.#scroller.current);
  }

  componentDidMount() {
    const { peer } = this.props.chat;
    const resizes = new ResizeObserver(() => (this.#pinned && !document.hidden ? this.#scrollToEnd() : this.#look()));
    for (const element of [this.#element, ...this.#element.children]) resizes.observe(element);
    document.addEventListener('visibilitychange', this.#look);
    this.#cleanUps = [
      onChatChange(peer, this.#refresh),
      destination.subscribe((place) => {
        if (place?.peer !== peer) return;
        destination.value = undefined;
        this.#go(place.id ? { id: place.id, query: place.query, as: 'match' } : { as: 'end' });
      }),
      () => resizes.disconnect(),
      () => document.removeEventListener('visibilitychange', this.#look),
      () => clearTimeout(this.#seenTimer),
    ];
    if (this.#wanted) this.#refresh();
  }

  componentWillUnmount() {
    for (const cleanUp of this.#cleanUps) cleanUp();
  }

  /** @param {Target} target */
  #go(target) {
    if (target.as === 'end' && this.#pinned) return;
    this.#wanted = target;
    this.#refresh();
  }

  async #load() {
    if (!this.#scroller.current) return;
    const { peer } = this.props.chat;
    let target = this.#wanted;
    this.#wanted = undefined;
    if (target?.as === 'divider') {
      const id = await client.firstUnread(peer);
      target = id ? { id, as: 'divider' } : { as: 'end' };
    }
    const rows = target || this.#follows ? [] : this.#visibleRows();
    const around = target ? target.id : rows[rows.length >> 1]?.dataset.id;
    const [page, firstUnread, events] = await Promise.all([
      client.history(peer, { around, limit: around ? WINDOW : WINDOW / 2 }),
      client.firstUnread(peer),
      eventsOf(peer),
    ]);
    if (!this.#scroller.current) return;

    // A message that has not changed keeps its object, so that its row is not drawn again.
    const shown = new Map(this.state.messages.map((message) => [message.id, message]));
    const messages = page.messages.map((message) => (JSON.stringify(shown.get(message.id)) === JSON.stringify(message) ? /** @type {Message} */ (shown.get(message.id)) : message));
    const cameUnseen = document.hidden && !this.state.firstUnread && firstUnread;
    const divider = target?.as === 'divider' ? target.id : cameUnseen || this.state.divider;
    const match = target ? (target.as === 'match' ? target : undefined) : this.state.match;
    this.#arriving = target;
    // The next load starts from where this one leaves the screen.
    await new Promise((resolve) => this.setState({ ...page, messages, events, firstUnread, divider, match, loaded: true }, () => resolve(undefined)));
  }

  /** Whether new messages move the view. What comes while nobody looks waits below it. */
  get #follows() {
    return this.#pinned && !document.hidden;
  }

  #visibleRows() {
    if (!this.#scroller.current) return [];
    const { top, bottom } = this.#element.getBoundingClientRect();
    return [...this.#element.querySelectorAll('article')].filter((row) => {
      const box = row.getBoundingClientRect();
      return box.bottom > top + SEEN_PX && box.top < bottom - SEEN_PX;
    });
  }

  #scrollToEnd() {
    this.#element.scrollTop = this.#element.scrollHeight;
    this.#look();
  }

  /** @param {unknown} _props @param {State} old @returns {Snapshot | undefined} */
  getSnapshotBeforeUpdate(_props, old) {
    if (old.messages === this.state.messages) return undefined;
    // The user may have scrolled since the last scroll event.
    const follow = this.#follows && this.#distanceToEnd() < END_PX;
    return { follow, anchors: follow ? [] : this.#visibleRows().map((row) => [row, row.getBoundingClientRect().top]) };
  }

  /** @param {unknown} _props @param {unknown} _state @param {Snapshot | undefined} snapshot */
  componentDidUpdate(_props, _state, snapshot) {
    if (!snapshot) return;
    const target = this.#arriving;
    this.#arriving = undefined;
    const find = (/** @type {string} */ selector) => this.#element.querySelector(selector);
    const goal = target?.id && (target.as === 'match' ? (find('.match mark') ?? find('.match')) : find('.divider'));
    const [row, top] = snapshot.anchors.find(([anchor]) => anchor.isConnected) ?? [];
    if (goal) goal.scrollIntoView({ block: target.as === 'match' && goal.clientHeight < this.#element.clientHeight ? 'center' : 'start' });
    else if (target || snapshot.follow || !row) this.#element.scrollTop = this.#element.scrollHeight;
    else this.#element.scrollTop += row.getBoundingClientRect().top - Number(top);
    this.#look();
  }

  #distanceToEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#element;
    return scrollHeight - scrollTop - clientHeight;
  }

  /** Acts on what is on screen: moves the window, offers the way back, and marks it as read. */
  #look = () => {
    const { messages, hasEarlier, hasLater, firstUnread, loaded } = this.state;
    if (!loaded || !this.#scroller.current) return;
    const ids = this.#visibleRows().map((row) => row.dataset.id);
    const [first, last] = [ids[0], ids.at(-1)].map((id) => messages.findIndex((message) => message.id === id));
    const atEnd = (this.#pinned = !hasLater && this.#distanceToEnd() < END_PX);
    const nearEdge = (hasEarlier && first < MARGIN) || (hasLater && last >= messages.length - MARGIN);
    if (nearEdge && !atEnd && ids.length > 0 && ids.length < WINDOW - 3 * MARGIN) this.#refresh();
    const unreadAbove = Boolean(firstUnread && ids[0] && !ids.includes(firstUnread) && timeOf(firstUnread) <= timeOf(ids[0]));
    if (atEnd !== this.state.atEnd || unreadAbove !== this.state.unreadAbove) this.setState({ atEnd, unreadAbove });
    clearTimeout(this.#seenTimer);
    this.#seenTimer = setTimeout(() => this.#markSeen(), SEEN_MS);
  };

  #markSeen() {
    const { peer, request } = this.props.chat;
    const ids = this.#visibleRows().map((row) => row.dataset.id);
    const seen = this.state.messages.filter(({ id, outgoing, read }) => !outgoing && !read && ids.includes(id));
    if (!document.hidden && !request && seen.length > 0) attempt(() => client.markRead(peer, seen.map(({ id }) => id)));
  }

  /** @param {FocusEvent} event */
  #onFocus = ({ target }) => this.setState({ focused: /** @type {HTMLElement} */ (target).closest('article')?.dataset.id });

  /**
   * The lines of the events between two times.
   * @param {number} afterMs
   * @param {number} untilMs
   */
  #eventLines(afterMs, untilMs) {
    const { chat } = this.props;
    return this.state.events
      .filter(({ timeMs }) => timeMs > afterMs && timeMs <= untilMs)
      .map(({ line, change }) => html`<${line} key=${JSON.stringify(change)} chat=${chat} change=${change} />`);
  }

  render() {
    const { chat } = this.props;
    const { messages, hasEarlier, hasLater, loaded, divider, match, focused, atEnd, unreadAbove } = this.state;
    // The history is one stop for the Tab key, and the arrows move within it.
    const tabStop = [focused, match?.id, divider].find((id) => messages.some((message) => message.id === id)) ?? messages.at(-1)?.id;
    const rows = messages.flatMap((message, i) => {
      const day = midnight(message.timeMs);
      const startsDay = i > 0 ? day !== midnight(messages[i - 1].timeMs) : !hasEarlier;
      const previousMs = messages[i - 1]?.timeMs ?? (hasEarlier ? Infinity : chat.clearedMs);
      return [
        ...this.#eventLines(previousMs, message.timeMs),
        startsDay && html`<p class="day" key=${day}>${formatDay(message.timeMs)}</p>`,
        message.id === divider && html`<p class="divider" key="divider">${t('unreadMessages')}</p>`,
        html`<${MessageRow} key=${message.id} message=${message} isRequest=${chat.request} match=${message.id === match?.id ? match : undefined} isTabStop=${message.id === tabStop} />`,
      ].filter(Boolean);
    });
    return html`<div class="history">
      <div class="scroller" ref=${this.#scroller} onScroll=${this.#look} onFocusIn=${this.#onFocus} onKeyDown=${arrowKeys('article')}>
        <div class="log" role="log" aria-live="off" aria-label=${t('messages')}>
          ${loaded && !hasEarlier && chat.clearedMs > 0 && html`<p class="cut">${t('cleared')} · ${formatDateTime(chat.clearedMs)}</p>`}
          ${loaded && messages.length === 0 && html`<p class="hint">${t('noMessages', chat)}</p>`}
          ${rows}
          ${!hasLater && this.#eventLines(messages.at(-1)?.timeMs ?? chat.clearedMs, Infinity)}
        </div>
      </div>
      <div class="jumps">
        ${unreadAbove && !chat.request && html`<${IconButton} name="up" label=${t('toUnread')} onClick=${() => this.#go({ as: 'divider' })} />`}
        ${!atEnd &&
        html`<${IconButton} name="down" label=${t('toLatest')} onClick=${() => this.#go({ as: 'end' })}>${chat.unread > 0 && html`<span class="badge">${chat.unread}</span>`}<//>`}
      </div>
    </div>`;
  }
}
