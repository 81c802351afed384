// Applies blocks to the stored history. Tombstones and boundaries stay, so that a
// late copy cannot bring back what they deleted.

import { Type, baseKey, idOf, kindOf, parseBlock, parseKey, readByReceipt, unhandled } from '../protocol/block.js';
import { compareVersions, judge } from '../protocol/rules.js';
import { applyFacts } from './facts.js';
import { forgetFilesBefore, forgetFilesOf, keepUploads } from './kept.js';
import { Key, chatWith, isMe, noteExpiry, olderThan, otherLogin, putMessage, under } from './records.js';
import { applyTimerNote } from './timers.js';

/**
 * @import { Content, Reply } from '../protocol/attachments.js'
 * @import { Block, MessageId } from '../protocol/block.js'
 * @import { Problem } from '../protocol/body.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Note } from '../protocol/notes.js'
 * @import { Transaction } from '../store/store.js'
 * @import { BlockRecord, ChatRecord, Draft, Job, Marks, Me, MessageRecord, Reaction, Wrote } from './records.js'
 *
 * @typedef {object} Opened A block that belongs to this user, its signature checked and its body decrypted if that was possible.
 * @property {Block} block
 * @property {Bytes} [blob] absent for a deletion that is not yet signed
 * @property {Content & {problem?: Problem}} [content] of a message
 * @property {Note} [note]
 * @property {boolean} [unreadable] whether its body could not be decrypted
 * @property {string} [signer] the key that signed it
 * @property {Wrote} [wrote] if this device did
 *
 * @typedef {{kind: 'message' | 'edited' | 'deleted' | 'cleared', peer: string, id: string}} Change
 */

/** Forgets what waits to be sent of a message, with its job and its files. @param {Transaction} tx @param {MessageRecord} message */
export function dropUnsent(tx, message) {
  if (!message.unsent) return;
  tx.delete(message.unsent.slot);
  for (const id of message.unsent.uploads) tx.delete(Key.file(id));
  delete message.unsent;
}

/** Like dropUnsent, and stores the result: a message that was never sent is gone. @param {Transaction} tx @param {MessageRecord} message */
export function discardUnsent(tx, message) {
  dropUnsent(tx, message);
  if (message.stored) putMessage(tx, message);
  else tx.delete(Key.message(message.peer, message));
}

/** Keeps the index of unread messages and their count. @param {Transaction} tx @param {ChatRecord} chat @param {MessageId} id @param {boolean} unread */
function setUnread(tx, chat, id, unread) {
  if (unread) tx.put(Key.unread(chat.peer, id), baseKey(id));
  else tx.delete(Key.unread(chat.peer, id));
  chat.unread += unread ? 1 : -1;
}

/** @param {MessageRecord} message */
const isUnread = (message) => !message.outgoing && !message.read;

/**
 * Changes what is known about a message, which need not have arrived. The caller stores the chat afterwards.
 * @param {Transaction} tx @param {ChatRecord} chat @param {Reply} id @param {(marks: Marks) => unknown} change
 */
export async function mark(tx, chat, id, change) {
  const { peer } = chat;
  if (id.timeMs < chat.boundaryMs) return;
  /** @type {MessageRecord | undefined} */
  const message = await tx.get(Key.message(peer, id));
  if (message) {
    const wasUnread = isUnread(message);
    change(message);
    if (wasUnread && message.read) setUnread(tx, chat, message, false);
    putMessage(tx, message);
    return;
  }
  const [deleted, marks = {}] = await Promise.all([tx.get(Key.tombstone(peer, id)), tx.get(Key.marks(peer, id))]);
  change(marks);
  if (!deleted) tx.put(Key.marks(peer, id), { ...marks, nonce: id.nonce });
}

/** @param {Transaction} tx @param {ChatRecord} chat @param {Reply[]} ids */
export function markRead(tx, chat, ids) {
  const distinct = new Map(ids.map((id) => [Key.message(chat.peer, id), id]));
  return Promise.all([...distinct.values()].map((id) => mark(tx, chat, id, (marks) => (marks.read = true))));
}

