// What people paste, after a mail, a chat or a note has had it.

import { ShineError } from '../errors.js';

const OUR_LINK = /\/#(chat|invite)=/;

/**
 * Invisible characters go, wide and no-break ones become plain, and quotation marks and angle brackets become spaces.
 * @param {string} text
 */
export const unpaste = (text) =>
  text
    .normalize('NFKC')
    .replace(/\p{Cf}/gu, '')
    .replace(/[\u2010\u2212]/g, '-')
    .replace(/[\p{Quotation_Mark}`<>]/gu, ' ');

/**
 * A name or a link without what has gathered around it. A final dot stays, since a login may end in one.
 * @param {string} text
 */
export function pastedWord(text) {
  const plain = unpaste(text).trim();
  const [, markdown, slack] = /^\[[^\]]*\]\((\S+)\)\.?$|^((?:https?|mailto):[^\s|]+)\|/.exec(plain) ?? [];
  const word = (markdown ?? slack ?? plain)
    .replace(/^(?:\S+\s+)?mailto:(\S+)$/, '$1')
    .replace(/^[( ]+|[) ,;!?。]+$/g, '');
  if (!URL.canParse(word) || word.includes('#')) return word;
  // A mail filter has the link as a parameter of its own.
  return [...new URL(word).searchParams.values()].find((inner) => OUR_LINK.test(inner)) ?? word;
}

/**
 * The user whom a chat link names, or else the name that was pasted.
 * @param {string} text
 */
export function pastedUser(text) {
  const word = pastedWord(text);
  try {
    return decodeURIComponent(word.split('/#chat=')[1] ?? '') || word;
  } catch {
    return word; // It is no name, and the caller says so.
  }
}

/**
 * The code of an invitation.
 * @param {string} text a code or a link, which may be wrapped
 */
export function pastedInvite(text) {
  const word = pastedWord(unpaste(text).replace(/\s*[\r\n]\s*/g, ''));
  const code = word.replace(/^.*#invite=|&.*|[.) ]+$|\s/g, '').toUpperCase();
  if (!/^[A-Z2-7]{26}$/.test(code)) throw new ShineError('MALFORMED_INVITE');
  return code;
}

/**
 * The one spelling of a fingerprint: eight groups of four digits.
 * @param {string} text
 */
export function pastedFingerprint(text) {
  const digits = unpaste(text)
    .replace(/^\s*fingerprint\s*:|[\s:.,()-]/gi, '')
    .toUpperCase();
  if (!/^[0-9A-F]{32}$/.test(digits)) throw new ShineError('MALFORMED_FINGERPRINT');
  return digits.replace(/.{4}(?!$)/g, '$& ');
}
