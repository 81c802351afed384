// A connection to a server: its ops, its clock and its HTTP routes.

import { ShineError, codeOf } from '../errors.js';
import { sameLogin, serverUrl } from '../protocol/address.js';
import { fromBase64, toBase64 } from '../protocol/bytes.js';
import { backoffMs, retryAfterMs, sleep } from '../retry.js';
import { SILENCE_MS, Socket } from './socket.js';

/**
 * @import { PreviousKey } from '../protocol/chain.js'
 *
 * @typedef {{login?: string, sessionId?: string}} Greet
 *
 * @typedef {object} ServerInfo
 * @property {string} url
 * @property {string} httpUrl
 * @property {string} vapidPublicKey
 * @property {number} maxFileSize
 * @property {string[]} features
 * @property {boolean} [plain] whether it is a SHiNE server with none of our additions
 * @property {string} addressHost empty if the server has none
 * @property {'open' | 'closed'} [registration]
 * @property {number} [pingIntervalMs]
 * @property {string} [directory] the server that holds its users' records, or "solana"; empty if it holds them itself
 * @property {string} [solanaPayer] the wallet with which it writes its users' records on Solana, if it does
 * @property {string} [identity] that of its store, whatever its address
 * @property {string} [generation] new with each import
 * @property {string[]} [formerUrls]
 * @property {number} [retentionMs]
 *
 * @typedef {{login: string, clientKey: string, accessServers: string[], version: number, deleted: boolean, previousKeys: PreviousKey[], source: string}} User
 * A user's record. Its source is the server that gave it.
 */

// API Gateway closes a socket on a frame over 32 KB, and browsers do not split frames that small.
export const MAX_SOCKET_PAYLOAD = 30_000;
const HTTP_TIMEOUT_MS = 120_000;
const MAX_PREVIOUS_KEYS = 16;
const PING_MS = 30_000;
// A challenge lasts for a minute.
const GREETING_MS = 20_000;
const MAX_TRIES = 6;
const MAX_WAIT_MS = 30_000;

