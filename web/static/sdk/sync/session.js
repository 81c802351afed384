// Keeps this device logged in at one of the user's access servers: it dials, pings, and dials again when the connection ends.

import { createSession, logIn } from '../account/login.js';
import { checkRecord } from '../account/record.js';
import { ShineError, asShineError, causeOf, codeOf, isTemporary } from '../errors.js';
import { Server } from '../net/server.js';
import { SILENCE_MS } from '../net/socket.js';
import { distinctServers, sameServer } from '../protocol/address.js';
import { clientKeyOf } from '../protocol/keys.js';
import { backoffMs, retryAfterMs } from '../retry.js';
import { Inbox } from './inbox.js';

/**
 * @import { Contacts } from '../account/contacts.js'
 * @import { Device } from '../account/device.js'
 * @import { LoginOptions } from '../account/login.js'
 * @import { Cause } from '../errors.js'
 *
 * @typedef {{server: Server, id: string, inbox: Inbox}} Connection It is logged in as the session of that id.
 *
 * @typedef {object} Status
 * @property {'connecting' | 'online' | 'offline' | 'signedOut'} state a device that is signed out does not dial
 * @property {Cause} [error] why it is not online; while it is online, NOT_ACCESS_SERVER says that messages may not come
 * @property {boolean} catchingUp whether what was waiting is still arriving
 * @property {number} received how many blocks of that have been stored
 */

const RECORD_CHECK_MS = 60 * 60_000;
// A connection that lasted this long was a success, and the waits start over.
const STABLE_MS = 5000;
const MAX_SILENCE_MS = 4 * SILENCE_MS;
const CLOCK_TOLERANCE_MS = 1000;
// The server ends a session for these reasons without having been asked to revoke it.
const UNASKED = ['too_many_sessions', 'key_changed', 'user_deleted'];
const FINAL = ['REVOKED', 'SIGNED_OUT', 'KEY_REPLACED', 'ACCOUNT_DELETED', 'NO_ACCOUNT'];

export class Session {
  /** @type {Connection | undefined} */
  connection;
  /** @type {(() => void)[]} */
  onOnline = [];
  onDeliveryFailed = () => {};
  /** Set by a device that closes its own session, which is no news to it. */
  leaving = false;
  #device;
  #contacts;
  #options;
  /** @type {ShineError | undefined} */
  #error;
  /** @type {number | undefined} as measured since the client was opened */
  #clockOffsetMs;
  #silenceMs = SILENCE_MS;
  #started = false;
  #attempts = { begun: 0, failed: 0 };
  #wake = () => {};

  /** @param {Device} device @param {Contacts} contacts @param {LoginOptions & {renewSession?: boolean}} options */
  constructor(device, contacts, options) {
    this.#device = device;
    this.#contacts = contacts;
    this.#options = options;
    device.life.signal.addEventListener('abort', () => {
      this.connection?.server.close();
      this.#wake();
    });
  }

