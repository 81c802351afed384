// Package store says what a store keeps and promises, and plans each write, so
// that a backend only has to make a planned Change atomic. The backends are its
// subpackages, and e2e/storetest tests each of them against this contract. Only
// the operator's commands take a whole Store; other code names the methods that it uses.
//
// Every method is safe for concurrent use. A write that returns nil is durable; one
// that returns an error may or may not have happened. Reads see every finished
// write. Conflicts between writers are retried inside the store. Logins that are
// arguments are in the form of LocalName.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// Errors that callers branch on.
var (
	ErrNotFound = errors.New("not found")
	// ErrConflict says that what a write expected to find is no longer there.
	ErrConflict = errors.New("changed by another writer")
	// ErrNewerSchema says that the data was written by a later release.
	ErrNewerSchema = errors.New("the data is from a newer shinedm; upgrade this one")
)

// Store is a whole backend.
type Store interface {
	Users
	Sessions
	Messages
	Mailboxes
	Files
	Outbox
	Rows
	Scanner
}

// Users keeps those who registered here, and those imported from the directory.
type Users interface {
	// User returns ErrNotFound for an unknown login.
	User(ctx context.Context, login string) (User, error)
	// AddUser returns ErrConflict if the login is taken, in any letter case.
	AddUser(ctx context.Context, u User) error
	// AddInvitedUser is AddUser that also takes one from the Count of an invitation's row, all or nothing.
	// If the login is free but the row is gone or its Count is 0, it returns ErrNotFound.
	AddInvitedUser(ctx context.Context, u User, invite RowKey) error
	// PutUser adds or replaces a user.
	PutUser(ctx context.Context, u User) error
	// ChangeUser applies change to the stored user and adds the jobs that it returns (up to 40), all or
	// nothing, or returns ErrNotFound. If change returns an error, nothing is written and ChangeUser returns
	// that error. change may run more than once, must not call the store, and may change only the Login's letter case.
	ChangeUser(ctx context.Context, login string, change func(*User) ([]Job, error)) error
	// SearchUsers returns logins as their records spell them, ordered by their lower case.
	// It leaves out deleted and foreign users. prefix is a valid login in lower case.
	SearchUsers(ctx context.Context, prefix string, limit int) ([]string, error)
	// UsersAfter returns the users of a foreign host, or with "" those of this server's own, whose names come after the
	// given one, in order of their lower case. It returns fewer than limit only when there are no more.
	UsersAfter(ctx context.Context, host, after string, limit int) ([]User, error)
}

// Sessions keeps users' devices, each in one of its user's MaxSessions slots.
type Sessions interface {
	// Session returns ErrNotFound unless the slot holds a session with id's Tag.
	Session(ctx context.Context, id SessionID) (Session, error)
	// Sessions returns a user's sessions in slot order.
	Sessions(ctx context.Context, login string) ([]Session, error)
	// AddSession fills s's slot if it is empty, and returns ErrConflict if it is not.
	AddSession(ctx context.Context, s Session) error
	// UpdateSession applies change atomically, or returns ErrNotFound.
	// change may run more than once, and must leave the ID alone.
	UpdateSession(ctx context.Context, id SessionID, change func(*Session)) error
	// DeleteSession does nothing if the session is gone.
	DeleteSession(ctx context.Context, id SessionID) error
	// AddClosedSession changes the user's closed sessions as WithClosed does.
	AddClosedSession(ctx context.Context, login string, closed ClosedSession) error
	// ClosedSessions returns the sessions that the user closed most recently.
	ClosedSessions(ctx context.Context, login string) ([]ClosedSession, error)
	// Subscribers returns the user's sessions that have a push subscription. Every
	// send asks, so its cost must not grow with the user's devices. It may lag a moment.
	Subscribers(ctx context.Context, login string) ([]SessionID, error)
}

