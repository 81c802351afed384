// What each server has, as far as this device knows: its state, a journal of the latest blocks that passed between
// the two, and the queue of blocks that are still to be carried to it.

import { distinctServers, sameServer } from '../protocol/address.js';
import { baseKey, parseBlock } from '../protocol/block.js';
import { factsVersion, owedFacts } from './facts.js';
import { Key, following, raise, under } from './records.js';

/**
 * @import { Cause } from '../errors.js'
 * @import { ServerInfo } from '../link/server.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Device } from './device.js'
 * @import { BlockRecord } from './records.js'
 *
 * @typedef {object} ServerState
 * @property {string} url
 * @property {string} sessionId
 * @property {string} [clientKey] under which that session was made
 * @property {string} [identity]
 * @property {string} [generation]
 * @property {boolean} [left] whether the user has left it since, so that listing it again is a move
 * @property {number} checkpoint the highest that it has confirmed to that session
 * @property {number} [factsVersion] of the facts with which its block list and sessions last agreed
 *
 * @typedef {'move' | 'check' | 'rollback'} Mode In a move the server never had the block; otherwise it may have lost
 * it. After a rollback the user's own copy being there proves nothing, since another device may have restored it.
 *
 * @typedef {{id: string, checkpoint: number, confirmed: number}} Login Confirmed is the state's checkpoint from before
 * the login.
 *
 * @typedef {object} Entry
 * @property {string} server
 * @property {string} key of a stored block
 * @property {Mode} mode
 * @property {boolean} [quiet] whether the server most likely has it or will get it, so that it is no unfinished work
 * @property {boolean} [textKept] whether the server has it without its files
 * @property {Cause} [cause] why it waits, or was given up
 *
 * @typedef {{id: string, peer: string, deletion: boolean, server: string, cause: Cause, textKept: boolean}} LeftBehind
 *
 * @typedef {object} Unfinished
 * @property {boolean} done whether nothing is left that could still go
 * @property {number} blocks how many are still to be carried or checked, those that wait included
 * @property {number} facts how many facts are unsent, and servers have yet to hear of one
 * @property {LeftBehind[]} waiting blocks that need a person's help
 * @property {LeftBehind[]} left blocks that a server will not take whole
 * @property {string[]} former servers that were left, and have not been told that the move is complete
 */

const PAGE = 500;
/** @type {Mode[]} each asks for all that the ones before it do */
const MODES = ['move', 'check', 'rollback'];

/** @type {Record<string, (record: any) => string>} */
const BLOCK_KEYS = {
  boundary: ({ peer }) => Key.boundary(peer),
  tombstone: (record) => Key.tombstone(record.peer, record),
  block: (record) => Key.block(record.peer, record),
};

/** @param {Entry} entry */
export const isDeletion = ({ key }) => !key.startsWith('block/');

/** @param {Entry} entry */
const slotOf = (entry) => Key.carry(entry.server, isDeletion(entry), entry.key);

/**
 * @param {Transaction} tx
 * @param {string} url
 * @returns {Promise<ServerState | undefined>}
 */
export const serverState = (tx, url) => tx.get(Key.server(url));

/** Every server at which this device has logged in. @param {Transaction} tx @returns {Promise<ServerState[]>} */
export const knownServers = (tx) => tx.scan(under('server'));

/**
 * @param {Transaction} tx
 * @param {string} url
 * @param {Partial<ServerState>} changes
 */
export async function updateServer(tx, url, changes) {
  tx.put(Key.server(url), { url, ...(await serverState(tx, url)), ...changes });
}

/**
 * An entry that is queued already keeps the stricter mode, and stays quiet only if both are.
 * @param {Transaction} tx
 * @param {string} server
 * @param {string[]} keys
 * @param {Pick<Entry, 'mode' | 'quiet' | 'textKept'>} how
 * @param {(queued: Entry) => boolean} [spares] whether to leave one as it is
 */
export async function enqueue(tx, server, keys, how, spares) {
  const entries = keys.map((key) => ({ server, key, ...how }));
  /** @type {(Entry | undefined)[]} */
  const found = await Promise.all(entries.map((entry) => tx.get(slotOf(entry))));
  for (const [i, entry] of entries.entries()) {
    const queued = found[i] ?? entry;
    const mode = MODES[Math.max(MODES.indexOf(entry.mode), MODES.indexOf(queued.mode))];
    const quiet = Boolean(entry.quiet && queued.quiet);
    const stands = found[i] && (spares?.(queued) || (mode === queued.mode && quiet === Boolean(queued.quiet)));
    if (!stands) tx.put(slotOf(entry), { ...entry, mode, quiet });
  }
}

