// The service worker, which keeps the chat's files for use with no network, and its updates.

import { signal } from '../libraries.js';

/** @import { Signal } from '../libraries.js' */

/** A new version that is stored, and waits for the user's word. @type {Signal<ServiceWorker | null | undefined>} */
export const update = signal();

/** Private windows of some browsers have none. */
export const workerRegistration = async () => navigator.serviceWorker?.getRegistration();

export const applyUpdate = () => update.value?.postMessage({ update: true });

/** It fails with no network, and is asked again with the next connection. */
export const checkForUpdate = async () => (await workerRegistration())?.update().catch(() => {});

export async function startWorker() {
  const workers = navigator.serviceWorker;
  let controlled = Boolean(workers?.controller);
  // Every tab moves to a new version together, so that none mixes the files of two.
  workers?.addEventListener('controllerchange', () => (controlled ? location.reload() : (controlled = true)));
  const registration = await workers?.register('sw.js');
  if (!registration) return;
  const look = () => {
    update.value = controlled ? registration.waiting : undefined;
    registration.installing?.addEventListener('statechange', look);
  };
  registration.addEventListener('updatefound', look);
  look();
}
