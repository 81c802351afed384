import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { test } from 'node:test';
import { splitLinks } from '../static/js/links.js';
import en from '../static/js/locales/en.js';
import ru from '../static/js/locales/ru.js';
import { decryptFile, describeFile, encryptFile as encrypt, fromPlaintext, toPlaintext } from '../static/sdk/protocol/attachments.js';
import { MAX_BODY } from '../static/sdk/protocol/block.js';
import { MAX_PLAINTEXT, openBody, sealBody } from '../static/sdk/protocol/body.js';
import { toBase64, toBase64Url, utf8 } from '../static/sdk/protocol/bytes.js';
import { fingerprint, identityFromSeed } from '../static/sdk/protocol/keys.js';
import { parseNote } from '../static/sdk/protocol/notes.js';
import { parseRecovery, recoveryText } from '../static/sdk/protocol/recovery.js';

// Its base64 has both of the characters in which the two alphabets differ.
const seed = new Uint8Array(32).fill(0xfb);
const identity = await identityFromSeed(seed);
const binding = { from: 'alice', to: 'bob', timeMs: 1, nonce: 2, type: 1, revisionTimeMs: 0 };
const seal = (plaintext) => sealBody(plaintext, identity.encryptionKey, binding);
const listOf = (...files) => ({ ...binding, attachments: files.map((file) => ({ hash: file.encHash, size: file.encSize })) });
const encryptFile = (file) => encrypt(file, describeFile(file));

test('the longest plaintext fills a body exactly', async () => {
  const text = 'x'.repeat(MAX_PLAINTEXT);
  const body = await seal(utf8(text));
  assert.equal(body.length, MAX_BODY);
  assert.deepEqual(await openBody(body, identity, binding), { text });
});

test('the three ways in which a body cannot be shown', async () => {
  const problem = async (body) => (await openBody(body, identity, binding)).problem;
  const good = await seal(utf8('hello'));
  assert.equal(await problem(utf8('HPK2 and more')), 'unsupported');
  assert.equal(await problem(utf8('HPK2')), 'unsupported');
  for (const short of ['', 'H', 'HPK', 'abc']) assert.equal(await problem(utf8(short)), 'damaged');
  assert.equal(await problem(good.with(40, good[40] ^ 1)), 'undecryptable');
  assert.equal(await problem(good.slice().fill(0, 4, 36)), 'undecryptable');
  assert.equal(await problem(good.subarray(0, 51)), 'damaged');
  assert.equal(await problem(await seal(Uint8Array.of(0xff))), 'damaged');
});

test('a file opens only if both hashes match', async () => {
  const { info, ciphertext } = await encryptFile(new File(['content'], 'a.png', { type: 'image/png' }));
  assert.deepEqual([info.kind, info.size, info.encSize], ['photo', 7, 23]);
  assert.equal(Buffer.from(await decryptFile(ciphertext, info)).toString(), 'content');
  await assert.rejects(decryptFile(ciphertext, { ...info, hash: info.encHash }), /plaintext hash/);
  await assert.rejects(decryptFile(ciphertext, { ...info, encHash: info.hash }), /ciphertext hash/);
});

test('markers follow the text, and one that is not listed stays text', async () => {
  const { info: first } = await encryptFile(new File(['1'], 'a|b:c>d\ne.txt'));
  const { info: second } = await encryptFile(new File([], 'пустой'));
  assert.equal(first.name, 'a_b_c_d_e.txt');
  for (const text of ['', 'two\nlines']) {
    const content = { text, files: [first, second] };
    assert.deepEqual(fromPlaintext(toPlaintext(content), listOf(first, second)), content);
  }
  const plaintext = toPlaintext({ text: 'look', files: [first] });
  assert.match(plaintext, /^look\n<<file:file-format\(1\.0\):file\|a_b_c_d_e\.txt\|1\|.*>>$/);
  assert.deepEqual(fromPlaintext(plaintext, listOf(second)), { text: plaintext, files: [] });
});

test('of several markers for one file the first counts', async () => {
  const { info } = await encryptFile(new File(['1'], 'a'));
  const plaintext = toPlaintext({ text: 'look', files: [info, info, { ...info, name: 'b' }] });
  assert.deepEqual(fromPlaintext(plaintext, listOf(info)), { text: 'look', files: [info] });
});

