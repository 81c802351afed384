// Everything that a client stores, and under which key. A change to either needs a step in upgrade.js.

import { hostOf, sameLogin, serverName } from '../protocol/address.js';
import { Type, baseKey, idOf, newBlock } from '../protocol/block.js';

/**
 * @import { Cause } from '../errors.js'
 * @import { About } from '../protocol/about.js'
 * @import { Content, FileInfo, Reply } from '../protocol/attachments.js'
 * @import { Header, MessageId, Version } from '../protocol/block.js'
 * @import { Problem } from '../protocol/body.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Note, TimerSetting } from '../protocol/notes.js'
 * @import { Range, Transaction } from '../store/store.js'
 * @import { Contact } from '../trust/keys.js'
 */

/**
 * @typedef {object} ChatRecord
 * @property {string} peer the other user's login or address, in lower case
 * @property {string} login as that user spells it
 * @property {number} boundaryMs
 * @property {boolean} listed
 * @property {number} openedMs when the user started the chat, to place it while it is empty
 * @property {number} unread
 * @property {boolean} [hasIncoming]
 * @property {boolean} [accepted] whether the user has accepted the chat, or signed anything in it
 * @property {boolean} [muted]
 * @property {boolean} [blocked]
 * @property {string} [nickname]
 * @property {TimerSetting} [timer]
 * @property {TimerSetting} [timerAnswered] the latest that the other user has signed
 *
 * @typedef {{emoji: string, timeMs: number, nonce: number}} Reaction The time and nonce are those of its note.
 *
 * @typedef {object} Marks What other blocks say about a message. They are kept alone, with its nonce, until it arrives.
 * @property {boolean} [read] by its recipient
 * @property {{mine?: Reaction, theirs?: Reaction}} [reactions]
 *
 * @typedef {{id: string, kind: string, name: string, size: number} & About} LocalFile An attached file that is not yet
 * encrypted. One that was taken back into a draft may have been, and then has its FileInfo too.
 *
 * @typedef {object} UnsentFields
 * @property {string} slot the key of its job
 * @property {string} text
 * @property {(FileInfo | LocalFile)[]} files
 * @property {Reply} [reply]
 * @property {string[]} uploads the ids of the files that the store keeps for it
 * @property {boolean} [attempted] whether the server may have it already
 * @property {string} [firstKey] the key that it was sealed to before, if it is sent again unasked
 * @property {Wrote} [wrote] how it was last submitted
 * @property {Cause} [error] a final refusal; it then waits for the user
 * @property {Cause} [waiting] why the last try failed
 *
 * @typedef {UnsentFields & Version} Unsent A new message or an edit that the server has not confirmed.
 * @typedef {Content & Version & {problem?: Problem}} Stored
 * @typedef {{expiresAtMs?: number}} Expiring A record that has a time is listed by noteExpiry.
 * @typedef {{stored?: Stored, unsent?: Unsent}} Versions A message has one of the two, or both.
 * @typedef {MessageId & Marks & Expiring & Versions & {peer: string, outgoing: boolean}} MessageRecord
 *
 * @typedef {MessageId & Partial<Version> & Expiring & BlockFields & Origin} BlockRecord
 * A signed block as it came. A deletion that is unsent has no blob, and neither has what the first release stored.
 *
 * @typedef {object} BlockFields
 * @property {string} peer
 * @property {number} [type]
 * @property {Bytes} [blob]
 * @property {boolean} [unreadable]
 * @property {Reply[]} [names] the messages that a note is about, if it expires
 *
 * @typedef {{signer: string, servers: string[], sealedTo?: string, atMs: number}} Wrote
 * How this device submitted a block. The servers are those that were listed then, each of which got the whole pair.
 *
 * @typedef {object} Origin
 * @property {Wrote} [wrote] if this device wrote this version
 * @property {BlockRecord} [before] the signed boundary whose place an unsent one has taken
 *
 * @typedef {'messages' | 'deletions' | 'notes'} Lane Each chat has these three. A lane's jobs go out in order.
 *
 * @typedef {object} JobFields
 * @property {string} slot its key
 * @property {string} peer
 * @property {'message' | 'delete' | 'clear' | 'note'} kind
 * @property {number} [revisionTimeMs] when a message was deleted
 * @property {Note} [note]
 * @property {number} [dueMs] by this device's clock; until then a note gathers more messages
 * @property {Reaction} [replaced] the reaction that stands again if this one is refused
 * @property {number} [notBeforeMs] when a server will take it, if it is dated too far ahead
 * @property {Cause} [error] why it waits for the user
 *
 * @typedef {MessageId & Expiring & JobFields} Job What the user has done and the server has not yet confirmed.
 * @typedef {{text: string, files: LocalFile[], replyTo?: string, editing?: {id: string, text: string}}} Draft While a message is being edited, the text waits.
 * @typedef {{login: string, host: string}} Me The host is empty if the user has no address.
 */

/** @type {Lane[]} */
export const LANES = ['messages', 'deletions', 'notes'];

const END = '\x7f';

/** @param {number} number */
const sortable = (number) => String(number).padStart(16, '0');

