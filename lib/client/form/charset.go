package form

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// ErrCharset says that a declared charset is not one that can be read.
var ErrCharset = errors.New("is not supported")

// byteOrderMarks has the longer marks first, since UTF-32's starts as UTF-16's does.
var byteOrderMarks = []struct {
	mark     string
	encoding encoding.Encoding
}{
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"\xef\xbb\xbf", unicode.UTF8},
	{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// ToUTF8 converts raw from charset, which is a name that browsers know, or empty for UTF-8. As in a browser,
// a byte order mark overrides it. Bytes that the charset does not have are an error, which calls the input name.
func ToUTF8(name string, raw []byte, charset string) ([]byte, error) {
	from, err := encodingNamed(charset)
	if err != nil {
		return nil, err
	}
	for _, bom := range byteOrderMarks {
		if rest, marked := bytes.CutPrefix(raw, []byte(bom.mark)); marked {
			raw, from, charset = rest, bom.encoding, "what its byte order mark says"
			break
		}
	}
	if from == unicode.UTF8 {
		if !utf8.Valid(raw) {
			return nil, fmt.Errorf("%s is not UTF-8 text; save or convert it as UTF-8", name)
		}
		return raw, nil
	}
	text, err := from.NewDecoder().Bytes(raw)
	if err != nil || wasMended(from, raw, text) {
		return nil, fmt.Errorf("%s has bytes that are not %s", name, charset)
	}
	return text, nil
}

func encodingNamed(charset string) (encoding.Encoding, error) {
	if charset == "" {
		return unicode.UTF8, nil
	}
	named, err := htmlindex.Get(charset)
	if err != nil || named == encoding.Replacement {
		return nil, fmt.Errorf("the charset %.40q %w; use UTF-8", charset, ErrCharset)
	}
	return named, nil
}

// wasMended reports whether a decoder has put U+FFFD in text for bytes of raw that it could not read.
func wasMended(from encoding.Encoding, raw, text []byte) bool {
	if !bytes.ContainsRune(text, utf8.RuneError) {
		return false
	}
	again, err := from.NewEncoder().Bytes(text)
	return err != nil || !bytes.Equal(again, raw)
}