/**
 * Every stored record of a kind, a page at a time.
 * @param {Transaction} tx
 * @param {string} kind
 * @returns {AsyncGenerator<BlockRecord[]>}
 */
export async function* pagesOf(tx, kind) {
  for (let range = under(kind); ;) {
    const records = await tx.scan(range, { limit: PAGE });
    if (records.length === 0) return;
    yield records;
    range = following(BLOCK_KEYS[kind](records.at(-1)), range);
  }
}

/**
 * Queues for the other listed servers what only one is known to have. It may die before it passes that on, and a
 * former server's news is not passed on at all.
 * @param {Transaction} tx
 * @param {Device} device
 * @param {string} source
 * @param {string[]} keys
 * @param {Mode} mode
 */
export async function enqueueElsewhere(tx, device, source, keys, mode) {
  const others = device.accessServers.filter((url) => !sameServer(url, source));
  for (const url of others) await enqueue(tx, url, keys, { mode, quiet: device.lists(source) });
}

/**
 * Queues the whole of a message whose text alone another device has given a server.
 * @param {Transaction} tx
 * @param {Device} device
 * @param {string} source the server that has just sent it
 * @param {string} key
 * @param {boolean} sentWhole whether source has the files, so that it is the others that may lack them
 */
export async function enqueueWhole(tx, device, source, key, sentWhole) {
  for (const server of device.accessServers.filter((url) => sameServer(url, source) !== sentWhole)) {
    /** @type {Entry} */
    const entry = { server, key, mode: 'move' };
    const [queued, left] = await Promise.all([tx.get(slotOf(entry)), tx.get(Key.left(server, key))]);
    if (!left) tx.put(slotOf(entry), { ...entry, ...queued, quiet: false, textKept: true });
  }
}

/**
 * Queues again what was given up.
 * @param {Transaction} tx
 * @param {string} [code] only what was given up for this
 */
export async function reopenLeft(tx, code) {
  for (const { server, key, mode, textKept, cause } of await tx.scan(under('left'))) {
    if (code && cause.code !== code) continue;
    tx.delete(Key.left(server, key));
    await enqueue(tx, server, [key], { mode: textKept ? 'move' : mode, textKept });
  }
}

/**
 * Queues the whole history.
 * @param {Transaction} tx
 * @param {string[]} servers
 * @param {Mode} mode
 */
export async function enqueueAll(tx, servers, mode) {
  /** A server cannot have lost what it has yet to be given. @param {Entry} queued */
  const notYetMoved = (queued) => queued.mode === 'move' && !queued.quiet;
  for (const [kind, keyOf] of Object.entries(BLOCK_KEYS)) {
    for await (const records of pagesOf(tx, kind)) {
      for (const server of servers) {
        // It may have been listed before, and have taken these pairs then.
        const taken = records.filter(({ wrote }) => wrote?.servers.some((url) => sameServer(url, server)));
        if (mode === 'rollback') await enqueue(tx, server, taken.map(keyOf), { mode });
        await enqueue(tx, server, records.map(keyOf), { mode }, notYetMoved);
      }
    }
  }
}

/**
 * Has everything compared again, what was given up included.
 * @param {Transaction} tx
 * @param {string[]} servers
 */
export async function checkAll(tx, servers) {
  await reopenLeft(tx);
  await enqueueAll(tx, servers, 'check');
  for (const { url } of await knownServers(tx)) await updateServer(tx, url, { factsVersion: undefined });
}

/** Has the next login treat every listed server as one that went back in time. @param {Transaction} tx */
export const noteRollback = (tx) => tx.put(Key.rolledBack, true);

/**
 * Whether a login shows that a server has gone back in time since this device's last.
 * @param {ServerState | undefined} known
 * @param {ServerInfo} info
 * @param {Login} login
 * @param {string} clientKey
 */
export function showsRollback(known, { identity, generation }, login, clientKey) {
  if (!known) return false;
  if (known.identity && (known.identity !== identity || known.generation !== generation)) return true;
  return known.sessionId === login.id ? login.checkpoint < login.confirmed : known.clientKey === clientKey;
}

/**
 * Compares a login with what is known of its server, and queues whatever that server may lack.
 * @param {Transaction} tx
 * @param {Device} device
 * @param {{url: string, info: ServerInfo}} server
 * @param {Login} login
 */