/** Later times sort first, because IndexedDB reads a range quickly only forwards. @param {number} timeMs */
const newestFirst = (timeMs) => sortable(Number.MAX_SAFE_INTEGER - timeMs);

/** @param {string} kind @returns {(peer: string, id: Reply) => string} */
const byTime = (kind) => (peer, { from, timeMs, nonce }) => `${kind}/${peer}/${newestFirst(timeMs)}/${from.toLowerCase()}/${nonce}`;

/** @param {string} kind @returns {(name: string) => string} */
const byName = (kind) => (name) => `${kind}/${name}`;

/** The second part of a key is the peer, wherever the record belongs to a chat. */
export const Key = {
  account: 'account',
  format: 'format',
  /** The last number given to a job or an event. */
  serial: 'serial',
  /** Rises with every commit that the server is told of, so that it can tell us when the store is an old copy. */
  checkpoint: 'checkpoint',
  /** Present while the server has yet to be asked for the whole history. */
  resend: 'resend',
  /** Present from when a server's mark of an undelivered block is taken off, until the server is asked again. */
  unmarked: 'unmarked',
  /** Present once a program has listened for events. */
  listening: 'listening',
  /** Present from when the user's record is put back until the next login. */
  rolledBack: 'rolled-back',
  /** Present until a new device has fetched all that was waiting for it. */
  firstSync: 'first-sync',
  factsVersion: 'facts-version',
  /** The tokens of the drafts that were sent last. */
  sentDrafts: 'sent-drafts',
  keptTotal: 'kept',
  kept: byName('kept'),
  prepared: byName('prepared'),
  file: byName('file'),
  contact: byName('contact'),
  /** A signer whose block was dropped: since when, and when they were last looked up because of it. */
  rejected: byName('rejected'),
  chat: byName('chat'),
  draft: byName('draft'),
  boundary: byName('boundary'),
  timerNotes: byName('timer-notes'),
  message: byTime('message'),
  marks: byTime('marks'),
  unread: byTime('unread'),
  tombstone: byTime('tombstone'),
  undelivered: byTime('undelivered'),
  /** @param {string} peer @param {Header} header */
  block: (peer, header) => `${byTime('block')(peer, header)}/${header.type}`,
  /** @param {Lane} lane @param {string} peer @param {number} serial */
  job: (lane, peer, serial) => `${lane}/${peer}/${sortable(serial)}`,
  /** @param {number} serial */
  event: (serial) => `event/${sortable(serial)}`,
  /** @param {number} atMs @param {string} key of the record that expires then */
  expiry: (atMs, key) => `expiry/${sortable(atMs)}/${key}`,
  /** @param {number} nowMs @returns {Range} */
  expiredBy: (nowMs) => ['expiry/', `expiry/${sortable(Math.floor(nowMs) + 1)}`],
  /** @param {string} kind @param {string} name */
  fact: (kind, name) => `fact/${encodeURIComponent(kind)}/${name}`,
  /** @param {string} url */
  server: (url) => `server/${serverName(url)}`,
  /** Present if a server did not answer when a file was looked for. @param {string} url */
  missed: (url) => `missed/${serverName(url)}`,
  /** @param {string} url @returns {Range} */
  queue: (url) => under('carry', serverName(url)),
  /** @param {string} url @param {boolean} deletion @param {string} key of a block */
  carry: (url, deletion, key) => `carry/${serverName(url)}/${deletion ? 0 : 1}/${key}`,
  /** @param {string} url @param {string} key of a block */
  left: (url, key) => `left/${serverName(url)}/${key}`,
  /** @param {string} url @param {number} checkpoint */
  journal: (url, checkpoint) => `journal/${serverName(url)}/${sortable(checkpoint)}`,
  /** @param {string} url @returns {Range} */
  journalUpTo: (url, checkpoint = Number.MAX_SAFE_INTEGER) => [Key.journal(url, 0), `${Key.journal(url, checkpoint)} `],
};

/** The kinds of record that belong to no chat. */
const APART = ['carry', 'left', 'journal', 'missed', 'server', 'fact', 'event', 'expiry', 'file', 'kept'];

/** @param {string[]} keys @returns {{kinds: string[], peers: string[]}} the kinds of record, and the chats that they belong to */
export function describeKeys(keys) {
  const parts = keys.map((key) => key.split('/'));
  const peers = parts.filter(([kind, peer]) => peer && !APART.includes(kind)).map(([, peer]) => peer);
  return { kinds: [...new Set(parts.map(([kind]) => kind))], peers: [...new Set(peers)] };
}

/** The chats whose timer these keys hold. @param {string[]} keys */
export const timerPeers = (keys) => keys.flatMap((key) => /^fact\/timer(?:-answered)?\/(.+)/.exec(key)?.[1] ?? []);

/**
 * The messages whose expiry a write has carried out.
 * @param {Me} me
 * @param {string[]} keys that it changed
 * @param {number} nowMs
 * @returns {{peer: string, id: string}[]}
 */
