// One WebSocket connection: requests with their replies, and events.

import { ShineError } from '../errors.js';
import { platform } from './platform.js';

export const SILENCE_MS = 20_000;
// A request's reply is lost once the server has answered a request that was made this much later.
const OVERTAKEN_MS = 60_000;
const OPENING = 'opening';
// The requestId of every request that waits for no reply.
const TOLD = 'told';

export class Socket {
  /** @type {(op: string, payload: any) => void} */
  onEvent = () => {};
  /** Called when a request that `tell` sent may have failed. */
  onDoubt = () => {};
  /** Whether it was closed because nothing moved for too long. */
  timedOut = false;
  /** Whether any request has failed with no telling if it was carried out. */
  lostReplies = false;
  #webSocket;
  #silenceMs;
  /** @type {Map<string, {sentMs: number, resolve: (reply?: any) => void, reject: (error: Error) => void}>} oldest first */
  #waiting = new Map();
  #ended = new AbortController();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {string} url @param {number} silenceMs */
  constructor(url, silenceMs) {
    this.url = url;
    this.#silenceMs = silenceMs;
    this.#webSocket = platform.openSocket(url);
    this.#webSocket.onopen = () => this.#take(OPENING)?.resolve();
    this.#webSocket.onmessage = ({ data }) => this.#receive(data);
    this.#webSocket.onclose = this.#webSocket.onerror = () => this.close();
    /** @type {Promise<unknown>} */
    this.closed = new Promise((resolve) => this.#ended.signal.addEventListener('abort', resolve));
  }

  /** @param {string} url @param {number} silenceMs how long nothing may move while a reply is due */
  static async open(url, silenceMs) {
    const socket = new Socket(url, silenceMs);
    await socket.#expect(OPENING);
    return socket;
  }

  get ended() {
    return this.#ended.signal;
  }

  get isOpen() {
    return !this.ended.aborted;
  }

  /** @param {string} op @param {object} payload @returns {Promise<any>} the reply's payload */
  async request(op, payload) {
    if (this.#ended.signal.aborted) throw this.#offline();
    const requestId = crypto.randomUUID();
    this.#webSocket.send(JSON.stringify({ op, requestId, payload }));
    const reply = await this.#expect(requestId);
    if (!reply.ok) throw new ShineError(reply.error, { status: reply.status, message: reply.message, details: reply.payload });
    return reply.payload;
  }

  /**
   * Sends a request that the server answers only to refuse it, and waits for nothing.
   * @param {string} op
   * @param {object} payload
   */
  tell(op, payload) {
    if (this.#ended.signal.aborted) throw this.#offline();
    this.#webSocket.send(JSON.stringify({ op, requestId: TOLD, payload }));
  }

  /** Fails every open request at once: on a dead network the browser's own close event can take minutes. */
  close() {
    if (this.#ended.signal.aborted) return;
    this.#ended.abort();
    this.#webSocket.close();
    this.#fail(this.#offline());
  }

  #offline() {
    return new ShineError('OFFLINE', { details: { server: this.url } });
  }

  /** @param {string} id @returns {Promise<any>} */
  #expect(id) {
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, { sentMs: performance.now(), resolve, reject });
      if (this.#waiting.size === 1) this.#watch();
    });
  }

  /** @param {string} id */
  #take(id) {
    const request = this.#waiting.get(id);
    this.#waiting.delete(id);
    this.#watch();
    return request;
  }

  /** @param {Error} error */
  #fail(error, sentBeforeMs = Infinity) {
    for (const [id, { sentMs }] of this.#waiting) {
      if (sentMs >= sentBeforeMs) break;
      this.lostReplies = true;
      this.#take(id)?.reject(error);
    }
  }

  /** A reply may wait behind minutes of other frames, so only a link on which nothing moves counts as dead. */
  #watch() {
    clearTimeout(this.#timer);
    if (this.#waiting.size === 0) return;
    const unsent = this.#webSocket.bufferedAmount;
    this.#timer = setTimeout(() => {
      // A browser counts a request as unsent for a moment even on a dead link, so only a backlog that has shrunk is movement.
      const left = this.#webSocket.bufferedAmount;
      if (left > 0 && left < unsent) return this.#watch();
      this.timedOut = true;
      this.close();
    }, this.#silenceMs);
  }

  /** @param {string} data */
  #receive(data) {
    if (this.#ended.signal.aborted) return;
    this.#watch();
    let frame;
    try {
      frame = JSON.parse(data);
    } catch {
      return this.close();
    }
    if (frame?.event) return this.onEvent(frame.op, frame.payload ?? {});
    if (frame?.op === undefined || (frame.requestId === TOLD && !frame.ok)) this.onDoubt();
    // API Gateway reports a throttled or failed request without saying which it was. Each may or may not have been carried out.
    if (frame?.op === undefined) return this.#fail(new ShineError('SERVER_BUSY', { status: 503 }));
    const request = this.#take(frame.requestId);
    if (!request) return;
    request.resolve(frame);
    if (this.#waiting.size > 0) this.#fail(new ShineError('SERVER_BUSY', { status: 503 }), request.sentMs - OVERTAKEN_MS);
  }
}
