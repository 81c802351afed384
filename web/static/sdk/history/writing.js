// What a user does to messages. Each action changes the history and records a job in one
// transaction, so it shows at once, survives a crash and needs no connection.

import { ShineError } from '../errors.js';
import { baseKey, idOf, parseKey } from '../protocol/block.js';
import { MAX_PLAINTEXT, TAG_SIZE } from '../protocol/body.js';
import { utf8 } from '../protocol/bytes.js';
import { paddedPlaintext, unpad } from '../protocol/padding.js';
import { applyBlock, discardUnsent, dropUnsent, repairDraft } from './apply.js';
import { acceptChat } from './facts.js';
import {
  Key,
  addJob,
  chatWith,
  contentOf,
  deletionBlock,
  fileId,
  messageWith,
  myNameFor,
  noteExpiry,
  putMessage,
  randomNonce,
  under,
  updateChat,
} from './records.js';
import { expiryIn, queueTimerNote } from './timers.js';

/**
 * @import { Reply } from '../protocol/attachments.js'
 * @import { MessageId } from '../protocol/block.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Job, LocalFile, Me, MessageRecord, Unsent } from './records.js'
 *
 * @typedef {{tx: Transaction, me: Me, nowMs: number}} Action The time is the server's.
 */

// A server takes a boundary at most 30 seconds ahead of its clock.
export const MAX_LEAD_MS = 25_000;

/** A marker is as long before its file is encrypted as after. @param {Pick<Unsent, 'text' | 'files' | 'reply'>} content */
function checkContent({ text, files, reply }) {
  if (!text.trim() && files.length === 0) throw new ShineError('EMPTY_MESSAGE');
  const blank = { hash: 'x'.repeat(43), encHash: 'x'.repeat(43), key: 'x'.repeat(43), nonce: 'x'.repeat(16) };
  const described = files.map((file) => ({ ...blank, encSize: file.size + TAG_SIZE, ...file }));
  const plaintext = paddedPlaintext({ text, reply, files: described });
  // With no room for padding, a text's own last blanks would be taken for it.
  const wouldBeCut = !plaintext.startsWith(`${text}\t`) && unpad(text, plaintext) !== text;
  const excess = utf8(plaintext).length - MAX_PLAINTEXT + Number(wouldBeCut);
  if (excess > 0) throw new ShineError('TEXT_TOO_LONG', { details: { excess } });
}

/** The id of a new block. It is stamped after everything in the chat, even if the other side's clock is a little ahead. @param {Action} action @param {string} login */
async function newId({ tx, me, nowMs }, login) {
  const chat = await chatWith(tx, login);
  const [last] = await tx.scan(under('message', chat.peer), { limit: 1 });
  const afterLast = Math.min((last?.timeMs ?? 0) + 1, Math.max(nowMs, chat.boundaryMs) + MAX_LEAD_MS);
  return { from: myNameFor(me, chat.login), to: chat.login, timeMs: Math.max(nowMs, afterLast, chat.boundaryMs + 1), nonce: randomNonce() };
}

/** @param {Action} action @param {string} id @returns {Promise<MessageRecord>} */
export async function existing({ tx, me }, id) {
  const message = await messageWith(tx, me, parseKey(id));
  if (!message) throw new ShineError('MESSAGE_GONE');
  return message;
}

/** @param {Action} action @param {string} login @param {{text: string, files: LocalFile[], replyTo?: string}} content its files are in the store */
export async function send(action, login, { text, files, replyTo }) {
  const { tx, me } = action;
  const peer = login.toLowerCase();
  /** @type {MessageRecord | undefined} */
  const original = replyTo ? await messageWith(tx, me, parseKey(replyTo)) : undefined;
  /** @type {Reply | undefined} */
  const reply = original?.peer === peer ? { from: original.from, timeMs: original.timeMs, nonce: original.nonce } : undefined;
  checkContent({ text, files, reply });
  const id = await newId(action, login);
  const slot = await addJob(tx, 'messages', { kind: 'message', peer, ...id });
  const unsent = { slot, text, files, reply, uploads: files.map(fileId), revisionTimeMs: 0, reencryptedAtMs: 0 };
  const expiresAtMs = expiryIn(await chatWith(tx, login), id.timeMs);
  /** @type {MessageRecord} */
  const message = { peer, ...id, outgoing: true, unsent, ...(expiresAtMs && { expiresAtMs }) };
  putMessage(tx, message);
  noteExpiry(tx, Key.message(peer, id), message);
  await updateChat(tx, login, { listed: true });
  await acceptChat(tx, login, action.nowMs);
  await queueTimerNote(action, peer, true);
  return message;
}

/** Gives a message a version that is to be sent. It keeps its place in its lane. @param {Transaction} tx @param {MessageRecord} message @param {Partial<Unsent>} changes */
async function revise(tx, message, changes) {
  const { text, files, reply, revisionTimeMs, reencryptedAtMs } = contentOf(message);
  const job = { kind: /** @type {const} */ ('message'), peer: message.peer, ...idOf(message) };
  const slot = message.unsent?.slot ?? (await addJob(tx, 'messages', job));
  tx.put(slot, { ...job, slot });
  const unsent = { slot, text, files, reply, revisionTimeMs, reencryptedAtMs, uploads: [], ...message.unsent, error: undefined, waiting: undefined, firstKey: undefined, ...changes };
  putMessage(tx, { ...message, unsent });
}