/** Of two reactions by one user, the later note's wins. @param {Marks} marks @param {'mine' | 'theirs'} side @param {Reaction} reaction */
export function setReaction(marks, side, reaction) {
  const old = marks.reactions?.[side];
  if (!old || (reaction.timeMs - old.timeMs || reaction.nonce - old.nonce) > 0) marks.reactions = { ...marks.reactions, [side]: reaction };
}

/** @param {Transaction} tx @param {ChatRecord} chat @param {MessageId} id */
export async function removeMessage(tx, chat, id) {
  /** @type {MessageRecord | undefined} */
  const message = await tx.get(Key.message(chat.peer, id));
  if (!message) return;
  if (isUnread(message)) setUnread(tx, chat, id, false);
  await forgetFilesOf(tx, message);
  dropUnsent(tx, message);
  tx.delete(Key.message(chat.peer, id));
}

/** Text that was being typed as an edit of a message that is now gone stays as a draft. @param {Transaction} tx @param {string} peer */
export async function repairDraft(tx, peer) {
  /** @type {Draft | undefined} */
  const draft = await tx.get(Key.draft(peer));
  if (!draft?.editing || (await tx.get(Key.message(peer, parseKey(draft.editing.id))))) return;
  tx.put(Key.draft(peer), { ...draft, text: [draft.text, draft.editing.text].filter(Boolean).join('\n'), editing: undefined });
}

/**
 * Forgets the edit that was being typed of a message that has expired, since it is a copy of its text.
 * @param {Transaction} tx
 * @param {string} peer
 * @param {string} id
 */
export async function dropEdit(tx, peer, id) {
  /** @type {Draft | undefined} */
  const draft = await tx.get(Key.draft(peer));
  if (draft?.editing?.id === id) tx.put(Key.draft(peer), { ...draft, editing: undefined });
}

/**
 * Takes the mark of an undelivered block off for its new version. That may have been refused before it was stored
 * here, and then the mark is about it. So the server has to be asked again.
 * @param {Transaction} tx @param {string} peer @param {Block} block
 */
async function unmark(tx, peer, block) {
  const key = Key.undelivered(peer, block);
  const mark = await tx.get(key);
  if (mark) tx.delete(key);
  if (mark?.at) tx.put(Key.unmarked, true);
}

/** @param {Transaction} tx @param {Me} me @param {ChatRecord} chat @param {Opened} opened */
async function storeMessage(tx, me, chat, { block, content = { text: '', files: [] } }) {
  const { peer } = chat;
  const outgoing = block.type === Type.outgoing;
  // Both copies of a message to oneself arrive here, and one is enough to show.
  if (!outgoing && isMe(me, block.from)) return;
  // An empty revision is how format 1.0 deletes.
  if (block.body.length === 0 && block.attachments.length === 0) return removeMessage(tx, chat, block);

  const [known, marks] = await Promise.all([tx.get(Key.message(peer, block)), tx.get(Key.marks(peer, block))]);
  /** @type {MessageRecord} */
  const message = { ...(known ?? { peer, outgoing, ...marks }), ...idOf(block) };
  if (marks) tx.delete(Key.marks(peer, block));
  if (block.expiresAtMs || message.expiresAtMs) message.expiresAtMs = block.expiresAtMs;
  noteExpiry(tx, Key.message(peer, block), block);
  const version = { revisionTimeMs: block.revisionTimeMs, reencryptedAtMs: block.reencryptedAtMs };
  const old = message.stored;
  if (old && compareVersions(version, old) > 0) await unmark(tx, peer, block);
  // Text that was read under a key that this device no longer has is better than none.
  const keepOld = content.problem && old && old.revisionTimeMs === version.revisionTimeMs;
  if (old && !keepOld) await forgetFilesOf(tx, message, content.files);
  message.stored = { ...(keepOld ? old : content), ...version };
  if (message.unsent && compareVersions(message.unsent, version) <= 0) {
    await keepUploads(tx, message);
    dropUnsent(tx, message);
  }
  putMessage(tx, message);
  // The chat may have been made by account state, or under a login as it was typed.
  if (outgoing ? !old : !chat.listed) chat.login = otherLogin(me, block);
  if (known) return;
  if (isUnread(message)) setUnread(tx, chat, message, true);
  chat.listed = true;
  chat[outgoing ? 'accepted' : 'hasIncoming'] = true;
}

