// Searches that follow what the user types.

import { useEffect, useState } from '../libraries.js';
import { client, onChange, onRemoval, status } from './client.js';
import { attempt } from './notices.js';

/** @import { Message } from '../../sdk/index.js' */

const PAUSE_MS = 150;

/** Runs work after a pause in the typing, and stops it when the inputs change. @param {(signal: AbortSignal) => Promise<unknown>} work @param {unknown[]} inputs */
function useAfterPause(work, inputs) {
  useEffect(() => {
    const stop = new AbortController();
    const timer = setTimeout(() => attempt(() => work(stop.signal)), PAUSE_MS);
    return () => {
      clearTimeout(timer);
      stop.abort();
    };
  }, inputs);
}

/** The first matches, as they are found. @param {string} query @param {number} limit @param {string} [user] the one chat to look in */
export function useMessageSearch(query, limit, user) {
  const nothing = { query, messages: /** @type {Message[]} */ ([]), done: false, more: false };
  const [found, setFound] = useState(nothing);
  const [changes, setChanges] = useState(0);
  const searchAgain = () => setChanges((count) => count + 1);
  useEffect(() => onRemoval(searchAgain), []);
  useEffect(() => {
    // An edit in a chat that has results may have outdated them.
    const shown = new Set(found.messages.map(({ peer }) => peer));
    return onChange(({ kinds, peers }) => kinds.includes('message') && peers?.some((peer) => shown.has(peer)) && searchAgain());
  }, [found]);
  useAfterPause(
    async (signal) => {
      const messages = [];
      // A search that is repeated replaces its results only at its end, so that the list does not jump.
      const repeated = found.query === query && found.messages.length > 0;
      for await (const message of client.search(query, { user, signal })) {
        if (signal.aborted || messages.push(message) > limit) break;
        if (!repeated) setFound({ ...nothing, messages: [...messages] });
      }
      if (!signal.aborted) setFound({ query, messages: messages.slice(0, limit), done: true, more: messages.length > limit });
    },
    [query, limit, user, changes],
  );
  return found.query === query ? found : nothing;
}

/** Users whom the server knows. It asks again when the connection is back. @param {string} query */
export function useUserSearch(query) {
  const nothing = { query, logins: /** @type {string[]} */ ([]), more: false, done: false, error: /** @type {any} */ (undefined) };
  const [found, setFound] = useState(nothing);
  useAfterPause(
    async (signal) => {
      // Words that cannot be a login are a search for messages, and are not sent to the server.
      const answer = await client.findUsers(query).catch((error) => (error.code === 'BAD_LOGIN' ? {} : { error }));
      if (!signal.aborted) setFound({ ...nothing, ...answer, done: true });
    },
    [query, status.value.state === 'online'],
  );
  return found.query === query ? found : nothing;
}
