// What a message says of a file beyond its name and size: a picture's shape and preview, and a recording's length.

import { concat, fromBase64, toBase64Url } from './bytes.js';

/**
 * @typedef {object} About The sender chose these, so they may be untrue.
 * @property {number} [width] in pixels, as the picture is shown
 * @property {number} [height]
 * @property {number} [durationMs]
 * @property {string} [preview] for previewPixels
 *
 * @typedef {{width: number, height: number, data: Uint8ClampedArray<ArrayBuffer>}} Pixels Four bytes each, as in a
 * canvas.
 */

const PREFIX = 'about;';
const MAX_SIDE = 65_535;
const MAX_DURATION_MS = 1e9;
const MAX_PREVIEW_SIDE = 32;
// A preview begins with its columns and its rows. Red, green and blue follow for each pixel.
const PREVIEW_HEADER = 2;

/**
 * @param {number | undefined} value
 * @param {number} most
 */
const isWithin = (value = 0, most) => Number.isInteger(value) && value >= 1 && value <= most;

/**
 * The preview of a file, to be stretched over its shape. It is raw, so that no decoder runs on a stranger's bytes.
 * @param {About} file
 * @returns {Pixels | undefined}
 */
export function previewPixels({ preview = '' }) {
  if (!/^[\w-]+$/.test(preview) || preview.length % 4 === 1) return undefined;
  const bytes = fromBase64(preview);
  const [width, height] = bytes;
  const fits = isWithin(width, MAX_PREVIEW_SIDE) && isWithin(height, MAX_PREVIEW_SIDE);
  if (!fits || bytes.length !== PREVIEW_HEADER + width * height * 3) return undefined;
  const data = new Uint8ClampedArray(width * height * 4).fill(255);
  for (let i = 0; i < width * height; i++) data.set(bytes.subarray(PREVIEW_HEADER + i * 3).subarray(0, 3), i * 4);
  return { width, height, data };
}

/** The reverse of previewPixels. @param {Pixels} pixels */
export const encodePreview = ({ width, height, data }) =>
  toBase64Url(concat([width, height], data.filter((_, i) => i % 4 !== 3)));

/**
 * Keeps the fields that are well formed.
 * @param {About} given
 * @returns {About}
 */
export const aboutOf = ({ width, height, durationMs, preview }) => ({
  ...(isWithin(width, MAX_SIDE) && isWithin(height, MAX_SIDE) && { width, height }),
  ...(isWithin(durationMs, MAX_DURATION_MS) && { durationMs }),
  ...(previewPixels({ preview }) && { preview }),
});

/**
 * What stands for the name in a file's second marker. It is empty if there is nothing to say.
 * @param {About} file
 */
export function aboutText(file) {
  const { width: w, height: h, durationMs: ms, preview } = aboutOf(file);
  const fields = Object.entries({ w, h, ms, preview }).filter(([, value]) => value);
  return fields.length > 0 ? PREFIX + fields.map((field) => field.join('=')).join(';') : '';
}

/**
 * The reverse of aboutText.
 * @param {string} text
 * @returns {About | undefined} nothing for any other name
 */
export function parseAbout(text) {
  if (!text.startsWith(PREFIX)) return undefined;
  const fields = new Map(text.split(';').map((field) => /** @type {[string, string]} */ (field.split(/=(.*)/s))));
  /** @param {string} name */
  const number = (name) => (/^\d+$/.test(fields.get(name) ?? '') ? Number(fields.get(name)) : undefined);
  return aboutOf({ width: number('w'), height: number('h'), durationMs: number('ms'), preview: fields.get('preview') });
}
