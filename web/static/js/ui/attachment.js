// A file of a message: a photo, a player, or a line to save it from.

import { previewPixels } from '../../sdk/index.js';
import { html, useEffect, useLayoutEffect, useRef, useState } from '../libraries.js';
import { status } from '../state/client.js';
import { draftOf } from '../state/drafts.js';
import { transferOf, uploads } from '../state/files.js';
import { explain, fileExtent, fileName, t } from '../text.js';
import { Button, IconButton } from './controls.js';
import { Dialog, openDialog } from './dialogs.js';
import { icon } from './icons.js';

/**
 * @import { FileRef, Message } from '../../sdk/index.js'
 * @import { Children } from '../libraries.js'
 * @import { Transfer } from '../state/files.js'
 */

const MAX_UNASKED_BYTES = 10 << 20;
// A frame's width over its height. A picture that is narrower or wider shows whole within it.
const NARROWEST = 3 / 4;
const WIDEST = 3;

/** It has the picture's shape before the picture is here, so that the page does not jump. @param {{file: FileRef, children: Children}} props */
function Frame({ file: { width, height }, children }) {
  const shape = width && height && Math.min(Math.max(width / height, NARROWEST), WIDEST);
  return html`<div class="frame" style=${shape ? { '--shape': String(shape) } : {}}>${children}</div>`;
}

/** The few pixels that travel in the message. @param {{file: FileRef}} props */
function Preview({ file }) {
  const canvas = useRef(/** @type {HTMLCanvasElement | null} */ (null));
  useLayoutEffect(() => {
    const pixels = previewPixels(file);
    if (!pixels || !canvas.current) return;
    const { data, width, height } = pixels;
    Object.assign(canvas.current, { width, height });
    canvas.current.getContext('2d')?.putImageData(new ImageData(data, width, height), 0, 0);
  }, [file.preview]);
  return file.preview ? html`<canvas ref=${canvas} aria-hidden="true" />` : null;
}

/** @param {{transfer: Transfer, close: () => void}} props */
function PhotoDialog({ transfer, close }) {
  const { url } = transfer.state.value;
  const [zoomed, setZoomed] = useState(false);
  // The message has been deleted, or has expired.
  useEffect(() => void (url || close()), [url]);
  return html`<${Dialog} title=${transfer.file.name} close=${close} wide>
    <${Button} class="enlarged" title=${t('actualSize')} aria-pressed=${zoomed} onClick=${() => setZoomed(!zoomed)}>
      <img src=${url} alt=${transfer.file.name} />
    <//>
    <${Button} onClick=${() => transfer.save()}>${t('saveFile')}<//>
  <//>`;
}

/** Fetches a small photo when it comes into view, and again when the connection is back. @param {Transfer} transfer @param {boolean} wanted */
function useFetchInView(transfer, wanted) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    const watcher = new IntersectionObserver((entries) => {
      if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
      watcher.disconnect();
      transfer.load();
    });
    if (wanted && ref.current) watcher.observe(ref.current);
    transfer.viewers++;
    return () => {
      watcher.disconnect();
      transfer.viewers--;
    };
  }, [transfer, wanted, transfer.file.id, wanted && status.value.state === 'online']);
  return ref;
}

/** @param {{message: Message, file: FileRef, locked: boolean}} props a locked file belongs to a request, and is not fetched */
export function Attachment({ message, file, locked }) {
  const transfer = transferOf(message, file);
  const { url, fraction, error } = transfer.state.value;
  const [unshowable, setUnshowable] = useState(false);
  const [play, setPlay] = useState(false);
  const kind = unshowable || locked ? 'file' : file.kind;
  const name = fileName(file);
  const ref = useFetchInView(transfer, kind === 'photo' && file.size <= MAX_UNASKED_BYTES);
  const goingUp = message.status === 'pending' && !message.edited && !message.error && status.value.state === 'online';
  const uploading = goingUp ? (uploads.value[file.id] ?? 0) : undefined;
  const moving = uploading ?? fraction;
  const onError = () => setUnshowable(true);

  function open() {
    setPlay(true);
    transfer.load();
  }
  const player = { src: url, controls: true, autoplay: play, playsinline: true, 'aria-label': name, onError };
  const opener = html`<${Button} class="opener" aria-label=${t(kind === 'photo' ? 'show' : 'play', { name })} onClick=${open}>${icon(kind === 'photo' ? 'download' : 'play')}<//>`;
  const enlarge = () => openDialog(PhotoDialog, { transfer });
  const photo = html`<${Button} class="photo" onClick=${enlarge}><img src=${url} alt=${name} onError=${onError} /><//>`;
  const placeholder = html`<${Preview} file=${file} />${opener}`;
  const view = {
    photo: html`<${Frame} file=${file}>${url ? photo : placeholder}<//>`,
    video: html`<${Frame} file=${file}>${url ? html`<video ...${player} />` : placeholder}<//>`,
    audio: html`<div class="sound">${url ? html`<audio ...${player} />` : html`${opener}<span class="track"></span>`}</div>`,
  }[kind];

  return html`<div class="attachment" ref=${ref}>
    ${view}
    <div class="file-line">
      <${Button} class="file ${view ? 'brief' : ''}" disabled=${locked} onClick=${() => transfer.save()}>
        ${icon('download')}<span class="unseen">${t('download')}</span>
        <span class="file-label"><bdi>${name}</bdi><small>${locked ? t('acceptToOpen') : fileExtent(file)}</small></span>
      <//>
      ${moving !== undefined &&
      html`<${IconButton} name="close" label=${t('cancelTransfer', { name })} onClick=${() => (uploading === undefined ? transfer.drop() : draftOf(message.peer).takeBack(message, file))} />`}
    </div>
    ${moving !== undefined && html`<progress aria-label=${name} value=${moving}></progress>`}
    ${unshowable && html`<small class="error" role="status">${t('unshowable')}</small>`}
    ${error && html`<small class="error" role="status">${explain(error)}</small>`}
  </div>`;
}
