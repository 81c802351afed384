// What waits for the user to send it again or drop it: jobs that were refused or withheld, and blocks that another
// server did not take.

import { ShineError } from '../errors.js';
import { sameServer } from '../protocol/address.js';
import { baseKey, idOf, kindOf, parseKey } from '../protocol/block.js';
import { dropNote } from './jobs.js';
import { Key, addJob, contentOf, peerOf, putMessage, under, updateChat } from './records.js';
import { viewMessage } from './views.js';
import { discard, sendAgain } from './writing.js';

/**
 * @import { Cause } from '../errors.js'
 * @import { Header } from '../protocol/block.js'
 * @import { Transaction } from '../store/store.js'
 * @import { BlockRecord, Job } from './records.js'
 * @import { Action } from './writing.js'
 *
 * @typedef {Header & {peer: string, deletion: boolean, cause: Cause, at?: string, dismissed?: boolean}} Undelivered
 * It is at the server that lists it, unless this device found it out.
 *
 * @typedef {object} Unsent
 * @property {string} id
 * @property {string} peer
 * @property {'message' | 'queued' | 'deletion' | 'clear'} kind a queued message has not reached the user's own server
 * @property {string} text
 * @property {boolean} undelivered whether the user's own server has it
 * @property {Cause} cause
 */

export const WITHHELD = { code: 'WITHHELD', details: {} };

/** Stops every job until the user has seen it. Notes cannot be seen, so they are dropped. @param {Transaction} tx */
export async function withholdJobs(tx) {
  for (const job of await tx.scan(under('notes'))) await dropNote(tx, job);
  for (const job of [...(await tx.scan(under('messages'))), ...(await tx.scan(under('deletions')))]) {
    tx.put(job.slot, { ...job, error: WITHHELD });
    const message = job.kind === 'message' && (await tx.get(Key.message(job.peer, job)));
    if (message?.unsent) putMessage(tx, { ...message, unsent: { ...message.unsent, error: WITHHELD } });
    // The user has to see it, even in a chat that was hidden.
    await updateChat(tx, job.peer, { listed: true });
  }
}

/**
 * This user's own copy of an undelivered block.
 * @param {Transaction} tx
 * @param {Undelivered} entry
 * @returns {Promise<BlockRecord | undefined>}
 */
export async function blockOf(tx, entry) {
  if (!entry.deletion) return tx.get(Key.block(entry.peer, { ...entry, type: 2 }));
  const record = await tx.get(
    kindOf(entry) === 'boundary' ? Key.boundary(entry.peer) : Key.tombstone(entry.peer, entry),
  );
  return record?.timeMs === entry.timeMs ? record : undefined;
}

/**
 * @param {Transaction} tx
 * @param {Undelivered} entry
 * @returns {Promise<boolean>} whether that is news
 */
export async function markUndelivered(tx, entry) {
  const key = Key.undelivered(entry.peer, entry);
  const old = await tx.get(key);
  const isNews = old?.cause.code !== entry.cause.code || old.at !== entry.at;
  if (isNews) tx.put(key, entry);
  return isNews;
}

/**
 * Replaces what one server had listed.
 * @param {Transaction} tx
 * @param {string} at
 * @param {Undelivered[]} entries
 * @returns {Promise<Undelivered[]>} those that are news
 */
export async function setUndelivered(tx, at, entries) {
  const listed = new Set(entries.map(baseKey));
  for (const old of await tx.scan(under('undelivered'))) {
    if (old.at && sameServer(old.at, at) && !listed.has(baseKey(old))) tx.delete(Key.undelivered(old.peer, old));
  }
  const news = [];
  for (const entry of entries) if (await markUndelivered(tx, { ...entry, at })) news.push(entry);
  return news;
}

/**
 * Has the outbox sign and send an undelivered block anew.
 * @param {Transaction} tx
 * @param {Undelivered} entry
 * @param {number} nowMs
 * @param {string} [firstKey] the key that it was sealed to, if the user has not asked for this
 */
