// What is being written in each chat. The field follows the keyboard at once, and the store follows the field, in order.

import { signal } from '../libraries.js';
import { client, onChange } from './client.js';
import { attempt, report } from './notices.js';
import { goTo } from './route.js';

/**
 * @import { Attachable, Draft, FileRef, Message } from '../../sdk/index.js'
 * @import { Signal } from '../libraries.js'
 *
 * @typedef {{peer: string, text: string, replyTo?: string, token: string}} Sending
 * @typedef {{file: File, replaces?: string}} Question Whether to attach a photo with its place and time in it.
 */

const SENDING_SLOT = 'shinedm.sending.';
const RELEASED_DRAFT_SLOT = 'shinedm.draft.';
// Another tab's text does not replace what was typed here this lately.
const TYPING_MS = 2000;
// A second press this soon after saving an edit was meant for the edit, and not for the draft that is back in the field.
const REPEAT_MS = 1500;

/** @type {Map<string, DraftState>} */
const drafts = new Map();
let storingFiles = 0;

/** Drops the blank lines around a text, and keeps the indent of its first line. @param {string} text */
const trimmed = (text) => text.trimEnd().replace(/^\s*\n/, '');

class DraftState {
  /** @type {Signal<Draft>} */
  draft = signal({ text: '', files: [] });
  /** @type {Signal<Question[]>} */
  questions = signal([]);
  /** The photos as they were chosen, by the id of the cleaned file in the draft. @type {Map<string, File>} */
  originals = new Map();
  #peer;
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #writes = 0;
  #saveIsQueued = false;
  #saveFailed = false;
  #typedMs = -Infinity;
  #editSavedMs = -Infinity;

  /** @param {string} peer */
  constructor(peer) {
    this.#peer = peer;
  }

  /** What the field shows. */
  get text() {
    return this.draft.value.editing?.text ?? this.draft.value.text;
  }

  async refresh() {
    const queue = this.#queue;
    const stored = await client.draft(this.#peer);
    if (this.#writes > 0 || queue !== this.#queue) return;
    const own = this.draft.value;
    const typing = performance.now() - this.#typedMs < TYPING_MS && own.editing?.id === stored.editing?.id;
    this.draft.value = typing || this.#saveFailed ? { ...own, files: stored.files } : stored;
  }

  /** @param {string} text */
  type(text) {
    const { editing } = this.draft.value;
    this.#typedMs = performance.now();
    this.#editSavedMs = -Infinity;
    this.#change(editing ? { editing: { ...editing, text } } : { text });
  }

  /** @param {string | undefined} id */
  replyTo(id) {
    this.#change({ replyTo: id, editing: undefined });
  }

  /** @param {Message | undefined} message */
  edit(message) {
    this.#change({ editing: message && { id: message.id, text: message.text } });
  }

  editLast() {
    this.#enqueue(async () => {
      const last = await client.lastOwnMessage(this.#peer);
      if (last && !last.problem && !this.text) this.edit(last);
    });
  }

  /**
   * @param {Attachable[]} files
   * @param {{originals?: boolean}} [options] originals leaves a photo's place, time and device in it
   */
  async attach(files, options = {}) {
    storingFiles++;
    await this.#enqueue(async () => {
      const problems = [];
      for (const file of files) problems.push(await this.#attachOne(file, options));
      // The first of these speaks for all the files after it.
      const firstExcess = problems.find((problem) => problem?.code === 'TOO_MANY_FILES');
      report(...problems.filter((problem) => problem && (problem.code !== 'TOO_MANY_FILES' || problem === firstExcess)));
    });
    storingFiles--;
  }

