package photo

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// PNG and WebP are both lists of named chunks.

const (
	pngStart = "\x89PNG\r\n\x1a\n"
	// pngChunkFrame is a chunk's size, name and checksum.
	pngChunkFrame = 12

	riffHeaderSize  = 12
	riffChunkHeader = 8
	// These are bits in the first byte of a VP8X chunk.
	webpHasExif, webpHasXMP = 0x08, 0x04
)

var (
	keptOfPNG = []string{
		"IHDR", "PLTE", "IDAT", "IEND", "tRNS", "gAMA", "cHRM", "sRGB", "iCCP", "cICP", "mDCV", "cLLI", "sBIT", "bKGD", "pHYs",
		"acTL", "fcTL", "fdAT", "CgBI",
	}
	keptOfWebP = []string{"VP8X", "VP8 ", "VP8L", "ALPH", "ANIM", "ANMF", "ICCP"}
)

func cleanPNG(file []byte) ([]byte, error) {
	clean := append(make([]byte, 0, len(file)), pngStart...)
	for rest := file[len(pngStart):]; len(rest) >= pngChunkFrame; {
		end := uint64(binary.BigEndian.Uint32(rest)) + pngChunkFrame
		if end > uint64(len(rest)) {
			break
		}
		name, chunk := string(rest[4:8]), rest[:end]
		rest = rest[end:]
		if slices.Contains(keptOfPNG, name) {
			clean = append(clean, chunk...)
		}
		if name == "IEND" {
			return clean, nil
		}
		if name != "eXIf" {
			continue
		}
		if exif := onlyOrientation(chunk[8 : end-4]); exif != nil {
			named := slices.Concat([]byte(name), exif)
			clean = append(binary.BigEndian.AppendUint32(clean, uint32(len(exif))), named...)
			clean = binary.BigEndian.AppendUint32(clean, crc32.ChecksumIEEE(named))
		}
	}
	return nil, ErrDamaged
}

func cleanWebP(file []byte) ([]byte, error) {
	size := uint64(binary.LittleEndian.Uint32(file[4:])) + riffChunkHeader
	if size > uint64(len(file)) || size <= riffHeaderSize {
		return nil, ErrDamaged
	}
	clean := append(make([]byte, 0, len(file)), file[:riffHeaderSize]...)
	var exif []byte
	for rest := file[riffHeaderSize:size]; len(rest) > 0; {
		if len(rest) < riffChunkHeader {
			return nil, ErrDamaged
		}
		end := uint64(binary.LittleEndian.Uint32(rest[4:])) + riffChunkHeader
		if end > uint64(len(rest)) {
			return nil, ErrDamaged
		}
		name, body := string(rest[:4]), rest[riffChunkHeader:end]
		rest = rest[min(end+end%2, uint64(len(rest))):]
		if slices.Contains(keptOfWebP, name) {
			clean = appendRIFFChunk(clean, name, body)
		} else if name == "EXIF" && exif == nil {
			exif = onlyOrientation(body)
		}
	}
	// Only a file that begins with VP8X can have Exif data, and that says whether it does.
	const flagsAt = riffHeaderSize + riffChunkHeader
	if len(clean) > flagsAt && string(clean[riffHeaderSize:riffHeaderSize+4]) == "VP8X" {
		clean[flagsAt] &^= webpHasExif | webpHasXMP
		if exif != nil {
			clean[flagsAt] |= webpHasExif
			clean = appendRIFFChunk(clean, "EXIF", exif)
		}
	}
	binary.LittleEndian.PutUint32(clean[4:], uint32(len(clean)-riffChunkHeader))
	return clean, nil
}

func appendRIFFChunk(file []byte, name string, body []byte) []byte {
	file = append(binary.LittleEndian.AppendUint32(append(file, name...), uint32(len(body))), body...)
	return append(file, make([]byte, len(body)%2)...)
}
