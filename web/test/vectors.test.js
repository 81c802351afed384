// The vectors that the Go implementation passes too.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { matcherOf } from '../static/sdk/history/match.js';
import { aboutOf } from '../static/sdk/protocol/about.js';
import { parseUser, serverUrl } from '../static/sdk/protocol/address.js';
import { fromPlaintext, toPlaintext } from '../static/sdk/protocol/attachments.js';
import { messageKey, parseBlock, signBlock, signerOf, verifyBlock } from '../static/sdk/protocol/block.js';
import { openBody } from '../static/sdk/protocol/body.js';
import { fromBase64, toBase64 } from '../static/sdk/protocol/bytes.js';
import { encryptionKeyOf, identityFromSeed } from '../static/sdk/protocol/keys.js';
import { pastedFingerprint, pastedInvite } from '../static/sdk/protocol/pasted.js';
import { parseRecovery, recoveryText } from '../static/sdk/protocol/recovery.js';
import { paddedNote, paddedPlaintext, paddedSize, readContent } from '../static/sdk/protocol/padding.js';
import { cleanPhoto } from '../static/sdk/protocol/photo.js';
import { withRecord } from '../static/sdk/trust/keys.js';

const load = (name) => JSON.parse(readFileSync(new URL(`../../testdata/vectors/${name}.json`, import.meta.url)));
const blocks = load('blocks');
const expiry = load('expiry');
const bodies = load('bodies');
const identityOf = (vectors, login) => identityFromSeed(fromBase64(vectors.users.find((user) => user.login === login).seedB64));

for (const user of blocks.users) {
  test(`keys of ${user.login}`, async () => {
    const identity = await identityOf(blocks, user.login);
    assert.equal(toBase64(identity.publicKey), user.clientKeyB64);
    assert.equal(toBase64(identity.encryptionKey), user.x25519PublicB64);
    assert.equal(toBase64(encryptionKeyOf(identity.publicKey)), user.x25519PublicB64);
  });
}

for (const vector of [...blocks.valid, ...expiry.valid]) {
  test(`valid block: ${vector.name}`, async () => {
    const blob = fromBase64(vector.blobB64);
    const block = parseBlock(blob);
    assert.equal(block.format, vector.format);
    assert.equal(messageKey(block), vector.messageKey.toLowerCase());
    assert.equal(signerOf(block), vector.signer);
    assert.equal(block.revisionTimeMs, vector.revisionTimeMs);
    assert.equal(block.reencryptedAtMs, vector.reencryptedAtMs);
    assert.equal(block.expiresAtMs, vector.expiresAtMs ?? 0);
    assert.deepEqual(block.attachments, vector.attachments);
    assert.equal(toBase64(block.body), vector.bodyB64);

    const signer = await identityOf(blocks, vector.signer);
    assert.equal(toBase64(await signBlock(block, signer.signingKey)), vector.blobB64);
    assert.equal(await verifyBlock(blob, signer.publicKey), true);
    blob[20] ^= 1;
    assert.equal(await verifyBlock(blob, signer.publicKey), false);
    for (let length = 0; length < blob.length; length++) assert.throws(() => parseBlock(blob.subarray(0, length)));
  });
}

for (const vector of [...blocks.invalid, ...expiry.invalid]) {
  test(`invalid block: ${vector.name}`, () => {
    const blob = fromBase64(vector.blobB64);
    assert.throws(() => parseBlock(blob));
  });
}

for (const vector of bodies.bodies) {
  test(`body for ${vector.reader}`, async () => {
    const reader = await identityOf(bodies, vector.reader);
    const [from, to, timeMs, nonce, type] = vector.messageKey.split('|');
    const binding = { from, to, timeMs, nonce, type, revisionTimeMs: vector.revisionTimeMs };
    const open = (changes) => openBody(fromBase64(vector.bodyB64), reader, { ...binding, ...changes });
    assert.deepEqual(await open({}), { text: vector.text });
    assert.equal((await open({ nonce: 1 })).problem, 'undecryptable');
    assert.equal((await open({ revisionTimeMs: 1 })).problem, 'undecryptable');
  });
}

