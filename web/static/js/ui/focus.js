// Owns the keyboard: where the focus goes when its element leaves the page, and which keys are not the chat's.

// Safari sends the Enter that ends an input method's word with this code, and without isComposing.
const INPUT_METHOD_KEY = 229;

/** On a touch screen Enter breaks the line, and focusing the field would raise the keyboard. */
export const hasKeyboard = () => !matchMedia('(pointer: coarse)').matches;

/** @param {Element | null | undefined} element */
const focus = (element) => /** @type {HTMLElement | null | undefined} */ (element)?.focus({ preventScroll: true });

/** Puts the caret in the message field. */
export const focusField = () => focus(document.querySelector('.composer textarea'));

/** @param {Element} scroller */
function messageOnScreen(scroller) {
  const { top } = scroller.getBoundingClientRect();
  return [...scroller.querySelectorAll('article')].find((row) => row.getBoundingClientRect().bottom > top);
}

/**
 * The parts of the page, each with the element that takes over the focus within it.
 * @type {[selector: string, heir: (part: Element) => Element | null | undefined][]}
 */
const PARTS = [
  ['dialog[open]', (dialog) => dialog.querySelector('button')],
  ['.scroller', messageOnScreen],
  ['.finder', (finder) => finder.querySelector('input')],
  ['.conversation', (chat) => chat.querySelector(hasKeyboard() ? '.composer textarea, .request button' : '.back')],
  ['.app', (app) => app.querySelector(hasKeyboard() ? '.search-field input' : '.row')],
  ['.card', (card) => card.querySelector('form :is(input, textarea, button)')],
];

/** Call it once. The focus then never falls to the page, and an input method's keys reach no handler. */
export function watchKeyboard() {
  /** @type {Element[]} the element that was last used, and then its ancestors */
  let path = [];
  for (const type of ['focusin', 'pointerdown']) {
    addEventListener(type, (event) => (path = event.composedPath().filter((node) => node instanceof Element)));
  }

  function passFocusOn() {
    const [last] = path;
    const isLost = last && (!last.isConnected || last.matches(':disabled'));
    const { activeElement } = document;
    if (!isLost || (activeElement !== document.body && activeElement !== last)) return;
    const remaining = path.filter((element) => element.isConnected);
    // A dialog or a banner is no part of the open chat, but that is where the user was.
    const inPart = remaining.some((element) => element.matches('dialog, .sidebar, .conversation'));
    const parts = inPart ? remaining : [document.querySelector('.conversation'), ...remaining];
    path = [];
    for (const part of parts) {
      const heirIn = part && PARTS.find(([selector]) => part.matches(selector))?.[1];
      if (heirIn) focus(heirIn(part));
      if (document.activeElement !== activeElement) return;
    }
  }
  new MutationObserver(passFocusOn).observe(document.body, { subtree: true, childList: true, attributeFilter: ['disabled'] });

  /** @param {KeyboardEvent} event */
  function leaveToInputMethod(event) {
    if (event.isComposing || event.keyCode === INPUT_METHOD_KEY) event.stopPropagation();
  }
  addEventListener('keydown', leaveToInputMethod, { capture: true });
}
