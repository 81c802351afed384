// What programs read: chats and messages. Each read touches only what it returns, so it costs the same in any length of history.

import { sameLogin } from '../protocol/address.js';
import { baseKey, parseKey } from '../protocol/block.js';
import { Key, chatWith, contentOf, fileId, following, under } from './records.js';
import { timerOf } from './timers.js';

/**
 * @import { Contact } from '../trust/keys.js'
 * @import { Cause } from '../errors.js'
 * @import { FileInfo } from '../protocol/attachments.js'
 * @import { Problem } from '../protocol/body.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Timer } from './timers.js'
 * @import { Undelivered } from './unsent.js'
 * @import { ChatRecord, Job, LocalFile, MessageRecord } from './records.js'
 */

/**
 * @typedef {LocalFile & Partial<FileInfo> & {messageId?: string}} FileRef
 *
 * @typedef {object} Message
 * @property {string} id
 * @property {string} peer
 * @property {string} from
 * @property {string} to
 * @property {number} timeMs
 * @property {number} expiresAtMs when it disappears, or 0
 * @property {boolean} outgoing
 * @property {string} text
 * @property {FileRef[]} files
 * @property {boolean} edited
 * @property {Problem} [problem] why it has no text
 * @property {boolean} read by its recipient
 * @property {'received' | 'pending' | 'failed' | 'sent' | 'read' | 'undelivered'} status
 * @property {Cause} [error] why it is pending, failed or undelivered
 * @property {boolean} canSendTextAlone
 * @property {string} [replyTo]
 * @property {Pick<Message, 'id' | 'from' | 'outgoing' | 'text' | 'files'>} [quoted] the message replied to, while it exists
 * @property {{login: string, mine: boolean, emoji: string}[]} reactions
 *
 * @typedef {object} Chat
 * @property {string} peer
 * @property {string} login
 * @property {string} nickname empty if the user has given none
 * @property {Timer} timer
 * @property {boolean} listed
 * @property {Message} [last]
 * @property {number} unread
 * @property {number} activeMs
 * @property {number} clearedMs 0 if it was never cleared
 * @property {boolean} muted
 * @property {boolean} request whether someone wrote to the user, who has not yet answered or accepted
 * @property {boolean} blocked
 * @property {boolean} keyChanged
 * @property {boolean} deleted whether the other user's account is, as it was last looked up
 * @property {string} draft
 * @property {number} pendingDeletions
 * @property {Cause} [deletionError]
 *
 * @typedef {{limit?: number, before?: string, after?: string, around?: string}} PageOptions
 * @typedef {{messages: Message[], hasEarlier: boolean, hasLater: boolean}} Page The oldest message comes first.
 */

// Refusals that the text would meet without its files too.
const NOT_ABOUT_FILES = [
  ...['NOT_ACCEPTED', 'USER_DELETED', 'USER_NOT_FOUND', 'USER_SUSPENDED', 'KEY_CHANGED', 'EXPIRED', 'HOST_NOT_ALLOWED'],
  ...['CLEARED_MEANWHILE', 'BAD_SIGNATURE', 'WITHHELD', 'TIME_IN_FUTURE', 'TIMER_UNSUPPORTED'],
];
const MAX_COUNTED_DELETIONS = 100;

/** @param {ChatRecord} chat */
export const isRequest = (chat) => Boolean(chat.hasIncoming && !chat.accepted);

/** @param {MessageRecord} record @param {Cause} [undelivered] @returns {Pick<Message, 'status' | 'error'>} */
function statusOf({ outgoing, unsent, stored, read }, undelivered) {
  if (!outgoing) return { status: 'received' };
  if (unsent) return { status: unsent.error ? 'failed' : 'pending', error: unsent.error ?? unsent.waiting };
  // What was read has arrived, at least through one of its reader's servers.
  if (undelivered && !(read && stored?.revisionTimeMs === 0)) return { status: 'undelivered', error: undelivered };
  return { status: read ? 'read' : 'sent' };
}

/**
 * A server that cannot read format 1.2 calls such a block malformed.
 * @param {MessageRecord} record
 * @param {Cause} [cause]
 */
const explained = ({ expiresAtMs }, cause) =>
  expiresAtMs && cause?.code === 'BAD_BLOCK' ? { ...cause, code: 'TIMER_UNSUPPORTED' } : cause;

/** @param {MessageRecord} record @returns {NonNullable<Message['quoted']>} */
function quote(record) {
  const { text, files } = contentOf(record);
  const id = baseKey(record);
  const refs = files.map((file) => ({ ...file, id: fileId(file), messageId: id }));
  return { id, from: record.from, outgoing: record.outgoing, text, files: refs };
}

