// The shinedm package, as browsers get it. Node's entry adds a store on disk.

export { prepareAccount, registrationAt } from './account/enrol.js';
export { isDeviceLink, openDeviceLink } from './account/link.js';
export { Client } from './client.js';
export { ShineError, skipIfFinal } from './errors.js';
export { serverInfo } from './net/server.js';
export { MAX_PLAINTEXT } from './protocol/body.js';
export { keyFingerprint } from './protocol/keys.js';
export { parseRecovery } from './protocol/recovery.js';
export { IndexedDbStore } from './store/indexeddb.js';
export { MemoryStore } from './store/memory.js';
export { Store } from './store/store.js';

/**
 * @typedef {import('./history/views.js').Chat} Chat
 * @typedef {import('./errors.js').Cause} Cause
 * @typedef {import('./client.js').ClientOptions} ClientOptions
 * @typedef {import('./account/contacts.js').Contact} Contact
 * @typedef {import('./history/records.js').Draft} Draft
 * @typedef {import('./history/views.js').FileRef} FileRef
 * @typedef {import('./client.js').HistoryEvent} HistoryEvent
 * @typedef {import('./history/views.js').Message} Message
 * @typedef {import('./history/views.js').Page} Page
 * @typedef {import('./account/restore.js').Restored} Restored
 * @typedef {import('./sync/session.js').Status} Status
 * @typedef {import('./store/store.js').Transaction} Transaction
 */
