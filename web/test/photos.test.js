import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { withoutPlace } from '../static/js/photos.js';

const LATITUDE = [48, 1, 51, 1, 2969, 100];

/** An Exif block that says "turn right", and gives a latitude unless it is blank. */
function exif(order, blank) {
  const block = Buffer.alloc(92);
  const put = (at, width, ...values) => values.forEach((value, i) => block[`writeUInt${order}`](value, at + i * width, width));
  block.write(order === 'LE' ? 'II*\0' : 'MM\0*');
  put(4, 4, 8);
  put(8, 2, 2, 0x0112, 3);
  put(14, 4, 1);
  put(18, 2, 6, 0, 0x8825, 4);
  put(26, 4, 1, 38);
  if (blank) return block;
  put(38, 2, 2, 1, 2);
  put(44, 4, 2);
  block.write('N', 48);
  put(52, 2, 2, 5);
  put(56, 4, 3, 68, 0, ...LATITUDE);
  return block;
}

function pngChunk(type, data) {
  const [length, body] = [Buffer.alloc(4), Buffer.concat([Buffer.from(type), data])];
  length.writeUInt32BE(data.length);
  // A gzip stream ends with the same checksum, in the other byte order.
  return Buffer.concat([length, body, gzipSync(body).subarray(-8, -4).reverse()]);
}

const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part, 'latin1')));
const CONTAINERS = {
  jpeg: (block) => bytes('\xff\xd8\xff\xe1\0\x64Exif\0\0', block, 'picture\xff\xd9'),
  webp: (block) => bytes('RIFF\0\0\0\0WEBPEXIF\x5c\0\0\0', block),
  png: (block) => bytes('\x89PNG\r\n\x1a\n', pngChunk('eXIf', block), pngChunk('IEND', Buffer.alloc(0))),
};

async function cleaned(content, type) {
  return Buffer.from(await (await withoutPlace(new File([content], 'photo', { type }))).arrayBuffer());
}

test('a photo loses its place, and nothing else', async () => {
  for (const [format, wrap] of Object.entries(CONTAINERS)) {
    for (const order of ['LE', 'BE']) {
      assert.deepEqual(await cleaned(wrap(exif(order)), `image/${format}`), wrap(exif(order, true)), `${format} ${order}`);
    }
  }
  const xmp = '<a exif:GPSLatitude="48,51N" b="1"><exif:GPSLongitude>2,17E</exif:GPSLongitude>';
  const blanked = '<a exif:GPSLatitude="      " b="1"><exif:GPSLongitude>     </exif:GPSLongitude>';
  assert.equal(String(await cleaned(xmp, 'image/jpeg')), blanked);
});

test('a cut photo keeps its length, and another kind of file is not touched', async () => {
  const whole = CONTAINERS.jpeg(exif('LE'));
  for (let length = 0; length < whole.length; length++) {
    assert.equal((await cleaned(whole.subarray(0, length), 'image/jpeg')).length, length);
  }
  assert.deepEqual(await cleaned(whole, 'application/zip'), whole);
});
