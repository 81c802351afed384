// Whose key is whose. The first key seen for a login is pinned. Another is followed if the pinned key signed for it,
// and is otherwise held until a person trusts it.

import { ShineError } from '../errors.js';
import { addEvents } from '../history/events.js';
import { setFact } from '../history/facts.js';
import { Key, allContacts, chatWith, isMe, under, updateChat } from '../history/records.js';
import { signerOf, verifyBlock } from '../protocol/block.js';
import { fromBase64, toBase64 } from '../protocol/bytes.js';
import { keyFingerprint } from '../protocol/keys.js';
import { pastedFingerprint } from '../protocol/pasted.js';
import { withRecord, withTrustedRecord } from './keys.js';

/**
 * @import { Device } from '../history/device.js'
 * @import { Server, User } from '../link/server.js'
 * @import { Block } from '../protocol/block.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Contact, KeyChange } from './keys.js'
 */

const FRESH_MS = 60_000;
const MAX_CHANGES = 32;
// The signer of a rejected block is looked up again after as long as has passed so far, within these bounds.
const SOONEST_ASK_MS = 10_000;
const LATEST_ASK_MS = 24 * 3_600_000;
const ASK_FOR_MS = 30 * LATEST_ASK_MS;

/**
 * @param {Bytes} blob
 * @param {string[]} keys
 * @returns {Promise<string | undefined>} the first that signed it
 */
async function signerAmong(blob, keys) {
  for (const key of keys) if (await verifyBlock(blob, fromBase64(key))) return key;
  return undefined;
}

/**
 * The earlier keys, proven or not, in whose time a block is dated.
 * @param {Contact} contact
 * @param {Block} block
 * @param {boolean} proven
 */
function earlierAt({ previous }, block, proven) {
  const latestMs = Math.max(block.timeMs, block.revisionTimeMs, block.reencryptedAtMs);
  return previous.filter((key) => key.proven === proven && latestMs < key.untilMs).map((key) => key.clientKey);
}

/**
 * The keys that are known to have been a user's at a block's time.
 * @param {Contact | undefined} contact
 * @param {Block} block
 */
function keysAt(contact, block) {
  if (!contact) return [];
  const replaced = contact.previous.some(({ clientKey }) => clientKey === contact.clientKey);
  return [...(replaced ? [] : [contact.clientKey]), ...earlierAt(contact, block, true)];
}

/**
 * @param {string} typed a key, or its fingerprint in any spelling
 * @param {string} clientKey
 */
async function names(typed, clientKey) {
  if (/^[\w+/-]{43}=$/.test(typed)) return typed === clientKey;
  return pastedFingerprint(typed) === (await keyFingerprint(clientKey));
}

/** @param {Contact} contact */
const keyChanged = ({ login }) => new ShineError('KEY_CHANGED', { details: { login } });

export class Contacts {
  /** @type {Map<string, string>} each contact's pinned key, for the recovery text */
  pinned = new Map();
  #device;
  /** @type {Map<string, number>} when each user was last looked up */
  #askedMs = new Map();

  /** @param {Device} device */
  constructor(device) {
    this.#device = device;
  }

  /** Brings pinned up to date. @param {string[]} [peers] by default, all */
  async load(peers) {
    const { store, me } = this.#device;
    const contacts = await store.read((tx) =>
      peers ? Promise.all(peers.map((peer) => tx.get(Key.contact(peer)))) : allContacts(tx),
    );
    for (const contact of contacts)
      if (contact && !isMe(me, contact.peer)) this.pinned.set(contact.peer, contact.clientKey);
  }

  /** Asks nobody. @param {string} login @returns {Promise<Contact | undefined>} */
  async known(login) {
    const { store, me, clientKey } = this.#device;
    if (!isMe(me, login)) return store.get(Key.contact(login.toLowerCase()));
    const peer = me.login.toLowerCase();
    const stored = await store.get(Key.contact(peer));
    // What was known under an earlier key of this user's may have come from a thief.
    return stored?.clientKey === clientKey ? stored : { peer, login: me.login, clientKey, previous: [] };
  }

