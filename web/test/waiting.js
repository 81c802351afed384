import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

export const PATIENCE_MS = Number(process.env.PATIENCE_MS) || 60_000;

/** The options of a test that the quick tier (make test) leaves out. */
export const slow = { skip: process.env.QUICK ? 'slow' : false };

/** Waits until read() gives the expected value. */
export async function eventually(read, expected) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(25)) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}
