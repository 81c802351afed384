// The one place where a failure, or a word of confirmation, reaches the user.

import { signal } from '../libraries.js';
import { explain } from '../text.js';

/** @import { Signal } from '../libraries.js' */

/** @type {Signal<{text: string, isError: boolean} | undefined>} */
export const notice = signal();

/** @param {string} text */
export const confirmThat = (text) => void (notice.value = { text, isError: false });

/** @param {...unknown} errors */
export function report(...errors) {
  if (errors.length > 0) notice.value = { text: errors.map(explain).join('\n'), isError: true };
}

/** Runs what the user asked for, and shows why it failed if it does. @param {() => unknown} work @returns {Promise<boolean>} whether it worked */
export async function attempt(work) {
  try {
    await work();
    return true;
  } catch (error) {
    report(error);
    return false;
  }
}