/** @param {Action} action @param {string} id @param {{text?: string, dropFiles?: boolean}} changes */
export async function edit(action, id, changes) {
  const { tx, nowMs } = action;
  const message = await existing(action, id);
  if (!message.outgoing) throw new ShineError('NOT_YOURS');
  const old = contentOf(message);
  const { text = old.text, dropFiles } = changes;
  const files = dropFiles ? [] : old.files;
  checkContent({ text, files, reply: old.reply });
  if (text === old.text && files.length === old.files.length) return;
  if (dropFiles) for (const file of message.unsent?.uploads ?? []) tx.delete(Key.file(file));
  // A message that no server has seen is simply written anew.
  const revisionTimeMs = message.stored || message.unsent?.attempted ? Math.max(nowMs, old.revisionTimeMs + 1) : 0;
  await revise(tx, message, { text, files, revisionTimeMs, reencryptedAtMs: 0, ...(dropFiles && { uploads: [] }) });
}

/**
 * Tries a refused message again, or has a sent one encrypted and forwarded anew.
 * @param {Transaction} tx
 * @param {MessageRecord} message
 * @param {number} nowMs
 * @param {string} [firstKey] the key that it was sealed to, if the user has not asked for this
 */
export function sendAgain(tx, message, nowMs, firstKey) {
  const { unsent, stored } = message;
  if (unsent) return revise(tx, message, { attempted: unsent.attempted && unsent.error?.code !== 'CLEARED_MEANWHILE' });
  return revise(tx, message, { reencryptedAtMs: Math.max(nowMs, (stored?.reencryptedAtMs ?? 0) + 1), firstKey });
}

/**
 * The user's reaction to a message that has a new time. Its note named the old one, and may have gone already.
 * @param {Transaction} tx
 * @param {MessageRecord} message it is changed in place
 */
async function reactAgain(tx, message) {
  const { peer, from, to, timeMs, nonce, expiresAtMs, reactions } = message;
  if (!reactions?.mine) return;
  for (const job of await tx.scan(under('notes', peer))) if (job.note?.react?.nonce === nonce) tx.delete(job.slot);
  const { emoji } = reactions.mine;
  reactions.mine = { emoji, timeMs, nonce: randomNonce() };
  const id = { from, to, timeMs, nonce: reactions.mine.nonce };
  const note = { react: { from, timeMs, nonce, emoji } };
  await addJob(tx, 'notes', { kind: 'note', peer, ...id, expiresAtMs, note });
}

/**
 * Gives an unsent message another time. Those written after it move too, which keeps their order.
 * @param {Transaction} tx
 * @param {Job} first
 * @param {number} timeMs
 */
export async function restamp(tx, first, timeMs) {
  /** @type {Map<number, number>} new times by nonce, for replies */
  const moved = new Map();
  for (const job of await tx.scan([first.slot, under('messages', first.peer)[1]])) {
    /** @type {MessageRecord | undefined} */
    const message = await tx.get(Key.message(job.peer, job));
    if (!message?.unsent || message.stored || (message.unsent.attempted && job.slot !== first.slot)) continue;
    moved.set(job.nonce, ++timeMs);
    const { reply } = message.unsent;
    if (reply) reply.timeMs = moved.get(reply.nonce) ?? reply.timeMs;
    tx.delete(Key.message(job.peer, job));
    tx.put(job.slot, { ...job, timeMs });
    // Its timer counts from when it was written, unless the clock was ahead then.
    if (message.expiresAtMs) message.expiresAtMs -= Math.max(0, message.timeMs - timeMs);
    Object.assign(message, { timeMs, unsent: { ...message.unsent, revisionTimeMs: 0, attempted: false } });
    await reactAgain(tx, message);
    putMessage(tx, message);
    noteExpiry(tx, Key.message(job.peer, message), message);
  }
  await repairDraft(tx, first.peer);
}

/** @param {Action} action @param {'delete' | 'clear'} kind @param {string} peer @param {MessageId} id */
async function addDeletion({ tx, me, nowMs }, kind, peer, id) {
  const fields = { ...idOf(id), revisionTimeMs: kind === 'delete' ? nowMs : 0 };
  await applyBlock(tx, me, { block: deletionBlock(me, kind, fields) });
  await addJob(tx, 'deletions', { kind, peer, ...fields });
}

/** Deletes a message for both users. @param {Action} action @param {string} id */
export async function remove(action, id) {
  const { tx } = action;
  const message = await existing(action, id);
  const known = message.stored || message.unsent?.attempted;
  if (message.unsent) discardUnsent(tx, message);
  if (known) await addDeletion(action, 'delete', message.peer, message);
  await repairDraft(tx, message.peer);
}

/** Gives up an unsent edit, or deletes an unsent message. @param {Action} action @param {string} id */
export async function discard(action, id) {
  const message = await messageWith(action.tx, action.me, parseKey(id));
  if (!message?.unsent) return;
  if (!message.stored) return remove(action, id);
  dropUnsent(action.tx, message);
  putMessage(action.tx, message);
}

/** Deletes the whole history for both users. @param {Action} action @param {string} login */
export async function clear(action, login) {
  const { tx } = action;
  const peer = login.toLowerCase();
  const id = await newId(action, login);
  if ((await chatWith(tx, login)).accepted) await acceptChat(tx, login, action.nowMs);
  await addDeletion(action, 'clear', peer, id);
  // The timer outlives a clear, and so must a note of it that has not gone yet.
  for (const job of await tx.scan(under('notes', peer))) if (!job.note?.timer) tx.delete(job.slot);
  // What is left is unsent, or is stamped further ahead than a boundary may be and needs a tombstone of its own.
  for (const message of await tx.scan(under('message', peer))) {
    if (message.timeMs < id.timeMs) discardUnsent(tx, message);
    else await remove(action, baseKey(message));
  }
  await repairDraft(tx, peer);
}
