// Waiting, and background work that tries again.

import { ShineError } from './errors.js';

const MAX_RETRY_AFTER_MS = 24 * 3600_000;

/** @param {number} ms @returns {Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Waits for a promise, but no longer than this. @param {number} ms @param {Promise<unknown>} promise @returns {Promise<unknown>} */
export const atMost = (ms, promise) =>
  new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });

/** A wait that doubles from half a second, with jitter. @param {number} failures so far */
export const backoffMs = (failures, maxMs = 15_000) => Math.min(500 * 2 ** failures, maxMs) * (0.5 + Math.random() / 2);

/** How long the server asked us to wait, or 0. @param {unknown} error */
export const retryAfterMs = (error) =>
  error instanceof ShineError ? Math.min(Number(error.details.retryAfterMs) || 0, MAX_RETRY_AFTER_MS) : 0;

/** Runs one pass of some work at a time. A pass that throws is run again after a wait. */
export class Task {
  #pass;
  #signal;
  #wanted = false;
  #failures = 0;
  #notBeforeMs = 0;
  /** @type {Promise<void> | undefined} */
  #running;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #stop = () => clearTimeout(this.#timer);

  /** @param {() => Promise<unknown>} pass @param {AbortSignal} signal ends the retries */
  constructor(pass, signal) {
    this.#pass = pass;
    this.#signal = signal;
  }

  /** Asks for a pass; if one is running, another follows it. A wait that the server asked for is not cut short. */
  wake() {
    this.#wanted = true;
    if (performance.now() >= this.#notBeforeMs) this.#start();
  }

  /** Resolves when no pass is running. */
  async idle() {
    await this.#running;
  }

  #start() {
    this.#running ??= Promise.resolve().then(() => this.#run());
  }

  async #run() {
    clearTimeout(this.#timer);
    this.#signal.removeEventListener('abort', this.#stop);
    let waitMs = 0;
    while (this.#wanted && !this.#signal.aborted) {
      this.#wanted = false;
      try {
        await this.#pass();
        this.#failures = waitMs = 0;
      } catch (error) {
        const askedMs = retryAfterMs(error);
        this.#notBeforeMs = performance.now() + askedMs;
        waitMs = askedMs || backoffMs(this.#failures++);
        if (askedMs) break;
      }
    }
    this.#running = undefined;
    if (waitMs === 0 || this.#signal.aborted) return;
    this.#wanted = true;
    this.#timer = setTimeout(() => this.#start(), waitMs);
    this.#signal.addEventListener('abort', this.#stop);
  }
}
