// Makes a server's block list and sessions agree with the account state, and writes that state as notes.

import { causeOf, codeOf } from '../errors.js';
import { factsVersion, listFacts, namesWith, owedFacts, setFact } from '../history/facts.js';
import { serverState, updateServer } from '../history/queue.js';
import { chatWith, randomNonce } from '../history/records.js';
import { isPassing } from '../link/failures.js';
import { sealPair, submit } from '../outbox/submit.js';
import { isAddress, isLogin } from '../protocol/address.js';
import { Type } from '../protocol/block.js';
import { MAX_PLAINTEXT } from '../protocol/body.js';
import { utf8 } from '../protocol/bytes.js';
import { MAX_FACTS, factOf } from '../protocol/notes.js';
import { paddedNote } from '../protocol/padding.js';

/**
 * @import { Device } from '../history/device.js'
 * @import { Server } from '../link/server.js'
 * @import { Connection } from '../link/session.js'
 */

// A server takes a note that is dated five minutes ahead at most.
const MAX_LEAD_MS = 4 * 60_000;

/**
 * A refusal of one name holds up no other.
 * @param {Device} device
 * @param {Promise<unknown>} request
 */
const reported = (device, request) =>
  request.catch((error) => {
    if (isPassing(error)) throw error;
    if (codeOf(error) !== 'SESSION_NOT_FOUND') device.emit('fault', causeOf(error));
  });

/**
 * A name that only the server lists was blocked by a client that writes no facts.
 * @param {Device} device
 * @param {Server} server
 */
async function compareBlocked(device, server) {
  /** @type {string[]} */
  const logins = (await server.request('ListBlocked')).logins ?? [];
  const listed = new Set(
    logins.filter((login) => isLogin(login) || isAddress(login)).map((login) => login.toLowerCase()),
  );
  const [facts, version] = await device.store.write(async (tx) => {
    const known = new Set((await listFacts(tx, 'blocked')).map(({ name }) => name));
    for (const name of listed)
      if (!known.has(name)) await setFact(tx, { kind: 'blocked', name, value: '1', timeMs: 1 });
    return Promise.all([listFacts(tx, 'blocked'), factsVersion(tx)]);
  });
  for (const { name, value } of facts) {
    const blocked = value === '1';
    if (blocked !== listed.has(name)) await reported(device, server.request('SetBlocked', { login: name, blocked }));
  }
  return version;
}

/**
 * @param {Device} device
 * @param {Connection} connection
 */
async function closeSessions(device, { server, id }) {
  const closed = await device.store.read((tx) => namesWith(tx, 'closed'));
  if (closed.length === 0) return;
  for (const { sessionId } of (await server.request('ListSessions')).sessions) {
    if (sessionId !== id && closed.includes(sessionId))
      await reported(device, server.request('CloseActiveSession', { sessionId }));
  }
}

/** Whether the user has closed a session that this device has or had. @param {Device} device */
export async function isClosed({ store, account }) {
  const own = [...Object.values(account.sessions).map(({ id }) => id), ...(account.lostSessions ?? [])];
  return (await store.read((tx) => namesWith(tx, 'closed'))).some((id) => own.includes(id));
}

/**
 * It asks nothing unless the facts have changed, or the server may have.
 * @param {Device} device
 * @param {Connection} connection
 */
async function tellFacts(device, connection) {
  const { server } = connection;
  const [state, wanted] = await device.store.read((tx) => Promise.all([serverState(tx, server.url), factsVersion(tx)]));
  if (server.info.plain || state?.factsVersion === wanted) return;
  const version = await compareBlocked(device, server);
  await closeSessions(device, connection);
  await device.store.write((tx) => updateServer(tx, server.url, { factsVersion: version }));
}

/**
 * @param {Device} device
 * @param {Connection} connection
 */
async function writeFacts(device, connection) {
  const { server } = connection;
  const { store, me, clientKey } = device;
  const { retentionMs } = server.info;
  const oldestMs = retentionMs ? server.now() - retentionMs / 2 : 0;
  const [owed, { boundaryMs }] = await store.read((tx) =>
    Promise.all([owedFacts(tx, { login: me.login, clientKey }, oldestMs), chatWith(tx, me.login)]),
  );
  const due = owed.filter(({ timeMs }) => timeMs < server.now() + MAX_LEAD_MS).map(factOf);
  while (due.length > 0) {
    const facts = due.splice(0, MAX_FACTS);
    while (facts.length > 1 && utf8(JSON.stringify({ facts })).length > MAX_PLAINTEXT) due.unshift(...facts.splice(-1));
    const timeMs = Math.max(server.now(), boundaryMs, ...facts.map((fact) => fact.timeMs));
    const fields = { from: me.login, to: me.login, timeMs, nonce: randomNonce(), type: Type.incomingReceipt };
    const blocks = await sealPair(device, fields, paddedNote({ facts }), clientKey);
    await submit(device, connection, blocks, { note: { facts } });
  }
}

/**
 * The server is told before the note is written, so a server that has the note was told.
 * @param {Device} device
 * @param {Connection} connection
 */
export function syncFacts(device, connection) {
  return device.store.lock('facts', async () => {
    await tellFacts(device, connection);
    await writeFacts(device, connection);
  });
}
