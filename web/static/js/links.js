// Finds the web addresses in a text.

/** @type {Record<string, string>} */
const OPENERS = { ')': '(', ']': '[', '}': '{' };

/** Drops the punctuation of the sentence around an address. A bracket stays if the address opened it. @param {string} candidate */
function trimmed(candidate) {
  /** @type {Record<string, number>} */
  const counts = {};
  for (const character of candidate) counts[character] = (counts[character] ?? 0) + 1;
  let end = candidate.length;
  for (; ; end--) {
    const last = candidate[end - 1];
    const unopened = last in OPENERS && counts[last]-- > (counts[OPENERS[last]] ?? 0);
    if (!unopened && !".,;:!?'*…".includes(last)) return candidate.slice(0, end);
  }
}

/** @param {string} text @returns {string[]} plain text at even places, and addresses at odd ones */
export function splitLinks(text) {
  const parts = [];
  let done = 0;
  for (const { 0: candidate, index } of text.matchAll(/https?:\/\/[^\s<>"«»“”\p{Bidi_Control}]+/giu)) {
    const url = trimmed(candidate);
    if (!URL.canParse(url)) continue;
    parts.push(text.slice(done, index), url);
    done = index + url.length;
  }
  return [...parts, text.slice(done)];
}