export async function noteLogin(tx, device, { url, info }, login) {
  const [stored, marked] = await Promise.all([serverState(tx, url), tx.get(Key.rolledBack)]);
  const known = stored?.left ? undefined : stored;
  const { identity, generation } = info;
  const { clientKey, accessServers } = device;
  const sameSession = known?.sessionId === login.id;
  const wentBack = marked || showsRollback(known, info, login, clientKey);

  const journal = await tx.scan(Key.journalUpTo(url));
  for (const { keys, mode } of journal.filter(({ checkpoint }) => checkpoint > login.checkpoint)) {
    // The server may have gone back in time since, and another device may have restored just the user's own copy.
    await enqueue(tx, url, keys, mode === 'check' ? { mode: 'rollback', quiet: true } : { mode, quiet: false });
  }
  if (journal.length > 0) tx.deleteRange(Key.journalUpTo(url));

  if (!known) await enqueueAll(tx, [url], 'move');
  else if (!sameSession) await enqueueAll(tx, [url], 'check');
  for (const listed of wentBack ? accessServers : []) {
    const state = await serverState(tx, listed);
    if (state && !state.left) await enqueueAll(tx, [listed], 'rollback');
  }
  if (marked) tx.delete(Key.rolledBack);
  if (await tx.get(Key.missed(url))) {
    tx.delete(Key.missed(url));
    await reopenLeft(tx, 'FILE_NOT_FOUND');
  }

  if (sameSession && !wentBack && known?.identity === identity && known?.clientKey === clientKey) return;
  const state = { sessionId: login.id, clientKey, identity, generation, checkpoint: login.checkpoint };
  await updateServer(tx, url, { ...state, factsVersion: undefined, left: false });
}

/**
 * Notes blocks that a server has just given or taken. Until it confirms the checkpoint, only this shows that it lost
 * them.
 * @param {Transaction} tx
 * @param {string} url
 * @param {string[]} keys
 * @param {Mode} [mode]
 * @returns {Promise<number>} the checkpoint to tell it
 */
export async function journal(tx, url, keys, mode = 'check') {
  const checkpoint = await raise(tx, Key.checkpoint);
  if (keys.length > 0) tx.put(Key.journal(url, checkpoint), { checkpoint, keys, mode });
  return checkpoint;
}

/**
 * @param {Transaction} tx
 * @param {string} url
 * @param {{id: string, checkpoint: number}} login as the server has just confirmed
 */
export async function confirmCheckpoint(tx, url, { id, checkpoint }) {
  const known = await serverState(tx, url);
  if (known?.sessionId !== id) return;
  tx.deleteRange(Key.journalUpTo(url, checkpoint));
  await updateServer(tx, url, { checkpoint: Math.max(checkpoint, known.checkpoint) });
}

/**
 * @param {Transaction} tx
 * @param {string} key
 */
async function listsFiles(tx, key) {
  const blob = (await tx.get(key))?.blob;
  return Boolean(blob) && parseBlock(blob).attachments.length > 0;
}

/**
 * Takes blocks that came from a server off its queue. After a rollback, another device may have restored one copy of
 * what this device wrote, which says nothing of the other copy. Where a rollback is only possible, the server's word
 * that it has the whole pair spares asking it.
 * @param {Transaction} tx
 * @param {string} server
 * @param {string[]} keys
 * @param {Set<string>} [paired] those of keys whose incoming copy the server has too
 */
export async function noteArrivals(tx, server, keys, paired = new Set()) {
  if ((await readQueue(tx, server, 1)).length === 0) return;
  for (const key of keys) {
    /** @type {Entry | undefined} */
    const entry = await tx.get(slotOf({ server, key, mode: 'check' }));
    if (!entry) continue;
    // Another device may have given the server the block without its files.
    if (!entry.quiet && (await listsFiles(tx, key))) continue;
    const mayBeAlone = entry.mode === 'rollback' && !isDeletion(entry) && !(entry.quiet && paired.has(key));
    if (mayBeAlone && (await tx.get(key))?.wrote) continue;
    tx.delete(slotOf(entry));
  }
}

/**
 * Deletions come first.
 * @param {Transaction} tx
 * @param {string} server
 * @param {number} [limit]
 * @param {Entry} [after]
 * @returns {Promise<Entry[]>}
 */
export function readQueue(tx, server, limit, after) {
  const range = Key.queue(server);
  return tx.scan(after ? following(slotOf(after), range) : range, { limit });
}

/**
 * The entries that are not quiet.
 * @param {Transaction} tx
 * @param {string} server
 */
export const unfinishedAt = async (tx, server) => (await readQueue(tx, server)).filter(({ quiet }) => !quiet);