test('a received file keeps only a plain base name', async () => {
  const { info } = await encryptFile(new File(['1'], 'a'));
  const received = (name) => fromPlaintext(toPlaintext({ text: '', files: [{ ...info, name }] }), listOf(info)).files[0].name;
  assert.deepEqual(['../../a.txt', 'dir\\a.txt', '..', '', 'a\u202Egnp.exe'].map(received), ['a.txt', 'a.txt', 'file', 'file', 'a_gnp.exe']);
});

test('a recovery key is read as people paste it', () => {
  const key = toBase64(seed);
  for (const text of [key, toBase64Url(seed), ` ${key}\n`, key.replace(/.{8}/g, '$& \r\n'), `Key: ${key}`, `"${key}"`, `«${key}»`, `My key:\n${key}\nKeep it safe.`]) {
    assert.deepEqual(parseRecovery(text), { login: undefined, server: undefined, seed, retired: [], contacts: {} }, text);
  }
  const account = { login: 'Alice', server: 'wss://a.example/ws', seed, retired: [], contacts: {} };
  const file = recoveryText(account);
  assert.equal(file, `login: Alice\nserver: wss://a.example/ws\nkey: ${key}\n`);
  for (const text of [file, `\uFEFF${file.replaceAll('\n', '\r\n')}`, file.replaceAll('\n', ' '), file.split('\n').reverse().join('\n')]) {
    assert.deepEqual(parseRecovery(text), account, text);
  }
  const replaced = { ...account, retired: [1, 2].map((byte) => new Uint8Array(32).fill(byte)) };
  assert.deepEqual(parseRecovery(recoveryText(replaced)), replaced);
  const contacts = { bob: toBase64(new Uint8Array(32).fill(3)), 'eve@b.example:8443': toBase64(new Uint8Array(32).fill(4)) };
  const withContacts = recoveryText(replaced, Object.entries(contacts));
  assert.ok(withContacts.includes(`\ncontact: bob ${contacts.bob}\n`));
  for (const text of [withContacts, withContacts.replaceAll('\n', ' ')]) assert.deepEqual(parseRecovery(text), { ...replaced, contacts });
  for (const text of ['', key.slice(1), `A${key}`, key.replace('+', '!')]) assert.equal(parseRecovery(text).seed, undefined, text);
});

test('a reply names a message of its own conversation, or stays text', () => {
  const content = { text: 'yes', files: [], reply: { from: 'Bob', timeMs: 5, nonce: 6 } };
  assert.equal(toPlaintext(content), 'yes\n<<reply:reply-format(1.0):Bob|5|6>>');
  assert.deepEqual(fromPlaintext(toPlaintext(content), listOf()), content);
  const foreign = toPlaintext({ ...content, reply: { ...content.reply, from: 'carol' } });
  assert.deepEqual(fromPlaintext(foreign, listOf()), { text: foreign, files: [] });
});

test('a note keeps what is well formed', () => {
  for (const text of ['', 'null', '[]', '7']) assert.equal(parseNote(text), undefined);
  assert.deepEqual(parseNote('{"read": [[1, 2], [-1, 2], "x"], "react": {"from": 1}, "other": 0}'), { read: [[1, 2]], react: undefined });
});

test('a fingerprint is half of a SHA-256 in eight groups', async () => {
  const hex = createHash('sha256').update(identity.publicKey).digest('hex').toUpperCase();
  assert.equal(await fingerprint(identity.publicKey), hex.slice(0, 32).match(/.{4}/g).join(' '));
});

test('a link is whole, and leaves out the punctuation around it', () => {
  const inOtherScripts = (url) => [`请看${url}，然后告诉我。`, `（${url}）です`, `「${url}」`, `${url}، ثم`, `${url}\u202egpj.exe`];
  const links = (text) => splitLinks(text).filter((_, i) => i % 2);
  for (const url of ['https://ru.wikipedia.org/wiki/Кот_(значения)', 'https://example.org?a=1#b', 'HTTP://[::1]:8080/a_b', 'https://пример.рф']) {
    for (const text of [url, `See ${url}.`, `(${url})`, `«${url}», ok`, `<${url}>`, `${url}?!\nnext`, ...inOtherScripts(url)]) {
      assert.deepEqual(links(text), [url], text);
      assert.equal(splitLinks(text).join(''), text);
    }
  }
  assert.deepEqual(links('javascript:alert(1) https://... http:// notes.zip bob@example.org ftp://example.org'), []);
});

test('both languages have the same texts with the same blanks', () => {
  const blanks = (texts) => Object.entries(texts).map(([key, text]) => [key, text.match(/\{\w+\}/g)?.sort()]);
  assert.deepEqual(blanks(ru), blanks(en));
});