export async function submitAgain(tx, entry, nowMs, firstKey) {
  const { peer } = entry;
  if (!entry.deletion) {
    const message = await tx.get(Key.message(peer, entry));
    if (message && !message.unsent && !message.stored.problem) await sendAgain(tx, message, nowMs, firstKey);
    return;
  }
  tx.delete(Key.undelivered(peer, entry));
  if ((await tx.scan(under('deletions', peer))).some((job) => baseKey(job) === baseKey(entry))) return;
  const kind = kindOf(entry) === 'boundary' ? 'clear' : 'delete';
  await addJob(tx, 'deletions', { kind, peer, ...idOf(entry), revisionTimeMs: kind === 'delete' ? nowMs : 0 });
}

/**
 * @param {Transaction} tx
 * @param {...string} peer all chats, if none is given
 * @returns {Promise<Unsent[]>}
 */
export async function listUnsent(tx, ...peer) {
  const jobs = [...(await tx.scan(under('messages', ...peer))), ...(await tx.scan(under('deletions', ...peer)))];
  const queued = new Set(jobs.map(baseKey));
  const entries = (await tx.scan(under('undelivered', ...peer))).filter(
    (entry) => !entry.dismissed && !queued.has(baseKey(entry)),
  );
  /** @type {Unsent[]} */
  const list = [];
  for (const item of [...jobs.filter((job) => job.error), ...entries]) {
    const undelivered = !item.slot;
    const fields = { id: baseKey(item), peer: item.peer, text: '', undelivered, cause: item.error ?? item.cause };
    if (item.deletion || (item.slot && item.kind !== 'message')) {
      const clears = undelivered ? kindOf(item) === 'boundary' : item.kind === 'clear';
      list.push({ ...fields, kind: clears ? 'clear' : 'deletion' });
      continue;
    }
    const message = await tx.get(Key.message(item.peer, item));
    const cause = message && (await viewMessage(tx, message)).error;
    if (!cause) continue;
    list.push({ ...fields, cause, kind: undelivered ? 'message' : 'queued', text: contentOf(message).text });
  }
  return list;
}

/**
 * @param {Action} action
 * @param {string} id
 */
async function find({ tx, me }, id) {
  const peer = peerOf(me, parseKey(id));
  /** @type {Job | undefined} */
  const deletion = (await tx.scan(under('deletions', peer))).find((job) => baseKey(job) === id.toLowerCase());
  const [message, entry] = await Promise.all(
    [Key.message, Key.undelivered].map((key) => tx.get(key(peer, parseKey(id)))),
  );
  if (!deletion && !message && !entry) throw new ShineError('MESSAGE_GONE');
  return { deletion, message, entry };
}

/**
 * @param {Action} action
 * @param {string} id of a message, a deletion or a clear
 */
export async function sendUnsent(action, id) {
  const { tx, nowMs } = action;
  const { deletion, message, entry } = await find(action, id);
  if (deletion) return tx.put(deletion.slot, { ...deletion, error: undefined });
  if (!message) return submitAgain(tx, entry, nowMs);
  if (!message.outgoing) throw new ShineError('NOT_YOURS');
  if (!message.unsent && message.stored.problem) throw new ShineError('UNREADABLE');
  return sendAgain(tx, message, nowMs);
}

/**
 * A withheld deletion has had its effect on this device alone, so the server can undo that.
 * @param {Transaction} tx
 * @param {Job} job
 */
async function undoDeletion(tx, job) {
  const key = job.kind === 'clear' ? Key.boundary(job.peer) : Key.tombstone(job.peer, job);
  const record = await tx.get(key);
  if (!record || record.blob || record.timeMs !== job.timeMs) return;
  if (record.before) tx.put(key, record.before);
  else tx.delete(key);
  if (job.kind === 'clear') await updateChat(tx, job.peer, { boundaryMs: record.before?.timeMs ?? 0 });
  tx.put(Key.resend, true);
}

/**
 * @param {Action} action
 * @param {string} id of a message, a deletion or a clear
 */
export async function dismissUnsent(action, id) {
  const { tx } = action;
  const { deletion, message, entry } = await find(action, id);
  if (message?.unsent) return discard(action, id);
  if (entry) tx.put(Key.undelivered(entry.peer, entry), { ...entry, dismissed: true });
  if (!deletion?.error) return;
  tx.delete(deletion.slot);
  if (deletion.error.code === WITHHELD.code) await undoDeletion(tx, deletion);
}
