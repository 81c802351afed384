// A file of a message: a photo, a player, or a line to save it from.

import { html, useEffect, useRef, useState } from '../libraries.js';
import { status } from '../state/client.js';
import { draftOf } from '../state/drafts.js';
import { transferOf, uploads } from '../state/files.js';
import { explain, fileName, formatSize, t } from '../text.js';
import { Button, IconButton } from './controls.js';
import { Dialog, openDialog } from './dialogs.js';
import { icon } from './icons.js';

/**
 * @import { FileRef, Message } from '../../sdk/index.js'
 * @import { Transfer } from '../state/files.js'
 */

const MAX_PREVIEW_BYTES = 10 << 20;

/** @param {{transfer: Transfer, close: () => void}} props */
function PhotoDialog({ transfer, close }) {
  const { url } = transfer.state.value;
  const [zoomed, setZoomed] = useState(false);
  // The message has been deleted.
  useEffect(() => void (url || close()), [url]);
  return html`<${Dialog} title=${transfer.file.name} close=${close} wide>
    <${Button} class="enlarged" title=${t('actualSize')} aria-pressed=${zoomed} onClick=${() => setZoomed(!zoomed)}>
      <img src=${url} alt=${transfer.file.name} />
    <//>
    <${Button} onClick=${() => transfer.save()}>${t('saveFile')}<//>
  <//>`;
}

/** Fetches a small photo when it comes into view, and again when the connection is back. @param {Transfer} transfer @param {boolean} wanted */
function usePreview(transfer, wanted) {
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
  const { name } = file;
  const ref = usePreview(transfer, kind === 'photo' && file.size <= MAX_PREVIEW_BYTES);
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
  const view = {
    photo: html`<div class="frame">${url ? html`<${Button} class="photo" onClick=${enlarge}><img src=${url} alt=${name} onError=${onError} /><//>` : opener}</div>`,
    video: html`<div class="frame">${url ? html`<video ...${player} />` : opener}</div>`,
    audio: html`<div class="sound">${url ? html`<audio ...${player} />` : html`${opener}<span class="track"></span>`}</div>`,
  }[kind];

  return html`<div class="attachment" ref=${ref}>
    ${view}
    <div class="file-line">
      <${Button} class="file ${view ? 'brief' : ''}" disabled=${locked} onClick=${() => transfer.save()}>
        ${icon('download')}<span class="unseen">${t('download')}</span>
        <span class="file-label"><bdi>${fileName(file)}</bdi><small>${locked ? t('acceptToOpen') : formatSize(file.size)}</small></span>
      <//>
      ${moving !== undefined &&
      html`<${IconButton} name="close" label=${t('cancelTransfer', { name })} onClick=${() => (uploading === undefined ? transfer.drop() : draftOf(message.peer).takeBack(message, file))} />`}
    </div>
    ${moving !== undefined && html`<progress aria-label=${name} value=${moving}></progress>`}
    ${unshowable && html`<small class="error" role="status">${t('unshowable')}</small>`}
    ${error && html`<small class="error" role="status">${explain(error)}</small>`}
  </div>`;
}
