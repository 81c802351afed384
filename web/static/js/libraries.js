// The vendored libraries, with the types that their packages declare.

import * as hooks from '../third-party/hooks.js';
import htm from '../third-party/htm.js';
import * as linkify from '../third-party/linkify.js';
import * as preact from '../third-party/preact.js';
import * as signals from '../third-party/signals.js';

export const { Component, createRef, h, render } = /** @type {typeof import('preact')} */ (/** @type {unknown} */ (preact));
export const { useEffect, useId, useLayoutEffect, useRef, useState } = /** @type {typeof import('preact/hooks')} */ (/** @type {unknown} */ (hooks));
export const { computed, effect, signal } = /** @type {typeof import('@preact/signals')} */ (/** @type {unknown} */ (signals));
export const { find: findLinks } = /** @type {typeof import('linkifyjs')} */ (/** @type {unknown} */ (linkify));

/** Builds elements from a template. What is put into it stays text. @type {(strings: TemplateStringsArray, ...values: unknown[]) => import('preact').VNode} */
export const html = /** @type {any} */ (htm).bind(h);

/** @typedef {import('preact').ComponentChildren} Children */
/** @template T @typedef {import('@preact/signals').Signal<T>} Signal */
