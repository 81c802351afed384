// A chat's timer, after which its messages disappear. Each user signs the same note, which shows that their client
// can read such messages. Two facts make the timer outlive those notes.

import { ShineError } from '../errors.js';
import { MAX_TIMER_MS, MIN_TIMER_MS, compareTimers, isTimerMs, timerFact } from '../protocol/notes.js';
import { addEvents } from './events.js';
import { acceptChat, listFacts, setTimerFact } from './facts.js';
import { Key, addJob, chatWith, isMe, myNameFor, randomNonce } from './records.js';

/**
 * @import { Block } from '../protocol/block.js'
 * @import { TimerSetting } from '../protocol/notes.js'
 * @import { Transaction } from '../store/store.js'
 * @import { ChatRecord, Me } from './records.js'
 * @import { Action } from './writing.js'
 *
 * @typedef {TimerSetting & {mine: boolean, waiting: boolean}} Timer It waits until the other user's client has
 * answered, and messages do not disappear meanwhile.
 *
 * @typedef {object} TimerNotes The latest timer notes of a chat.
 * @property {TimerSetting & {noteMs: number, refused?: boolean}} [mine] signed by the user, or in the outbox
 * @property {number} [theirsMs] the time of the other user's
 * @property {TimerSetting[]} [earlier] the timers that the present one has replaced on this device, oldest first
 */

const MAX_EARLIER = 32;

/**
 * @param {Pick<ChatRecord, 'peer' | 'timer' | 'timerAnswered'>} chat
 * @returns {Timer}
 */
export function timerOf({ peer, timer = { ms: 0, by: '', timeMs: 0 }, timerAnswered }) {
  return { ...timer, mine: timer.by !== '' && timer.by !== peer, waiting: timer.ms > 0 && !timerAnswered };
}

/**
 * When a block that the user writes in a chat expires, or 0.
 * @param {ChatRecord} chat
 * @param {number} timeMs the block's
 */
export function expiryIn(chat, timeMs) {
  const { ms, waiting } = timerOf(chat);
  return ms > 0 && !waiting ? timeMs + ms : 0;
}

/**
 * @param {Transaction} tx
 * @param {string} peer
 * @returns {Promise<TimerNotes>}
 */
const notesOf = async (tx, peer) => (await tx.get(Key.timerNotes(peer))) ?? {};

/**
 * The timers that this device has seen in a chat since it was last cleared, oldest first. The last is the present one.
 * @param {Transaction} tx
 * @param {string} peer
 * @returns {Promise<Timer[]>}
 */
export async function timerChanges(tx, peer) {
  const [chat, { earlier = [] }] = await Promise.all([chatWith(tx, peer), notesOf(tx, peer)]);
  const present = chat.timer;
  if (!present) return [];
  const before = earlier.filter((timer) => timer.timeMs >= chat.boundaryMs && compareTimers(timer, present) < 0);
  return [...before.map((timer) => timerOf({ peer, timer, timerAnswered: timer })), timerOf(chat)];
}

/**
 * Makes a timer the chat's, unless a later one is known. The one that loses is kept for timerChanges.
 * @param {Transaction} tx
 * @param {string} peer
 * @param {TimerSetting} timer
 */
async function takeTimer(tx, peer, timer) {
  const [{ timer: old }, notes] = await Promise.all([chatWith(tx, peer), notesOf(tx, peer)]);
  await setTimerFact(tx, timerFact('timer', peer, timer));
  if (!old || compareTimers(timer, old) === 0) return;
  const loser = compareTimers(timer, old) > 0 ? old : timer;
  const { earlier = [] } = notes;
  const known = earlier.find((other) => compareTimers(other, loser) === 0);
  if (known && known.by !== peer) return;
  const all = [...earlier.filter((other) => other !== known), loser].sort(compareTimers);
  tx.put(Key.timerNotes(peer), { ...notes, earlier: all.slice(-MAX_EARLIER) });
}

/**
 * Takes a timer note that either user has signed. It may change the stored chat.
 * @param {Transaction} tx
 * @param {Me} me
 * @param {string} peer
 * @param {Block} block
 * @param {TimerSetting} timer
 */
