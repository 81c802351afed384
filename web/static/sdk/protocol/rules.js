// The rules that make every order of arrival end in the same history.

import { kindOf } from './block.js';

/** @import { Header, Version } from './block.js' */

/**
 * @typedef {object} Known What is stored that bears on one block.
 * @property {number} boundaryMs the conversation's; 0 if it was never cleared
 * @property {boolean} deleted whether the block's baseKey has a tombstone
 * @property {Version} [version] that of the stored copy
 */

/** @param {Version} a @param {Version} b @returns {number} above 0 if a is newer */
export const compareVersions = (a, b) => a.revisionTimeMs - b.revisionTimeMs || a.reencryptedAtMs - b.reencryptedAtMs;

/**
 * @param {Known} known @param {Header & Version} block
 * @returns {'conversation_deleted' | 'deleted' | 'duplicate' | 'stale' | 'applied'}
 */
export function judge(known, block) {
  if (block.timeMs < known.boundaryMs) return 'conversation_deleted';
  const kind = kindOf(block);
  if (kind === 'boundary') return block.timeMs === known.boundaryMs ? 'duplicate' : 'applied';
  if (kind === 'tombstone') return known.deleted ? 'duplicate' : 'applied';
  if (kind === 'message' && known.deleted) return 'deleted';
  const order = known.version ? compareVersions(block, known.version) : 1;
  if (order === 0) return 'duplicate';
  return order < 0 ? 'stale' : 'applied';
}
