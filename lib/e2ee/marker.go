package e2ee

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

const markerPrefix = "<<file:file-format(1.0):"

var (
	// The line feed before a marker is matched with it, so that it leaves no empty line behind.
	markerPattern = regexp.MustCompile(`\n?` + regexp.QuoteMeta(markerPrefix) +
		`(photo|video|audio|file)\|([^|:>\r\n]*)\|(\d+)\|([\w=-]+)\|([\w=-]+)\|(\d+)\|([\w=-]+)\|([\w=-]+)>>`)
	notInName = regexp.MustCompile(`[|:>\r\n]`)
)

// Compose returns the plaintext of a message: text, then each file's marker on a line of its own.
func Compose(text string, files []File) string {
	var lines []string
	if text != "" {
		lines = append(lines, text)
	}
	for _, f := range files {
		lines = append(lines, f.marker(markerName(f.Name)))
		if about := f.asName(); about != "" { // A reader that knows nothing of this drops it as a repeat.
			lines = append(lines, f.marker(about))
		}
	}
	return strings.Join(lines, "\n")
}

func (f File) marker(name string) string {
	b64 := base64.RawURLEncoding.EncodeToString
	return fmt.Sprintf("%s%s|%s|%d|%s|%s|%d|%s|%s>>", markerPrefix,
		f.Kind, name, f.Size, f.Hash, f.Encrypted.Hash, f.Encrypted.Size, b64(f.Key[:]), b64(f.Nonce[:]))
}

// Split is the inverse of Compose. listed is the block's own list of attachments: a
// marker that is malformed, or names a file that is not listed, stays in the text.
// Of several markers for one file, the first counts. A later one may give its About.
func Split(plaintext string, listed []envelope.Attachment) (text string, files []File) {
	described := map[envelope.Hash]bool{}
	text = markerPattern.ReplaceAllStringFunc(plaintext, func(marker string) string {
		f, ok := parseMarker(markerPattern.FindStringSubmatch(marker)[1:])
		if !ok || !slices.Contains(listed, f.Encrypted) {
			return marker
		}
		i := slices.IndexFunc(files, func(have File) bool { return have.Encrypted.Hash == f.Encrypted.Hash })
		if i < 0 {
			files = append(files, f)
		} else if about, ok := parseAbout(f.Name); ok && !described[f.Encrypted.Hash] {
			files[i].About, described[f.Encrypted.Hash] = about, true
		}
		return ""
	})
	return text, files
}

func parseMarker(fields []string) (File, bool) {
	f := File{Kind: fields[0], Name: fields[1]}
	var errs [4]error
	f.Size, errs[0] = strconv.ParseUint(fields[2], 10, 64)
	f.Hash, errs[1] = envelope.ParseHash(fields[3])
	f.Encrypted.Hash, errs[2] = envelope.ParseHash(fields[4])
	f.Encrypted.Size, errs[3] = strconv.ParseUint(fields[5], 10, 64)
	ok := errors.Join(errs[:]...) == nil && fill(f.Key[:], fields[6]) && fill(f.Nonce[:], fields[7])
	return f, ok
}

// fill decodes base64url into all of dst.
func fill(dst []byte, text string) bool {
	raw, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	copy(dst, raw)
	return err == nil && len(raw) == len(dst)
}

// markerName replaces what a marker cannot hold.
func markerName(name string) string {
	return notInName.ReplaceAllString(strings.ToValidUTF8(name, "_"), "_")
}
