// Keeps this device logged in at one of the user's access servers: it dials, pings, and dials again when that ends.

import { ShineError, asShineError, causeOf, codeOf } from '../errors.js';
import { distinctServers, serverName } from '../protocol/address.js';
import { backoffMs, retryAfterMs } from '../retry.js';
import { isPassing } from './failures.js';
import { createSession, logIn } from './login.js';
import { Server } from './server.js';
import { SILENCE_MS } from './socket.js';

/**
 * @import { Cause } from '../errors.js'
 * @import { Device } from '../history/device.js'
 * @import { Inbox } from '../inbox/inbox.js'
 * @import { LoginOptions } from './login.js'
 *
 * @typedef {{server: Server, id: string, inbox: Inbox, vetted?: boolean}} Connection
 * It is logged in as the session of that id. It is vetted once its backlog has shown no sign-out of this device.
 *
 * @typedef {object} Hooks What the rooms above do around a connection.
 * @property {(server: Server) => Promise<void>} checkAccount throws unless this device's key can act there
 * @property {(server: Server) => Promise<Inbox>} inboxFor
 * @property {(server: Server) => Promise<void>} onSuspended the server takes no login, but still takes deletions
 * @property {() => void} onOnline
 * @property {() => void} onPing
 * @property {() => void} onDeliveryFailed
 *
 * @typedef {object} Status
 * @property {'connecting' | 'online' | 'offline' | 'signedOut'} state a device that is signed out does not dial
 * @property {Cause} [error] why it is not online
 * @property {boolean} catchingUp whether what was waiting is still arriving
 * @property {number} received how many blocks of that have been stored
 */

const RECORD_CHECK_MS = 60 * 60_000;
// A connection that lasted this long was a success, and the waits start over.
const STABLE_MS = 5000;
const MAX_SILENCE_MS = 4 * SILENCE_MS;
// The server ends a session for these reasons without having been asked to revoke it.
const UNASKED = ['too_many_sessions', 'key_changed', 'user_deleted'];
const SIGNED_OUT = ['REVOKED', 'SIGNED_OUT', 'KEY_REPLACED', 'ACCOUNT_DELETED', 'NO_ACCOUNT'];

export class Session {
  /** @type {Connection | undefined} */
  connection;
  /** Set by a device that closes its own session, which is no news to it. */
  leaving = false;
  #device;
  #hooks;
  #options;
  /** @type {ShineError | undefined} */
  #error;
  #silenceMs = SILENCE_MS;
  #started = false;
  #attempts = { begun: 0, failed: 0 };
  #wake = () => {};

  /**
   * @param {Device} device
   * @param {Hooks} hooks
   * @param {LoginOptions} options
   */
  constructor(device, hooks, options) {
    this.#device = device;
    this.#hooks = hooks;
    this.#options = options;
    device.life.signal.addEventListener('abort', () => {
      this.connection?.server.close();
      this.#wake();
    });
  }

