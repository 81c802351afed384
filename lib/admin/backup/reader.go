package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/shine-dm/shinedm/lib/store"
)

const maxLineSize = 256 << 10

var (
	errNoExport  = errors.New("this is not a shinedm export (if it is compressed, unpack it first)")
	errTruncated = errors.New("the export is cut short: it has no end marker")
)

// source is an export, with the steps that bring its lines up to the current version.
type source struct {
	bytes io.ReaderAt
	steps []step
}

// openSource reads the header.
func openSource(export io.ReaderAt) (source, error) {
	r := source{bytes: export}.readFrom(0)
	first, _ := r.next()
	switch h, ok := first.(*header); {
	case !ok || h.Format != formatName || h.Version < 1:
		return source{}, errNoExport
	case h.Version > formatVersion:
		return source{}, fmt.Errorf("the export has format %d: %w", h.Version, store.ErrNewerSchema)
	case bytes.HasSuffix(r.raw, []byte("\r\n")):
		return source{}, errors.New("the export's line ends were changed to CRLF; copy it again as a binary file")
	default:
		return source{bytes: export, steps: steps[h.Version-1:]}, nil
	}
}

// reader reads lines from some offset on.
type reader struct {
	source
	buffer *bufio.Reader
	offset int64  // of the next line
	raw    []byte // the last line, until the next is read
}

func (s source) readFrom(offset int64) *reader {
	rest := io.NewSectionReader(s.bytes, offset, math.MaxInt64-offset)
	return &reader{source: s, buffer: bufio.NewReaderSize(rest, maxLineSize), offset: offset}
}

// readLine passes over blank lines, and takes a last line with no line end. Editors and shells make both.
func (r *reader) readLine() (err error) {
	for {
		r.raw, err = r.buffer.ReadSlice('\n')
		r.offset += int64(len(r.raw))
		isBlank, isLast := len(bytes.TrimSpace(r.raw)) == 0, errors.Is(err, io.EOF)
		switch {
		case isLast && !json.Valid(r.raw):
			return errTruncated
		case isLast:
			return nil
		case err != nil || !isBlank:
			return err
		}
	}
}

// next returns a nil line for one whose kind a later release added.
func (r *reader) next() (_ line, err error) {
	if err := r.readLine(); err != nil {
		return nil, err
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(r.raw, &object); err != nil {
		return nil, err
	}
	var found line
	for kind, content := range object {
		newLine, known := kinds[kind]
		if !known {
			continue
		}
		if found != nil {
			return nil, errors.New("a line holds one thing only")
		}
		for _, upgrade := range r.steps {
			if content, err = upgrade(kind, content); err != nil {
				return nil, err
			}
		}
		found = newLine()
		if err := json.Unmarshal(content, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// check reads the whole export, and fails unless it is complete and undamaged. visit is
// given each line and the offset after it.
func (s source) check(visit func(l line, next int64) error) error {
	r, digest := s.readFrom(0), sha256.New()
	for number := 1; ; number++ {
		digest.Write(r.raw)
		l, err := r.next()
		if l != nil {
			err = l.validate()
		}
		switch last, isEnd := l.(*end); {
		case errors.Is(err, errTruncated):
			return err
		case err != nil:
			return fmt.Errorf("line %d of the export: %w", number, err)
		case !isEnd:
			if err := visit(l, r.offset); err != nil {
				return err
			}
		case last.SHA256 != hex.EncodeToString(digest.Sum(nil)):
			return errors.New("the export is damaged: its checksum does not match")
		default:
			if err := r.readLine(); !errors.Is(err, errTruncated) || len(bytes.TrimSpace(r.raw)) > 0 {
				return errors.New("something follows the export's end marker")
			}
			return nil
		}
	}
}