/** @param {Transaction} tx @param {MessageRecord} record @returns {Promise<Message>} */
export async function viewMessage(tx, record) {
  const { peer, from, to, timeMs, outgoing, reactions = {} } = record;
  const { text, files, reply, revisionTimeMs } = contentOf(record);
  const undelivered = outgoing ? await tx.get(Key.undelivered(peer, record)) : undefined;
  const { status, error: cause } = statusOf(record, undelivered?.cause);
  const error = explained(record, cause);
  const original = reply && (await tx.get(Key.message(peer, reply)));
  const sides = [
    { login: outgoing ? to : from, mine: false, emoji: reactions.theirs?.emoji ?? '' },
    { login: outgoing ? from : to, mine: true, emoji: reactions.mine?.emoji ?? '' },
  ];
  return {
    ...quote(record),
    peer,
    to,
    timeMs,
    expiresAtMs: record.expiresAtMs ?? 0,
    edited: revisionTimeMs > 0,
    problem: record.unsent ? undefined : record.stored?.problem,
    read: Boolean(record.read),
    status,
    error,
    canSendTextAlone: Boolean(error && text && files.length > 0 && !NOT_ABOUT_FILES.includes(error.code)),
    replyTo: reply && baseKey({ ...reply, to: sameLogin(reply.from, from) ? to : from }),
    quoted: original && quote(original),
    reactions: sides.filter(({ emoji }) => emoji),
  };
}

/** @param {Transaction} tx @param {string} peer @param {PageOptions} options @returns {Promise<Page>} */
export async function readPage(tx, peer, { limit = 50, before, after, around }) {
  const all = under('message', peer);
  const anchor = before ?? after ?? around;
  const key = anchor ? Key.message(peer, parseKey(anchor)) : all[0];
  // Keys run from the newest message to the oldest. One message more on each side shows whether the history goes on there.
  const laterLimit = after ? limit : around ? Math.floor(limit / 2) : 0;
  const later = anchor ? await tx.scan([all[0], before ? following(key, all)[0] : key], { limit: laterLimit + 1, reverse: true }) : [];
  const earlierLimit = after ? 0 : limit - Math.min(later.length, laterLimit);
  const earlier = await tx.scan(before ? following(key, all) : [key, all[1]], { limit: earlierLimit + 1 });
  const records = [...earlier.slice(0, earlierLimit).reverse(), ...later.slice(0, laterLimit)];
  return {
    messages: await Promise.all(records.map((record) => viewMessage(tx, record))),
    hasEarlier: earlier.length > earlierLimit,
    hasLater: later.length > laterLimit,
  };
}

/** @param {Transaction} tx @param {ChatRecord} chat @returns {Promise<Chat>} */
async function viewChat(tx, chat) {
  const { peer, login, listed, unread, boundaryMs } = chat;
  /** @type {[MessageRecord[], Job[], Contact | undefined, {text: string} | undefined, Undelivered[]]} */
  const [[last], deletions, contact, draft, undelivered] = await Promise.all([
    tx.scan(under('message', peer), { limit: 1 }),
    tx.scan(under('deletions', peer), { limit: MAX_COUNTED_DELETIONS }),
    tx.get(Key.contact(peer)),
    tx.get(Key.draft(peer)),
    tx.scan(under('undelivered', peer)),
  ]);
  return {
    peer,
    login,
    nickname: chat.nickname ?? '',
    timer: timerOf(chat),
    listed,
    unread,
    last: last && (await viewMessage(tx, last)),
    activeMs: last?.timeMs ?? Math.max(boundaryMs, chat.openedMs),
    clearedMs: boundaryMs,
    muted: Boolean(chat.muted),
    request: isRequest(chat),
    blocked: Boolean(chat.blocked),
    keyChanged: Boolean(contact?.changedKey ?? contact?.doubtedKey),
    deleted: Boolean(contact?.deleted),
    draft: draft?.text ?? '',
    pendingDeletions: deletions.length,
    deletionError: deletions.find((job) => job.error)?.error ?? undelivered.find((entry) => entry.deletion && !entry.dismissed)?.cause,
  };
}

/** @param {Transaction} tx @param {string} login */
export const readChat = async (tx, login) => viewChat(tx, await chatWith(tx, login));

/** @param {Transaction} tx @returns {Promise<Chat[]>} the most recently active first */
export async function listChats(tx) {
  /** @type {ChatRecord[]} */
  const records = await tx.scan(under('chat'));
  const chats = await Promise.all(records.filter((chat) => chat.listed).map((chat) => viewChat(tx, chat)));
  return chats.sort((a, b) => b.activeMs - a.activeMs);
}

/** @param {Transaction} tx @param {string} peer @returns {Promise<string | undefined>} */
export const firstUnread = async (tx, peer) => (await tx.scan(under('unread', peer), { limit: 1, reverse: true }))[0];
