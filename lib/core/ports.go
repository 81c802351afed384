package core

import (
	"context"
	"errors"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Store is the part of a store that requests use. Each of its parts is declared beside the ops that need it.
type Store interface {
	userStore
	accountStore
	sessionStore
	submitStore
	mailboxStore
	waitingStore
	store.Rows
	upkeep.Outbox
}

// Directory finds users, importing them if it must. Package directory has it.
type Directory interface {
	// Lookup takes a login or an address in any letter case. It returns store.ErrNotFound if there
	// is no such user, and a *wire.Error if it cannot tell.
	Lookup(ctx context.Context, login string) (store.User, error)
	// Reload is Lookup for a record as the store has it now, and as fresh from the directory's source as is asked.
	Reload(ctx context.Context, login string, freshness directory.Freshness) (store.User, error)
	// Accept stores a record that this server has just written at the directory's source, and returns what is then
	// stored. It ends no session, since the caller's reply must go first.
	Accept(ctx context.Context, written store.User) (store.User, error)
	// Name returns where imported records are kept, as wire.ServerInfo names it.
	Name() string
}

// Files admits uploaded files. Package files has it.
type Files interface {
	// Adopt makes those of the files whose bytes are in place fit to be referenced, and reports
	// whether all are. One that is not there, or is being removed, is no error.
	Adopt(ctx context.Context, hashes []envelope.Hash) (all bool, err error)
	// Await makes the files that are not here fit for a commit WithoutFiles.
	Await(ctx context.Context, attachments []envelope.Attachment) error
}

// Uploads says where a file's bytes should go. Package files has it.
type Uploads interface {
	// Target returns a refusal for a file that the server would not take.
	Target(ctx context.Context, file envelope.Attachment) (wire.UploadTarget, error)
}

// ErrReaderBehind says that a connection's reader has taken nothing for a while, but may yet.
var ErrReaderBehind = errors.New("the reader is behind")

// Sockets reaches open connections.
type Sockets interface {
	// Post hands each frame to its connection without waiting for a slow reader, and returns
	// the connections that are gone. Other failures are only logged: a Ping recovers the event.
	Post(ctx context.Context, posts []Post) (gone []string)
	// Send hands frames to one connection, in any order but before any later call's, and
	// waits while its reader is behind. Replies and posts may pass these frames. It returns store.ErrGone
	// if the connection has ended, and ErrReaderBehind if it cannot wait any longer.
	Send(ctx context.Context, connID string, frames [][]byte) error
	// Close ends a connection after what was already handed to it. One that is gone is no error.
	Close(ctx context.Context, connID string) error
}

// Post is a frame for one connection. Frames may be shared and must not be changed.
type Post struct {
	ConnID string
	Frame  []byte
	// Stamp, if set, is the mailbox entry that the frame announces. Sockets with no
	// room for such a frame may drop it, and have SendMissed send it later.
	Stamp store.Stamp
}
