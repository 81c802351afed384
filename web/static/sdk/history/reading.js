// What a user tells the other side by notes: what was read, and reactions.

import { ShineError } from '../errors.js';
import { parseKey } from '../protocol/block.js';
import { MAX_EMOJI_SIZE, MAX_READ } from '../protocol/notes.js';
import { markRead, setReaction } from './apply.js';
import { acceptChat } from './facts.js';
import { Key, addJob, chatWith, myNameFor, putMessage, randomNonce, under } from './records.js';
import { isRequest } from './views.js';
import { MAX_LEAD_MS, existing } from './writing.js';

/**
 * @import { MessageId } from '../protocol/block.js'
 * @import { ChatRecord, Job } from './records.js'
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

  const fields = () => noteFields(action, chat, unread[unread.length - 1].timeMs);
  /** @type {[number, number][]} */
  const entries = unread.map(({ timeMs, nonce }) => [timeMs, nonce]);
  /** @type {Job[]} */
  const [last] = await tx.scan(under('notes', peer), { limit: 1, reverse: true });
  if (last?.dueMs !== undefined && last.note?.read) {
    last.note.read.push(...entries.splice(0, MAX_READ - last.note.read.length));
    tx.put(last.slot, { ...last, timeMs: Math.max(last.timeMs, fields().timeMs) });
  }
  while (entries.length > 0) await addJob(tx, 'notes', { kind: 'note', ...fields(), note: { read: entries.splice(0, MAX_READ) }, dueMs: Date.now() + GATHER_MS });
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
  const fields = noteFields(action, await chatWith(tx, message.peer), message.timeMs);
  fields.timeMs = Math.max(fields.timeMs, (replaced?.timeMs ?? 0) + 1);
  setReaction(message, 'mine', { emoji, timeMs: fields.timeMs, nonce: fields.nonce });
  putMessage(tx, message);
  await acceptChat(tx, message.peer, action.nowMs);
  await addJob(tx, 'notes', { kind: 'note', ...fields, replaced, note: { react: { from: message.from, timeMs: message.timeMs, nonce: message.nonce, emoji } } });
}
