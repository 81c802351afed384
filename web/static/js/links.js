// Finds the web addresses in a text.

import { findLinks } from './libraries.js';

// The library knows only ASCII's punctuation. That of other scripts ends an address too, and so does a
// control of direction, which could make one address look like another.
const ENDS_AN_ADDRESS = /(?!\p{ASCII})[\p{Terminal_Punctuation}\p{Ps}\p{Pe}\p{Bidi_Control}«»“”…]/gu;
const IPV6_HOST = /(?<=:\/\/)\[[\da-f:]+\]/gi;

/**
 * Only an address that begins with its scheme counts, so that a file's name or a user's address is no link.
 * @param {string} text
 * @returns {string[]} plain text at even places, and addresses at odd ones
 */
export function splitLinks(text) {
  if (!text.includes('://')) return [text];
  // Both replacements keep the length, so that places in the result are places in the text.
  const simplified = text
    .replace(ENDS_AN_ADDRESS, (mark) => ' '.repeat(mark.length))
    .replace(IPV6_HOST, (host) => 'x'.repeat(host.length));
  const parts = [];
  let done = 0;
  for (const { start, end } of findLinks(simplified, 'url')) {
    const url = text.slice(start, end);
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) continue;
    parts.push(text.slice(done, start), url);
    done = end;
  }
  return [...parts, text.slice(done)];
}