/** @param {string} key */
const padded = (key) => toBase64(fromBase64(key.replace(/^ed25519\//, '')));

/** It is not logged in until login.js makes it so. */
export class Server {
  /** How far the server's clock is ahead of this device's. */
  clockOffsetMs = -Infinity;
  /** Whether the login has said that ListUndelivered has nothing. It is undefined until that is known. @type {boolean | undefined} */
  allDelivered;
  /** What was asked along with the info, and the answers. Each is used once. @type {Greet & {user?: any, nonce?: string, sentMs: number}} */
  #greeting = { sentMs: 0 };

  /** @param {Socket} socket */
  constructor(socket) {
    this.socket = socket;
    this.url = socket.url;
    /** @type {ServerInfo} */
    this.info = { url: this.url, httpUrl: '', vapidPublicKey: '', maxFileSize: Infinity, features: [], addressHost: '' };
  }

  /**
   * @param {string} url
   * @param {number} [silenceMs]
   * @param {Greet} [greet] for a login, which then takes fewer requests
   */
  static async dial(url, silenceMs = SILENCE_MS, greet = {}) {
    const server = new Server(await Socket.open(url, silenceMs));
    try {
      const sentMs = Date.now();
      const { ts, user, nonce, ...info } = await server
        .request('GetServerInfo', greet)
        .catch((error) => (codeOf(error) === 'PLAIN_SERVER' ? {} : Promise.reject(error)));
      server.#greeting = { ...greet, user, nonce, sentMs };
      if (ts) server.#learnTime(sentMs, ts);
      else await server.ping();
      const httpUrl = (info.httpUrl || url.replace(/^ws/, 'http').replace(/\/ws$/, '')).replace(/\/$/, '');
      server.info = { ...server.info, ...info, url: serverUrl(info.url || url), httpUrl, plain: !info.httpUrl };
      return server;
    } catch (error) {
      server.close();
      throw error;
    }
  }

  /** Dials for one piece of work. @template T @param {string} url @param {(server: Server) => Promise<T>} work */
  static async visit(url, work) {
    const server = await Server.dial(url);
    try {
      return await work(server);
    } finally {
      server.close();
    }
  }

  close() {
    this.socket.close();
  }

  get pingIntervalMs() {
    return Math.max(this.info.pingIntervalMs || PING_MS, 1000);
  }

  /** Whether each request costs its operator money, as on AWS, which is why it asks for few pings. */
  get billsRequests() {
    return this.pingIntervalMs > PING_MS;
  }

  /** Where to look for its users' records next. */
  get recordServer() {
    const { directory = '' } = this.info;
    return directory.includes('://') ? serverUrl(directory) : this.url;
  }

  async ping() {
    const sentMs = Date.now();
    const { ts } = await this.request('Ping');
    this.#learnTime(sentMs, ts);
  }

  /**
   * The server read its clock between the request and the reply. The offset changes only if it contradicts that, since a
   * reply can be minutes late. It errs early, so that no block is refused as being from the future.
   * @param {number} sentMs
   * @param {number} ts
   */
  #learnTime(sentMs, ts) {
    const least = ts - Date.now();
    if (this.clockOffsetMs < least || this.clockOffsetMs > ts - sentMs) this.clockOffsetMs = least;
  }

  /**
   * Returns an answer that came with the info, unless it has been used or is old.
   * @param {'user' | 'nonce'} name
   */
  #takeAnswer(name) {
    const answer = this.#greeting[name];
    delete this.#greeting[name];
    return Math.abs(Date.now() - this.#greeting.sentMs) < GREETING_MS ? answer : undefined;
  }

  /**
   * @param {string} sessionId
   * @returns {Promise<string>} the nonce that the session's login must sign
   */
  async sessionChallenge(sessionId) {
    const nonce = this.#takeAnswer('nonce');
    if (nonce && sessionId === this.#greeting.sessionId) return nonce;
    return (await this.request('SessionChallenge', { sessionId })).nonce;
  }

  now() {
    return Date.now() + this.clockOffsetMs;
  }

  /** Waits out a busy server a few times, so the op must be safe to repeat. @param {string} op @param {object} [payload] @returns {Promise<any>} */
  async request(op, payload = {}) {
    for (let tries = 1; ; tries++) {
      try {
        return await this.requestOnce(op, payload);
      } catch (error) {
        if (codeOf(error) === 'UNKNOWN_OP') throw new ShineError('PLAIN_SERVER', { details: { server: this.url } });
        const waitMs = retryAfterMs(error) || backoffMs(tries - 1);
        if (!['SERVER_BUSY', 'RATE_LIMITED'].includes(codeOf(error) ?? '') || tries === MAX_TRIES || waitMs > MAX_WAIT_MS) throw error;
        await sleep(waitMs);
      }
    }
  }

  /** @param {string} op @param {object} payload @returns {Promise<any>} the reply's payload */
  async requestOnce(op, payload) {
    if (JSON.stringify(payload).length <= MAX_SOCKET_PAYLOAD) return this.socket.request(op, payload);
    return (await this.post('/rpc', { op, requestId: crypto.randomUUID(), payload })).payload;
  }

  /** @param {string} path @param {object} [json] @returns {Promise<any>} the JSON answer */
  async post(path, json) {
    try {
      const signal = AbortSignal.timeout(HTTP_TIMEOUT_MS);
      const response = await fetch(this.info.httpUrl + path, { method: 'POST', body: json && JSON.stringify(json), signal });
      if (!response.ok) throw await refusalOf(response);
      return await response.json();
    } catch (error) {
      throw error instanceof ShineError ? error : new ShineError('OFFLINE', { details: { server: this.url }, cause: error });
    }
  }

  /** Where to send a file. @param {{hash: string, size: number}} file @param {string} blobB64 a block that lists it, as its warrant */
  uploadTarget({ hash, size }, blobB64) {
    // A plain server has neither warrants nor this route.
    if (this.info.plain) return Promise.resolve({ method: 'POST', url: `/upload?hash=${hash}&size=${size}` });
    return this.post(`/upload-url?hash=${hash}&size=${size}`, { blobB64 });
  }

  /** @param {string} login @param {boolean} [afresh] past the server's cache, if it can do that @returns {Promise<User | undefined>} */
  async user(login, afresh = false) {
    const greeted = login === this.#greeting.login ? this.#takeAnswer('user') : undefined;
    const user = (!afresh && greeted) || await this.request(afresh && !this.info.plain ? 'RefreshUser' : 'GetUser', { login });
    if (!user.exists || !sameLogin(user.login, login)) return undefined;
    /** @type {PreviousKey[]} */
    const previousKeys = (user.previousKeys ?? []).slice(0, MAX_PREVIOUS_KEYS);
    return {
      source: this.url,
      login: user.login,
      clientKey: padded(user.clientKey),
      accessServers: (user.accessServers ?? []).map(serverUrl),
      version: user.version ?? 0,
      deleted: user.deleted ?? false,
      previousKeys: previousKeys.map((previous) => ({ ...previous, clientKey: padded(previous.clientKey) })),
    };
  }
}

/** Proxies and buckets refuse in their own words, not in the protocol's JSON. @param {Response} response */
export async function refusalOf(response) {
  const { status } = response;
  const body = (await response.json().catch(() => null)) ?? {};
  const retryAfterMs = body.payload?.retryAfterMs ?? body.retryAfterMs ?? Number(response.headers.get('Retry-After')) * 1000;
  const details = { ...body.payload, ...(retryAfterMs > 0 && { retryAfterMs }) };
  return new ShineError(/^[A-Z_]+$/.test(body.error) ? body.error : `HTTP_${status}`, { status, message: body.message, details });
}

/** What a server says of itself. @param {string} server a URL or a host */
export const serverInfo = (server) => Server.visit(serverUrl(server), async ({ info }) => info);
