// Account state: the facts that all of a user's devices agree on. They travel as notes from the user to the user.

import { ShineError } from '../errors.js';
import { isAddress, isLogin } from '../protocol/address.js';
import { isClientKey } from '../protocol/bytes.js';
import { compareTimers, timerInFact } from '../protocol/notes.js';
import { addEvents } from './events.js';
import { Key, allContacts, chatWith, raise, under, updateChat } from './records.js';

/**
 * @import { Fact } from '../protocol/notes.js'
 * @import { Transaction } from '../store/store.js'
 * @import { Contact } from '../trust/keys.js'
 *
 * @typedef {object} FactFields
 * @property {{timeMs: number, signer: string}} [note] the latest that carries it; a fact with none is unsent
 * @property {boolean} [own] for a key, whether this device pinned it
 * @property {FactRecord} [replaced] what an unsent fact has taken the place of
 *
 * @typedef {Fact & FactFields} FactRecord
 */

// In characters.
export const MAX_NICKNAME = 64;

const TIMER_KINDS = ['timer', 'timer-answered'];
const USER_KINDS = ['blocked', 'accepted', 'key', 'nickname', ...TIMER_KINDS];
// To say one of these again is news, since it must win over what another device has said in between.
const DATED_KINDS = ['blocked', 'nickname', ...TIMER_KINDS];

/** @param {Fact} fact @returns {string} its name, in lower case if that is a user's */
const nameOf = ({ kind, name }) => (USER_KINDS.includes(kind) ? name.toLowerCase() : name);

/** It has no control character, and no half of a character. @param {string} text */
const isNickname = (text) => [...text].length <= MAX_NICKNAME && !/[\p{Cc}\p{Cs}]/u.test(text);

/**
 * The later time wins, and then the greater value. Of two timers that differ only in who set them, the user's own
 * wins, since the other user's note may be a mere answer.
 * @param {Fact} fact
 * @param {Fact} old
 */
function wins(fact, old) {
  const [timer, oldTimer] = TIMER_KINDS.includes(fact.kind) ? [fact, old].map(timerInFact) : [];
  if (timer && oldTimer) {
    const isOwn = timer.by !== fact.name && oldTimer.by === fact.name;
    return (compareTimers(timer, oldTimer) || Number(isOwn)) > 0;
  }
  return fact.timeMs > old.timeMs || (fact.timeMs === old.timeMs && fact.value > old.value);
}

/**
 * Stores a fact, with its effect on chats and servers.
 * @param {Transaction} tx
 * @param {FactRecord} fact
 */
async function putFact(tx, fact) {
  const { kind, name, value } = fact;
  tx.put(Key.fact(kind, name), fact);
  if (kind === 'blocked' || kind === 'closed') await raise(tx, Key.factsVersion);
  if (!isLogin(name) && !isAddress(name)) return;
  if (kind === 'blocked' || kind === 'accepted') await updateChat(tx, name, { [kind]: value === '1' });
  if (kind === 'nickname') await updateChat(tx, name, { nickname: isNickname(value) ? value : '' });
  if (kind === 'timer') await updateChat(tx, name, { timer: timerInFact(fact) });
  if (kind === 'timer-answered') await updateChat(tx, name, { timerAnswered: timerInFact(fact) });
}

/**
 * States a fact, which the loop then writes as a note.
 * @param {Transaction} tx
 * @param {Fact} fact its time is raised above the last one's
 */
export async function setFact(tx, fact) {
  const name = nameOf(fact);
  /** @type {FactRecord | undefined} */
  const old = await tx.get(Key.fact(fact.kind, name));
  const own = fact.kind === 'key';
  if (old?.value === fact.value && !DATED_KINDS.includes(fact.kind)) {
    if (own && !old.own) tx.put(Key.fact(fact.kind, name), { ...old, own });
    return;
  }
  const timeMs = Math.max(fact.timeMs, (old?.timeMs ?? 0) + 1);
  await putFact(tx, { ...fact, name, timeMs, own, replaced: old?.note ? old : old?.replaced });
}

/** Whether the user has said this, and no note carries it yet. @param {FactRecord} fact */
function isUnshared(fact) {
  // The time 1 marks what was taken over from a server or an older store.
  if (fact.note || fact.timeMs <= 1) return false;
  return !TIMER_KINDS.includes(fact.kind) || timerInFact(fact)?.by !== fact.name;
}

/**
 * States a timer's fact, which keeps the timer's own time, unless a later one is known.
 * @param {Transaction} tx
 * @param {Fact} fact
 */
export async function setTimerFact(tx, fact) {
  /** @type {FactRecord | undefined} */
  const old = await tx.get(Key.fact(fact.kind, fact.name));
  if (old && !wins(fact, old)) return;
  const replaced = old && (isUnshared(old) ? old.replaced : { ...old, replaced: undefined });
  await putFact(tx, { ...fact, replaced });
}

/**
 * @param {Transaction} tx
 * @param {string} login
 * @param {string} text an empty one takes the nickname away
 * @param {number} timeMs
 */
export async function setNickname(tx, login, text, timeMs) {
  const value = text.trim();
  if (!isNickname(value)) throw new ShineError('BAD_NICKNAME', { details: { limit: MAX_NICKNAME } });
  // This keeps the spelling of the login, which a fact does not have.
  await updateChat(tx, login, {});
  await setFact(tx, { kind: 'nickname', name: login, value, timeMs });
}

/**
 * Makes a chat no request, on every device and after any clear.
 * @param {Transaction} tx
 * @param {string} login
 * @param {number} timeMs
 */