/**
 * @param {Block} block
 * @param {Note} note
 * @returns {Reply[]} the messages that a note says are read
 */
const readByNote = (block, note) => (note.read ?? []).map(([timeMs, nonce]) => ({ from: block.to, timeMs, nonce }));

/** What the record of a block holds if it expires. @param {Opened} opened */
function expiryFields({ block, note }) {
  const { expiresAtMs } = block;
  if (!expiresAtMs) return undefined;
  return { expiresAtMs, names: note && [...readByNote(block, note), ...(note.react ? [note.react] : [])] };
}

/** @param {Transaction} tx @param {Me} me @param {ChatRecord} chat @param {Opened} opened */
async function storeReceipt(tx, me, chat, { block, note }) {
  const mine = isMe(me, block.from);
  if (mine) chat.accepted = true;
  if (!note) {
    const read = readByReceipt(block);
    if (read) await markRead(tx, chat, [read]);
    return;
  }
  await markRead(tx, chat, readByNote(block, note));
  const { react } = note;
  if (!react || ![block.from, block.to].some((login) => login.toLowerCase() === react.from.toLowerCase())) return;
  const reaction = { emoji: react.emoji, timeMs: block.timeMs, nonce: block.nonce };
  await mark(tx, chat, react, (marks) => setReaction(marks, mine ? 'mine' : 'theirs', reaction));
}

/** @param {Transaction} tx @param {ChatRecord} chat @param {Block} block */
async function storeTombstone(tx, chat, block) {
  await removeMessage(tx, chat, block);
  for (const type of [Type.incoming, Type.outgoing]) tx.delete(Key.block(chat.peer, { ...block, type }));
  tx.delete(Key.marks(chat.peer, block));
  await repairDraft(tx, chat.peer);
}

/** @param {Transaction} tx @param {ChatRecord} chat @param {number} boundaryMs */
async function storeBoundary(tx, chat, boundaryMs) {
  const { peer } = chat;
  chat.boundaryMs = boundaryMs;
  chat.unread -= (await tx.scan(olderThan('unread', peer, boundaryMs))).length;
  /** @type {Job[]} */
  const jobs = await tx.scan(under('messages', peer));
  /** @type {MessageRecord[]} */
  const waiting = await Promise.all(jobs.filter((job) => job.timeMs < boundaryMs).map((job) => tx.get(Key.message(peer, job))));
  for (const kind of ['message', 'marks', 'unread', 'tombstone', 'block', 'undelivered']) tx.deleteRange(olderThan(kind, peer, boundaryMs));
  await forgetFilesBefore(tx, peer, boundaryMs);
  for (const { key, atMs } of chat.timer ? await tx.scan(under('expiry')) : []) {
    // Such an entry would still tell when the two had written.
    if (key.split('/')[1] === peer && !(await tx.get(key))) tx.delete(Key.expiry(atMs, key));
  }
  for (const message of waiting.filter(Boolean)) {
    // A new message that is still unsent was not part of that history. The outbox gives it a later time.
    if (message.stored) dropUnsent(tx, message);
    else {
      putMessage(tx, message);
      noteExpiry(tx, Key.message(peer, message), message);
    }
  }
  await repairDraft(tx, peer);
}

/** @param {string} peer @param {Block} block @returns {string} where the block itself is kept */
function keyOfBlock(peer, block) {
  const kind = kindOf(block);
  switch (kind) {
    case 'message':
    case 'receipt':
      return Key.block(peer, block);
    case 'tombstone':
      return Key.tombstone(peer, block);
    case 'boundary':
      return Key.boundary(peer);
    default:
      return unhandled(kind);
  }
}