export async function applyTimerNote(tx, me, peer, block, timer) {
  if (timer.timeMs > block.timeMs) return;
  const signed = isMe(me, block.from);
  const before = JSON.stringify(timerOf(await chatWith(tx, peer)));
  // Only the user's own signature shows that they set it.
  await takeTimer(tx, peer, signed && isMe(me, timer.by) ? timer : { ...timer, by: peer });
  const notes = await notesOf(tx, peer);
  if (signed) {
    const order = notes.mine ? compareTimers(timer, notes.mine) || block.timeMs - notes.mine.noteMs : 1;
    if (order >= 0) notes.mine = { ...timer, noteMs: block.timeMs };
  }
  // In a chat with oneself, a note is its own answer.
  if (isMe(me, block.to)) {
    await setTimerFact(tx, timerFact('timer-answered', peer, timer));
    notes.theirsMs = Math.max(notes.theirsMs ?? 0, block.timeMs);
  }
  tx.put(Key.timerNotes(peer), notes);
  if (JSON.stringify(timerOf(await chatWith(tx, peer))) !== before) await addEvents(tx, [{ kind: 'timer', peer }]);
}

/**
 * Whether the user has yet to sign a chat's timer, or must again because a boundary has erased that note.
 * @param {ChatRecord} chat
 * @param {TimerNotes} notes
 */
function owesNote({ timer, timerAnswered, accepted, blocked, boundaryMs }, { mine, theirsMs = 0 }) {
  // A stranger learns nothing, not even that a device is online.
  if (!timer || !accepted || blocked) return false;
  if (mine && compareTimers(mine, timer) >= 0 && mine.noteMs >= boundaryMs) return false;
  // A note of the other user's that stands after the boundary asks for an answer there.
  return !timerAnswered || compareTimers(timerAnswered, timer) < 0 || theirsMs >= boundaryMs;
}

/**
 * Puts the user's note of a chat's timer in the outbox, if it is owed.
 * @param {Action} action
 * @param {string} peer
 * @param {boolean} [evenIfRefused] whether to try a note again that a server has refused
 */
export async function queueTimerNote({ tx, me, nowMs }, peer, evenIfRefused = false) {
  const chat = await chatWith(tx, peer);
  const { timer, login, boundaryMs } = chat;
  if (!timer) return;
  const notes = await notesOf(tx, peer);
  if (evenIfRefused && notes.mine?.refused) notes.mine = undefined;
  if (!owesNote(chat, notes)) return;
  const timeMs = Math.max(nowMs, boundaryMs, timer.timeMs);
  const id = { from: myNameFor(me, login), to: login, timeMs, nonce: randomNonce() };
  await addJob(tx, 'notes', { kind: 'note', peer, ...id, note: { timer } });
  tx.put(Key.timerNotes(peer), { ...notes, mine: { ...timer, noteMs: timeMs } });
}

/** @param {Action} action */
export async function queueTimerNotes(action) {
  for (const { name } of await listFacts(action.tx, 'timer')) await queueTimerNote(action, name);
}

/**
 * Notes that the user's timer note has left the outbox unsent. It goes again with their next message.
 * @param {Transaction} tx
 * @param {string} peer
 * @param {number} noteMs
 */
export async function timerNoteRefused(tx, peer, noteMs) {
  const notes = await notesOf(tx, peer);
  if (notes.mine?.noteMs === noteMs) tx.put(Key.timerNotes(peer), { ...notes, mine: { ...notes.mine, refused: true } });
}

/**
 * @param {Action} action
 * @param {string} login
 * @param {number} ms 0 turns it off
 */
export async function setTimer(action, login, ms) {
  const { tx, me, nowMs } = action;
  if (!isTimerMs(ms)) throw new ShineError('BAD_TIMER', { details: { minMs: MIN_TIMER_MS, maxMs: MAX_TIMER_MS } });
  await acceptChat(tx, login, nowMs);
  const { peer, timer } = await chatWith(tx, login);
  const timeMs = Math.max(nowMs, (timer?.timeMs ?? 0) + 1);
  await takeTimer(tx, peer, { ms, timeMs, by: myNameFor(me, login).toLowerCase() });
  await queueTimerNote(action, peer);
}