  /** @returns {Status} */
  get status() {
    const { connection } = this;
    if (!connection) {
      const state = !this.#error ? 'connecting' : FINAL.includes(this.#error.code) ? 'signedOut' : 'offline';
      return { state, error: this.#error && causeOf(this.#error), catchingUp: false, received: 0 };
    }
    const error = this.#serves(connection.server.url) ? undefined : { code: 'NOT_ACCESS_SERVER', details: { server: this.accessServers[0] } };
    return { state: 'online', error, catchingUp: !connection.inbox.caughtUp, received: connection.inbox.received };
  }

  /** Until then, now() relies on the last connection, and the device's clock may have been set since. */
  get knowsTime() {
    return this.#clockOffsetMs !== undefined;
  }

  /** The server's time, so that a wrong clock on this device does no harm. */
  now() {
    return this.connection?.server.now() ?? Date.now() + (this.#clockOffsetMs ?? this.#device.account.clockOffsetMs);
  }

  /** A user who lists none is served where they signed in. */
  get accessServers() {
    const { accessServers, server } = this.#device.account;
    return accessServers.length > 0 ? accessServers : [server];
  }

  /** Every server that could be asked about the user's record, best first. */
  get recordSources() {
    return distinctServers([this.#device.account.recordServer, ...this.#candidates()]);
  }

  /** The HTTP URLs of every server that answers and may have the user's files. */
  async fileSources() {
    const urls = distinctServers([...this.#device.account.dropped.map(({ server }) => server), ...this.#candidates()]);
    const answers = await Promise.allSettled(urls.map((url) => Server.visit(url, async ({ info }) => info.httpUrl)));
    return answers.flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
  }

  /** @param {string} url */
  #serves(url) {
    return this.accessServers.some((listed) => sameServer(listed, url));
  }

  /** Where to connect, best first. The server of the sign-in leads if it is an access server, and is otherwise a last resort. */
  #candidates() {
    const { server, recordServer } = this.#device.account;
    return distinctServers([...(this.#serves(server) ? [server] : []), ...this.accessServers, server, recordServer]);
  }

  start() {
    if (!this.#started) this.#run();
    this.#started = true;
  }

  /** Checks the connection now, or cuts short the wait for a new one. */
  nudge() {
    if (this.#error?.code !== 'REVOKED') this.#wake();
    if (this.connection) this.#check(this.connection.server, true);
  }

  /** The connection. If there is none, it tries once to make one, and throws why that failed. @returns {Promise<Connection>} */
  async online() {
    const { begun } = this.#attempts;
    this.start();
    return this.#device.until(() => {
      if (this.connection?.server.socket.isOpen) return this.connection;
      if (this.#attempts.failed > begun || this.#error?.code === 'REVOKED') throw this.#error;
      return void this.#wake();
    });
  }

  /** For after a change to the account. */
  reconnect() {
    this.connection?.server.close();
    return this.online();
  }

  async signInAgain() {
    const { server } = this.#error?.code === 'SIGNED_OUT' ? this.#error.details : {};
    if (server) await this.#device.update(({ sessions }) => delete sessions[server]);
    await this.online();
  }

  /** @param {string} op @param {object} payload @param {string} [feature] that the op belongs to */
  async request(op, payload, feature) {
    const { server } = await this.online();
    if (feature) server.require(feature);
    return server.request(op, payload);
  }

  /** Resolves when all that was waiting is stored and acknowledged, but for blocks whose signer's key is in doubt. */
  async catchUp() {
    const { server, inbox } = await this.online();
    // A connection that has died unnoticed still looks caught up.
    await server.ping();
    await inbox.settled();
  }

  /** Runs work logged in at one given server. @template T @param {string} url @param {(server: Server) => Promise<T>} work */
  async at(url, work) {
    const { server: present } = this.connection ?? {};
    if (present && sameServer(present.url, url)) return work(present);
    return Server.visit(url, async (server) => {
      await this.#authenticate(server, true);
      return work(server);
    });
  }

  /** Stores what is waiting at a server other than the one in use. @param {string} url */
  fetchFrom(url) {
    return Server.visit(url, async (server) => {
      const inbox = this.#listen(server);
      await inbox.open((await this.#authenticate(server, true)).checkpoint);
      await inbox.settled();
    });
  }

  async #run() {
    const { signal } = this.#device.life;
    for (let failures = 0; !signal.aborted; failures++) {
      const attempt = ++this.#attempts.begun;
      try {
        const connection = await this.#connect();
        const sinceMs = performance.now();
        await this.#hold(connection);
        if (performance.now() - sinceMs > STABLE_MS) failures = 0;
      } catch (error) {
        this.#error = asShineError(error);
        this.#attempts.failed = attempt;
      }
      if (signal.aborted || this.leaving) return;
      const final = this.status.state === 'signedOut';
      await new Promise((resolve) => {
        const timer = final ? undefined : setTimeout(resolve, retryAfterMs(this.#error) || backoffMs(failures));
        this.#wake = () => resolve(clearTimeout(timer));
        this.#device.emit('status');
      });
    }
  }

  /** Tries each server once. What a server says of the user's record can add to them. */
  async #connect() {
    await this.#device.reload();
    /** @type {string[]} */
    const tried = [];
    const untried = () => this.#candidates().filter((url) => !tried.includes(url));
    let failure, lastResort;
    for (let [url] = untried(); url; [url] = untried()) {
      tried.push(url);
      try {
        const connection = await this.#connectTo(url, () => untried().some((other) => this.#serves(other)));
        if (connection) return connection;
        lastResort ??= url;
      } catch (error) {
        if (FINAL.includes(codeOf(error) ?? '')) throw error;
        failure ??= error;
      }
    }
    return (lastResort && (await this.#connectTo(lastResort, () => false))) || Promise.reject(failure);
  }

  /** Gives up a server that is no access server while there is a better one. @param {string} url @param {() => boolean} hasBetter @returns {Promise<Connection | undefined>} */
  async #connectTo(url, hasBetter) {
    const server = await Server.dial(url, this.#silenceMs);
    this.#clockOffsetMs = server.clockOffsetMs;
    const unwanted = () => !this.#serves(url) && hasBetter();
    try {
      if (!this.#serves(url)) await this.#checkAccount(server);
      if (unwanted()) return void server.close();
      const inbox = this.#listen(server);
      const { id, checkpoint } = await this.#authenticate(server, this.#options.renewSession ?? true);
      if (unwanted()) return void server.close();
      await inbox.open(checkpoint);
      return { server, id, inbox };
    } catch (error) {
      server.close();
      throw error;
    }
  }

  /** @param {Server} server */
  #listen(server) {
    const inbox = new Inbox(this.#device, this.#contacts, server);
    server.socket.onEvent = (op, payload) => {
      if (op === 'SignedMessageArrived') inbox.add(payload);
      if (op === 'BacklogDrained') inbox.endBacklog();
      if (op === 'DeliveryFailed') this.onDeliveryFailed();
      const ours = op === 'SessionRevoked' && payload.sessionId === this.connection?.id;
      if (ours && !UNASKED.includes(payload.reason)) this.#error = new ShineError('REVOKED');
      if (ours) server.close();
    };
    return inbox;
  }

  /** @param {Server} server @param {boolean} renew whether to replace a session that the server has lost @returns {Promise<{id: string, checkpoint: number}>} */
  async #authenticate(server, renew) {
    const device = this.#device;
    const stored = () => Object.entries(device.account.sessions).find(([url]) => sameServer(url, server.url)) ?? [];
    const [url, session] = stored();
    let checkpoint;
    try {
      if (session) checkpoint = await logIn(server, session, this.#options);
    } catch (error) {
      const { code, details } = asShineError(error);
      if (details.revoked) throw new ShineError('REVOKED');
      if (code !== 'SESSION_NOT_FOUND' && code !== 'USER_DELETED') throw error;
    }
    await this.#checkAccount(server);
    if (session && checkpoint !== undefined) return { id: session.id, checkpoint };

    return device.store.lock('sign-in', async () => {
      await device.reload();
      const [, latest] = stored();
      // Another tab has just made a session.
      if (latest && latest.id !== session?.id) return { id: latest.id, checkpoint: await logIn(server, latest, this.#options) };
      // A server without the history feature cannot tell a lost session from a revoked one.
      if (latest && !(renew && server.offers('history'))) throw new ShineError('SIGNED_OUT', { details: { server: url } });
      const made = await createSession(server, device.account.login, device.identity, this.#options);
      await device.update(({ sessions }) => (sessions[url ?? server.url] = made));
      return { id: made.id, checkpoint: 0 };
    });
  }

  /** Checks that this device's key is still the account's, and learns of changed servers. @param {Server} server */
  async #checkAccount(server) {
    const device = this.#device;
    let user = await server.user(device.account.login);
    if (user?.clientKey !== device.clientKey) {
      user = await server.user(device.account.login, true);
      await device.reload();
      const { nextSeed } = device.account;
      if (nextSeed && user?.clientKey === (await clientKeyOf(nextSeed))) await device.adoptKey(nextSeed);
    }
    const { accessServers, version } = checkRecord(user, device.clientKey);
    const { account } = device;
    const { info, clockOffsetMs, recordServer } = server;
    const lags = Boolean(info.directory) && version < (account.version ?? 0);
    const news = { ...(!lags && { accessServers, version }), ...(info.directory && { recordServer }), host: info.addressHost || account.host, info };
    const changed = JSON.stringify({ ...account, ...news }) !== JSON.stringify(account) || Math.abs(clockOffsetMs - account.clockOffsetMs) > CLOCK_TOLERANCE_MS;
    if (!changed) return;
    // A full disk is no reason to stay off line.
    await device.update((stored) => Object.assign(stored, news, { clockOffsetMs })).catch((error) => codeOf(error) === 'DEVICE_FULL' || Promise.reject(error));
  }

  /** Resolves when the connection has ended. @param {Connection} connection */
  async #hold(connection) {
    const { server } = connection;
    if (this.#device.life.signal.aborted) return server.close();
    this.connection = connection;
    this.#error = undefined;
    let checkedMs = performance.now();
    const pinging = setInterval(() => {
      const due = performance.now() - checkedMs > RECORD_CHECK_MS || !this.#serves(server.url);
      if (due) checkedMs = performance.now();
      this.#check(server, due);
      connection.inbox.flushAcks();
    }, server.pingIntervalMs);
    for (const listener of this.onOnline) listener();
    this.#device.emit('status');
    await server.socket.closed;
    clearInterval(pinging);
    this.#clockOffsetMs = server.clockOffsetMs;
    // One large frame can take longer than that on a very slow link.
    if (server.socket.timedOut) this.#silenceMs = Math.min(this.#silenceMs * 2, MAX_SILENCE_MS);
    this.connection = undefined;
    if (this.#error) throw this.#error;
  }

  /** A dead link closes its own socket. @param {Server} server @param {boolean} record whether to look for a move, too */
  async #check(server, record) {
    try {
      await server.ping();
      if (!record) return;
      await this.#checkAccount(server);
      if (!this.#serves(server.url) && (await Promise.any(this.accessServers.map((url) => Server.visit(url, async () => true))).catch(() => false))) server.close();
    } catch (error) {
      if (!isTemporary(error)) server.close();
    }
  }
}
