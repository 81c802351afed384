package form

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

var markedEncodings = []encoding.Encoding{
	unicode.UTF8, unicode.UTF8BOM,
	unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
}

func saved(t *testing.T, in encoding.Encoding, text string) *strings.Reader {
	t.Helper()
	raw, err := in.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReader(raw)
}

func TestTextIsReadAsEditorsSaveIt(t *testing.T) {
	for _, in := range markedEncodings {
		got, err := ReadText("it", saved(t, in, "  Сбой 👍\ufffd\r\nzwei\r\n\r\n"))
		if want := "  Сбой 👍\ufffd\nzwei"; got != want || err != nil {
			t.Errorf("%v: got %q, %v, want %q", in, got, err, want)
		}
	}
}

func TestTextOfAnUnknownEncodingIsRefused(t *testing.T) {
	for _, raw := range []string{"caf\xe9", "\xef\xbb\xbfcaf\xe9", "a\x00b\x00", "\xff\xfea\x00b", "\xff\xfe\x3d\xd8a\x00"} {
		if got, err := ReadText("it", strings.NewReader(raw)); err == nil {
			t.Errorf("%q was read as %q", raw, got)
		}
	}
}

func TestARecoveryTextIsReadInAnyEncoding(t *testing.T) {
	unmarked := []encoding.Encoding{
		charmap.Windows1252, charmap.Macintosh,
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	}
	for _, in := range append(unmarked, markedEncodings...) {
		got, err := ReadRecovery("it", saved(t, in, "login:\u00a0ann\r\nkey: abc\r\n"))
		if strings.Join(strings.Fields(got), " ") != "login: ann key: abc" || err != nil {
			t.Errorf("%v: got %q, %v", in, got, err)
		}
	}
	if _, err := ReadRecovery("it", strings.NewReader(`{\rtf1\ansi key: abc\`)); err == nil {
		t.Error("rich text was taken")
	}
}
