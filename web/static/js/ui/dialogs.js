// Dialogs and menus, one above another.

import { html, signal, useEffect, useId, useLayoutEffect, useRef } from '../libraries.js';
import { notice } from '../state/notices.js';
import { t } from '../text.js';
import { Button, Form, IconButton, InlineNotice, arrowKeys } from './controls.js';

/** @import { Children, Signal } from '../libraries.js' */

const TOAST_MS = { error: 12_000, other: 2500 };
const EDGE = 8;

/** @type {Signal<{view: Function, props: object, key: number}[]>} */
const stack = signal([]);
let serial = 0;

/** The view gets a close function among its props. @template P @param {(props: P & {close: () => void}) => Children} view @param {Omit<P, 'close'>} [props] */
export function openDialog(view, props) {
  notice.value = undefined;
  stack.value = [...stack.value, { view, props: props ?? {}, key: ++serial }];
}

/** @param {number} key */
function remove(key) {
  if (notice.value?.isError) notice.value = undefined;
  stack.value = stack.value.filter((entry) => entry.key !== key);
}

/** Escape and a click outside close it, and the focus returns to where it was. @param {() => void} close */
function useModal(close) {
  const ref = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  const pressedOutside = useRef(false);
  return {
    ref,
    onClose: close,
    onPointerDown: (/** @type {Event} */ event) => (pressedOutside.current = event.target === ref.current),
    onClick: (/** @type {MouseEvent} */ event) => event.target === ref.current && pressedOutside.current && event.detail < 2 && close(),
  };
}

/** @param {{title: string, close: () => void, wide?: boolean, children: Children}} props */
export function Dialog({ title, close, wide, children }) {
  const id = useId();
  return html`<dialog ...${useModal(close)} aria-labelledby=${id} class=${wide ? 'wide' : ''}>
    <div class="sheet">
      <div class="heading"><h2 id=${id}>${title}</h2><${IconButton} name="close" label=${t('close')} onClick=${close} /></div>
      ${children}
      <${InlineNotice} />
    </div>
  </dialog>`;
}

/** It opens beside a point, and always on screen. On a phone it rises from the bottom. @param {{label: string, at: {x: number, y: number}, close: () => void, children: Children}} props */
export function Menu({ label, at, close, children }) {
  const modal = useModal(close);
  useLayoutEffect(() => {
    const { style, offsetWidth, offsetHeight } = /** @type {HTMLElement} */ (modal.ref.current);
    style.setProperty('--x', `${Math.max(EDGE, Math.min(at.x, innerWidth - offsetWidth - EDGE))}px`);
    style.setProperty('--y', `${Math.max(EDGE, Math.min(at.y, innerHeight - offsetHeight - EDGE))}px`);
  }, []);
  // The menu gives the focus back before the chosen action runs, so that the action can move it.
  const giveWay = () => modal.ref.current?.close();
  return html`<dialog ...${modal} class="menu" aria-label=${label}>
    <div onClickCapture=${giveWay} onClick=${close} onKeyDown=${arrowKeys('button')}>${children}</div>
  </dialog>`;
}

/** Where a menu for the pressed control goes. @param {Pick<Event, 'currentTarget'>} event */
export function below({ currentTarget }) {
  const { left, bottom } = /** @type {HTMLElement} */ (currentTarget).getBoundingClientRect();
  return { x: left, y: bottom };
}

/**
 * @typedef {{title: string, text: string, extra?: Children, onConfirm: (values: Record<string, string>) => unknown}} Question The title is also its button.
 * @param {Question & {close: () => void}} props
 */
function Confirmation({ title, text, extra, onConfirm, close }) {
  /** @param {Record<string, string>} values */
  async function submit(values) {
    await onConfirm(values);
    close();
  }
  return html`<${Dialog} title=${title} close=${close}>
    <${Form} action=${title} danger onSubmit=${submit}><p>${text}</p>${extra}<//>
    <${Button} class="link" onClick=${close}>${t('cancel')}<//>
  <//>`;
}

/** @param {Question} question */
export const confirm = (question) => openDialog(Confirmation, question);

/** The open dialogs. With none, the latest notice shows by itself for a while. */
export function Overlays() {
  const shown = stack.value.length === 0 ? notice.value : undefined;
  useEffect(() => {
    const timer = shown && setTimeout(() => (notice.value = undefined), TOAST_MS[shown.isError ? 'error' : 'other']);
    return () => clearTimeout(timer);
  }, [shown]);
  return html`${stack.value.map(({ view, props, key }) => html`<${view} key=${key} ...${props} close=${() => remove(key)} />`)}
    <div role="alert" key="toast">${shown && html`<p class="toast" onClick=${() => (notice.value = undefined)}>${shown.text}</p>`}</div>`;
}
