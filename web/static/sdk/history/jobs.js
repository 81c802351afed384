// The outbox's jobs in the store: which is next, and what a failure leaves.

import { mark } from './apply.js';
import { Key, LANES, chatWith, following, putMessage, under } from './records.js';
import { timerNoteRefused } from './timers.js';

/**
 * @import { Cause } from '../errors.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Job, MessageRecord, Unsent } from './records.js'
 */

/** @param {Transaction} tx @returns {Promise<string[]>} "lane/peer" for each lane that has jobs */
export async function busyLanes(tx) {
  const names = [];
  for (const lane of LANES) {
    const [first, before] = under(lane);
    for (let from = first; ;) {
      const [job] = await tx.scan([from, before], { limit: 1 });
      if (!job) break;
      names.push(`${lane}/${job.peer}`);
      from = under(lane, job.peer)[1];
    }
  }
  return names;
}

/**
 * The first job of a lane that waits neither for the user nor for its time.
 * @param {Transaction} tx
 * @param {string} name
 * @param {number} nowMs
 * @returns {Promise<Job | undefined>}
 */
export async function nextJob(tx, name, nowMs) {
  for (let range = under(name); ;) {
    const [job] = await tx.scan(range, { limit: 1 });
    if (!job || (!job.error && !(job.notBeforeMs > nowMs))) return job;
    range = following(job.slot, range);
  }
}

/** Whether every job that is left waits for the user. @param {Transaction} tx */
export async function isIdle(tx) {
  for (const name of await busyLanes(tx)) if (await nextJob(tx, name, Infinity)) return false;
  return true;
}

/** How many jobs will go with no word from the user. @param {Transaction} tx */
export async function countJobs(tx) {
  const jobs = await Promise.all(LANES.map((lane) => tx.scan(under(lane))));
  return jobs.flat().filter((job) => !job.error).length;
}

/**
 * @param {Transaction} tx
 * @param {Job} job
 * @returns {Promise<MessageRecord & {unsent: Unsent} | undefined>}
 */
export async function unsentOf(tx, job) {
  const message = await tx.get(Key.message(job.peer, job));
  return message?.unsent ? message : undefined;
}

/**
 * Gives up a note. If it was a reaction, the one before it stands again.
 * @param {Transaction} tx
 * @param {Job} job
 */
export async function dropNote(tx, job) {
  tx.delete(job.slot);
  if (job.note?.timer) await timerNoteRefused(tx, job.peer, job.timeMs);
  if (!job.note?.react) return;
  await mark(tx, await chatWith(tx, job.peer), job.note.react, ({ reactions }) => {
    if (reactions?.mine?.nonce === job.nonce) reactions.mine = job.replaced;
  });
}

/**
 * @param {Transaction} tx
 * @param {Job} failed
 * @param {Cause} cause
 * @param {boolean} goesOn whether the job will be tried again by itself
 */
export async function recordFailure(tx, { slot }, cause, goesOn) {
  /** @type {Job | undefined} */
  const job = await tx.get(slot);
  // It has been withheld during the attempt, or is gone.
  if (!job || job.error) return;
  const message = job.kind === 'message' && (await unsentOf(tx, job));
  // That there is no connection is plain from the status.
  const waiting = goesOn && cause.code !== 'OFFLINE' ? cause : undefined;
  if (message)
    putMessage(tx, { ...message, unsent: { ...message.unsent, waiting, error: goesOn ? undefined : cause } });
  if (cause.details.untilMs) tx.put(slot, { ...job, notBeforeMs: cause.details.untilMs });
  if (goesOn) return;
  if (job.kind === 'note') await dropNote(tx, job);
  else tx.put(slot, { ...job, error: cause });
}
