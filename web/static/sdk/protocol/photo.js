// Takes the place, the time and the device out of a picture's file. It copies the parts that are known to be needed,
// so the picture is not compressed again, and an unknown part cannot leak.

import { ShineError } from '../errors.js';
import { concat, uint, utf8 } from './bytes.js';

/**
 * @import { Bytes } from './bytes.js'
 * @typedef {(file: Bytes) => ArrayLike<number>[] | undefined} Cleaner It gives the parts to keep, or nothing if it
 * cannot.
 */

const HEADER_SIZE = 12;
// These follow "ftyp" in HEIC, AVIF and Canon's raw files.
const REFUSED_BRANDS = 'heic,heix,heim,heis,hevc,hevx,mif1,mif2,msf1,avif,avis,crx '.split(',');
// These begin TIFF, which DNG and most raw formats are, and the raw files of Olympus, Panasonic and Fujifilm.
const REFUSED_STARTS = ['II*\0', 'MM\0*', 'IIRO\x08\0', 'IIU\0', 'FUJIFILMCCD'];
const KEPT_OF_PNG =
  'IHDR PLTE IDAT IEND tRNS gAMA cHRM sRGB iCCP cICP mDCV cLLI sBIT bKGD pHYs acTL fcTL fdAT CgBI'.split(' ');
const KEPT_OF_WEBP = ['VP8X', 'VP8 ', 'VP8L', 'ALPH', 'ANIM', 'ANMF', 'ICCP'];
const PNG_START = '\x89PNG\r\n\x1a\n';
const EXIF_PREFIX = 'Exif\0\0';
const ORIENTATION_TAG = 0x0112;
const EXIF_ENTRY_SIZE = 12;
const Marker = { end: 0xd9, scan: 0xda, jfif: 0xe0, exif: 0xe1, icc: 0xe2, adobe: 0xee };
// A JFIF segment's fields, up to the size of its thumbnail.
const JFIF_FIELDS_SIZE = 12;
// Bits in the first byte of a VP8X chunk.
const WebPFlag = { exif: 0x08, xmp: 0x04 };

/**
 * @param {Bytes} bytes
 * @param {number} start
 * @param {number} length
 */
const textAt = (bytes, start, length) => String.fromCharCode(...bytes.subarray(start, start + length));

/**
 * @param {Bytes} bytes
 * @param {string} prefix
 */
const startsWith = (bytes, prefix) => textAt(bytes, 0, prefix.length) === prefix;

/** @param {Bytes} bytes */
const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** Exif data that says how the picture is turned and no more, or nothing if it is not turned. @param {Bytes} given */
function onlyOrientation(given) {
  const exif = startsWith(given, EXIF_PREFIX) ? given.subarray(EXIF_PREFIX.length) : given;
  if (exif.length < 8) return undefined;
  const view = viewOf(exif);
  const littleEndian = startsWith(exif, 'II');
  const start = view.getUint32(4, littleEndian) + 2;
  if (start > exif.length) return undefined;
  const end = Math.min(start + view.getUint16(start - 2, littleEndian) * EXIF_ENTRY_SIZE, exif.length);
  for (let at = start; at + EXIF_ENTRY_SIZE <= end; at += EXIF_ENTRY_SIZE) {
    const turn = view.getUint16(at + 8, littleEndian);
    if (view.getUint16(at, littleEndian) !== ORIENTATION_TAG || turn < 2 || turn > 8) continue;
    // This is a header, a list of one entry that holds one short number, and the list's end.
    const entry = concat(uint(2, ORIENTATION_TAG), uint(2, 3), uint(4, 1), uint(2, turn), [0, 0]);
    return concat(utf8('MM\0*'), uint(4, 8), uint(2, 1), entry, uint(4, 0));
  }
  return undefined;
}

/**
 * @param {number} marker
 * @param {Bytes} body
 */
function keptOfSegment(marker, body) {
  // A thumbnail may show what was cropped away.
  if (marker === Marker.jfif && startsWith(body, 'JFIF\0') && body.length >= JFIF_FIELDS_SIZE) {
    return concat(body.subarray(0, JFIF_FIELDS_SIZE), [0, 0]);
  }
  if (marker === Marker.icc && startsWith(body, 'ICC_PROFILE\0')) return body;
  if (marker === Marker.adobe && startsWith(body, 'Adobe')) return body;
  // These are the frame's header, the tables and the scans' headers.
  return (marker >= 0xc0 && marker <= 0xcf) || (marker >= Marker.scan && marker <= 0xdf) ? body : undefined;
}

/** How many bytes of compressed picture come before the next segment. @param {Bytes} data */
function scanSize(data) {
  for (let at = data.indexOf(0xff); at >= 0 && at + 1 < data.length; at = data.indexOf(0xff, at + 1)) {
    const isRestart = data[at + 1] >= 0xd0 && data[at + 1] <= 0xd7;
    if (data[at + 1] !== 0 && !isRestart) return at;
  }
  return data.length;
}

