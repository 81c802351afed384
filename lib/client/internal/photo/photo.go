// Package photo takes the place, the time and the device out of a picture's file. It copies the parts
// that are known to be needed, so the picture is not compressed again, and an unknown part cannot leak.
package photo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

// The reasons for which a picture cannot be cleaned.
var (
	ErrDamaged = errors.New("the picture is damaged")
	ErrFormat  = errors.New("the picture is in HEIC, AVIF, TIFF or a camera's raw format")
)

// Clean returns a JPEG, PNG or WebP file with nothing but its picture, its colours and its orientation.
// It goes by the first bytes, and returns a file that is no picture as it is.
func Clean(file []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(file, []byte(jpegStart)):
		return cleanJPEG(file)
	case bytes.HasPrefix(file, []byte(pngStart)):
		return cleanPNG(file)
	case len(file) >= riffHeaderSize && string(file[:4]) == "RIFF" && string(file[8:12]) == "WEBP":
		return cleanWebP(file)
	case cannotBeCleaned(file):
		return nil, ErrFormat
	}
	return file, nil
}

var (
	// These follow "ftyp" in HEIC, AVIF and Canon's raw files.
	refusedBrands = []string{"heic", "heix", "heim", "heis", "hevc", "hevx", "mif1", "mif2", "msf1", "avif", "avis", "crx "}
	// These begin TIFF, which DNG and most raw formats are, and the raw files of Olympus, Panasonic and Fujifilm.
	refusedStarts = []string{"II*\x00", "MM\x00*", "IIRO\x08\x00", "IIU\x00", "FUJIFILMCCD"}
)

func cannotBeCleaned(file []byte) bool {
	header := string(file[:min(len(file), 12)])
	if len(header) == 12 && header[4:8] == "ftyp" {
		return slices.Contains(refusedBrands, header[8:])
	}
	return slices.ContainsFunc(refusedStarts, func(start string) bool { return strings.HasPrefix(header, start) })
}

const (
	exifPrefix     = "Exif\x00\x00"
	orientationTag = 0x0112
	exifEntrySize  = 12
)

// onlyOrientation returns Exif data that says how the picture is turned and no more, or nil if exif does not turn it.
func onlyOrientation(exif []byte) []byte {
	exif = bytes.TrimPrefix(exif, []byte(exifPrefix))
	if len(exif) < 8 {
		return nil
	}
	var order binary.ByteOrder = binary.BigEndian
	if string(exif[:2]) == "II" {
		order = binary.LittleEndian
	}
	start := uint64(order.Uint32(exif[4:]))
	if start+2 > uint64(len(exif)) {
		return nil
	}
	entries := exif[start+2:]
	for range min(int(order.Uint16(exif[start:])), len(entries)/exifEntrySize) {
		turn := order.Uint16(entries[8:])
		if order.Uint16(entries) == orientationTag && turn >= 2 && turn <= 8 {
			// This is a header, a list of one entry that holds one short number, and the list's end.
			return slices.Concat([]byte("MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00"), []byte{byte(turn)}, make([]byte, 6))
		}
		entries = entries[exifEntrySize:]
	}
	return nil
}