export async function acceptChat(tx, login, timeMs) {
  // This keeps the spelling of the login, which a fact does not have.
  await updateChat(tx, login, { accepted: true });
  await setFact(tx, { kind: 'accepted', name: login, value: '1', timeMs });
}

/**
 * A synced key only fills a gap, or corrects what a new device has pinned before it had its notes.
 * @param {Transaction} tx
 * @param {Fact} fact
 */
async function fillKey(tx, { name, value }) {
  if (!(isLogin(name) || isAddress(name)) || !isClientKey(value)) return;
  /** @type {[Contact | undefined, boolean]} */
  const [known, isFirstSync] = await Promise.all([tx.get(Key.contact(name)), tx.get(Key.firstSync)]);
  const isOpen = !known || (known.synced && (isFirstSync || known.version === undefined)) || known.provisional;
  const leadsOn = known?.previous.some((key) => key.leadsOn && key.clientKey === value);
  if (!isOpen || leadsOn || known?.clientKey === value) return;
  tx.put(Key.contact(name), { peer: name, login: known?.login ?? name, clientKey: value, previous: [], synced: true });
}

/**
 * Pins a key from a recovery text.
 * @param {Transaction} tx
 * @param {string} peer
 * @param {string} clientKey
 */
export async function pinIfUnknown(tx, peer, clientKey) {
  if (await tx.get(Key.contact(peer))) return;
  tx.put(Key.contact(peer), { peer, login: peer, clientKey, previous: [] });
  await setFact(tx, { kind: 'key', name: peer, value: clientKey, timeMs: 1 });
}

/**
 * Makes a new device's provisional pins its own.
 * @param {Transaction} tx
 * @param {number} timeMs
 */
export async function endFirstSync(tx, timeMs) {
  if (!(await tx.get(Key.firstSync))) return;
  tx.delete(Key.firstSync);
  for (const { provisional, ...contact } of await allContacts(tx)) {
    if (!provisional) continue;
    tx.put(Key.contact(contact.peer), contact);
    await setFact(tx, { kind: 'key', name: contact.peer, value: contact.clientKey, timeMs });
  }
}

/**
 * Takes the facts of one of the user's notes.
 * @param {Transaction} tx
 * @param {Fact[]} facts
 * @param {{timeMs: number, signer: string}} note
 * @param {string} clientKey the user's present key
 */
export async function applyFacts(tx, facts, note, clientKey) {
  for (const given of facts) {
    // Whoever stole an earlier key could have written those.
    if (given.timeMs > note.timeMs || (given.kind === 'key' && note.signer !== clientKey)) continue;
    if (TIMER_KINDS.includes(given.kind) && !timerInFact(given)) continue;
    const fact = { ...given, name: nameOf(given) };
    const key = Key.fact(fact.kind, fact.name);
    /** @type {FactRecord | undefined} */
    const old = await tx.get(key);
    const same = old?.value === fact.value;
    // Another device has said the same already, so this one need not.
    const said = same && !old?.note && !DATED_KINDS.includes(fact.kind);
    if (!old || said || wins(fact, old)) {
      await putFact(tx, { ...fact, note, own: same && old?.own });
      if (fact.kind === 'key') await fillKey(tx, fact);
      if (fact.kind === 'timer') await addEvents(tx, [{ kind: 'timer', peer: fact.name }]);
    } else if (same && fact.timeMs === old.timeMs && note.timeMs >= (old.note?.timeMs ?? 0)) {
      tx.put(key, { ...old, note, replaced: undefined });
    }
  }
}

/**
 * @param {Transaction} tx
 * @param {...string} kind all kinds, if none is given
 * @returns {Promise<FactRecord[]>}
 */
export const listFacts = (tx, ...kind) => tx.scan(under('fact', ...kind));

/**
 * The names for which a fact of this kind is set.
 * @param {Transaction} tx
 * @param {string} kind
 */
export const namesWith = async (tx, kind) =>
  (await listFacts(tx, kind)).filter(({ value }) => value === '1').map(({ name }) => name);

/** Rises with each change that servers must hear of. @param {Transaction} tx @returns {Promise<number>} */
export const factsVersion = async (tx) => (await tx.get(Key.factsVersion)) ?? 0;

/**
 * The facts that no lasting note carries. A key is written only by a device that pinned it, under the present key.
 * A stranger's timer is not written, or anyone could make this user write notes.
 * @param {Transaction} tx
 * @param {{login: string, clientKey: string}} user
 * @param {number} [oldestMs] notes before this will soon expire
 */
export async function owedFacts(tx, { login, clientKey }, oldestMs = 0) {
  const sinceMs = Math.max((await chatWith(tx, login)).boundaryMs, oldestMs);
  const owed = (await listFacts(tx)).filter(({ kind, own, note }) => {
    if (kind === 'key' && !own) return false;
    return !note || note.timeMs < sinceMs || (kind === 'key' && note.signer !== clientKey);
  });
  const chats = await Promise.all(owed.map(({ kind, name }) => TIMER_KINDS.includes(kind) && chatWith(tx, name)));
  return owed.filter(({ note }, i) => note || !chats[i] || chats[i].accepted);
}

/** Undoes each block, nickname and timer of this device's that has reached no other. @param {Transaction} tx */
export async function forgetUnsentFacts(tx) {
  for (const fact of await listFacts(tx)) {
    if (!['blocked', 'nickname', 'timer'].includes(fact.kind) || !isUnshared(fact)) continue;
    await putFact(tx, fact.replaced ?? { ...fact, value: '' });
    if (!fact.replaced) tx.delete(Key.fact(fact.kind, fact.name));
  }
}
