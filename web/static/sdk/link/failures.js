// The one place that decides what a failure means for the work that met it.

import { ShineError } from '../errors.js';

const PASSING = [
  // These are also the outcomes of single blocks in RestoreHistory, where they have no status.
  ...['RATE_LIMITED', 'DIRECTORY_UNAVAILABLE', 'TIME_IN_FUTURE', 'STORAGE_FULL', 'UNAVAILABLE', 'INTERNAL_ERROR'],
  ...['OFFLINE', 'NOT_ACCESS_SERVER', 'UPLOAD_CUT', 'STALLED', 'BAD_UPLOAD_URL', 'CATCHING_UP'],
  ...['ACCOUNT_UNKNOWN', 'SERVER_BEHIND', 'FILES_OUT_OF_REACH', 'DEVICE_FULL', 'NO_STORAGE'],
  // A bucket answers so while another upload of the same file is under way.
  'HTTP_409',
];
const WAITING = ['KEY_CHANGED', 'QUOTA_EXCEEDED', 'USER_SUSPENDED', 'USER_NOT_FOUND', 'SIGNER_BEHIND'];

/**
 * A passing failure ends by itself, and a waiting one with a person's help. Only a final one is ever given up.
 * @param {unknown} error
 * @returns {'passing' | 'waiting' | 'final'}
 */
export function classify(error) {
  if (!(error instanceof ShineError)) return 'final';
  const { code, status } = error;
  if (status === 408 || status === 429 || status >= 500 || PASSING.includes(code)) return 'passing';
  return WAITING.includes(code) ? 'waiting' : 'final';
}

/** @param {unknown} error */
export const isPassing = (error) => classify(error) === 'passing';

/**
 * For a listener's catch. It throws a failure again if that will pass by itself, and passes over any other refusal.
 * @param {unknown} error
 */
export function skipIfFinal(error) {
  if (!(error instanceof ShineError) || isPassing(error)) throw error;
}
