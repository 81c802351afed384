// The numbered steps that build the browser's database. Step n takes it from version n - 1 to version n.
// A released step must keep its effect. The records in the table have steps of their own, in history/upgrade.js.

import { Key, newChat } from '../history/records.js';
import { serverUrl } from '../protocol/address.js';
import { baseKey, idOf, parseKey } from '../protocol/block.js';

/**
 * @import { ChatRecord, MessageRecord } from '../history/records.js'
 * @typedef {import('idb').IDBPTransaction<unknown, string[], 'versionchange'>} Upgrade
 */

export const RECORDS = 'records';
const TABLES = ['device', 'uploads', 'contacts', 'chats', 'messages', 'tombstones', 'reads', 'outbox'];

/** Version 1 has a table for each kind of record. Its indexes are left out, as nothing reads them now. @param {Upgrade} tx */
async function createTables({ db }) {
  for (const table of TABLES) db.createObjectStore(table);
}

/** Version 2 keeps everything in one table, under the keys of history/records.js. @param {Upgrade} tx */
async function mergeTables(tx) {
  /** @type {Record<string, Map<any, any>>} */
  const old = {};
  for (const name of TABLES) {
    const table = tx.objectStore(name);
    const [keys, values] = await Promise.all([table.getAllKeys(), table.getAll()]);
    old[name] = new Map(keys.map((key, i) => [key, values[i]]));
  }
  /** @type {Map<string, any>} */
  const records = new Map();
  convertAccount(old, records);
  convertHistory(old, records);
  convertOutbox(old, records);
  const table = tx.db.createObjectStore(RECORDS);
  await Promise.all([...records].map(([key, value]) => table.put(value, key)));
  for (const name of TABLES) tx.db.deleteObjectStore(name);
}

/** @param {Record<string, Map<any, any>>} old @param {Map<string, any>} records */
function convertAccount({ device, contacts }, records) {
  for (const [slot, seed] of device) if (slot.startsWith('seed|')) records.set(Key.prepared(slot.slice('seed|'.length)), seed);
  for (const contact of contacts.values()) records.set(Key.contact(contact.peer), { ...contact, previous: [] });
  if (!device.has('account')) return;

  const { login, seed, keySaved, sessionId, sessionKey, sessionSigningKey } = device.get('account');
  // Version 1 could only use the server that the page came from.
  const server = serverUrl(new URL('ws', location.href).href);
  const sessions = { [server]: { id: sessionId, publicKey: sessionKey, signingKey: sessionSigningKey } };
  const clockOffsetMs = Number(globalThis.localStorage?.getItem('shinedm.clockOffsetMs')) || 0;
  records.set(Key.account, { login, seed, retired: [], keySaved, server, recordServer: server, accessServers: [], dropped: [], sessions, clockOffsetMs });
  // It kept no signed blocks, so the server is asked for them again.
  records.set(Key.resend, true);
}

/** @param {Map<string, any>} records @param {string} peer @returns {ChatRecord} */
function chatIn(records, peer) {
  if (!records.has(Key.chat(peer))) records.set(Key.chat(peer), newChat(peer));
  return records.get(Key.chat(peer));
}

/** @param {Record<string, Map<any, any>>} old @param {Map<string, any>} records */
function convertHistory({ device, chats, messages, tombstones, reads }, records) {
  const me = device.get('account')?.login.toLowerCase();
  for (const chat of chats.values()) {
    records.set(Key.chat(chat.peer), { ...newChat(chat.login), ...chat });
    if (chat.boundaryMs > 0) records.set(Key.boundary(chat.peer), { peer: chat.peer, from: me, to: chat.peer, timeMs: chat.boundaryMs, nonce: 0 });
  }
  for (const { key, peer } of tombstones.values()) records.set(Key.tombstone(peer, parseKey(key)), { peer, ...parseKey(key) });
  for (const { key, peer } of reads.values()) {
    records.set(Key.marks(peer, parseKey(key)), { read: true });
    // This user has sent a receipt, so the chat is no request.
    if (parseKey(key).to === me) chatIn(records, peer).accepted = true;
  }
  for (const message of messages.values()) {
    const { peer, outgoing, text, files, problem, read, revisionTimeMs, reencryptedAtMs } = message;
    const version = { revisionTimeMs, reencryptedAtMs };
    const type = outgoing ? 2 : 1;
    records.set(Key.block(peer, { ...idOf(message), type }), { peer, ...idOf(message), type, ...version });
    if (message.hidden) continue;
    records.delete(Key.marks(peer, message));
    records.set(Key.message(peer, message), { peer, ...idOf(message), outgoing, read, stored: { text, files, problem, ...version } });
    const chat = chatIn(records, peer);
    chat[outgoing ? 'accepted' : 'hasIncoming'] = true;
    if (outgoing || read) continue;
    records.set(Key.unread(peer, message), baseKey(message));
    chat.unread++;
  }
}

/** @param {Record<string, Map<any, any>>} old @param {Map<string, any>} records */
function convertOutbox({ outbox, uploads }, records) {
  for (const [hash, ciphertext] of uploads) records.set(Key.file(hash), ciphertext);
  for (const job of outbox.values()) {
    const { id: serial, kind, peer, text, files, revisionTimeMs, attempted } = job;
    const error = job.error && { code: job.error, details: {} };
    const lane = kind === 'message' ? 'messages' : kind === 'receipt' ? 'notes' : 'deletions';
    const slot = Key.job(lane, peer, serial);
    records.set(Key.serial, serial);
    records.set(slot, { slot, kind, peer, ...idOf(job), revisionTimeMs, read: job.read, error });
    if (kind !== 'message') continue;

    /** @type {MessageRecord} */
    const message = records.get(Key.message(peer, job)) ?? { peer, ...idOf(job), outgoing: true };
    // Of several unsent edits of one message, the last one counts.
    if (message.unsent) records.delete(message.unsent.slot);
    message.unsent = { slot, text, files, revisionTimeMs, reencryptedAtMs: 0, uploads: job.uploads, attempted, error };
    records.set(Key.message(peer, job), message);
    chatIn(records, peer).accepted = true;
  }
}

/** Version 3 has the same table. Client.open upgrades its records, which older code would misread. */
async function keepTable() {}

export const STEPS = [createTables, mergeTables, keepTable];
