// Keeps the block list the same on this device and on each of the user's access servers.

import { causeOf, isTemporary } from '../errors.js';
import { Key, under, updateChat } from '../history/records.js';
import { isAddress, isLogin } from '../protocol/address.js';

/**
 * @import { ChatRecord } from '../history/records.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Session } from '../sync/session.js'
 * @import { Device } from './device.js'
 *
 * @typedef {{peer: string, server: string, blocked: boolean}} Untold A change that one server has yet to hear of.
 */

/** @param {Transaction} tx @param {string[]} servers @param {string} peer @param {boolean} blocked */
export function tellServers(tx, servers, peer, blocked) {
  for (const server of servers) tx.put(Key.blocking(peer, server), { peer, server, blocked });
}

/** @param {Transaction} tx @returns {Promise<ChatRecord[]>} */
export const blockedChats = async (tx) => (await tx.scan(under('chat'))).filter((chat) => chat.blocked);

/** @param {Device} device @param {Session} session @param {Untold} untold */
async function tell(device, session, { peer, server, blocked }) {
  try {
    if (session.accessServers.includes(server)) {
      await session.at(server, async (connection) => {
        connection.require('blocking');
        await connection.request('SetBlocked', { login: peer, blocked });
      });
    }
  } catch (error) {
    if (isTemporary(error)) throw error;
    device.emit('fault', causeOf(error));
  }
  await device.store.write(async (tx) => {
    if ((await tx.get(Key.blocking(peer, server)))?.blocked === blocked) tx.delete(Key.blocking(peer, server));
  });
}

/** A name leaves this device's list only if one session saw it go. So a server that has lost its data unblocks nobody. @param {Device} device @param {Session} session */
async function fetchList({ store }, session) {
  const { server, id } = session.connection ?? {};
  if (!server?.offers('blocking')) return;
  /** @type {string[]} */
  const listed = (await server.request('ListBlocked')).logins ?? [];
  const peers = listed.filter((login) => isLogin(login) || isAddress(login)).map((login) => login.toLowerCase());
  await store.write(async (tx) => {
    const before = await tx.get(Key.blockList(server.url));
    const untold = (await tx.scan(under('blocking'))).map(({ peer }) => peer);
    const own = (await blockedChats(tx)).map(({ peer }) => peer);
    for (const peer of new Set([...own, ...peers])) {
      if (untold.includes(peer) || own.includes(peer) === peers.includes(peer)) continue;
      const sawItGo = before?.id === id && before.peers.includes(peer);
      if (peers.includes(peer) || sawItGo) await updateChat(tx, peer, { blocked: peers.includes(peer) });
      else tellServers(tx, session.accessServers, peer, true);
    }
    if (JSON.stringify(before ?? { id, peers: [] }) !== JSON.stringify({ id, peers })) tx.put(Key.blockList(server.url), { id, peers });
  });
}

/** It throws if a server is still to be told. @param {Device} device @param {Session} session */
export function syncBlocking(device, session) {
  return device.store.lock('blocking', async () => {
    if (!session.connection) return;
    /** @type {Map<string, unknown>} */
    const failures = new Map();
    for (const untold of await device.store.read((tx) => tx.scan(under('blocking')))) {
      if (!failures.has(untold.server)) await tell(device, session, untold).catch((error) => failures.set(untold.server, error));
    }
    await fetchList(device, session);
    if (failures.size > 0) throw [...failures.values()][0];
  });
}
