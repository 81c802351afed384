package store

import (
	"context"
	"errors"
)

// ErrGone says that a connection has ended.
var ErrGone = errors.New("the connection is gone")

// Connections keeps the state of open connections. Each deployment adds a connection when
// it opens. Requests of one connection run concurrently, so each write is atomic and
// touches only its own fields. Methods that take an id return ErrGone for an unknown one.
type Connections interface {
	Conn(ctx context.Context, id string) (Conn, error)
	// SetChallenge replaces the connection's challenge.
	SetChallenge(ctx context.Context, id string, c Challenge) error
	// LogIn spends the challenge with this nonce, sets Session and CatchUp, and makes the
	// connection one of the user's Listeners in place of any earlier login. It returns
	// ErrConflict, and changes nothing, if the connection no longer holds that challenge.
	// After any other error the connection may be logged in and yet no listener.
	LogIn(ctx context.Context, id, nonce string, session SessionID, c CatchUp) error
	// SwapCatchUp replaces old by next. It returns ErrConflict, and changes nothing,
	// unless the connection is still logged in as session and still has old or next.
	SwapCatchUp(ctx context.Context, id string, session SessionID, old, next CatchUp) error
	// Listeners returns the logged-in connections of distinct lower-case logins. It sees
	// every LogIn that has returned, and may include connections that have ended.
	Listeners(ctx context.Context, logins ...string) ([]Listener, error)
	// Remove forgets a connection. One that is unknown is no error.
	Remove(ctx context.Context, id string) error
}

// Conn is the state of one connection.
type Conn struct {
	// Address is the client's IP address and Agent its User-Agent, as they were when it connected.
	Address, Agent string
	Challenge      Challenge
	Session        SessionID // zero until it logs in
	CatchUp        CatchUp
}

// LoggedIn reports whether the connection has a session.
func (c Conn) LoggedIn() bool { return c.Session != SessionID{} }

// AckID is Session.AckID as this connection knows it. If another connection of the session has
// asked for a resend since, acks under it count for nothing, and their blocks come once more.
func (c Conn) AckID() SessionID { return Session{ID: c.Session, Resends: c.CatchUp.Resends}.AckID() }

// Challenge is the first step of a login. One of Login and SessionID is set.
type Challenge struct {
	Nonce     string `json:"nonce"`
	Login     string `json:"login,omitempty"`
	SessionID string `json:"sessionId,omitempty"`
	ExpiresMs int64  `json:"expiresMs"`
}

// CatchUp says how much of its session's mailbox a connection has been sent. Its JSON form is stored.
type CatchUp struct {
	// Drained says that the login's backlog, and BacklogDrained, were sent.
	Drained bool `json:"drained,omitempty"`
	// SentBelow is a stamp below which all that was pending has been sent.
	SentBelow Stamp `json:"sentBelow,omitempty"`
	// BusyUntilMs is when the drain that is under way counts as dead, unless it reports progress first.
	BusyUntilMs int64 `json:"busyUntilMs,omitempty"`
	// Drain names the drain that is under way.
	Drain string `json:"drain,omitempty"`
	// NewestFirst is the order that the login asked for.
	NewestFirst bool `json:"newestFirst,omitempty"`
	// Resends is the session's count when the last drain began.
	Resends int `json:"resends,omitempty"`
}

// Listener is a logged-in connection.
type Listener struct {
	ConnID  string
	Session SessionID
}
