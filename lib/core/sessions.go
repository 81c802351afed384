package core

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

type sessionStore interface {
	Session(ctx context.Context, id store.SessionID) (store.Session, error)
	Sessions(ctx context.Context, login string) ([]store.Session, error)
	AddSession(ctx context.Context, s store.Session) error
	UpdateSession(ctx context.Context, id store.SessionID, change func(*store.Session)) error
	DeleteSession(ctx context.Context, id store.SessionID) error
	AddClosedSession(ctx context.Context, login string, closed store.ClosedSession) error
	ClosedSessions(ctx context.Context, login string) ([]store.ClosedSession, error)
}

var errNotLoggedIn = wire.Refuse(wire.CodeNotAuthenticated, "log in on this WebSocket first")

// loggedIn returns the caller's connection, or a refusal if it has not logged in.
func (c *Core) loggedIn(ctx context.Context, call *call) (store.Conn, error) {
	if call.ConnID == "" {
		return store.Conn{}, errNotLoggedIn
	}
	conn, err := c.deps.Connections.Conn(ctx, call.ConnID)
	if err == nil && !conn.LoggedIn() {
		err = errNotLoggedIn
	}
	return conn, doing("reading the connection", refuseIf(err, store.ErrGone, errNotLoggedIn))
}

// caller returns the session that the caller's connection logged in as.
func (c *Core) caller(ctx context.Context, call *call) (store.SessionID, error) {
	conn, err := c.loggedIn(ctx, call)
	return conn.Session, err
}

// session finds a session by the id that clients know.
func (c *Core) session(ctx context.Context, text string) (store.Session, error) {
	id, err := store.ParseSessionID(text)
	if err != nil {
		return store.Session{}, errNoSession
	}
	session, err := c.deps.Store.Session(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return session, c.whyNoSession(ctx, id)
	}
	return session, doing("reading a session", err)
}

// whyNoSession lets a device tell a session that its user closed from one that the server lost or evicted.
func (c *Core) whyNoSession(ctx context.Context, id store.SessionID) error {
	closed, err := c.deps.Store.ClosedSessions(ctx, id.Login)
	if err != nil {
		return doing("reading the closed sessions", err)
	}
	if !slices.ContainsFunc(closed, func(s store.ClosedSession) bool { return s.Tag == id.Tag }) {
		return errNoSession
	}
	refusal := wire.Refuse(wire.CodeSessionNotFound, "the user has closed this session")
	refusal.Revoked = true
	return refusal
}

// ownSession returns the named session of the caller's user, by default the caller's.
// A revoked device may still be connected for a moment, and gets no say over the others.
func (c *Core) ownSession(ctx context.Context, call *call, named string) (store.SessionID, error) {
	id, err := c.caller(ctx, call)
	if err != nil {
		return id, err
	}
	if _, err := c.session(ctx, id.String()); err != nil || blank(named) {
		return id, err
	}
	session, err := c.session(ctx, named)
	if err == nil && session.ID.Login != id.Login {
		err = wire.Refuse(wire.CodeSessionOfAnotherUser, "that session belongs to another user")
	}
	return session.ID, err
}

// addSession gives s a free slot, revoking the session unused for longest if there is none.
func (c *Core) addSession(ctx context.Context, s store.Session) (store.SessionID, error) {
	for {
		sessions, err := c.deps.Store.Sessions(ctx, s.ID.Login)
		if err != nil {
			return s.ID, err
		}
		s.ID.Slot = 0
		for s.ID.Slot < len(sessions) && sessions[s.ID.Slot].ID.Slot == s.ID.Slot {
			s.ID.Slot++
		}
		if s.ID.Slot == store.MaxSessions {
			oldest := slices.MinFunc(sessions, func(a, b store.Session) int { return cmp.Compare(a.LastAuthMs, b.LastAuthMs) })
			if err := c.deps.endSession(ctx, oldest.ID, reasonEvicted); err != nil {
				return s.ID, err
			}
			s.ID.Slot = oldest.ID.Slot
		}
		if err := c.deps.Store.AddSession(ctx, s); !errors.Is(err, store.ErrConflict) {
			return s.ID, err
		}
	}
}

func (c *Core) listSessions(ctx context.Context, call *call) (any, error) {
	id, err := c.ownSession(ctx, call, "")
	if err != nil {
		return nil, err
	}
	sessions, err := c.deps.Store.Sessions(ctx, id.Login)
	list := make([]wire.Session, len(sessions))
	for i, s := range sessions {
		list[i] = wire.Session{
			SessionID: s.ID.String(), LastAuthenticatedAtMs: s.LastAuthMs,
			ClientInfoFromClient: s.ClientInfo, ClientInfoFromRequest: s.RequestInfo,
		}
	}
	return wire.Sessions{Sessions: list}, doing("listing the sessions", err)
}

func (c *Core) closeSession(ctx context.Context, call *call, p *wire.SessionRef) (any, error) {
	id, err := c.ownSession(ctx, call, p.SessionID)
	if err != nil {
		return nil, err
	}
	own, err := c.caller(ctx, call)
	if err != nil {
		return nil, err
	}
	// This comes first, so that a session is never gone without the reason being known.
	if err := c.deps.Store.AddClosedSession(ctx, id.Login, store.ClosedSession{Tag: id.Tag, ByItself: id == own}); err != nil {
		return nil, doing("recording a closed session", err)
	}
	connIDs, err := c.deps.revoke(ctx, id)
	call.afterReply = func(ctx context.Context) error { return c.deps.disconnect(ctx, id, reasonClosed, connIDs...) }
	return wire.Empty{}, doing("revoking a session", err)
}
