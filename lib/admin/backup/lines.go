// Package backup writes and reads exports: all that a server holds, in one stream that
// either deployment can take in. docs/export-format.md describes the format, which must last.
//
// The format has types of its own, so that a change to the store cannot change it by accident.
// To add a field, add it to the line's type and to the two conversions beside that type. To add
// a kind of line, give it a file like job.go, list it in kinds, and write it from Export.
package backup

import (
	"context"
	"encoding/json"
)

// A line is the content of one line of an export.
type line interface {
	// validate refuses what a store could not keep, or a server could not use.
	validate() error
}

// A stateLine is imported after the users and the records, in the order of the export.
type stateLine interface {
	line
	// restore must be harmless when it is repeated, and must not undo what the store has learnt since the export.
	restore(ctx context.Context, im *importer) error
}

// kinds has every kind of line, by its name in the export.
var kinds = map[string]func() line{
	"header":        func() line { return new(header) },
	"file":          func() line { return new(file) },
	"data":          func() line { return new(fileData) },
	"record":        func() line { return new(record) },
	"user":          func() line { return new(user) },
	"closedSession": func() line { return new(closedSession) },
	"session":       func() line { return new(session) },
	"acks":          func() line { return new(acks) },
	"job":           func() line { return new(job) },
	"invite":        func() line { return new(invite) },
	"blocked":       func() line { return new(blocked) },
	"suspension":    func() line { return new(suspension) },
	"undelivered":   func() line { return new(undelivered) },
	"answered":      func() line { return new(answered) },
	"moved":         func() line { return new(moved) },
	"alias":         func() line { return new(alias) },
	"addressHost":   func() line { return new(addressHost) },
	"identity":      func() line { return new(identity) },
	"end":           func() line { return new(end) },
}

// A step rewrites one line from its version of the format to the next.
type step func(kind string, content json.RawMessage) (json.RawMessage, error)

// steps[0] leads from version 1 to 2, and so on. Add one whenever
// the last release would misread an export, or lose something by ignoring a part of it.
var steps = [...]step{
	// Version 2 only adds fields and kinds of line. The number keeps a reader of version 1 from dropping them.
	unchanged,
	// Version 3 does the same for the identity, and for more fields of previous keys.
	unchanged,
}

func unchanged(_ string, content json.RawMessage) (json.RawMessage, error) { return content, nil }

const (
	formatName    = "shinedm-export"
	formatVersion = len(steps) + 1
)

type header struct {
	Format    string `json:"format"`
	Version   int    `json:"version"`
	CreatedMs int64  `json:"createdMs"`
}

type end struct {
	SHA256 string `json:"sha256"` // of all the lines before, in hex
}

func (*header) validate() error { return nil }
func (*end) validate() error    { return nil }

// Summary counts what an export holds, or what an import added.
type Summary struct {
	Users, Sessions, Records, Acks, Jobs, Files int
	// LostFiles are listed by a message, but were missing or damaged on the exporting server.
	LostFiles int
	// SkippedSessions could not be imported. Their devices have to log in anew.
	SkippedSessions int
	// CreatedMs is when the export was begun.
	CreatedMs int64
}