/**
 * The block that an entry stands for. There is none if it has been erased since, or is a deletion that is still in
 * the outbox: that may be withheld, and only the outbox signs it.
 * @param {Transaction} tx
 * @param {Entry} entry
 * @returns {Promise<BlockRecord | undefined>}
 */
export async function queuedBlock(tx, entry) {
  const record = await tx.get(entry.key);
  if (!record || record.blob || !isDeletion(entry)) return record;
  const jobs = await tx.scan(under('deletions', record.peer));
  return jobs.some((job) => baseKey(job) === baseKey(record)) ? record.before : record;
}

/**
 * @param {Transaction} tx
 * @param {Entry} entry
 * @param {Cause} cause
 */
export async function keepWaiting(tx, entry, cause) {
  const queued = await tx.get(slotOf(entry));
  if (queued && queued.cause?.code !== cause.code) tx.put(slotOf(entry), { ...queued, cause, quiet: false });
}

/**
 * @param {Transaction} tx
 * @param {Entry} entry
 * @param {{cause: Cause, textKept: boolean}} [left] why the server does not have it whole
 */
export async function dequeue(tx, entry, left) {
  // A rollback that was noticed meanwhile has queued it again.
  if ((await tx.get(slotOf(entry)))?.mode === entry.mode) tx.delete(slotOf(entry));
  if (left) tx.put(Key.left(entry.server, entry.key), { ...entry, ...left });
}

/**
 * Forgets that a block was given up, since a server now has it whole.
 * @param {Transaction} tx
 * @param {string} server
 * @param {string} key
 */
export async function forgetLeft(tx, server, key) {
  if (await tx.get(Key.left(server, key))) tx.delete(Key.left(server, key));
}

/**
 * Takes blocks that have expired out of every server's queue and journal.
 * @param {Transaction} tx
 * @param {string[]} keys
 */
export async function forgetBlocks(tx, keys) {
  if (keys.length === 0) return;
  const gone = new Set(keys);
  /** @type {{url: string}[]} */
  const servers = await knownServers(tx);
  // A server at which this device has never logged in has a queue, but no state.
  const { accessServers } = await tx.get(Key.account);
  for (const url of distinctServers([...servers.map((server) => server.url), ...accessServers])) {
    for (const key of keys) {
      for (const slot of [Key.carry(url, false, key), Key.left(url, key)]) if (await tx.get(slot)) tx.delete(slot);
    }
    for (const page of await tx.scan(Key.journalUpTo(url))) {
      const kept = page.keys.filter((/** @type {string} */ key) => !gone.has(key));
      if (kept.length < page.keys.length) tx.put(Key.journal(url, page.checkpoint), { ...page, keys: kept });
    }
  }
}

/**
 * @param {Transaction} tx
 * @param {Entry[]} entries
 * @returns {Promise<LeftBehind[]>}
 */
async function describe(tx, entries) {
  const records = await Promise.all(entries.map(({ key }) => tx.get(key)));
  const named = entries.flatMap((entry, i) => {
    const { server, cause, textKept = false } = entry;
    if (!records[i] || !cause) return [];
    return [{ id: baseKey(records[i]), peer: records[i].peer, deletion: isDeletion(entry), server, cause, textKept }];
  });
  // A message to oneself has two copies here, and the outgoing one, which comes last, tells of its text.
  return [...new Map(named.map((left) => [`${left.server} ${left.id}`, left])).values()];
}

/**
 * @param {Transaction} tx
 * @param {Device} device
 * @returns {Promise<Unfinished>}
 */
export async function readUnfinished(tx, device) {
  const listed = device.account.info?.plain ? [] : device.accessServers;
  const version = await factsVersion(tx);
  const entries = (await Promise.all(listed.map((server) => unfinishedAt(tx, server)))).flat();
  const states = await Promise.all(listed.map((server) => serverState(tx, server)));
  const untold = version === 0 ? [] : states.filter((state) => state?.factsVersion !== version);
  const owed = await owedFacts(tx, { login: device.me.login, clientKey: device.clientKey });
  const facts = untold.length + owed.length;
  const left = await describe(
    tx,
    (await tx.scan(under('left'))).filter(({ server }) => device.lists(server)),
  );
  const waiting = await describe(
    tx,
    entries.filter(({ cause }) => cause),
  );
  const former = device.formerServers;
  const moving = former.some(({ excused }) => !excused);
  const done = entries.length + facts === 0 && !moving;
  return { done, blocks: entries.length, facts, waiting, left, former: former.map(({ server }) => server) };
}
