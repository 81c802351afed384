// Package backup writes and reads exports: all that a server holds, in one stream that
// either deployment can take in. docs/export-format.md describes the format, which must last.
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

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	formatName    = "shinedm-export"
	formatVersion = 1

	maxLineSize = 256 << 10
)

// line is one line of an export. Exactly one of its fields is set, or none if a later release added its kind.
type line struct {
	Header  *header        `json:"header,omitempty"`
	File    *file          `json:"file,omitempty"`
	Data    []byte         `json:"data,omitempty"` // the next bytes of the last File
	Record  *record        `json:"record,omitempty"`
	User    *store.User    `json:"user,omitempty"`
	Session *store.Session `json:"session,omitempty"`
	Acks    *acks          `json:"acks,omitempty"`
	Job     *job           `json:"job,omitempty"`
	End     *end           `json:"end,omitempty"`
}

func (l *line) unknown() bool {
	return l.Header == nil && l.File == nil && l.Data == nil && l.Record == nil &&
		l.User == nil && l.Session == nil && l.Acks == nil && l.Job == nil && l.End == nil
}

type header struct {
	Format    string `json:"format"`
	Version   int    `json:"version"`
	CreatedMs int64  `json:"createdMs"`
}

type file struct {
	Hash envelope.Hash `json:"hash"`
	Size int64         `json:"size"`
}

// record is a deletion, one copy, or the incoming and then the outgoing copy.
type record struct {
	Blocks [][]byte `json:"blocks"`
}

type acks struct {
	Session store.SessionID `json:"session"`
	Blocks  []ack           `json:"blocks"`
}

// ack names a block by key and version, since stamps mean nothing in another store.
type ack struct {
	MessageKey      string `json:"messageKey"`
	RevisionTimeMs  uint64 `json:"revisionTimeMs"`
	ReencryptedAtMs uint64 `json:"reencryptedAtMs"`
}

type job struct {
	Lane      store.Lane `json:"lane"`
	Key       store.Key  `json:"key"`
	Pair      bool       `json:"pair,omitempty"`
	CreatedMs int64      `json:"createdMs"`
	Parked    bool       `json:"parked,omitempty"`
	LastError string     `json:"lastError,omitempty"`
}

type end struct {
	SHA256 string `json:"sha256"` // of all the lines before, in hex
}

// Summary counts what an export holds, or what an import added.
type Summary struct {
	Users, Sessions, Records, Acks, Jobs, Files int
	// LostFiles are listed by a message, but were missing or damaged on the exporting server.
	LostFiles int
	// SkippedSessions could not be imported. Their devices have to log in anew.
	SkippedSessions int
}

func ackOf(b *envelope.Signed) ack {
	return ack{MessageKey: b.Lower().MessageKey(b.Type), RevisionTimeMs: b.RevisionTimeMs, ReencryptedAtMs: b.ReencryptedAtMs}
}

func (r *record) parse() (blocks []*envelope.Signed, err error) {
	for _, raw := range r.Blocks {
		block, err := envelope.Parse(raw)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, block)
	}
	pair := len(blocks) == 2 && blocks[0].Type.IsIncoming() && blocks[1].Type == blocks[0].Type+1 && blocks[0].Lower() == blocks[1].Lower()
	if !pair && len(blocks) != 1 {
		return nil, errors.New("a record is one block, or the two copies of one message")
	}
	return blocks, nil
}

// validate refuses what a store could not keep, or a server not use.
func (l *line) validate() (err error) {
	switch {
	case l.Record != nil:
		_, err = l.Record.parse()
	case l.User != nil && (!envelope.ValidLogin(l.User.Login) || len(l.User.ClientKey) != 32):
		err = errors.New("a user needs a valid login and a key of 32 bytes")
	case l.Session != nil && (l.Session.ID.Login == "" || len(l.Session.Key) != 32):
		err = errors.New("a session needs an id and a key of 32 bytes")
	case l.Acks != nil:
		_, err = l.Acks.keys()
	case l.Job != nil && (!exported(l.Job.Lane) || l.Job.Key.Kind == 0):
		err = errors.New("a job needs a key, and a peer or push lane")
	}
	return err
}

func (a *acks) keys() (keys []store.Key, err error) {
	if a.Session.Login == "" {
		return nil, errors.New("acks need a session")
	}
	for _, b := range a.Blocks {
		id, t, err := envelope.ParseMessageKey(b.MessageKey)
		if err != nil {
			return nil, err
		}
		keys = append(keys, store.KeyOf(id, t))
	}
	return keys, nil
}

// exported leaves out erasures: importing a boundary starts its own.
func exported(lane store.Lane) bool {
	return lane.Target() != "" && (lane.Kind() == store.LanePeer || lane.Kind() == store.LanePush)
}

var (
	errNoExport  = errors.New("this is not a shinedm export (if it is compressed, unpack it first)")
	errTruncated = errors.New("the export is cut short: it has no end marker")
)

// reader reads lines from some offset on.
type reader struct {
	buffer *bufio.Reader
	offset int64  // of the next line
	raw    []byte // the last line, until the next is read
}

func newReader(export io.ReaderAt, offset int64) *reader {
	return &reader{buffer: bufio.NewReaderSize(io.NewSectionReader(export, offset, math.MaxInt64-offset), maxLineSize), offset: offset}
}

func (r *reader) next() (l line, err error) {
	if r.raw, err = r.buffer.ReadSlice('\n'); errors.Is(err, io.EOF) {
		return l, errTruncated
	} else if err != nil {
		return l, err
	}
	r.offset += int64(len(r.raw))
	err = json.Unmarshal(r.raw, &l)
	return l, err
}

// check reads a whole export, and fails unless it is complete and undamaged. visit is
// given each line and the offset after it.
func check(export io.ReaderAt, visit func(l line, next int64) error) error {
	r, digest := newReader(export, 0), sha256.New()
	switch first, _ := r.next(); {
	case first.Header == nil || first.Header.Format != formatName || first.Header.Version < 1:
		return errNoExport
	case first.Header.Version > formatVersion:
		return fmt.Errorf("the export has format %d: %w", first.Header.Version, store.ErrNewerSchema)
	case bytes.HasSuffix(r.raw, []byte("\r\n")):
		return errors.New("the export's line ends were changed to CRLF; copy it again as a binary file")
	}
	for number := 2; ; number++ {
		digest.Write(r.raw)
		l, err := r.next()
		if err == nil {
			err = l.validate()
		}
		switch {
		case errors.Is(err, errTruncated):
			return err
		case err != nil:
			return fmt.Errorf("line %d of the export: %w", number, err)
		case l.End == nil:
			if err := visit(l, r.offset); err != nil {
				return err
			}
		case l.End.SHA256 != hex.EncodeToString(digest.Sum(nil)):
			return errors.New("the export is damaged: its checksum does not match")
		default:
			if _, err := r.buffer.Peek(1); !errors.Is(err, io.EOF) {
				return errors.New("something follows the export's end marker")
			}
			return nil
		}
	}
}

// fileBytes reads the data lines at a reader's offset as one stream.
type fileBytes struct {
	lines *reader
	rest  []byte
}

func (f *fileBytes) Read(p []byte) (int, error) {
	for len(f.rest) == 0 {
		l, err := f.lines.next()
		if err != nil {
			return 0, err
		}
		if f.rest = l.Data; l.Data == nil && !l.unknown() {
			return 0, io.EOF
		}
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}
