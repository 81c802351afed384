// Marks what another server did not take. What waits under a replaced key is signed again if this device wrote it,
// and is otherwise put to the user, since a thief may have sent it.

import { peerOf } from '../history/records.js';
import { WITHHELD, blockOf, setUndelivered, submitAgain } from '../history/unsent.js';
import { isExpired, kindOf, parseKey, verifyBlock } from '../protocol/block.js';

/**
 * @import { Device } from '../history/device.js'
 * @import { Undelivered } from '../history/unsent.js'
 * @import { Server } from '../link/server.js'
 */

const MAX_PAGES = 100;
const MAX_SKEW_MS = 5 * 60_000;
const WAITING = 'WAITING';

/**
 * @param {Device} device
 * @param {Server} server
 * @returns {Promise<{entries: Undelivered[], pending: number}>}
 */
async function fetchList({ me, identities }, server) {
  const waiting = identities.length > 1 || undefined;
  const pages = [await server.request('ListUndelivered', { waiting })];
  while (pages.length < MAX_PAGES && pages[0].next) {
    pages.unshift(await server.request('ListUndelivered', { waiting, after: pages[0].next }));
  }
  const entries = pages
    .flatMap((page) => page.messages ?? [])
    .flatMap(({ messageKey, server, error }) => {
      const header = { ...parseKey(messageKey), type: Number(messageKey.split('|')[4]) };
      if (![1, 5, 6, 7, 8].includes(header.type)) return [];
      const cause = { code: error, details: { server } };
      return [{ ...header, peer: peerOf(me, header), deletion: kindOf(header) !== 'message', cause }];
    });
  return { entries, pending: pages[pages.length - 1].pending ?? 0 };
}

/**
 * @param {Device} device
 * @param {Server} server whose blocks this device has fetched
 * @returns {Promise<{pending: number, listed: number}>} how many forwards it still tries, and how many are marked
 */
export async function syncUndelivered(device, server) {
  const { store, identity } = device;
  const { entries, pending } = await fetchList(device, server);
  const records = await store.read((tx) => Promise.all(entries.map((entry) => blockOf(tx, entry))));
  /** @type {Undelivered[]} */
  const marked = [];
  /** @type {[Undelivered, sealedTo?: string][]} */
  const again = [];
  for (const [i, entry] of entries.entries()) {
    const { blob, wrote, expiresAtMs } = records[i] ?? {};
    // A server's word alone must not have the user asked to sign a deletion.
    if (entry.deletion && !blob) continue;
    // A message that expired on its way is just gone, also if the other server's clock is a little ahead.
    const isGone = !blob || isExpired({ expiresAtMs }, server.now() + MAX_SKEW_MS);
    if (entry.cause.code === 'EXPIRED' && isGone) continue;
    const mayBeOutdated = [WAITING, 'BAD_SIGNATURE', 'UNREACHABLE'].includes(entry.cause.code);
    const outdated = mayBeOutdated && blob && !(await verifyBlock(blob, identity.publicKey));
    if (outdated && device.maySignAgain(wrote)) again.push([entry, wrote?.sealedTo]);
    else if (outdated) marked.push({ ...entry, cause: WITHHELD });
    else if (entry.cause.code !== WAITING) marked.push(entry);
  }
  const news = await store.write(async (tx) => {
    const fresh = await setUndelivered(tx, server.url, marked);
    for (const [entry, sealedTo] of again) await submitAgain(tx, entry, server.now(), sealedTo);
    return fresh;
  });
  // The record's holder may have lost our key, so the next round of the servers is due now.
  if (news.some(({ cause }) => cause.code === 'BAD_SIGNATURE')) await device.update((account) => (account.roundMs = 0));
  return { pending, listed: marked.length };
}