// Messages keeps blocks. Its erasures take what they free from the usage rows that
// exist (see Charges), though not atomically. Commit leaves that to its caller, who need not wait for it.
type Messages interface {
	// Commit writes what Plan makes of sub, all or nothing, as if no other write ran
	// beside it, and returns that plan. If a file stands in the way it changes nothing
	// and returns the error of Change.CheckFiles. Stamps come from sub.Now.
	Commit(ctx context.Context, sub Submission) (Change, error)
	// Records returns a record for each key, in order: the zero Record where there is
	// none. Keys may repeat. Records below a boundary show until they are erased; see Current.
	Records(ctx context.Context, keys []Key) ([]Record, error)
	// Erase removes up to limit records that lie below the boundary stored under the given
	// key, each atomically with its mailbox entries and file references (see Erasure).
	// It reports whether none is left. Running it twice, even at once, is harmless.
	Erase(ctx context.Context, boundary Key, limit int) (done bool, err error)
	// EraseCopies writes what plan makes of the record under each key, each record atomically. It leaves
	// no tombstone, so the caller must see to it that the copies are not taken again. Keys may repeat.
	EraseCopies(ctx context.Context, keys []Key, plan ErasurePlan) error
}

// Mailboxes keeps, for each user, an entry for every current block that belongs to them.
// Its methods take a session's AckID.
type Mailboxes interface {
	// Mailbox returns the entries of the session's user within span, in stamp order.
	// It returns fewer than limit only when there are no more.
	Mailbox(ctx context.Context, session SessionID, span Span, limit int) ([]Entry, error)
	// Backlog returns a Delivery for each entry of a page, and whether its span may hold more. A Delivery
	// has no Block if the entry is acknowledged, lies below a boundary, or was replaced meanwhile.
	Backlog(ctx context.Context, session SessionID, page Page) (found []Delivery, more bool, err error)
	// Ack marks entries as delivered to the session. One that is gone stays gone. A mark
	// is kept per slot and holds the Tag, so a slot's next session inherits nothing.
	Ack(ctx context.Context, session SessionID, stamps []Stamp) error
	// ArrivalLag is how long after its stamp's time an entry may still appear behind
	// later ones. It is zero if entries always appear in stamp order.
	ArrivalLag() time.Duration
}

// Files keeps the state of attachments; their bytes are elsewhere.
type Files interface {
	// File returns a File with only its Hash set if there is no such row.
	File(ctx context.Context, hash envelope.Hash) (File, error)
	// SwapFile stores f with its Version raised by one, if the row still has
	// f.Version (0: no row) and f.Refs. Otherwise it returns ErrConflict.
	SwapFile(ctx context.Context, f File) error
}

// Outbox keeps the work that follows a commit until it is done.
type Outbox interface {
	// Lanes returns, in any order, the lanes that hold a job, parked or not.
	Lanes(ctx context.Context) ([]Lane, error)
	// Jobs returns a lane's jobs that come after the given one (the zero Job: from the
	// start) in order of DueMs, then ID. It returns fewer than limit only when there are no more.
	Jobs(ctx context.Context, lane Lane, after Job, limit int) ([]Job, error)
	// WaitingForwards returns, in any order, the jobs whose Senders include a user. It reads no other user's.
	WaitingForwards(ctx context.Context, login string) ([]Job, error)
	// Enqueue adds up to MaxEnqueued jobs, all or nothing, giving each a fresh ID. If throttle is not
	// empty and a call with the same one added jobs less than ThrottlePeriod before now, it adds none.
	Enqueue(ctx context.Context, throttle string, now time.Time, jobs []Job) (added bool, err error)
	// Finish removes jobs, found by Lane, DueMs and ID. One that is gone is no error.
	Finish(ctx context.Context, jobs []Job) error
	// Reschedule atomically replaces old by next, which has the same Lane and ID.
	// It does nothing if old is gone.
	Reschedule(ctx context.Context, old, next Job) error
	// Backoff returns the zero Backoff for a lane that has none.
	Backoff(ctx context.Context, lane Lane) (Backoff, error)
	// SetBackoff stores b; the zero Backoff removes the row.
	SetBackoff(ctx context.Context, lane Lane, b Backoff) error
}

// Scanner walks all that a store holds, in any order and in bounded memory, for the
// operator's commands. A walk is no snapshot, but it visits once whatever was there
// throughout. visit may call the store; its first error ends the walk.
type Scanner interface {
	RecordScanner
	EachUser(ctx context.Context, visit func(User) error) error
	EachRecord(ctx context.Context, visit func(Key, Record) error) error
	EachFile(ctx context.Context, visit func(File) error) error
	EachRow(ctx context.Context, visit func(Row) error) error
}
