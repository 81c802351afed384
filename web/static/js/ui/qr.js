// Shows and scans QR codes. The libraries are large, and are loaded when they are first needed.

import { ShineError } from '../../sdk/index.js';
import { html, useEffect, useRef, useState } from '../libraries.js';
import { attempt } from '../state/notices.js';
import { t } from '../text.js';

const SCAN_MS = 200;

export const canScan = () => 'mediaDevices' in navigator;

/** @param {{text: string}} props */
export function QrCode({ text }) {
  const [rows, setRows] = useState(/** @type {boolean[][]} */ ([]));
  useEffect(() => void attempt(async () => setRows(/** @type {any} */ (await import('../../third-party/qr-encode.js')).encodeQR(text, 'raw', { ecc: 'low', border: 4 }))), [text]);
  const squares = rows.flatMap((row, y) => row.map((dark, x) => (dark ? `M${x} ${y}h1v1h-1z` : ''))).join('');
  return html`<svg class="qr" role="img" aria-label=${t('qrCode')} viewBox="0 0 ${rows.length} ${rows.length}"><path d=${squares} /></svg>`;
}

/** @param {HTMLVideoElement} video @param {AbortSignal} signal @returns {Promise<string | undefined>} */
async function scan(video, signal) {
  const { decodeQR } = /** @type {any} */ (await import('../../third-party/qr-decode.js'));
  const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: 'environment', width: 1280 } }).catch((cause) => Promise.reject(new ShineError('NO_CAMERA', { cause })));
  video.srcObject = stream;
  try {
    while (!signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, SCAN_MS));
      const { videoWidth: width, videoHeight: height } = video;
      const picture = width > 0 && new OffscreenCanvas(width, height).getContext('2d');
      if (!picture) continue;
      picture.drawImage(video, 0, 0);
      try {
        return decodeQR(picture.getImageData(0, 0, width, height));
      } catch {
        // There is no code in this frame.
      }
    }
    return undefined;
  } finally {
    stream.getTracks().forEach((track) => track.stop());
  }
}

/** @param {{onText: (text: string) => void, onFailure: () => void}} props */
export function Scanner({ onText, onFailure }) {
  const video = useRef(/** @type {HTMLVideoElement | null} */ (null));
  useEffect(() => {
    const stop = new AbortController();
    attempt(async () => {
      const text = await scan(/** @type {HTMLVideoElement} */ (video.current), stop.signal);
      if (text) onText(text);
    }).then((worked) => worked || onFailure());
    return () => stop.abort();
  }, []);
  return html`<video class="camera" ref=${video} autoplay muted playsinline aria-hidden="true"></video><p class="muted">${t('scanHint')}</p>`;
}
