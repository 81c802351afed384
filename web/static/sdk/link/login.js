// Logs a connection in, with a session that the device has or with a new one.

import { ShineError } from '../errors.js';
import { isChallengeFor } from '../protocol/address.js';
import { randomBytes, toBase64 } from '../protocol/bytes.js';
import { SEED_SIZE, identityFromSeed, signText } from '../protocol/keys.js';
import { platform } from './platform.js';

/**
 * @import { Server } from './server.js'
 * @import { Identity } from '../protocol/keys.js'
 * @import { SessionRecord } from '../history/device.js'
 *
 * @typedef {object} LoginOptions
 * @property {string} [deviceName] what the user's list of devices calls this one
 * @property {boolean} [newestFirst] fetch what is waiting from the last arrival backwards
 */

/** @param {Server} server @param {string} nonce @param {CryptoKey} key @param {string} text which holds the nonce */
function answerChallenge(server, nonce, key, text) {
  if (!isChallengeFor(nonce, server.url)) throw new ShineError('WRONG_HOST', { details: { url: server.info.httpUrl } });
  return signText(key, text);
}

/** @param {LoginOptions} options */
const loginFields = ({ deviceName, newestFirst }) => ({ clientInfo: deviceName ?? platform.deviceName(), order: newestFirst ? 'newest' : undefined });

/**
 * @param {Server} server @param {string} login @param {Identity} identity @param {LoginOptions & {skipBacklog?: boolean}} options
 * @returns {Promise<SessionRecord>}
 */
export async function createSession(server, login, identity, options) {
  const seed = randomBytes(SEED_SIZE);
  const sessionKey = `ed25519/${toBase64((await identityFromSeed(seed)).publicKey)}`;
  // The protocol requires one. Nothing is locked with it, so that history opens without the server.
  const storagePwd = toBase64(randomBytes(32));
  const { authNonce } = await server.request('AuthChallenge', { login });
  const timeMs = server.now();
  const signed = `AUTH_CREATE_SESSION:${login}:${sessionKey}:${storagePwd}:${timeMs}:${authNonce}`;
  const signatureB64 = await answerChallenge(server, authNonce, identity.signingKey, signed);
  const proof = { login, sessionKey, storagePwd, timeMs, authNonce, deviceKey: toBase64(identity.publicKey), signatureB64 };
  const { sessionId } = await server.request('CreateAuthSession', { ...proof, ...loginFields(options), skipBacklog: options.skipBacklog });
  return { id: sessionId, publicKey: sessionKey, signingKey: seed };
}

/** @param {Server} server @param {SessionRecord} session @param {LoginOptions} options @returns {Promise<number>} the session's checkpoint */
export async function logIn(server, { id: sessionId, publicKey: sessionKey, signingKey }, options) {
  const key = signingKey instanceof Uint8Array ? (await identityFromSeed(signingKey)).signingKey : signingKey;
  const nonce = await server.sessionChallenge(sessionId);
  const timeMs = server.now();
  const signatureB64 = await answerChallenge(server, nonce, key, `SESSION_LOGIN:${sessionId}:${timeMs}:${nonce}`);
  const { checkpoint = 0, allDelivered } = await server.request('SessionLogin', { sessionId, sessionKey, timeMs, signatureB64, ...loginFields(options) });
  server.allDelivered ??= allDelivered === true;
  return checkpoint;
}
