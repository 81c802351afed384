// Records a voice message into a chat's draft.

import { ShineError } from '../../sdk/index.js';
import { signal } from '../libraries.js';
import { draftOf } from './drafts.js';
import { openPeer } from './route.js';

/** @import { Signal } from '../libraries.js' */

// WebKit on Linux often cannot play what it has recorded in its usual format, AAC.
const FORMATS = ['audio/webm;codecs=opus', 'audio/mp4;codecs=opus'];

/** @type {Signal<{peer: string, seconds: number} | undefined>} */
export const recording = signal();

/** @type {((keep: boolean) => Promise<void>) | undefined} */
let finish;

addEventListener('beforeunload', (event) => recording.value && event.preventDefault());

export const canRecord = () => 'MediaRecorder' in window && 'mediaDevices' in navigator;

/** @param {Blob} sound */
function voiceFile(sound) {
  const extension = /ogg|webm/.exec(sound.type)?.[0] ?? 'm4a';
  const time = new Date().toJSON().slice(0, 19).replace(/\D/g, '');
  return new File([sound], `voice-${time}.${extension}`, { type: `audio/${extension}` });
}

/** @param {string} peer */
export async function startRecording(peer) {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((cause) => Promise.reject(new ShineError('NO_MICROPHONE', { cause })));
  const release = () => stream.getTracks().forEach((track) => track.stop());
  // The user may have left the chat while the browser asked for the microphone.
  if (openPeer.value !== peer) return release();
  await stopRecording(true);
  /** @type {MediaRecorder} */
  let recorder;
  try {
    recorder = new MediaRecorder(stream, { mimeType: FORMATS.find((format) => MediaRecorder.isTypeSupported(format)) });
    recorder.start();
  } catch (cause) {
    release();
    throw new ShineError('NO_RECORDER', { cause });
  }
  /** @type {Promise<Blob>} */
  const recorded = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  const startMs = performance.now();
  const tick = () => (recording.value = { peer, seconds: Math.floor((performance.now() - startMs) / 1000) });
  const timer = setInterval(tick, 250);
  finish = async (keep) => {
    clearInterval(timer);
    const durationMs = Math.round(performance.now() - startMs);
    recorder.stop();
    release();
    const sound = await recorded;
    if (keep) await draftOf(peer).attach([{ file: voiceFile(sound), durationMs }]);
  };
  tick();
}

/** @param {boolean} keep whether it goes into the draft */
export async function stopRecording(keep) {
  const stop = finish;
  finish = recording.value = undefined;
  await stop?.(keep);
}
