// Takes the place out of a photo before it is sent. Nothing is encoded again, so the picture and its
// orientation stay as they are. JPEG, HEIC, WebP and PNG all keep the place in an Exif block, or in XMP.

const GPS_TAG = 0x8825;
const ENTRY_SIZE = 12;
// The size of one value of each of TIFF's types. Those that are not listed take one byte.
/** @type {Record<number, number>} */
const TYPE_SIZES = { 3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8 };
const EXIF_START = /(?<=Exif\0\0|eXIf|EXIF[^]{4})(?:II\*\0|MM\0\*)/g;
const XMP_PLACE = /(:GPS\w+(?:="|>))([^"<]+)/g;

/**
 * Overwrites the GPS directory of one Exif block, and the values that it points to, with zeros.
 * @param {Uint8Array} tiff from the block's header on
 */
function blankGps(tiff) {
  const view = new DataView(tiff.buffer, tiff.byteOffset);
  const littleEndian = tiff[0] === 0x49;
  const short = (/** @type {number} */ at) => view.getUint16(at, littleEndian);
  const long = (/** @type {number} */ at) => view.getUint32(at, littleEndian);
  const entries = (/** @type {number} */ at) => Array.from({ length: short(at) }, (_, i) => at + 2 + i * ENTRY_SIZE);

  const pointer = entries(long(4)).find((entry) => short(entry) === GPS_TAG);
  if (pointer === undefined) return;
  const directory = long(pointer + 8);
  const end = directory + 2 + short(directory) * ENTRY_SIZE;
  const values = entries(directory)
    .map((entry) => ({ at: long(entry + 8), size: (TYPE_SIZES[short(entry + 2)] ?? 1) * long(entry + 4) }))
    .filter(({ size }) => size > 4);
  for (const { at, size } of values) {
    if (at + size <= tiff.length) tiff.fill(0, at, at + size);
  }
  tiff.fill(0, directory, end);
}

/**
 * A PNG chunk ends with a CRC-32 of its type and data, and some programs refuse a picture where one is wrong.
 * @param {Uint8Array} png
 */
function mendChecksums(png) {
  const view = new DataView(png.buffer);
  for (let at = 8; at + 12 <= png.length; at += view.getUint32(at) + 12) {
    const end = at + 8 + view.getUint32(at);
    const type = String.fromCharCode(...png.subarray(at + 4, at + 8));
    if (end + 4 > png.length || !['eXIf', 'iTXt'].includes(type)) continue;
    let crc = ~0;
    for (const byte of png.subarray(at + 4, end)) {
      crc ^= byte;
      for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    }
    view.setInt32(end, ~crc);
  }
}

/**
 * @param {File} file any but a photo is given back as it is
 * @returns {Promise<File>}
 */
export async function withoutPlace(file) {
  if (!file.type.startsWith('image/')) return file;
  // Attaching it says why it cannot be read.
  const content = await file.arrayBuffer().catch(() => undefined);
  if (!content) return file;
  const bytes = new Uint8Array(content);
  // One character for each byte, so that places in the text are places in the file.
  const text = new TextDecoder('latin1').decode(bytes);
  for (const { index } of text.matchAll(EXIF_START)) {
    try {
      blankGps(bytes.subarray(index));
    } catch (error) {
      // The block points outside the file, so no program can read a place from it.
      if (!(error instanceof RangeError)) throw error;
    }
  }
  for (const { 0: whole, 1: name, index } of text.matchAll(XMP_PLACE)) bytes.fill(0x20, index + name.length, index + whole.length);
  if (text.startsWith('PNG', 1)) mendChecksums(bytes);
  return new File([bytes], file.name, { type: file.type });
}
