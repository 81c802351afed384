import assert from 'node:assert/strict';
import { test } from 'node:test';
import { belongsTo, encodeHeader, readByReceipt } from '../static/sdk/protocol/block.js';
import { isChallengeFor, parseUser, sameLogin, serverUrl } from '../static/sdk/protocol/address.js';
import { judge } from '../static/sdk/protocol/rules.js';

const version = (revisionTimeMs, reencryptedAtMs = 0) => ({ revisionTimeMs, reencryptedAtMs });

for (const [name, known, block, outcome] of [
  ['a new message', {}, {}, 'applied'],
  ['below the boundary', { boundaryMs: 101, deleted: true }, {}, 'conversation_deleted'],
  ['at the boundary', { boundaryMs: 100 }, {}, 'applied'],
  ['an edit of a deleted message', { deleted: true }, version(900), 'deleted'],
  ['a receipt has no tombstone', { deleted: true }, { type: 3 }, 'applied'],
  ['the same version', { version: version(5, 7) }, version(5, 7), 'duplicate'],
  ['the original after its edit', { version: version(5) }, {}, 'stale'],
  ['an old revision, re-encrypted later', { version: version(5) }, version(4, 900), 'stale'],
  ['a re-encryption', { version: version(5) }, version(5, 1), 'applied'],
  ['an edit after a re-encryption', { version: version(5, 900) }, version(6), 'applied'],
  ['a tombstone older than the edit', { version: version(900) }, { type: 5 }, 'applied'],
  ['a second tombstone', { deleted: true }, { type: 6, ...version(900) }, 'duplicate'],
  ['a tombstone below the boundary', { boundaryMs: 101 }, { type: 5 }, 'conversation_deleted'],
  ['a later boundary', { boundaryMs: 99 }, { type: 7 }, 'applied'],
  ['the same boundary', { boundaryMs: 100 }, { type: 8 }, 'duplicate'],
  ['an earlier boundary', { boundaryMs: 101 }, { type: 8 }, 'conversation_deleted'],
]) {
  test(`${name}: ${outcome}`, () => {
    assert.equal(judge({ boundaryMs: 0, deleted: false, ...known }, { type: 1, timeMs: 100, ...version(0), ...block }), outcome);
  });
}

test('each type belongs to its users, in any letter case', () => {
  const typesOf = (login) => [1, 2, 3, 4, 5, 6, 7, 8].filter((type) => belongsTo({ from: 'Alice', to: 'bob', type }, (name) => sameLogin(name, login)));
  assert.deepEqual(typesOf('alice'), [2, 4, 5, 6, 7, 8]);
  assert.deepEqual(typesOf('BOB'), [1, 3, 5, 6, 7, 8]);
  assert.deepEqual(typesOf('carol'), []);
});

test('a receipt counts only from the recipient of the message', () => {
  const id = { from: 'Alice', to: 'bob', timeMs: 100, nonce: 4000000001 };
  const body = encodeHeader({ ...id, type: 1 });
  assert.deepEqual(readByReceipt({ from: 'Bob', to: 'alice', body }), id);
  assert.equal(readByReceipt({ from: 'carol', to: 'alice', body }), undefined);
  assert.equal(readByReceipt({ from: 'bob', to: 'alice', body: body.subarray(1) }), undefined);
});

for (const [nonce, dialled, signed] of [
  ['a.example:443|r', 'wss://a.example/ws', true],
  ['A.Example|r', 'wss://a.example/ws', true],
  ['127.0.0.1:7070|r', 'ws://localhost:7070/ws', true],
  ['[::1]:7070|r', 'ws://127.0.0.1:7070/ws', true],
  ['from-an-older-server', 'wss://a.example/ws', true],
  ['b.example:443|r', 'wss://a.example/ws', false],
  ['a.example:8443|r', 'wss://a.example/ws', false],
  ['localhost:7071|r', 'ws://localhost:7070/ws', false],
  ['b.example@a.example|r', 'wss://a.example/ws', false],
  ['|r', 'wss://a.example/ws', false],
]) {
  test(`challenge ${nonce} at ${dialled}: ${signed ? 'signed' : 'refused'}`, () => {
    assert.equal(isChallengeFor(nonce, dialled), signed);
  });
}

test('a typed user has one spelling, and a bad one is named', () => {
  const typed = [' Bob ', 'bob@A.Example', 'bob@b.example.', 'bob@b.example:443', 'bob@b.example:08443', 'bob@пример.рф'];
  assert.deepEqual(typed.map((text) => parseUser(text, 'a.example')), ['Bob', 'bob', 'bob@b.example', 'bob@b.example', 'bob@b.example:8443', 'bob@xn--e1afmkfd.xn--p1ai']);
  for (const text of ['', 'bob@', '@b.example', 'bob@b@c', 'bob@b.example/x', 'боб']) assert.throws(() => parseUser(text, ''), { code: 'BAD_LOGIN' }, text);
  assert.throws(() => parseUser(`bob@${'b'.repeat(50)}.example`, ''), { code: 'ADDRESS_TOO_LONG' });
});

test('a typed server has one spelling', () => {
  assert.deepEqual(['A.example', 'https://a.example/', 'localhost:7070'].map(serverUrl), ['wss://a.example/ws', 'wss://a.example/ws', 'ws://localhost:7070/ws']);
  assert.throws(() => serverUrl('two words'), { code: 'BAD_SERVER' });
});
