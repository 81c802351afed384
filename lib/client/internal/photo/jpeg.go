package photo

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	jpegStart = "\xff\xd8\xff"

	markerEnd     = 0xd9
	markerScan    = 0xda
	markerJFIF    = 0xe0
	markerExif    = 0xe1
	markerICC     = 0xe2
	markerAdobe   = 0xee
	jfifFieldSize = 12 // up to the size of its thumbnail
)

// cleanJPEG drops all that follows the picture's end too. Phones put a video or more pictures there, with Exif data of their own.
func cleanJPEG(file []byte) ([]byte, error) {
	clean := append(make([]byte, 0, len(file)), file[:2]...)
	var hasScan, hasExif bool
	for rest := file[2:]; len(rest) >= 2 && rest[0] == 0xff; {
		marker := rest[1]
		if marker == 0xff { // Any number of these may stand before a marker.
			rest = rest[1:]
			continue
		}
		if marker == markerEnd && hasScan {
			return append(clean, rest[:2]...), nil
		}
		if len(rest) < 4 {
			break
		}
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		body := rest[4:end]
		rest = rest[end:]
		if marker == markerExif && !hasExif && bytes.HasPrefix(body, []byte(exifPrefix)) {
			hasExif = true
			if exif := onlyOrientation(body); exif != nil {
				clean = appendSegment(clean, marker, slices.Concat([]byte(exifPrefix), exif))
			}
		} else if kept, ok := keptOfSegment(marker, body); ok {
			clean = appendSegment(clean, marker, kept)
		}
		if marker == markerScan {
			size := scanSize(rest)
			clean, rest, hasScan = append(clean, rest[:size]...), rest[size:], true
		}
	}
	return nil, ErrDamaged
}

func keptOfSegment(marker byte, body []byte) (kept []byte, ok bool) {
	switch {
	case marker == markerJFIF && bytes.HasPrefix(body, []byte("JFIF\x00")) && len(body) >= jfifFieldSize:
		return slices.Concat(body[:jfifFieldSize], []byte{0, 0}), true // A thumbnail may show what was cropped away.
	case marker == markerICC:
		return body, bytes.HasPrefix(body, []byte("ICC_PROFILE\x00"))
	case marker == markerAdobe:
		return body, bytes.HasPrefix(body, []byte("Adobe"))
	}
	// These are the frame's header, the tables and the scans' headers.
	return body, marker >= 0xc0 && marker <= 0xcf || marker >= markerScan && marker <= 0xdf
}

func appendSegment(file []byte, marker byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(file, 0xff, marker), uint16(len(body)+2)), body...)
}

// scanSize returns how many bytes of compressed picture come before the next segment.
func scanSize(data []byte) int {
	for i := 0; i+1 < len(data); i++ {
		isRestart := data[i+1] >= 0xd0 && data[i+1] <= 0xd7
		if data[i] == 0xff && data[i+1] != 0 && !isRestart {
			return i
		}
	}
	return len(data)
}
