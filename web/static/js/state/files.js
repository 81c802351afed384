// Transfers, and the files that they have brought. They belong to no view, so they outlive a change of chat.

import { signal } from '../libraries.js';
import { client, coalesced, onRemoval } from './client.js';

/**
 * @import { FileRef, Message } from '../../sdk/index.js'
 * @import { Signal } from '../libraries.js'
 *
 * @typedef {{fraction?: number, url?: string, error?: any}} FileState It has a fraction while it is being fetched.
 */

// This is for decrypted files in memory. The SDK keeps the encrypted ones on the device.
const MAX_BYTES_IN_MEMORY = 200 << 20;

// Some browsers play only what has a type. None of these can run as a page.
/** @type {Record<string, string>} */
const MEDIA_TYPES = { mp4: 'video/mp4', mov: 'video/quicktime', webm: 'video/webm', m4a: 'audio/mp4', mp3: 'audio/mpeg', ogg: 'audio/ogg', wav: 'audio/wav' };

/** How far each upload has come, by file id. @type {Signal<Record<string, number | undefined>>} */
export const uploads = signal({});

/** @type {Map<string, Transfer>} in the order of their first use */
const transfers = new Map();

/** @param {string} url @param {string} name */
export const saveAs = (url, name) => Object.assign(document.createElement('a'), { href: url, download: name }).click();

/** @param {string} text @param {string} name */
export function saveText(text, name) {
  const url = URL.createObjectURL(new Blob([text], { type: 'text/plain' }));
  saveAs(url, name);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/**
 * @param {Blob} content
 * @param {FileRef} file
 */
export function urlOf(content, { name }) {
  const extension = name.toLowerCase().replace(/^.*\./, '');
  const type = Object.hasOwn(MEDIA_TYPES, extension) ? MEDIA_TYPES[extension] : content.type;
  return URL.createObjectURL(content.slice(0, content.size, type));
}

export class Transfer {
  /** @type {Signal<FileState>} */
  state = signal({});
  /** How many views show it. */
  viewers = 0;
  #saveWhenDone = false;
  #stop = new AbortController();

  /** @param {string} messageId @param {FileRef} file */
  constructor(messageId, file) {
    this.messageId = messageId;
    this.file = file;
  }

  /** Does nothing if the file is here or on its way. */
  async load() {
    if (this.state.peek().url || this.state.peek().fraction !== undefined) return;
    const { signal } = (this.#stop = new AbortController());
    this.state.value = { fraction: 0 };
    try {
      const blob = await client.download(this.file, { signal, onProgress: (fraction) => signal.aborted || this.#advance(fraction) });
      if (signal.aborted) return;
      const url = urlOf(blob, this.file);
      this.state.value = { url };
      if (this.#saveWhenDone) saveAs(url, this.file.name);
      makeRoom();
    } catch (error) {
      if (!signal.aborted) this.state.value = { error };
    }
    if (!signal.aborted) this.#saveWhenDone = false;
  }

  /** @param {number} fraction */
  #advance(fraction) {
    if (fraction - (this.state.peek().fraction ?? 0) >= 0.01) this.state.value = { fraction };
  }

  save() {
    const { url } = this.state.peek();
    if (url) return saveAs(url, this.file.name);
    this.#saveWhenDone = true;
    this.load();
  }

  /** Cancels it, or frees what it has brought. */
  drop() {
    this.#stop.abort();
    this.#saveWhenDone = false;
    URL.revokeObjectURL(this.state.peek().url ?? '');
    this.state.value = {};
  }
}

function makeRoom() {
  const kept = [...transfers.values()].filter(({ state, viewers }) => state.peek().url && viewers === 0);
  let bytes = kept.reduce((sum, { file }) => sum + file.size, 0);
  for (const transfer of kept.slice(0, -1)) {
    if (bytes <= MAX_BYTES_IN_MEMORY) return;
    bytes -= transfer.file.size;
    transfer.drop();
  }
}

/** @param {Message} message @param {FileRef} file */
export function transferOf(message, file) {
  // The id of one's own file changes when it is encrypted, and its content does not.
  const key = `${message.id}/${message.outgoing ? `${message.files.indexOf(file)}/${file.name}/${file.size}` : file.id}`;
  const transfer = transfers.get(key) ?? new Transfer(message.id, file);
  transfers.set(key, Object.assign(transfer, { file }));
  return transfer;
}

/** A message that was deleted or has expired leaves no file in memory. */
async function dropGone() {
  for (const [key, transfer] of transfers) {
    if (await client.message(transfer.messageId)) continue;
    transfer.drop();
    transfers.delete(key);
  }
}

/** @param {Event} event */
function pauseOthers({ target }) {
  const players = /** @type {NodeListOf<HTMLMediaElement>} */ (document.querySelectorAll('audio, video'));
  for (const player of players) if (player !== target) player.pause();
}

export function watchFiles() {
  addEventListener('play', pauseOthers, { capture: true });
  client.addEventListener('progress', (event) => {
    const { id, fraction } = /** @type {CustomEvent} */ (event).detail;
    uploads.value = { ...uploads.value, [id]: fraction };
  });
  onRemoval(coalesced(dropGone));
}