export function expiredIn(me, keys, nowMs) {
  return keys.flatMap((key) => {
    const [, , kind, peer, time, from, nonce] = key.split('/');
    if (expiryOfKey(key) > nowMs || kind !== 'message') return [];
    const to = isMe(me, from) ? peer : myNameFor(me, peer);
    const id = { from, to, timeMs: Number.MAX_SAFE_INTEGER - Number(time), nonce: Number(nonce) };
    return keys.includes(Key.message(peer, id)) ? [{ peer, id: baseKey(id) }] : [];
  });
}

/** The time in a key of the expiry index, and Infinity for any other key. @param {string} key */
export const expiryOfKey = (key) => (key.startsWith('expiry/') ? Number(key.split('/')[1]) : Infinity);

/**
 * Has a record erased at its time, if it has one.
 * @param {Transaction} tx
 * @param {string} key
 * @param {Expiring} record
 */
export function noteExpiry(tx, key, { expiresAtMs: atMs }) {
  if (atMs) tx.put(Key.expiry(atMs, key), { atMs, key });
}

/** All keys that begin with these parts. @param {...string} parts @returns {Range} */
export const under = (...parts) => [`${parts.join('/')}/`, `${parts.join('/')}/${END}`];

/** The part of a range that follows a key. @param {string} key @param {Range} range @returns {Range} */
export const following = (key, range) => [`${key} `, range[1]];

/** @param {string} kind @param {string} peer @param {number} timeMs @returns {Range} */
export const olderThan = (kind, peer, timeMs) => [`${kind}/${peer}/${newestFirst(timeMs)}${END}`, under(kind, peer)[1]];

/**
 * The records of a chat from one time to another, both included.
 * @param {string} kind
 * @param {string} peer
 * @param {number} firstMs
 * @param {number} lastMs
 * @returns {Range}
 */
export const between = (kind, peer, firstMs, lastMs) => [
  `${kind}/${peer}/${newestFirst(lastMs)}`,
  olderThan(kind, peer, firstMs)[0],
];

/** @param {string} login @returns {ChatRecord} */
export const newChat = (login) => ({ peer: login.toLowerCase(), login, boundaryMs: 0, listed: false, openedMs: 0, unread: 0 });

/** @param {Transaction} tx @param {string} login @returns {Promise<ChatRecord>} */
export const chatWith = async (tx, login) => (await tx.get(Key.chat(login.toLowerCase()))) ?? newChat(login);

/** @param {Transaction} tx @param {string} login @param {Partial<ChatRecord>} changes */
export async function updateChat(tx, login, changes) {
  const chat = { ...(await chatWith(tx, login)), ...changes };
  tx.put(Key.chat(chat.peer), chat);
}

/** @param {Transaction} tx @returns {Promise<Contact[]>} */
export const allContacts = (tx) => tx.scan(under('contact'));

/** @param {Transaction} tx @param {string} key of a counter @returns {Promise<number>} its new value */
export async function raise(tx, key) {
  const value = ((await tx.get(key)) ?? 0) + 1;
  tx.put(key, value);
  return value;
}

/** @param {Me} me @param {string} login */
export const isMe = (me, login) => sameLogin(login, me.login) || sameLogin(login, `${me.login}@${me.host}`);

/** @param {Me} me @param {MessageId} id */
export const otherLogin = (me, { from, to }) => (isMe(me, from) ? to : from);

/** @param {Me} me @param {MessageId} id */
export const peerOf = (me, id) => otherLogin(me, id).toLowerCase();

/** How a block to this user names its sender. @param {Me} me @param {string} to */
export const myNameFor = (me, to) => (hostOf(to) ? `${me.login}@${me.host}` : me.login);

/** @param {FileInfo | LocalFile} file */
export const fileId = (file) => ('encHash' in file ? file.encHash : file.id);

/** What a message says now. @param {MessageRecord} message */
export const contentOf = (message) => /** @type {Stored | Unsent} */ (message.unsent ?? message.stored);

/** @param {Transaction} tx @param {Me} me @param {MessageId} id @returns {Promise<MessageRecord | undefined>} */
export const messageWith = (tx, me, id) => tx.get(Key.message(peerOf(me, id), id));

/** @param {Transaction} tx @param {MessageRecord} message */
export const putMessage = (tx, message) => tx.put(Key.message(message.peer, message), message);

export const randomNonce = () => crypto.getRandomValues(new Uint32Array(1))[0];

/** @param {Transaction} tx @param {Lane} lane @param {Omit<Job, 'slot'>} job @returns {Promise<string>} its slot */
export async function addJob(tx, lane, job) {
  const slot = Key.job(lane, job.peer, await raise(tx, Key.serial));
  tx.put(slot, { ...job, slot });
  noteExpiry(tx, slot, job);
  return slot;
}

/** @param {Me} me @param {'delete' | 'clear'} kind @param {MessageId & {revisionTimeMs?: number}} id */
export function deletionBlock(me, kind, id) {
  const [asSender, asRecipient] = kind === 'clear' ? [Type.clearedByFrom, Type.clearedByTo] : [Type.deletedBySender, Type.deletedByRecipient];
  return newBlock({ ...idOf(id), type: isMe(me, id.from) ? asSender : asRecipient, revisionTimeMs: id.revisionTimeMs ?? 0 });
}
