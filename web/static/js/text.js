// Words, dates and sizes in the user's language. Whatever shows them follows a change of language, and midnight.

import { computed, effect, signal } from './libraries.js';
import en from './locales/en.js';
import ru from './locales/ru.js';
import { preferences } from './state/preferences.js';

/** @typedef {keyof typeof en} TextKey */

export const UNIT_MS = { second: 1000, minute: 60_000, hour: 3_600_000, day: 86_400_000, week: 604_800_000 };

const locale = computed(() => preferences.language.value || navigator.languages.find((tag) => /^(en|ru)\b/.test(tag)) || 'en');
const language = computed(() => (locale.value.startsWith('ru') ? 'ru' : 'en'));
effect(() => void (document.documentElement.lang = language.value));

/** @param {number} timeMs */
export const midnight = (timeMs) => new Date(timeMs).setHours(0, 0, 0, 0);

const today = signal(midnight(Date.now()));
const checkDate = () => (today.value = midnight(Date.now()));
setInterval(checkDate, 10_000);
document.addEventListener('visibilitychange', checkDate);

/** @param {TextKey} key @param {Record<string, unknown>} [values] */
export const t = (key, values = {}) => ({ en, ru })[language.value][key].replace(/\{(\w+)\}/g, (_, name) => String(values[name] ?? ''));

/** @param {string} url of a server */
export const hostName = (url) => (URL.canParse(url) ? new URL(url).host : url);

/** What went wrong, and what to do about it. @param {any} error an exception, or a stored cause */
export function explain(error) {
  const { code, details = {} } = error ?? {};
  if (typeof code !== 'string') return t('unexpected', { code: String(error) });
  if (code === 'UNEXPECTED') return t('unexpected', { code: error.message ?? code });
  /** @type {Record<string, string>} */
  const aliases = { HTTP_413: 'TOO_LARGE', HTTP_507: 'STORAGE_FULL', HTTP_429: 'RATE_LIMITED', UNKNOWN_USER: 'USER_NOT_FOUND' };
  const key = code === 'OFFLINE' && details.server ? 'SERVER_OFFLINE' : (aliases[code] ?? code);
  if (!/^[A-Z_]+$/.test(key) || !Object.hasOwn(en, key)) return t(/^HTTP_5/.test(code) ? 'SERVER_BUSY' : 'unexpected', { code });
  const limit = details.limitBytes ? formatSize(details.limitBytes) : details.limit;
  const text = t(/** @type {TextKey} */ (key), { ...details, server: hostName(details.server ?? ''), limit });
  return details.untilMs ? `${text} ${t('waitsUntil', { time: formatDateTime(details.untilMs) })}` : text;
}

/** When a message was written. @param {string} id */
export const timeOf = (id) => Number(id.split('|')[2]);

/** @param {number} bytes */
export function formatSize(bytes) {
  const power = [3, 2, 1].find((n) => bytes >= 1024 ** n) ?? 0;
  const unit = ['byte', 'kilobyte', 'megabyte', 'gigabyte'][power];
  const unitDisplay = power === 0 ? 'long' : 'short';
  return (bytes / 1024 ** power).toLocaleString(locale.value, { style: 'unit', unit, unitDisplay, maximumFractionDigits: 1 });
}

/** An age as a whole number of the largest unit that allows one. @param {number} ms */
export function splitAge(ms) {
  const [unit, unitMs] = Object.entries(UNIT_MS).findLast(([, size]) => ms % size === 0) ?? ['second', UNIT_MS.second];
  return { count: ms / unitMs, unit };
}

/** Such as "5 minutes". @param {number} ms */
export function formatAge(ms) {
  const { count, unit } = splitAge(ms);
  return count.toLocaleString(locale.value, { style: 'unit', unit, unitDisplay: 'long' });
}

/** The length of a sound, such as "1:05". @param {number} ms */
export function formatLength(ms) {
  const seconds = Math.floor(ms / 1000);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`;
}

/** @param {Intl.DateTimeFormatOptions} options */
function dateFormat(options) {
  const format = computed(() => new Intl.DateTimeFormat(locale.value, options));
  // A signer can claim any time, and the formatter throws on one past the year 275760.
  return (/** @type {number} */ timeMs) => format.value.format(Math.min(timeMs, 8e15));
}

export const formatTime = dateFormat({ timeStyle: 'short' });
export const formatDateTime = dateFormat({ dateStyle: 'medium', timeStyle: 'short' });
export const formatMoment = dateFormat({ dateStyle: 'medium', timeStyle: 'medium' });
const formatDate = dateFormat({ dateStyle: 'long' });
const formatShortDate = dateFormat({ day: 'numeric', month: 'short' });

/** @param {number} timeMs */
const daysAgo = (timeMs) => Math.round((today.value - midnight(timeMs)) / UNIT_MS.day);

/** @param {number} timeMs */
export const formatDay = (timeMs) => [t('today'), t('yesterday')][daysAgo(timeMs)] ?? formatDate(timeMs);

/** The time if it is today, else the date. @param {number} timeMs */
export const formatRecent = (timeMs) => (daysAgo(timeMs) === 0 ? formatTime(timeMs) : formatShortDate(timeMs));

/** @param {{name: string}} file */
export const fileName = ({ name }) => (/^voice-\d+\./.test(name) ? t('voiceMessage') : name);

/** How long a file plays, or else its size. @param {{size: number, durationMs?: number}} file */
export const fileExtent = ({ size, durationMs }) => (durationMs ? formatLength(Math.max(durationMs, 1000)) : formatSize(size));

/** A message in one line. @param {{text: string, files: {name: string}[], problem?: TextKey}} message */
export const summary = ({ text, files, problem }) => (problem ? t(problem) : text.slice(0, 200) || files.map(fileName).join(', '));
