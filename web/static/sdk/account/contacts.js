// Users' keys. The first key seen for a login is kept, and another one is not used until the user accepts it.

import { ShineError } from '../errors.js';
import { Key, isMe, updateChat } from '../history/records.js';
import { plainLogin } from '../protocol/address.js';
import { signerOf, verifyBlock } from '../protocol/block.js';
import { fromBase64, toBase64 } from '../protocol/bytes.js';
import { encryptionKeyOf, previousKeyText, verifyText } from '../protocol/keys.js';

/**
 * @import { Server, User } from '../net/server.js'
 * @import { Block } from '../protocol/block.js'
 * @import { Bytes } from '../protocol/bytes.js'
 * @import { Device } from './device.js'
 *
 * @typedef {{clientKey: string, untilMs: number, proven: boolean}} EarlierKey
 * It is proven if more than a server's word shows that it was the user's. Otherwise a server could list a key of its own, and forge with it.
 *
 * @typedef {object} Contact
 * @property {string} peer
 * @property {string} login
 * @property {string} clientKey the trusted one
 * @property {string} [changedKey] the one that the server gives now, if it is another
 * @property {string} [doubtedKey] an earlier key that is not proven, and under which blocks are waiting
 * @property {EarlierKey[]} previous
 * @property {number} [version] of the record
 * @property {boolean} [deleted]
 */

const FRESH_MS = 60_000;

/** @param {Contact} contact @param {Block} block @param {Bytes} blob @param {boolean} proven @returns {Promise<EarlierKey | undefined>} */
async function earlierSigner({ previous }, block, blob, proven) {
  const latestMs = Math.max(block.timeMs, block.revisionTimeMs, block.reencryptedAtMs);
  for (const key of previous) {
    if (key.proven === proven && latestMs < key.untilMs && (await verifyBlock(blob, fromBase64(key.clientKey)))) return key;
  }
  return undefined;
}

/** Whether a key that is known to have been the user's at the block's time has signed it. @param {Contact | undefined} contact @param {Block} block @param {Bytes} blob */
async function accepts(contact, block, blob) {
  if (!contact) return false;
  const replaced = contact.previous.some(({ clientKey }) => clientKey === contact.clientKey);
  if (!replaced && (await verifyBlock(blob, fromBase64(contact.clientKey)))) return true;
  return Boolean(await earlierSigner(contact, block, blob, true));
}

/** What is known once a record has been seen. @param {Contact} known @param {User} user @param {string[]} held keys whose seeds this device has @returns {Promise<Contact>} */
async function withRecord(known, user, held) {
  const trusted = known.clientKey;
  // A server that lags must not lead this device back to a replaced key, which may be stolen.
  if (user.version < (known.version ?? 0) && known.previous.some(({ clientKey }) => clientKey === user.clientKey)) return known;
  const sure = [trusted, ...held, ...known.previous.filter((key) => key.proven).map((key) => key.clientKey)];
  const previous = [];
  let next = { clientKey: user.clientKey, proven: user.clientKey === trusted };
  for (const { clientKey, untilMs, signatureB64 = '' } of user.previousKeys) {
    const vouched = next.proven && (await verifyText(next.clientKey, previousKeyText(plainLogin(user.login), clientKey, untilMs), signatureB64).catch(() => false));
    next = { clientKey, proven: vouched || sure.includes(clientKey) };
    // An operator can give a user an earlier key back.
    if (clientKey !== user.clientKey) previous.push({ ...next, untilMs });
  }
  const doubtedKey = previous.find((key) => !key.proven && key.clientKey === known.doubtedKey)?.clientKey;
  const changedKey = user.clientKey === trusted ? undefined : user.clientKey;
  return { peer: known.peer, login: user.login, clientKey: trusted, changedKey, doubtedKey, previous, version: user.version, deleted: user.deleted };
}

export class Contacts {
  #device;
  /** @type {Map<string, number>} when each user was last looked up */
  #askedMs = new Map();

  /** @param {Device} device */
  constructor(device) {
    this.#device = device;
  }

  /** Asks nobody. @param {string} login @returns {Promise<Contact | undefined>} */
  async known(login) {
    const { store, me, clientKey } = this.#device;
    if (!isMe(me, login)) return store.get(Key.contact(login.toLowerCase()));
    const peer = me.login.toLowerCase();
    return { previous: [], ...(await store.get(Key.contact(peer))), peer, login: me.login, clientKey };
  }

