// Reads through whole chats. Search keeps no index, so a deletion leaves nothing of a message behind.

import { matcherOf } from './match.js';
import { Key, contentOf, following, under } from './records.js';
import { listChats, viewMessage } from './views.js';

/**
 * @import { Device } from './device.js'
 * @import { MessageRecord } from './records.js'
 * @import { Message } from './views.js'
 */

// The first read is small, because most of what people look for is recent.
const FIRST_READ = 200;
const LARGEST_READ = 3200;

/**
 * A chat's messages, newest first, in reads that let other work run between them.
 * @param {Device} device
 * @param {string} peer
 */
async function* batches(device, peer) {
  let range = under('message', peer);
  for (let limit = FIRST_READ; ; limit = Math.min(limit * 2, LARGEST_READ)) {
    /** @type {MessageRecord[]} */
    const batch = await device.read((tx) => tx.scan(range, { limit }));
    yield batch;
    if (batch.length < limit) return;
    range = following(Key.message(peer, batch[limit - 1]), range);
  }
}

/**
 * @param {Device} device
 * @param {string} query
 * @param {{peer?: string, signal?: AbortSignal}} options
 * @returns {AsyncGenerator<Message>}
 */
export async function* search(device, query, { peer, signal }) {
  const hasWords = matcherOf(query);
  if (!hasWords) return;
  /** @param {MessageRecord} record */
  const matches = (record) => {
    const { text, files } = contentOf(record);
    return hasWords(files.reduce((all, file) => `${all} ${file.name}`, text));
  };
  for (const chat of peer ? [{ peer }] : await device.read(listChats)) {
    for await (const batch of batches(device, chat.peer)) {
      for (const record of batch.filter(matches)) {
        if (signal?.aborted) return;
        // The caller may have paused since the batch was read, and the message may be gone.
        const message = await device.read(async (tx) => {
          const current = await tx.get(Key.message(chat.peer, record));
          return current && matches(current) ? viewMessage(tx, current) : undefined;
        });
        if (message) yield message;
      }
      if (signal?.aborted) return;
    }
  }
}

/** @param {Device} device @param {string} peer */
export async function lastOwnMessage(device, peer) {
  for await (const batch of batches(device, peer)) {
    const own = batch.find((record) => record.outgoing);
    if (own) return device.read((tx) => viewMessage(tx, own));
  }
  return undefined;
}

/**
 * A chat as plain text. A message's further lines are indented, so that they cannot pass for another message.
 * @param {Device} device
 * @param {string} peer
 */
export async function exportChat(device, peer) {
  const entries = [];
  for await (const batch of batches(device, peer)) {
    for (const record of batch) {
      const { text, files } = contentOf(record);
      const lines = [...text.split(/\r\n|[\n\r\u2028\u2029]/), ...files.map((file) => `[${file.name}, ${file.size} bytes]`)];
      entries.push(`${new Date(record.timeMs).toJSON()} ${record.from}: ${lines.join('\n    ').trim()}\n`);
    }
  }
  return entries.reverse().join('');
}
