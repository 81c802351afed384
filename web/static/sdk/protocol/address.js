// How users and servers are named: logins, addresses such as bob@b.example, and server URLs.

import { ShineError } from '../errors.js';
import { pastedUser, pastedWord } from './pasted.js';

const MAX_NAME = 60;
const HOST = /^(?:[a-z0-9-]+(?:\.[a-z0-9-]+)*|\[[0-9a-f:.]+\])(?::([1-9]\d{0,4}))?$/i;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** @param {string} text */
export const isLogin = (text) => /^[\w.-]{1,60}$/.test(text);

/** @param {string} a @param {string} b */
export const sameLogin = (a, b) => a.toLowerCase() === b.toLowerCase();

/** @param {string} name a login or an address @returns {string} its host in lower case, or '' */
export const hostOf = (name) => name.split('@')[1]?.toLowerCase() ?? '';

/** @param {string} name a login or an address */
export const plainLogin = (name) => name.split('@')[0];

/** @param {string} text */
export function isAddress(text) {
  const [login, host = '', ...rest] = text.split('@');
  const match = HOST.exec(host);
  const port = Number(match?.[1] ?? 0);
  return text.length <= MAX_NAME && rest.length === 0 && isLogin(login) && match !== null && port !== 443 && port <= 65535;
}

/** A block names two plain logins, or two addresses with different hosts. @param {string} a @param {string} b */
export const areUsers = (a, b) => (isLogin(a) && isLogin(b)) || (isAddress(a) && isAddress(b) && hostOf(a) !== hostOf(b));

/**
 * The one spelling of a login, an address or a chat link that a person typed or pasted.
 * @param {string} typed @param {string} ownHost an address at this host is the plain login
 */
export function parseUser(typed, ownHost) {
  const text = pastedUser(typed);
  if (isLogin(text)) return text;
  const [, login = '', typedHost] = /^([^@]*)@([^@/\\?#%\s]+)$/.exec(text) ?? [];
  if (!isLogin(login) || !URL.canParse(`https://${typedHost}`)) throw new ShineError('BAD_LOGIN');
  // The URL parser gives the ASCII form of a host in another script, and drops the default port.
  const host = new URL(`https://${typedHost}`).host.replace(/\.(?=:|$)/, '');
  if (host === ownHost) return login;
  const address = `${login}@${host}`;
  if (address.length > MAX_NAME) throw new ShineError('ADDRESS_TOO_LONG', { details: { address, limit: MAX_NAME } });
  if (!isAddress(address)) throw new ShineError('BAD_LOGIN');
  return address;
}

/** The one spelling of a server's WebSocket URL. A bare host means TLS, unless it is this machine. @param {string} typed */
export function serverUrl(typed) {
  const text = pastedWord(typed);
  const bare = !text.includes('://');
  const full = bare ? `wss://${text}` : text.replace(/^http/i, 'ws');
  if (!/^wss?:\/\/[^\s@#]+$/i.test(full) || !URL.canParse(full)) {
    throw new ShineError('BAD_SERVER', { details: { server: typed.trim() } });
  }
  const url = new URL(bare && LOOPBACK.test(new URL(full).hostname) ? `ws://${text}` : full);
  if (['/', '/ws/'].includes(url.pathname)) url.pathname = '/ws';
  return url.href;
}

/** @param {URL} url @returns {string} host and port, with every loopback name as one */
const authority = (url) => `${LOOPBACK.test(url.hostname) ? 'localhost' : url.hostname}:${url.port}`;

/** What all spellings of a server's URL share. @param {string} url */
export const serverName = (url) => authority(new URL(url));

/** @param {string} a @param {string} b two server URLs */
export const sameServer = (a, b) => serverName(a) === serverName(b);

/** @param {string[]} urls @returns {string[]} the first spelling of each server */
export const distinctServers = (urls) => urls.filter((url, i) => urls.findIndex((other) => sameServer(url, other)) === i);

/**
 * A login challenge names the server that made it. Signing another server's would let the one that we dialled log in there as us.
 * @param {string} nonce @param {string} dialledUrl
 */
export function isChallengeFor(nonce, dialledUrl) {
  if (!nonce.includes('|')) return true;
  const [host] = nonce.split('|');
  const named = `${new URL(dialledUrl).protocol}//${host}`;
  return /^[\w.:[\]-]+$/.test(host) && URL.canParse(named) && sameServer(named, dialledUrl);
}