  /** @returns {Status} */
  get status() {
    if (this.connection) {
      const { caughtUp, received } = this.connection.inbox;
      return { state: 'online', error: undefined, catchingUp: !caughtUp, received };
    }
    if (!this.#error) return { state: 'connecting', error: undefined, catchingUp: false, received: 0 };
    const state = SIGNED_OUT.includes(this.#error.code) ? 'signedOut' : 'offline';
    return { state, error: causeOf(this.#error), catchingUp: false, received: 0 };
  }

  start() {
    if (!this.#started) this.#run();
    this.#started = true;
  }

  /** Checks the connection and the account now, or cuts short the wait for a new connection. */
  nudge() {
    this.#wake();
    if (this.connection) this.#check(this.connection.server, true);
  }

  /**
   * The connection. If there is none, it tries once to make one, and throws why that failed.
   * @returns {Promise<Connection>}
   */
  async online() {
    const { begun } = this.#attempts;
    this.start();
    return this.#device.until(() => {
      if (this.connection?.server.socket.isOpen) return this.connection;
      if (this.#attempts.failed > begun) throw this.#error;
      return void this.#wake();
    });
  }

  /** For after a change to the account. */
  reconnect() {
    this.connection?.server.close();
    return this.online();
  }

  /**
   * @param {string} op
   * @param {object} [payload]
   */
  async request(op, payload) {
    return (await this.online()).server.request(op, payload);
  }

  /** Resolves when all that was waiting is stored and acknowledged, but for blocks whose signer's key is in doubt. */
  async catchUp() {
    const connection = await this.online();
    // A connection that has died unnoticed still looks caught up.
    await connection.server.ping();
    await connection.inbox.settled();
    return connection;
  }

  /**
   * Logs in at a server other than the one in use, stores what waits there, and runs work.
   * @template T
   * @param {string} url
   * @param {(connection: Connection) => Promise<T>} work
   */
  visit(url, work) {
    return Server.visit(url, async (server) => {
      const connection = await this.#logIn(server);
      await connection.inbox.settled();
      const result = await work(connection);
      await connection.inbox.flushAcks();
      return result;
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

  /** Tries each listed server once. Any other is only asked for the user's record, which may list new ones. */
  async #connect() {
    const device = this.#device;
    await device.reload();
    if (device.account.revoked) throw new ShineError('REVOKED');
    const tried = new Set();
    const next = () => {
      const { server, recordServer } = device.account;
      const preferred = device.lists(server) ? [server] : [];
      return distinctServers([...preferred, ...device.accessServers, server, recordServer]).find(
        (url) => !tried.has(serverName(url)),
      );
    };
    let failure;
    let anotherAnswered = false;
    for (let url = next(); url; url = next()) {
      tried.add(serverName(url));
      try {
        const connection = await this.#connectTo(url);
        if (connection) return connection;
        anotherAnswered = true;
      } catch (error) {
        if (SIGNED_OUT.includes(codeOf(error) ?? '')) throw error;
        failure ??= error;
      }
    }
    if (failure && !(anotherAnswered && codeOf(failure) === 'OFFLINE')) throw failure;
    throw new ShineError('NOT_ACCESS_SERVER', { details: { server: device.accessServers[0] } });
  }

  /** @param {string} url @returns {Promise<Connection | undefined>} nothing if the user does not list the server */
  async #connectTo(url) {
    const device = this.#device;
    const greet = { login: device.account.login, sessionId: device.sessionAt(url)?.id };
    const server = await Server.dial(url, this.#silenceMs, greet);
    try {
      if (!device.lists(url)) await this.#hooks.checkAccount(server);
      if (device.lists(url)) return await this.#logIn(server);
    } catch (error) {
      if (codeOf(error) === 'USER_SUSPENDED') await this.#hooks.onSuspended(server).catch(() => {});
      server.close();
      if (codeOf(error) !== 'NOT_ACCESS_SERVER') throw error;
    }
    return void server.close();
  }

  /** @param {Server} server @returns {Promise<Connection>} */
  async #logIn(server) {
    const device = this.#device;
    const inbox = await this.#hooks.inboxFor(server);
    server.socket.onEvent = (op, payload) => {
      if (op === 'SignedMessageArrived') inbox.add(payload);
      if (op === 'BacklogDrained') inbox.endBacklog();
      if (op === 'DeliveryFailed') {
        server.allDelivered = false;
        this.#hooks.onDeliveryFailed();
      }
      if (op === 'SessionRevoked') this.#ended(server, payload);
    };
    // What a former server says of the account counts for nothing.
    const listed = device.lists(server.url);
    const stored = device.sessionAt(server.url);
    let checkpoint, refusal;
    try {
      if (stored) checkpoint = await logIn(server, stored, this.#options);
    } catch (error) {
      refusal = asShineError(error);
      if (!['SESSION_NOT_FOUND', 'USER_DELETED', 'MOVED_AWAY'].includes(refusal.code)) throw error;
    }
    if (refusal?.details.revoked) {
      if (listed) await device.markRevoked();
      throw new ShineError('REVOKED');
    }
    if (listed) await this.#hooks.checkAccount(server);
    if (listed && !device.lists(server.url)) throw new ShineError('NOT_ACCESS_SERVER');
    const login =
      stored && checkpoint !== undefined ? { id: stored.id, checkpoint } : await this.#renew(server, stored?.id);
    await inbox.open(login);
    return { server, id: login.id, inbox };
  }

  /**
   * @param {Server} server
   * @param {string} [lostId]
   * @returns {Promise<{id: string, checkpoint: number}>}
   */
  #renew(server, lostId) {
    const device = this.#device;
    return device.store.lock('sign-in', async () => {
      await device.reload();
      const latest = device.sessionAt(server.url);
      // Another tab has just made a session.
      if (latest && latest.id !== lostId)
        return { id: latest.id, checkpoint: await logIn(server, latest, this.#options) };
      // A plain server cannot tell a lost session from a revoked one, so the user decides.
      if (latest && server.info.plain) throw new ShineError('SIGNED_OUT', { details: { server: server.url } });
      const { clientKey, identity, account } = device;
      const made = await createSession(server, account.login, identity, this.#options);
      await device.keepSession(server.url, made, clientKey);
      return { id: made.id, checkpoint: 0 };
    });
  }

  /**
   * @param {Server} server
   * @param {{sessionId: string, reason: string}} event
   */
  async #ended(server, { sessionId, reason }) {
    if (server !== this.connection?.server || sessionId !== this.connection.id) return;
    if (!UNASKED.includes(reason)) this.#error = new ShineError('REVOKED');
    server.close();
    // If this cannot be stored, the next login is told again.
    if (!UNASKED.includes(reason) && !this.leaving) await this.#device.markRevoked().catch(() => {});
  }

  /** Resolves when the connection has ended. @param {Connection} connection */
  async #hold(connection) {
    const { server } = connection;
    if (this.#device.life.signal.aborted) return server.close();
    this.connection = connection;
    this.#device.clock = server;
    this.#error = undefined;
    let checkedMs = performance.now();
    const pinging = setInterval(() => {
      const due = performance.now() - checkedMs > RECORD_CHECK_MS;
      if (due) checkedMs = performance.now();
      this.#check(server, due);
      connection.inbox.flushAcks();
      this.#hooks.onPing();
    }, server.pingIntervalMs);
    this.#hooks.onOnline();
    this.#device.emit('status');
    await server.socket.closed;
    clearInterval(pinging);
    // One large frame can take longer than that on a very slow link.
    if (server.socket.timedOut) this.#silenceMs = Math.min(this.#silenceMs * 2, MAX_SILENCE_MS);
    this.connection = undefined;
    if (this.#error) throw this.#error;
  }

  /**
   * A dead link closes its own socket.
   * @param {Server} server
   * @param {boolean} record whether to check the account too
   */
  async #check(server, record) {
    try {
      await server.ping();
      if (record) await this.#hooks.checkAccount(server);
    } catch (error) {
      if (!isPassing(error) || codeOf(error) === 'ACCOUNT_UNKNOWN') server.close();
    }
  }
}