for (const { name, user, pinnedB64, earlierB64, record, verdict } of load('key-chain').cases) {
  test(`chain of keys: ${name}`, async () => {
    const previous = earlierB64.map((clientKey) => ({ clientKey, untilMs: 1, proven: true }));
    // A record under another login than was asked for never gets this far: Server.user drops it.
    const contact = await withRecord({ clientKey: pinnedB64, previous }, { version: 0, previousKeys: [], ...record, login: user });
    const expected = { same: [pinnedB64, undefined], followed: [record.clientKey, undefined], held: [pinnedB64, record.clientKey] };
    assert.deepEqual([contact.clientKey, contact.changedKey], expected[verdict]);
  });
}

test('what people paste is read as its clean form, or called malformed', () => {
  const { users, invites, servers, fingerprints, recoveries } = load('pasted');
  const check = (rows, read, code) => {
    for (const { pasted, want } of rows) {
      if (want) assert.equal(read(pasted), want, pasted);
      else assert.throws(() => read(pasted), { code }, pasted);
    }
  };
  check(users, (text) => parseUser(text, ''), 'BAD_LOGIN');
  check(servers, serverUrl, 'BAD_SERVER');
  check(fingerprints, pastedFingerprint, 'MALFORMED_FINGERPRINT');
  const codes = invites.map(({ pasted, want }) => ({ pasted, want: want.split(' ')[0] }));
  check(codes, pastedInvite, 'MALFORMED_INVITE');
  for (const { pasted, want } of recoveries) {
    const { login = '', server = '', seed, retired, contacts } = parseRecovery(pasted);
    const text = seed ? recoveryText({ login, server, seed, retired }, Object.entries(contacts)) : '';
    assert.equal(text.replace('login: \nserver: \n', ''), want, pasted);
  }
});

test('a search ignores letter case, and nothing else', () => {
  const { found, notFound } = load('search');
  for (const [query, text] of found) assert.ok(matcherOf(query)(text), `${query} in ${text}`);
  for (const [query, text] of notFound) assert.ok(!matcherOf(query)(text), `${query} in ${text}`);
});

for (const { name, file, clean, refused } of load('photos').cases) {
  test(`photo: ${name}`, async () => {
    const cleaning = cleanPhoto(new File([Buffer.from(file ?? '', 'base64')], 'a'));
    if (refused) return assert.rejects(cleaning, { code: 'BAD_PHOTO', details: { name: 'a', reason: refused } });
    return assert.equal(Buffer.from(await (await cleaning).arrayBuffer()).toString('base64'), clean ?? '');
  });
}

test("a file's second marker tells its shape, length and preview", () => {
  const { attachments, cases } = load('about');
  for (const { name, plaintext, about, written } of cases) {
    const content = fromPlaintext(plaintext, { from: 'alice', to: 'bob', attachments });
    assert.deepEqual([content.text, content.files.map(aboutOf)], ['look', [about]], name);
    assert.equal(toPlaintext(content) === plaintext, written, name);
  }
});

test('padding', () => {
  const { sizes, texts, unpadded, notes } = load('padding');
  const block = { from: 'alice', to: 'bob', attachments: [] };
  for (const [size, padded] of sizes) assert.equal(paddedSize(size), padded);
  for (const { text, answers, plaintext } of texts) {
    const content = { text, files: [], ...(answers && { reply: { from: 'bob', timeMs: 1000, nonce: 7 } }) };
    assert.equal(paddedPlaintext(content), plaintext);
    assert.deepEqual(readContent(plaintext, block), content);
  }
  for (const { text, plaintext } of unpadded) assert.equal(readContent(plaintext, block).text, text);
  // A JSON string is its text and two quotation marks.
  for (const [size, padded] of notes) assert.equal(paddedNote('x'.repeat(size - 2)).length, padded);
});