  /** @returns {Promise<KeyChange[]>} */
  async held() {
    return (await this.#device.store.read(allContacts)).flatMap((contact) => this.#heldKeysOf(contact));
  }

  /**
   * Asks a server, and throws if it knows no such user.
   * @param {Server} server
   * @param {string} login
   * @param {boolean} [afresh] past the server's cache
   */
  async lookUp(server, login, afresh = false) {
    const { me, identities, account } = this.#device;
    const user = await this.#record(server, login, afresh);
    const own = { strict: true, sure: identities.map(({ publicKey }) => toBase64(publicKey)) };
    const context = { nowMs: server.now(), ...(isMe(me, login) ? own : { strict: account.strictKeys }) };
    return this.#change(user, (known) => withRecord(known, user, context));
  }

  /**
   * The key to seal to. It throws while a changed key is held.
   * @param {Server} server
   * @param {string} peer
   * @param {string} [first] for what is sealed again unasked, the key that it was first sealed to. Only a key that a
   * person has trusted since takes its place: whoever stole it could have signed for a key that was merely followed.
   */
  async recipientKey(server, peer, first) {
    if (isMe(this.#device.me, peer)) return this.#device.clientKey;
    const recent = performance.now() - (this.#askedMs.get(peer) ?? -Infinity) < FRESH_MS;
    const known = recent ? await this.known(peer) : undefined;
    const contact = known?.version !== undefined && !known.changedKey ? known : await this.lookUp(server, peer);
    // With a deleted account nobody is left to compare the key with, so the message would wait for ever.
    if (contact.changedKey) throw contact.deleted ? new ShineError('USER_DELETED') : keyChanged(contact);
    if (!first) return contact.clientKey;
    const trusted = contact.changes?.findLast(({ followed, newKey }) => !followed || newKey === first);
    return trusted?.newKey ?? first;
  }

  /**
   * Whether a server has yet to hear of a key that this device knows.
   * @param {Server} server
   * @param {string} login
   */
  async lags(server, login) {
    const [known, user] = await Promise.all([this.known(login), this.#record(server, login, true)]);
    if (!known) return false;
    const hasKey = [user, ...user.previousKeys].some(({ clientKey }) => clientKey === known.clientKey);
    return user.version < (known.version ?? 0) || (!hasKey && !known.version);
  }

  /**
   * Gives a check of signatures for one batch, which asks about each signer at most once in each way. The check gives
   * the key that signed a block, or nothing if it is to be rejected, and throws if it cannot be judged yet. A rejected
   * block never comes again, so it rejects only after a look-up past every cache.
   * @param {Server} server
   * @returns {(block: Block, blob: Bytes) => Promise<string | undefined>}
   */
  signatureCheck(server) {
    /** @type {Map<string, Promise<Contact | undefined>>} */
    const answers = new Map();
    /**
     * @param {string} name
     * @param {() => Promise<Contact | undefined>} ask
     */
    const once = (name, ask) => answers.get(name) ?? answers.set(name, ask()).get(name);
    return async (block, blob) => {
      const login = signerOf(block).toLowerCase();
      const signer = await signerAmong(blob, keysAt(await once(`known ${login}`, () => this.known(login)), block));
      if (signer) return signer;
      for (const afresh of [false, true]) {
        const contact = /** @type {Contact} */ (
          await once(`${afresh} ${login}`, () => this.lookUp(server, login, afresh))
        );
        const signer = await signerAmong(blob, keysAt(contact, block));
        if (signer) return signer;
        // While a key is held, only the server says that the pinned one was replaced.
        const inQuestion = contact.changedKey ? [contact.changedKey, contact.clientKey] : [];
        const doubted = await signerAmong(blob, earlierAt(contact, block, false));
        if (!doubted && !(await signerAmong(blob, inQuestion))) continue;
        await once(`hold ${doubted} ${login}`, () => this.#hold(contact, doubted));
        throw keyChanged(contact);
      }
      await once(`reject ${login}`, async () => void (await this.#noteRejection(login, this.#device.now())));
      return undefined;
    };
  }

  /**
   * @param {string} peer
   * @param {number} sinceMs
   */
  #noteRejection(peer, sinceMs) {
    const device = this.#device;
    return device.store.write(async (tx) => tx.put(Key.rejected(peer), { peer, sinceMs, askedMs: device.now() }));
  }

  /**
   * Looks up the signers of rejected blocks, ever more rarely. Such a block may have been a true one: a directory that
   * was put back from a backup lacks the signer's new key until one of their devices connects.
   * @param {Server} server
   * @param {boolean} all whether to ask about those too whose turn has not come
   * @returns {Promise<number>} how long it is until the next turn
   */
  async askAboutRejected(server, all) {
    const device = this.#device;
    /** @param {{sinceMs: number, askedMs: number}} rejection */
    const untilTurn = ({ sinceMs, askedMs }) => {
      const ageMs = askedMs - sinceMs;
      const pauseMs = Math.min(Math.max(ageMs, SOONEST_ASK_MS), LATEST_ASK_MS);
      return ageMs < ASK_FOR_MS ? askedMs + pauseMs - device.now() : Infinity;
    };
    const rejections = () => device.store.read((tx) => tx.scan(under('rejected')));
    for (const rejection of await rejections()) {
      if (!all && untilTurn(rejection) > 0) continue;
      await this.#noteRejection(rejection.peer, rejection.sinceMs);
      // One that fails has its next turn, and nothing waits for it.
      await this.lookUp(server, rejection.peer, true).catch(() => {});
    }
    return Math.min(...(await rejections()).map(untilTurn));
  }

  /**
   * Pins a held key.
   * @param {Server} server
   * @param {string} login
   * @param {string} typed the key or its fingerprint, as the user saw it
   */
  async trust(server, login, typed) {
    const user = await this.#record(server, login, true);
    const vouch = async (/** @type {Contact} */ known) => {
      if (await names(typed, known.clientKey)) return known;
      if (!isMe(this.#device.me, login) && (await names(typed, user.clientKey)))
        return withTrustedRecord(known, user, server.now());
      for (const { clientKey } of known.previous) {
        if (await names(typed, clientKey))
          return withRecord(known, user, { strict: true, sure: [clientKey], nowMs: server.now() });
      }
      throw keyChanged(known);
    };
    await this.#change(user, vouch, false);
  }

  /** @param {Contact} contact @returns {KeyChange[]} */
  #heldKeysOf({ peer, login, clientKey, changedKey, doubtedKey, heldMs = 0 }) {
    // Another key for this user is no contact's change: the status tells of it.
    if (changedKey && isMe(this.#device.me, peer)) return [];
    // Trusting a changed key often proves the earlier ones, so those are not put to the user before.
    const newKey = changedKey ?? doubtedKey;
    return newKey
      ? [{ peer, login, oldKey: clientKey, newKey, earlier: !changedKey, followed: false, timeMs: heldMs }]
      : [];
  }

  /**
   * @param {Server} server
   * @param {string} login
   * @param {boolean} afresh
   */
  async #record(server, login, afresh) {
    const { me } = this.#device;
    const user = await server.user(isMe(me, login) ? me.login : login, afresh);
    if (!user) throw new ShineError('USER_NOT_FOUND');
    this.#askedMs.set(user.login.toLowerCase(), performance.now());
    return user;
  }

  /**
   * The user has to see the warning, even in a chat that was deleted.
   * @param {Contact} contact
   * @param {string} [doubtedKey]
   */
  async #hold(contact, doubtedKey) {
    if (!doubtedKey && isMe(this.#device.me, contact.peer)) return contact;
    await this.#device.store.write(
      async (tx) => (await chatWith(tx, contact.login)).listed || updateChat(tx, contact.login, { listed: true }),
    );
    return this.#change(contact, async (known) => ({ ...known, doubtedKey: known.doubtedKey ?? doubtedKey }));
  }

  /**
   * Changes what is known of a user, and tells of each key that is newly followed or held.
   * @param {Pick<User, 'login' | 'clientKey'>} user as first seen, if nothing is known
   * @param {(known: Contact) => Promise<Contact>} change
   * @param {boolean} [followed] false if a person makes the change
   */
  #change({ login, clientKey }, change, followed = true) {
    const device = this.#device;
    const peer = login.toLowerCase();
    return device.store.lock(Key.contact(peer), async () => {
      for (;;) {
        const stored = await this.known(peer);
        const known = stored ?? { peer, login, clientKey, previous: [] };
        const contact = { ...(await change(known)) };
        if (JSON.stringify(contact) === JSON.stringify(stored)) return contact;

        const timeMs = device.now();
        const [held] = this.#heldKeysOf({ ...contact, heldMs: timeMs });
        const news = held && held.newKey !== this.#heldKeysOf(known)[0]?.newKey ? [held] : [];
        if (news.length > 0) contact.heldMs = timeMs;
        if (contact.clientKey !== known.clientKey) {
          const line = {
            peer,
            login,
            oldKey: known.clientKey,
            newKey: contact.clientKey,
            earlier: false,
            followed,
            timeMs,
          };
          contact.changes = [...(known.changes ?? []), line].slice(-MAX_CHANGES);
          if (followed) news.unshift(line);
        }
        if (!(await this.#store(stored, contact, news))) continue;
        for (const keyChange of news) device.emit('key-changed', keyChange);
        return contact;
      }
    });
  }

  /**
   * @param {Contact | undefined} known
   * @param {Contact} contact
   * @param {KeyChange[]} news
   * @returns {Promise<boolean>} false if a synced key came first
   */
  #store(known, contact, news) {
    const device = this.#device;
    const { peer, clientKey } = contact;
    const mine = isMe(device.me, peer);
    return device.store.write(async (tx) => {
      if (!mine && (await tx.get(Key.contact(peer)))?.clientKey !== known?.clientKey) return false;
      const provisional = Boolean(await tx.get(Key.firstSync)) && (known ? contact.provisional : !mine);
      tx.put(Key.contact(peer), { ...contact, provisional: provisional || undefined });
      await addEvents(
        tx,
        news.map((keyChange) => ({ kind: 'key-changed', peer, keyChange })),
      );
      if (!mine && !contact.synced && !provisional && clientKey !== known?.clientKey) {
        await setFact(tx, { kind: 'key', name: peer, value: clientKey, timeMs: device.now() });
      }
      // What was rejected may fit the keys now.
      const sameKeys = clientKey === known?.clientKey && JSON.stringify(contact.previous) === JSON.stringify(known.previous);
      if (!sameKeys && (await tx.get(Key.rejected(peer)))) {
        tx.delete(Key.rejected(peer));
        tx.put(Key.resend, true);
      }
      return true;
    });
  }
}