/** All that follows the picture's end goes too. Phones put a video or more pictures there. @type {Cleaner} */
function cleanJpeg(file) {
  /** @type {ArrayLike<number>[]} */
  const parts = [file.subarray(0, 2)];
  let [hasScan, hasExif] = [false, false];
  for (let rest = file.subarray(2); rest.length >= 2 && rest[0] === 0xff;) {
    const marker = rest[1];
    // Any number of these may stand before a marker.
    if (marker === 0xff) {
      rest = rest.subarray(1);
      continue;
    }
    if (marker === Marker.end && hasScan) return [...parts, rest.subarray(0, 2)];
    const end = rest.length < 4 ? 0 : 2 + viewOf(rest).getUint16(2);
    if (end < 4 || end > rest.length) break;
    const body = rest.subarray(4, end);
    rest = rest.subarray(end);
    let kept = keptOfSegment(marker, body);
    if (marker === Marker.exif && !hasExif && startsWith(body, EXIF_PREFIX)) {
      hasExif = true;
      const exif = onlyOrientation(body);
      kept = exif && concat(utf8(EXIF_PREFIX), exif);
    }
    if (kept) parts.push([0xff, marker], uint(2, kept.length + 2), kept);
    if (marker !== Marker.scan) continue;
    const size = scanSize(rest);
    parts.push(rest.subarray(0, size));
    rest = rest.subarray(size);
    hasScan = true;
  }
  return undefined;
}

/** It only ever sees 30 bytes, so it needs no table. @param {Bytes} bytes */
function crc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

/** @type {Cleaner} */
function cleanPng(file) {
  // A chunk's size, name and checksum.
  const frameSize = 12;
  const parts = [file.subarray(0, PNG_START.length)];
  for (let rest = file.subarray(PNG_START.length); rest.length >= frameSize;) {
    const end = viewOf(rest).getUint32(0) + frameSize;
    if (end > rest.length) break;
    const name = textAt(rest, 4, 4);
    if (KEPT_OF_PNG.includes(name)) parts.push(rest.subarray(0, end));
    if (name === 'IEND') return parts;
    const exif = name === 'eXIf' && onlyOrientation(rest.subarray(8, end - 4));
    if (exif) parts.push(uint(4, exif.length), utf8(name), exif, uint(4, crc32(concat(utf8(name), exif))));
    rest = rest.subarray(end);
  }
  return undefined;
}

/**
 * @param {string} name
 * @param {Bytes} body
 */
const riffChunk = (name, body) => concat(utf8(name), uint(4, body.length).reverse(), body, body.length % 2 ? [0] : []);

/** @type {Cleaner} */
function cleanWebP(file) {
  // A chunk's name and size.
  const frameSize = 8;
  const size = viewOf(file).getUint32(4, true) + frameSize;
  if (size > file.length || size <= HEADER_SIZE) return undefined;
  const chunks = [];
  let exif;
  for (let rest = file.subarray(HEADER_SIZE, size); rest.length > 0;) {
    const end = rest.length < frameSize ? Infinity : viewOf(rest).getUint32(4, true) + frameSize;
    if (end > rest.length) return undefined;
    const [name, body] = [textAt(rest, 0, 4), rest.subarray(frameSize, end)];
    if (KEPT_OF_WEBP.includes(name)) chunks.push(riffChunk(name, body));
    else if (name === 'EXIF') exif ??= onlyOrientation(body);
    rest = rest.subarray(end + (end % 2));
  }
  // Only a file that begins with VP8X can have Exif data, and that says whether it does.
  const [first] = chunks;
  if (first?.length > frameSize && startsWith(first, 'VP8X')) {
    first[frameSize] = (first[frameSize] & ~(WebPFlag.exif | WebPFlag.xmp)) | (exif ? WebPFlag.exif : 0);
    if (exif) chunks.push(riffChunk('EXIF', exif));
  }
  const length = chunks.reduce((sum, chunk) => sum + chunk.length, 4);
  return [utf8('RIFF'), uint(4, length).reverse(), utf8('WEBP'), ...chunks];
}

/** @param {Bytes} header @returns {Cleaner | undefined} */
function cleanerFor(header) {
  if (startsWith(header, '\xff\xd8\xff')) return cleanJpeg;
  if (startsWith(header, PNG_START)) return cleanPng;
  return startsWith(header, 'RIFF') && textAt(header, 8, 4) === 'WEBP' ? cleanWebP : undefined;
}

/** @param {Bytes} header */
function cannotBeCleaned(header) {
  if (textAt(header, 4, 4) === 'ftyp') return REFUSED_BRANDS.includes(textAt(header, 8, 4));
  return REFUSED_STARTS.some((start) => startsWith(header, start));
}

/**
 * A JPEG, PNG or WebP file with nothing but its picture, its colours and its orientation. It goes by the first bytes,
 * and gives a file that is no picture as it is. It throws BAD_PHOTO for a damaged picture, and for HEIC, AVIF, TIFF
 * and cameras' raw formats.
 * @param {File} file
 */
export async function cleanPhoto(file) {
  const { name, type } = file;
  const header = new Uint8Array(await file.slice(0, HEADER_SIZE).arrayBuffer());
  const clean = cleanerFor(header);
  if (!clean && !cannotBeCleaned(header)) return file;
  const parts = clean?.(new Uint8Array(await file.arrayBuffer()));
  if (!parts) throw new ShineError('BAD_PHOTO', { details: { name, reason: clean ? 'damaged' : 'format' } });
  const pieces = parts.map((part) => (part instanceof Uint8Array ? /** @type {Bytes} */ (part) : Uint8Array.from(part)));
  // Firefox cannot make a bitmap from a file that is in many pieces.
  return new File([await new Blob(pieces).arrayBuffer()], name, { type });
}
