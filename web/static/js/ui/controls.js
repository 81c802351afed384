// The small parts that every screen is made of.

import { html, useEffect, useId, useRef, useState } from '../libraries.js';
import { nicknameOf } from '../state/client.js';
import { attempt, confirmThat, notice } from '../state/notices.js';
import { preferences } from '../state/preferences.js';
import { t } from '../text.js';
import { icon } from './icons.js';

/**
 * @import { Children } from '../libraries.js'
 * @import { IconName } from './icons.js'
 */

/** Runs one action at a time, and reports its failure. @returns {[busy: boolean, run: (work: () => unknown) => Promise<void>]} */
export function useAction() {
  const running = useRef(false);
  const [busy, setBusy] = useState(false);
  /** @param {() => unknown} work */
  async function run(work) {
    if (running.current) return;
    setBusy((running.current = true));
    notice.value = undefined;
    await attempt(work);
    setBusy((running.current = false));
  }
  return [busy, run];
}

/** A button whose action cannot run twice at once, and to which a double click is one click. @param {{onClick: (event: MouseEvent) => unknown, repeats?: boolean} & Record<string, unknown>} props */
export function Button({ onClick, repeats, ...rest }) {
  const [busy, run] = useAction();
  return html`<button type="button" class="button" aria-busy=${busy} ...${rest} onClick=${(/** @type {MouseEvent} */ event) => (event.detail < 2 || repeats) && run(() => onClick(event))} />`;
}

/** @param {{name: IconName, label: string, onClick: (event: MouseEvent) => unknown, children?: Children} & Record<string, unknown>} props */
export const IconButton = ({ name, label, children, ...rest }) =>
  html`<${Button} class="icon-button ${name}" title=${label} aria-label=${label} ...${rest}>${icon(name)}${children}<//>`;

/** A line of a menu. @param {{name: IconName, caution?: boolean, onClick: () => unknown, children: Children}} props */
export const Item = ({ name, caution, onClick, children }) => html`<${Button} class="item ${caution ? 'caution' : ''}" onClick=${onClick}>${icon(name)}${children}<//>`;

/** @param {{action: string, danger?: boolean, disabled?: boolean, onSubmit: (values: Record<string, string>) => unknown, children?: Children}} props */
export function Form({ action, danger, disabled, onSubmit, children }) {
  const [busy, run] = useAction();
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  function submit(event) {
    event.preventDefault();
    const values = Object.fromEntries([...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value)]));
    run(() => onSubmit(values));
  }
  return html`<form onSubmit=${submit}>${children}<button class="button ${danger ? 'danger' : 'primary'}" aria-busy=${busy} disabled=${disabled}>${action}</button></form>`;
}

/** A field for names and keys, which no keyboard should correct or remember. @param {{label: string, hint?: string, rows?: number} & Record<string, unknown>} props */
export function Field({ label, hint, ...rest }) {
  const id = useId();
  return html`<div class="field">
    <label for=${id}>${label}</label>
    <${rest.rows ? 'textarea' : 'input'} id=${id} aria-describedby=${hint && `${id}-hint`} autocomplete="off" autocapitalize="none" spellcheck=${false} ...${rest} />
    ${hint && html`<small id="${id}-hint">${hint}</small>`}
  </div>`;
}

/** A button that asks for files. @param {{onFiles: (files: File[]) => unknown, multiple?: boolean, label: string, name?: IconName}} props */
export function FilePicker({ onFiles, multiple, label, name }) {
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  /** @param {{currentTarget: HTMLInputElement}} event */
  function take({ currentTarget }) {
    const files = [...(currentTarget.files ?? [])];
    currentTarget.value = '';
    if (files.length > 0) attempt(() => onFiles(files));
  }
  const pick = () => input.current?.click();
  return html`<input type="file" hidden multiple=${multiple} ref=${input} onChange=${take} />
    ${name ? html`<${IconButton} name=${name} label=${label} onClick=${pick} />` : html`<${Button} onClick=${pick}>${label}<//>`}`;
}

/** @param {string} text */
export async function copy(text) {
  await navigator.clipboard.writeText(text);
  confirmThat(t('copied'));
}

/** @param {{login: string}} props */
export function Avatar({ login }) {
  const hue = [...login.toLowerCase()].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0);
  const [{ segment: initial }] = new Intl.Segmenter().segment(nicknameOf(login) || login);
  return html`<span class="avatar" aria-hidden="true" style=${{ '--hue': hue }}>${initial.toUpperCase()}</span>`;
}

/**
 * A login or an address, after its nickname if it has one. It wraps and is never cut or left out, so that
 * bob@evil.example cannot pass for bob.
 * @param {{login: string}} props
 */
export function Name({ login }) {
  const [user, host] = login.split('@');
  const name = html`<span class="name" dir="ltr">${user}${host && html`<wbr /><span class="host">@${host}</span>`}</span>`;
  const nickname = nicknameOf(login);
  return nickname ? html`<span class="nicknamed"><bdi>${nickname}</bdi> ${name}</span>` : name;
}

/** @param {{name: 'language' | 'theme', options: Record<string, string>}} props */
function Choice({ name, options }) {
  const preference = preferences[name];
  return html`<select aria-label=${t(name)} value=${preference.value} onChange=${(/** @type {any} */ event) => (preference.value = event.target.value)}>
    ${Object.entries({ '': t('system'), ...options }).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
  </select>`;
}

export const LanguageChoice = () => html`<${Choice} name="language" options=${{ en: 'English', ru: 'Русский' }} />`;

export const ThemeChoice = () => html`<${Choice} name="theme" options=${{ light: t('light'), dark: t('dark') }} />`;

/** The latest notice, within a card or a dialog. */
export function InlineNotice() {
  const element = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => void (notice.value && element.current?.scrollIntoView({ block: 'nearest' })), [notice.value]);
  return html`<p role="alert" ref=${element} class="inline-notice ${notice.value?.isError ? 'error' : 'muted'}">${notice.value?.text}</p>`;
}

/** Lets the arrow keys move between the rows of a list. @param {string} rows a selector @returns {(event: KeyboardEvent & {currentTarget: HTMLElement}) => void} */
export const arrowKeys = (rows) => (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const all = /** @type {HTMLElement[]} */ ([...event.currentTarget.querySelectorAll(rows)]);
  const at = all.indexOf(/** @type {HTMLElement} */ (event.target));
  if (!step || at < 0) return;
  event.preventDefault();
  all[at + step]?.focus();
};
