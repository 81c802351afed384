// Measures a picture with the browser's own decoders, and makes its preview.

import { encodePreview } from '../protocol/about.js';

const PREVIEW_SIDE = 12;

/**
 * @param {CanvasImageSource} source
 * @param {number} width
 * @param {number} height
 */
function drawn(source, width, height) {
  const canvas = globalThis.document
    ? Object.assign(document.createElement('canvas'), { width, height })
    : new OffscreenCanvas(width, height);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d', { willReadFrequently: true }));
  // A preview has no transparency.
  context.fillStyle = 'white';
  context.fillRect(0, 0, width, height);
  context.drawImage(source, 0, 0, width, height);
  return context;
}

/**
 * It rejects for a file that the browser cannot show.
 * @param {Blob} file
 * @returns {Promise<import('../protocol/about.js').About>}
 */
export async function measurePicture(file) {
  const bitmap = await createImageBitmap(file);
  try {
    const { width, height } = bitmap;
    const scale = PREVIEW_SIDE / Math.max(width, height);
    const [columns, rows] = [width, height].map((side) => Math.max(1, Math.round(side * scale)));
    // One large step would pick single pixels. Each halving averages four.
    let small = drawn(bitmap, columns * 16, rows * 16);
    for (const times of [8, 4, 2, 1]) small = drawn(small.canvas, columns * times, rows * times);
    return { width, height, preview: encodePreview(small.getImageData(0, 0, columns, rows)) };
  } finally {
    bitmap.close();
  }
}
