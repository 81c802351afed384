// What a user tells the other side by notes: what was read, and reactions.

import { ShineError } from '../errors.js';
import { parseKey } from '../protocol/block.js';
import { MAX_EMOJI_SIZE, MAX_READ } from '../protocol/notes.js';
import { markRead, setReaction } from './apply.js';
import { acceptChat } from './facts.js';
import { Key, addJob, chatWith, myNameFor, noteExpiry, putMessage, randomNonce, under } from './records.js';
import { expiryIn } from './timers.js';
import { isRequest } from './views.js';
import { MAX_LEAD_MS, existing } from './writing.js';

/**
 * @import { MessageId } from '../protocol/block.js'
 * @import { ChatRecord, Expiring, Job } from './records.js'
 * @import { Action } from './writing.js'
 */

const GATHER_MS = 500;

/** A note is dated no earlier than what it names, or a boundary between the two would erase it alone. @param {Action} action @param {ChatRecord} chat */
const noteFields = ({ me, nowMs }, { peer, login, boundaryMs }, notBeforeMs = 0) => ({
  peer,
  from: myNameFor(me, login),
  to: login,
  timeMs: Math.max(nowMs, boundaryMs, Math.min(notBeforeMs, nowMs + MAX_LEAD_MS)),
  nonce: randomNonce(),
});

/**
 * The time by which all of these have expired, or 0 if one never does. A note that went before a message that it names
 * would leave that unread again, or without its reaction.
 * @param {Expiring[]} records
 */
const lastExpiry = (records) =>
  records.every(({ expiresAtMs }) => expiresAtMs) ? Math.max(...records.map(({ expiresAtMs = 0 }) => expiresAtMs)) : 0;

/**
 * @param {ChatRecord} chat
 * @param {number} timeMs the note's
 * @param {Expiring[]} named
 */
const noteExpiryIn = (chat, timeMs, named) =>
  lastExpiry([{ expiresAtMs: expiryIn(chat, timeMs) || timeMs + 1 }, ...named]);

/** A request stays unread until it is accepted. @param {Action} action @param {string} peer @param {string[]} [ids] by default, all that are unread */
export async function read(action, peer, ids) {
  const { tx } = action;
  const chat = await chatWith(tx, peer);
  if (isRequest(chat) || chat.unread === 0) return;
  const keys = ids ? await Promise.all([...new Set(ids)].map((id) => tx.get(Key.unread(peer, parseKey(id))))) : await tx.scan(under('unread', peer));
  /** @type {MessageId[]} */
  const unread = keys.filter(Boolean).map(parseKey).sort((a, b) => a.timeMs - b.timeMs);
  if (unread.length === 0) return;
  await markRead(tx, chat, unread);
  tx.put(Key.chat(peer), chat);

  const left = [...unread];
  const fields = () => noteFields(action, chat, unread[unread.length - 1].timeMs);
  /**
   * Takes some of the unread messages for a note.
   * @param {number} count
   * @param {number} timeMs the note's
   */
  const take = async (count, timeMs) => {
    const ids = left.splice(0, count);
    const named = await Promise.all(ids.map((id) => tx.get(Key.message(peer, id))));
    const entries = ids.map((id) => /** @type {[number, number]} */ ([id.timeMs, id.nonce]));
    return { entries, expiresAtMs: noteExpiryIn(chat, timeMs, named) };
  };
  /** @type {Job[]} */
  const [last] = await tx.scan(under('notes', peer), { limit: 1, reverse: true });
  if (last?.dueMs !== undefined && last.note?.read) {
    last.timeMs = Math.max(last.timeMs, fields().timeMs);
    const more = await take(MAX_READ - last.note.read.length, last.timeMs);
    last.note.read.push(...more.entries);
    last.expiresAtMs = lastExpiry([last, more]);
    tx.put(last.slot, last);
    noteExpiry(tx, last.slot, last);
  }
  while (left.length > 0) {
    const id = fields();
    const { entries, expiresAtMs } = await take(MAX_READ, id.timeMs);
    const dueMs = Date.now() + GATHER_MS;
    await addJob(tx, 'notes', { kind: 'note', ...id, expiresAtMs, note: { read: entries }, dueMs });
  }
}

/** @param {Action} action @param {string} id @param {string} emoji an empty one takes the reaction back */
export async function react(action, id, emoji) {
  const { tx } = action;
  if (new TextEncoder().encode(emoji).length > MAX_EMOJI_SIZE || /\s/.test(emoji)) {
    throw new ShineError('BAD_EMOJI', { details: { limit: MAX_EMOJI_SIZE } });
  }
  const message = await existing(action, id);
  const replaced = message.reactions?.mine;
  if ((replaced?.emoji ?? '') === emoji) return;
  const chat = await chatWith(tx, message.peer);
  const fields = noteFields(action, chat, message.timeMs);
  fields.timeMs = Math.max(fields.timeMs, (replaced?.timeMs ?? 0) + 1);
  setReaction(message, 'mine', { emoji, timeMs: fields.timeMs, nonce: fields.nonce });
  putMessage(tx, message);
  await acceptChat(tx, message.peer, action.nowMs);
  const note = { react: { from: message.from, timeMs: message.timeMs, nonce: message.nonce, emoji } };
  const expiresAtMs = noteExpiryIn(chat, fields.timeMs, [message]);
  await addJob(tx, 'notes', { kind: 'note', ...fields, expiresAtMs, replaced, note });
}
