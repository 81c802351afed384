package form

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxText is far over any message or recovery file, and keeps a mistaken pipe from filling memory.
const MaxText = 64 << 10

// ErrTooLong says that an input has more than MaxText bytes.
var ErrTooLong = errors.New("too long")

// ReadText reads UTF-8, or UTF-16 with a byte order mark. Line ends become \n, and the last ones are dropped.
// name is what its errors call the input.
func ReadText(name string, r io.Reader) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxText+1))
	switch text := string(raw); {
	case err != nil:
		return "", err
	case len(text) > MaxText:
		return "", fmt.Errorf("%s is %w: it has over %d bytes", name, ErrTooLong, MaxText)
	case strings.Contains(text, "\x00"):
		return "", fmt.Errorf("%s has zero bytes in it, so it is not UTF-8 text; save or convert it as UTF-8", name)
	case !utf8.ValidString(text):
		return "", fmt.Errorf("%s is not UTF-8 text; save or convert it as UTF-8", name)
	default:
		return strings.TrimRight(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n"), nil
	}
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
