// Plaintexts are padded with blanks, so that a body's length says little, and a reader that knows nothing of it still
// shows the text.

import { fromPlaintext, toPlaintext } from './attachments.js';
import { MAX_PLAINTEXT } from './body.js';
import { utf8 } from './bytes.js';

/**
 * @import { Content } from './attachments.js'
 * @import { Note } from './notes.js'
 */

const MIN_TEXT_SIZE = 128;
// This has room for any reaction, so that all of them have one length.
const MIN_NOTE_SIZE = 208;

/** Rounds up by less than an eighth. @param {number} size in bytes */
export function paddedSize(size) {
  const least = Math.max(size, MIN_TEXT_SIZE);
  const step = 2 ** (28 - Math.clz32(least));
  return Math.min(Math.ceil(least / step) * step, MAX_PLAINTEXT);
}

/**
 * What is sealed: the text, its padding, and then the markers. A tab tells the padding from blanks that were typed.
 * A message with no room for its files' previews goes without them, and one with no room for the tab unpadded.
 * @param {Content} content
 */
export function paddedPlaintext(content) {
  for (const bare of [false, true]) {
    const size = utf8(toPlaintext({ ...content, text: `${content.text}\t` }, bare)).length;
    if (size > MAX_PLAINTEXT) continue;
    return toPlaintext({ ...content, text: `${content.text}\t${' '.repeat(paddedSize(size) - size)}` }, bare);
  }
  return toPlaintext(content, true);
}

/**
 * Leaves a text alone unless the whole plaintext has a length that padding gives.
 * @param {string} text without its markers
 * @param {string} plaintext
 */
export function unpad(text, plaintext) {
  const size = utf8(plaintext).length;
  return paddedSize(size) === size ? text.replace(/\t *$/, '') : text;
}

/**
 * The reverse of paddedPlaintext. It also reads a plaintext that has no padding.
 * @param {string} plaintext
 * @param {Parameters<typeof fromPlaintext>[1]} block
 */
export function readContent(plaintext, block) {
  const content = fromPlaintext(plaintext, block);
  return { ...content, text: unpad(content.text, plaintext) };
}

/** @param {Note} note */
export function paddedNote(note) {
  const json = JSON.stringify(note);
  const size = utf8(json).length;
  return json + ' '.repeat(Math.max(0, paddedSize(Math.max(size, MIN_NOTE_SIZE)) - size));
}
