// The field where a message is written, with its files, its reply or its edit.

import { html, useEffect, useLayoutEffect, useRef, useState } from '../libraries.js';
import { client, useStored } from '../state/client.js';
import { draftOf, submitDraft } from '../state/drafts.js';
import { urlOf } from '../state/files.js';
import { attempt, notice } from '../state/notices.js';
import { canRecord, recording, startRecording, stopRecording } from '../state/recorder.js';
import { fileExtent, fileName, formatLength, summary, t } from '../text.js';
import { Button, FilePicker, IconButton } from './controls.js';
import { focusField, hasKeyboard } from './focus.js';
import { icon } from './icons.js';

/** The message that is being answered or edited. @param {{peer: string, id: string, editing: boolean, cancel: () => void}} props */
function Subject({ peer, id, editing, cancel }) {
  const message = useStored(peer, () => client.message(id), id);
  return html`<div class="subject">
    ${icon(editing ? 'edit' : 'reply')}
    <p class="quote"><strong>${editing ? t('editing') : t('replyingTo', { login: message?.from })}</strong><span dir="auto">${message && summary(message)}</span></p>
    <${IconButton} name="close" label=${t(editing ? 'cancelEdit' : 'cancelReply')} onClick=${cancel} />
  </div>`;
}

/**
 * A file that is attached and not yet sent. A sound can be heard here first.
 * @param {{peer: string, file: import('../../sdk/index.js').FileRef}} props
 */
function DraftFile({ peer, file }) {
  const name = fileName(file);
  const [sound, setSound] = useState('');
  useEffect(() => () => URL.revokeObjectURL(sound), [sound]);
  const original = draftOf(peer).originals.get(file.id);
  const offerOriginal = () => original && draftOf(peer).ask({ file: original, replaces: file.id });
  const listen = async () => setSound(urlOf(await client.download(file), file));
  return html`<li class="chip">
    <bdi>${name}</bdi><small>${fileExtent(file)}</small>
    ${original && html`<${Button} class="link" onClick=${offerOriginal}>${t('original')}<//>`}
    ${sound && html`<audio src=${sound} controls autoplay aria-label=${name} />`}
    ${file.kind === 'audio' && !sound && html`<${IconButton} name="play" label=${t('play', { name })} onClick=${listen} />`}
    <${IconButton} name="close" label=${t('removeFile', { name })} onClick=${() => draftOf(peer).detach(file.id)} />
  </li>`;
}

/** @param {{peer: string, question: import('../state/drafts.js').Question}} props */
function PhotoQuestion({ peer, question }) {
  const { file, replaces } = question;
  return html`<div class="banner" role="alert">
    ${t(replaces ? 'originalText' : 'BAD_PHOTO', { name: file.name })}
    <${Button} onClick=${() => draftOf(peer).answer(question, true)}>${t('attachOriginal')}<//>
    <${Button} onClick=${() => draftOf(peer).answer(question, false)}>${t('cancel')}<//>
  </div>`;
}

/** @param {{peer: string, seconds: number}} props */
const Recorder = ({ peer, seconds }) =>
  html`<div class="entry">
    <${IconButton} name="delete" label=${t('discardRecording')} onClick=${() => stopRecording(false)} />
    <p class="recording" role="timer">${t('recording')} ${formatLength(seconds * 1000)}</p>
    <${IconButton} name="stop" label=${t('stopRecording')} onClick=${() => stopRecording(true)} />
    <${IconButton} name="send" label=${t('send')} ref=${focusOnce} onClick=${() => stopRecording(true).then(() => submitDraft(peer))} />
  </div>`;

/** @param {HTMLElement | null} element */
function focusOnce(element) {
  element?.focus();
}

/** @param {{peer: string}} props */
export function Composer({ peer }) {
  const state = draftOf(peer);
  const { files, replyTo, editing } = state.draft.value;
  const { text } = state;
  const subject = editing?.id ?? replyTo;
  const taping = recording.value?.peer === peer ? recording.value : undefined;
  const field = useRef(/** @type {HTMLTextAreaElement | null} */ (null));

  useEffect(() => {
    attempt(() => state.refresh());
    // A recording that is left stays as a draft.
    return () => void attempt(() => stopRecording(true));
  }, []);
  useLayoutEffect(() => {
    if (hasKeyboard()) focusField();
  }, [Boolean(taping)]);
  useLayoutEffect(() => {
    if (!field.current || CSS.supports('field-sizing', 'content')) return;
    field.current.style.height = 'auto';
    field.current.style.height = `${field.current.scrollHeight}px`;
  }, [text]);

  function cancel() {
    if (editing) state.edit(undefined);
    else state.replyTo(undefined);
  }
  function submit() {
    notice.value = undefined;
    submitDraft(peer);
    field.current?.focus();
  }
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const sends = event.key === 'Enter' && !event.shiftKey && hasKeyboard();
    const action = sends ? submit : { Escape: subject && cancel, ArrowUp: !state.text && !subject && (() => state.editLast()) }[event.key];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat) action();
  }
  /** @param {ClipboardEvent} event */
  function onPaste(event) {
    const { files: pasted = [], types = [] } = event.clipboardData ?? {};
    // Spreadsheets and word processors add a picture of the text that was copied.
    const isText = types.includes('text/html') && event.clipboardData?.getData('text/plain').trim();
    if (pasted.length === 0 || isText) return;
    event.preventDefault();
    state.attach([...pasted]);
  }
  const offersVoice = !text && files.length === 0 && !editing && canRecord();

  return html`<div class="composer">
    ${subject && html`<${Subject} peer=${peer} id=${subject} editing=${Boolean(editing)} cancel=${cancel} />`}
    ${state.questions.value.slice(0, 1).map((question) => html`<${PhotoQuestion} peer=${peer} question=${question} />`)}
    <ul class="tray" hidden=${files.length === 0}>
      ${files.map((file) => html`<${DraftFile} key=${file.id} peer=${peer} file=${file} />`)}
      ${editing && html`<li class="aside">${t('filesWait')}</li>`}
    </ul>
    ${taping
      ? html`<${Recorder} ...${taping} />`
      : html`<div class="entry">
          ${!editing && html`<${FilePicker} name="attach" label=${t('attach')} multiple onFiles=${(/** @type {File[]} */ chosen) => state.attach(chosen)} />`}
          <textarea ref=${field} rows="1" dir="auto" aria-label=${t('message')} placeholder=${t('message')} value=${text}
            onInput=${(/** @type {any} */ event) => state.type(event.target.value)} onKeyDown=${onKeyDown} onPaste=${onPaste}></textarea>
          <${IconButton} name=${offersVoice ? 'microphone' : 'send'} label=${t(offersVoice ? 'record' : editing ? 'save' : 'send')} onClick=${offersVoice ? () => startRecording(peer) : submit} />
        </div>`}
  </div>`;
}
