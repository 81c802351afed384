// The shinedm package, as browsers get it. Node's entry adds a store on disk.

export { checkInvite, prepareAccount, registrationAt } from './account/enrol.js';
export { isDeviceLink, openDeviceLink } from './account/device-link.js';
export { makeSpareKey } from './account/spare-key.js';
export { Client } from './client.js';
export { ShineError } from './errors.js';
export { MAX_NICKNAME } from './history/facts.js';
export { matcherOf } from './history/match.js';
export { skipIfFinal } from './link/failures.js';
export { serverInfo } from './link/server.js';
export { previewPixels } from './protocol/about.js';
export { MAX_PLAINTEXT } from './protocol/body.js';
export { keyFingerprint } from './protocol/keys.js';
export { MAX_TIMER_MS, MIN_TIMER_MS } from './protocol/notes.js';
export { parseRecovery } from './protocol/recovery.js';
export { IndexedDbStore } from './store/indexeddb.js';
export { MemoryStore } from './store/memory.js';
export { Store } from './store/store.js';

/**
 * @typedef {import('./history/drafts.js').Attachable} Attachable
 * @typedef {import('./history/views.js').Chat} Chat
 * @typedef {import('./errors.js').Cause} Cause
 * @typedef {import('./client.js').ClientOptions} ClientOptions
 * @typedef {import('./trust/keys.js').Contact} Contact
 * @typedef {import('./history/records.js').Draft} Draft
 * @typedef {import('./history/views.js').FileRef} FileRef
 * @typedef {import('./client.js').HistoryEvent} HistoryEvent
 * @typedef {import('./history/kept.js').KeptFiles} KeptFiles
 * @typedef {import('./trust/keys.js').KeyChange} KeyChange
 * @typedef {import('./history/queue.js').LeftBehind} LeftBehind
 * @typedef {import('./history/views.js').Message} Message
 * @typedef {import('./history/views.js').Page} Page
 * @typedef {import('./account/settings.js').Restored} Restored
 * @typedef {import('./link/session.js').Status} Status
 * @typedef {import('./history/timers.js').Timer} Timer
 * @typedef {import('./store/store.js').Transaction} Transaction
 * @typedef {import('./history/queue.js').Unfinished} Unfinished
 * @typedef {import('./history/unsent.js').Unsent} Unsent
 */