  /**
   * Gives the problem that kept the file out, unless it is one to ask the user about.
   * @param {Attachable} given
   * @param {{originals?: boolean}} options
   */
  async #attachOne(given, options) {
    const [problem] = await client.attach(this.#peer, [given], options);
    const file = 'file' in given ? given.file : given;
    if (problem?.code === 'BAD_PHOTO') return this.ask({ file });
    if (problem) return problem;
    const added = (await client.draft(this.#peer)).files.at(-1);
    // Cleaning changes a photo's size, unless there was nothing to remove.
    if (added && added.size !== file.size) this.originals.set(added.id, file);
    return undefined;
  }

  /** @param {Question} question */
  ask(question) {
    this.questions.value = [...this.questions.value.filter(({ file }) => file !== question.file), question];
    return undefined;
  }

  /**
   * @param {Question} question
   * @param {boolean} wantsOriginal
   */
  answer(question, wantsOriginal) {
    this.questions.value = this.questions.value.filter((other) => other !== question);
    if (!wantsOriginal) return;
    if (question.replaces) this.detach(question.replaces);
    this.attach([question.file], { originals: true });
  }

  /** @param {string} id */
  detach(id) {
    this.originals.delete(id);
    this.#enqueue(() => client.detach(this.#peer, id));
  }

  /**
   * Stops an unsent message or edit, and puts what was written back into the field.
   * @param {Message} message
   * @param {FileRef} [unwanted] a file of it that does not come back
   */
  takeBack(message, unwanted) {
    return this.#enqueue(async () => {
      try {
        await client.takeBack(message.id);
      } catch (error) {
        if (/** @type {{code?: string}} */ (error).code !== 'ALREADY_SENT') throw error;
        return this.#takeBackEdit(message);
      }
      // The field may be ahead of the store.
      const { text, replyTo } = this.draft.value;
      this.#change({ text: [message.text, text].filter(Boolean).join('\n'), replyTo: replyTo ?? message.replyTo });
      const { files } = await client.draft(this.#peer);
      if (unwanted) await client.detach(this.#peer, files[message.files.indexOf(unwanted)].id);
    });
  }

  /** @param {Message} message */
  async #takeBackEdit(message) {
    await client.discard(message.id);
    const stored = await client.message(message.id);
    if (stored && stored.text !== message.text) this.edit(message);
  }

  submit() {
    const { text, replyTo, editing } = this.draft.value;
    if (performance.now() - this.#editSavedMs < REPEAT_MS && !editing) return;
    if (editing) return this.#saveEdit(editing);
    this.draft.value = { text: '', files: [] };
    this.originals.clear();
    this.questions.value = this.questions.value.filter(({ replaces }) => !replaces);
    this.send({ peer: this.#peer, text: trimmed(text), replyTo, token: crypto.randomUUID() });
  }

  /** A transaction dies with its page, so the wish to send is first noted where a reload finds it. @param {Sending} sending */
  send(sending) {
    const { text, replyTo, token } = sending;
    attempt(() => sessionStorage.setItem(SENDING_SLOT + token, JSON.stringify({ ...sending, atMs: Date.now() })));
    this.#saveIsQueued = false;
    this.#enqueue(async () => {
      try {
        await client.sendDraft(this.#peer, { text, replyTo, token });
      } catch (error) {
        this.#change({ text: [text, this.draft.value.text].filter(Boolean).join('\n'), replyTo });
        throw error;
      } finally {
        sessionStorage.removeItem(SENDING_SLOT + token);
      }
    });
  }

  /** @param {{id: string, text: string}} editing */
  #saveEdit(editing) {
    if (this.draft.value.text || this.draft.value.files.length > 0) this.#editSavedMs = performance.now();
    this.#saveIsQueued = false;
    this.#enqueue(() =>
      client.edit(editing.id, trimmed(editing.text)).catch((error) => {
        this.#change({ editing });
        throw error;
      }),
    );
    this.#change({ editing: undefined });
  }

  /** @param {Partial<Draft>} changes */
  #change(changes) {
    this.draft.value = { ...this.draft.value, ...changes };
    if (this.#saveIsQueued) return;
    this.#saveIsQueued = true;
    this.#enqueue(async () => {
      this.#saveIsQueued = false;
      const { text, replyTo, editing } = this.draft.value;
      this.#saveFailed = true;
      await client.saveDraft(this.#peer, { text, replyTo, editing });
      this.#saveFailed = false;
    });
  }

  /** @param {() => Promise<unknown>} write */
  #enqueue(write) {
    this.#writes++;
    return (this.#queue = this.#queue.then(async () => {
      await attempt(write);
      if (--this.#writes === 0) attempt(() => this.refresh());
    }));
  }
}

/** @param {string} peer */
export function draftOf(peer) {
  const state = drafts.get(peer) ?? new DraftState(peer);
  drafts.set(peer, state);
  return state;
}

/** Sends what is in the field, and shows the end of the chat unless that was an edit. @param {string} peer */
export function submitDraft(peer) {
  const state = draftOf(peer);
  if (!state.draft.value.editing) goTo(peer);
  state.submit();
}

/** Takes up what the last page in this tab left, and follows the other tabs. */
export function resumeDrafts() {
  const left = Object.entries(sessionStorage);
  const sendings = left.filter(([slot]) => slot.startsWith(SENDING_SLOT)).map(([, json]) => JSON.parse(json));
  for (const sending of sendings.sort((a, b) => a.atMs - b.atMs)) draftOf(sending.peer).send(sending);
  for (const [slot, text] of left.filter(([slot]) => slot.startsWith(RELEASED_DRAFT_SLOT))) {
    draftOf(slot.slice(RELEASED_DRAFT_SLOT.length)).type(text);
    sessionStorage.removeItem(slot);
  }
  onChange(({ kinds, peers = [] }) => kinds.includes('draft') && peers.forEach((peer) => attempt(() => drafts.get(peer)?.refresh())));
  addEventListener('focus', () => drafts.forEach((state) => attempt(() => state.refresh())));
  addEventListener('beforeunload', (event) => storingFiles > 0 && event.preventDefault());
}