/** A message's own copy can arrive before the answer to its submission, or in place of it. @param {Transaction} tx @param {string} peer @param {Block} block */
async function submittedUnder(tx, peer, block) {
  const unsent = block.type === Type.outgoing && (await tx.get(Key.message(peer, block)))?.unsent;
  return unsent && compareVersions(unsent, block) === 0 ? unsent.wrote : undefined;
}

/**
 * @param {Transaction} tx @param {Me} me @param {Opened} opened @param {string} [clientKey] the user's present key
 * @returns {Promise<{key?: string, isNew?: boolean, change?: Change, moreFiles?: number}>} the key at which this version
 * is kept, if it is; what the user would see happen; and how many more files it has than the kept copy of that version
 */
export async function applyBlock(tx, me, opened, clientKey = '') {
  const { block, blob, unreadable, note, signer = '' } = opened;
  const login = otherLogin(me, block);
  const peer = login.toLowerCase();
  const key = keyOfBlock(peer, block);
  if (note?.facts && isMe(me, block.from) && isMe(me, block.to)) {
    await applyFacts(tx, note.facts, { timeMs: block.timeMs, signer }, clientKey);
  }
  const [chat, kept, tombstone] = await Promise.all([chatWith(tx, login), tx.get(key), tx.get(Key.tombstone(peer, block))]);
  const kind = kindOf(block);
  const outcome = judge({ boundaryMs: chat.boundaryMs, deleted: Boolean(tombstone), version: kept }, block);
  if (outcome !== 'applied' && outcome !== 'duplicate') return {};
  const isNew = outcome === 'applied';
  const wrote = opened.wrote ?? (isNew ? await submittedUnder(tx, peer, block) : kept?.wrote);
  const isOwnAgain = !isNew && block.type === Type.outgoing && kept?.blob;
  const moreFiles = isOwnAgain ? block.attachments.length - parseBlock(kept.blob).attachments.length : 0;
  // A duplicate supplies a blob or files that were missing, or a body that could not be read before.
  // For a deletion it replaces one, which may be under a key that has since been replaced.
  const isBetter = !kept?.blob || moreFiles > 0 || (kept.unreadable && !unreadable);
  const completes = !isNew && blob && (isBetter || kind === 'tombstone' || kind === 'boundary');
  if (!isNew && !completes) {
    if (kept && opened.wrote) tx.put(key, { ...kept, wrote });
    return { key, moreFiles };
  }

  const { type, revisionTimeMs, reencryptedAtMs } = block;
  const before = blob ? undefined : kept?.blob ? kept : kept?.before;
  /** @type {BlockRecord} */
  const record = { peer, ...idOf(block), type, revisionTimeMs, reencryptedAtMs, blob, unreadable, wrote, before };
  tx.put(key, { ...record, ...expiryFields(opened) });
  noteExpiry(tx, key, block);
  /** @type {Change['kind'] | undefined} */
  let change;
  switch (kind) {
    case 'message':
      await storeMessage(tx, me, chat, opened);
      if (block.type === Type.incoming && isMe(me, block.from)) break;
      if (!kept) change = 'message';
      else if (block.revisionTimeMs > kept.revisionTimeMs) change = 'edited';
      break;
    case 'receipt':
      await storeReceipt(tx, me, chat, opened);
      break;
    case 'tombstone':
      await storeTombstone(tx, chat, block);
      if (isNew) await unmark(tx, peer, block);
      change = 'deleted';
      break;
    case 'boundary':
      await storeBoundary(tx, chat, block.timeMs);
      change = 'cleared';
      break;
    default:
      unhandled(kind);
  }
  tx.put(Key.chat(peer), chat);
  if (note?.timer) await applyTimerNote(tx, me, peer, block, note.timer);
  return { key, isNew, moreFiles, change: change && isNew ? { kind: change, peer, id: baseKey(block) } : undefined };
}