  /** Asks a server, and throws if it knows no such user. @param {Server} server @param {string} login @param {boolean} [afresh] past the server's cache */
  async lookUp(server, login, afresh = false) {
    const { store, me, identities } = this.#device;
    const mine = isMe(me, login);
    const user = await server.user(mine ? me.login : login, afresh);
    if (!user) throw new ShineError('USER_NOT_FOUND');
    const peer = user.login.toLowerCase();
    this.#askedMs.set(peer, performance.now());
    return store.lock(Key.contact(peer), async () => {
      const known = await this.known(peer);
      const first = { peer, login: user.login, clientKey: user.clientKey, previous: [] };
      const contact = await withRecord(known ?? first, user, mine ? identities.map(({ publicKey }) => toBase64(publicKey)) : []);
      if (JSON.stringify(contact) !== JSON.stringify(known)) await store.write(async (tx) => tx.put(Key.contact(peer), contact));
      return contact;
    });
  }

  /** The X25519 key to encrypt to. It throws while a changed key is not accepted. @param {Server} server @param {string} peer */
  async encryptionKey(server, peer) {
    if (isMe(this.#device.me, peer)) return this.#device.identity.encryptionKey;
    const recent = performance.now() - (this.#askedMs.get(peer) ?? -Infinity) < FRESH_MS;
    const contact = (recent && (await this.known(peer))) || (await this.lookUp(server, peer));
    if (contact.changedKey) throw new ShineError('KEY_CHANGED', { details: { login: contact.login } });
    return encryptionKeyOf(fromBase64(contact.clientKey));
  }

  /**
   * Gives a check of signatures for one batch, which asks about each signer at most once in each way. The check throws
   * if a block cannot be judged yet. A rejected block never comes again, so it rejects only after a look-up past every cache.
   * @param {Server} server @returns {(block: Block, blob: Bytes) => Promise<boolean>}
   */
  signatureCheck(server) {
    /** @type {Map<string, Promise<Contact | undefined>>} */
    const answers = new Map();
    /** @param {string} name @param {() => Promise<Contact | undefined>} ask */
    const once = (name, ask) => answers.get(name) ?? answers.set(name, ask()).get(name);
    return async (block, blob) => {
      const login = signerOf(block).toLowerCase();
      if (await accepts(await once(`known ${login}`, () => this.known(login)), block, blob)) return true;
      for (const afresh of [false, true]) {
        const contact = /** @type {Contact} */ (await once(`${afresh} ${login}`, () => this.lookUp(server, login, afresh)));
        if (await accepts(contact, block, blob)) return true;
        const doubted = await earlierSigner(contact, block, blob, false);
        if (!doubted && !(contact.changedKey && (await verifyBlock(blob, fromBase64(contact.changedKey))))) continue;
        await once(`warn ${Boolean(doubted)} ${login}`, () => this.#warn(contact, doubted?.clientKey));
        throw new ShineError('KEY_CHANGED', { details: { login: contact.login } });
      }
      return false;
    };
  }

  /** The user has to see the warning, even in a chat that was deleted. @param {Contact} contact @param {string} [doubtedKey] */
  #warn({ peer, login }, doubtedKey) {
    return this.#device.store.write(async (tx) => {
      if (!(await tx.get(Key.chat(peer)))?.listed) await updateChat(tx, login, { listed: true });
      const contact = await tx.get(Key.contact(peer));
      if (doubtedKey && contact.doubtedKey !== doubtedKey) tx.put(Key.contact(peer), { ...contact, doubtedKey });
      return undefined;
    });
  }

  /** @param {string} peer @param {string} clientKey the changed or the doubted key that the user was shown */
  trust(peer, clientKey) {
    const { store } = this.#device;
    this.#askedMs.delete(peer);
    return store.lock(Key.contact(peer), () =>
      store.write(async (tx) => {
        /** @type {Contact | undefined} */
        const contact = await tx.get(Key.contact(peer));
        if (contact?.changedKey === clientKey) {
          tx.put(Key.contact(peer), { ...contact, clientKey, changedKey: undefined });
        } else if (contact?.previous.some((key) => key.clientKey === clientKey)) {
          const previous = contact.previous.map((key) => ({ ...key, proven: key.proven || key.clientKey === clientKey }));
          tx.put(Key.contact(peer), { ...contact, previous, doubtedKey: undefined });
        } else if (contact?.clientKey !== clientKey) {
          throw new ShineError('KEY_CHANGED', { details: { login: contact?.login ?? peer } });
        }
      }),
    );
  }
}
