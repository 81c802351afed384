// Applying blocks in batches must store just what applying them one at a time does.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { MemoryStore } from 'shinedm';
import { applyBlock } from '../static/sdk/history/apply.js';
import { inBatch } from '../static/sdk/history/batch.js';
import { Type, newBlock } from '../static/sdk/protocol/block.js';
import { everything } from './clients.js';

const me = { login: 'alice', host: '' };

/** Few times and nonces, so that blocks often meet: edits, duplicates, notes, tombstones and boundaries. */
function randomBlocks(seed, count) {
  const below = (limit) => (seed = (seed * 48271) % 0x7fffffff) % limit;
  return Array.from({ length: count }, () => {
    const id = { from: ['Bob', 'carol'][below(2)], to: 'alice', timeMs: 1 + below(30), nonce: below(3) };
    const opened = (fields, more) => ({ block: newBlock({ ...id, ...fields }), blob: Uint8Array.of(1), ...more });
    const roll = below(40);
    if (roll === 0) return opened({ type: Type.clearedByFrom, timeMs: 1 + below(10) });
    if (roll < 4) return opened({ type: Type.deletedBySender });
    if (roll < 14) {
      const note = { read: [[1 + below(30), below(3)]], react: { ...id, emoji: `${below(9)}` } };
      return opened({ type: Type.outgoingReceipt, from: 'alice', to: id.from }, { note });
    }
    const revisionTimeMs = below(3);
    const content = { text: `revision ${revisionTimeMs}`, files: [] };
    return opened({ type: Type.incoming, revisionTimeMs, body: Uint8Array.of(1) }, { content });
  });
}

async function applyAll(tx, all) {
  const results = [];
  for (const opened of all) results.push(await applyBlock(tx, me, opened));
  return results;
}

test('a batch stores and reports what single blocks do', async () => {
  for (let seed = 1; seed <= 20; seed++) {
    const [single, batched] = [new MemoryStore(), new MemoryStore()];
    for (const all = randomBlocks(seed, 150); all.length > 0;) {
      const some = all.splice(0, 3 * seed);
      const blocks = some.map(({ block }) => block);
      const results = await batched.write((tx) => inBatch(tx, me, blocks, (tx) => applyAll(tx, some)));
      assert.deepEqual(results, await single.write((tx) => applyAll(tx, some)), `seed ${seed}`);
    }
    assert.deepEqual(await everything(batched), await everything(single), `seed ${seed}`);
  }
});
