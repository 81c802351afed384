// The vendored libraries of the SDK, with the types that their packages declare.

import * as curves from '../third-party/curves.js';
import * as hpkeCopy from '../third-party/hpke.js';
import * as idb from '../third-party/idb.js';

export const { ed25519 } = /** @type {typeof import('@noble/curves/ed25519.js')} */ (/** @type {unknown} */ (curves));
export const hpke = /** @type {typeof import('hpke')} */ (/** @type {unknown} */ (hpkeCopy));
export const { deleteDB, openDB } = /** @type {typeof import('idb')} */ (/** @type {unknown} */ (idb));
