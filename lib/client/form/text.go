package form

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// MaxText is far over any message or recovery file, and keeps a mistaken pipe from filling memory.
const MaxText = 64 << 10

// ErrTooLong says that an input has more than MaxText bytes.
var ErrTooLong = errors.New("too long")

// ReadText reads UTF-8, or UTF-16 or UTF-32 with a byte order mark. Line ends become \n, and the last ones are dropped.
// name is what its errors call the input.
func ReadText(name string, r io.Reader) (string, error) { return ReadTextIn(name, r, "") }

// ReadTextIn is ReadText for an input whose charset is declared, as [ToUTF8] takes it.
func ReadTextIn(name string, r io.Reader, charset string) (string, error) {
	raw, err := readAtMost(name, r)
	if err != nil {
		return "", err
	}
	text, err := ToUTF8(name, raw, charset)
	if err != nil {
		return "", err
	}
	if bytes.ContainsRune(text, 0) {
		return "", fmt.Errorf("%s has zero bytes in it, so it is not UTF-8 text; save or convert it as UTF-8", name)
	}
	return strings.TrimRight(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n"), nil
}

// ReadRecovery reads a recovery text in any encoding. All that matters in one is ASCII, so the encoding need not be known:
// zero bytes are those of UTF-16, and a byte that is not UTF-8 can only be a space or a quotation mark.
func ReadRecovery(name string, r io.Reader) (string, error) {
	raw, err := readAtMost(name, r)
	if err != nil {
		return "", err
	}
	if bytes.HasPrefix(raw, []byte(`{\rtf`)) {
		return "", fmt.Errorf("%s is rich text; save it as plain text, or paste what it shows", name)
	}
	if text, err := ToUTF8(name, raw, ""); err == nil {
		raw = text
	}
	return strings.TrimSpace(strings.ToValidUTF8(strings.ReplaceAll(string(raw), "\x00", ""), " ")), nil
}

func readAtMost(name string, r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxText+1))
	if len(raw) > MaxText {
		return nil, fmt.Errorf("%s is %w: it has over %d bytes", name, ErrTooLong, MaxText)
	}
	return raw, err
}

// Controls matches the controls, bar tab and line feed, and what reorders or breaks a line.
var Controls = regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x9f\x{2028}-\x{202e}\x{2066}-\x{2069}]`)

// EscapeControls spells Controls as JSON does, so that a stranger's text cannot steer a terminal.
func EscapeControls(text string) string {
	return Controls.ReplaceAllStringFunc(strings.ToValidUTF8(text, "\ufffd"), func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	})
}

// Recipients splits lists of users at their commas.
func Recipients(lists ...string) (users []string) {
	for user := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if user = strings.TrimSpace(user); user != "" {
			users = append(users, user)
		}
	}
	return users
}
