// The vendored libraries of the SDK, with the types that their packages declare.

import * as curves from '../third-party/curves.js';
import * as hkdfCopy from '../third-party/hkdf.js';
import * as hpkeCopy from '../third-party/hpke.js';
import * as idb from '../third-party/idb.js';
import * as sha2 from '../third-party/sha2.js';

export const { ed25519 } = /** @type {typeof import('@noble/curves/ed25519.js')} */ (/** @type {unknown} */ (curves));
export const hkdf = /** @type {typeof import('@noble/hashes/hkdf.js')} */ (/** @type {unknown} */ (hkdfCopy));
export const { sha256 } = /** @type {typeof import('@noble/hashes/sha2.js')} */ (/** @type {unknown} */ (sha2));
export const hpke = /** @type {typeof import('hpke')} */ (/** @type {unknown} */ (hpkeCopy));
export const { deleteDB, openDB, unwrap } = /** @type {typeof import('idb')} */ (/** @type {unknown} */ (idb));
