package core

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file has the four reasons for a drain: a login, ResendHistory, a Ping, and a reader that fell behind.

type mailboxStore interface{ store.Mailboxes }

// parseOrder reports whether a login asks for the newest first.
func parseOrder(order string) (newestFirst bool, err error) {
	switch strings.ToLower(strings.TrimSpace(order)) {
	case "", "oldest":
		return false, nil
	case wire.OrderNewest:
		return true, nil
	}
	return false, wire.Refuse(wire.CodeBadFields, `order is "newest" or "oldest"`)
}

// wholeBacklog is all that is pending. A commit that is under way now may be missed by it and also
// lose its live event. Such a commit has a recent stamp, so a later Ping still looks at recent ones.
func (c *Core) wholeBacklog(connID string, session store.SessionID, resends int, newestFirst bool) Backlog {
	return Backlog{
		ConnID: connID, Session: session, Drain: newDrainID(), Whole: true, Rest: store.WholeMailbox,
		Then: store.CatchUp{Drained: true, SentBelow: store.StampAt(c.deps.Now().Add(-inFlightFor)), NewestFirst: newestFirst, Resends: resends},
	}
}

// sendAfterReply has a backlog follow the reply. If that fails it closes the connection,
// because a client reconnects sooner than it notices that its backlog never ended.
func (c *Core) sendAfterReply(call *call, b Backlog) {
	call.afterReply = func(ctx context.Context) error {
		err := c.Resume(ctx, b)
		if err != nil {
			err = errors.Join(err, c.deps.Sockets.Close(ctx, call.ConnID))
		}
		return err
	}
}

// resendHistory makes all that is stored pending again, and sends it in place of any drain that is under way.
func (c *Core) resendHistory(ctx context.Context, call *call) (any, error) {
	conn, err := c.loggedIn(ctx, call)
	if err != nil {
		return nil, err
	}
	if key, now := conn.Session.String(), c.deps.Now(); !c.resends.Allow(key, now, 1) {
		return nil, wire.RateLimited(c.resends.Wait(key, now, 1), "this device has asked for its whole history too often; try again in a few minutes")
	}
	id, resends := conn.Session, 0
	err = c.deps.Store.UpdateSession(ctx, id, func(s *store.Session) {
		s.Resends, s.Unsettled = s.Resends+1, nil
		resends = s.Resends
	})
	if err != nil {
		return nil, doing("forgetting the session's acks", refuseIf(err, store.ErrNotFound, errNoSession))
	}
	backlog := c.wholeBacklog(call.ConnID, id, resends, conn.CatchUp.NewestFirst)
	c.sendAfterReply(call, backlog)
	for conn.Session == id {
		err = c.deps.Connections.SwapCatchUp(ctx, call.ConnID, id, conn.CatchUp, c.underWay(backlog))
		if !errors.Is(err, store.ErrConflict) {
			break
		}
		if conn, err = c.loggedIn(ctx, call); err != nil {
			break
		}
	}
	return wire.Empty{}, doing("starting a drain", err)
}

// skipBacklog sees to it that a new session is owed nothing that has arrived so far. Old entries are left
// out of its spans. Recent ones are acknowledged instead, since another entry may still appear among them.
func (c *Core) skipBacklog(ctx context.Context, id store.SessionID) error {
	owed := store.WholeMailbox
	newest, _, err := c.deps.Store.Backlog(ctx, id, store.Page{Span: c.inOrder(), NewestFirst: true, Entries: 1, Bytes: pageBytes})
	if err != nil {
		return err
	}
	if len(newest) > 0 {
		owed.From = newest[0].Stamp + 1
	}
	for page, err := range c.entries(ctx, id, []store.Span{owed}) {
		stamps := make([]store.Stamp, len(page))
		for i, entry := range page {
			stamps[i] = entry.Stamp
		}
		if err == nil {
			err = c.deps.Store.Ack(ctx, id, stamps)
		}
		if err != nil {
			return err
		}
	}
	return c.deps.Store.UpdateSession(ctx, id, func(s *store.Session) { s.Unsettled = []store.Span{owed} })
}

// ping also sends what is 30 s old and still pending, in case its live event was lost.
func (c *Core) ping(ctx context.Context, call *call) (any, error) {
	if call.ConnID != "" {
		call.afterReply = func(ctx context.Context) error { return withoutConflict(c.recoverEvents(ctx, call.ConnID)) }
	}
	return wire.Pong{TS: c.deps.Now().UnixMilli()}, nil
}

func (c *Core) recoverEvents(ctx context.Context, connID string) error {
	conn, err := c.deps.Connections.Conn(ctx, connID)
	state := conn.CatchUp
	switch {
	case errors.Is(err, store.ErrGone): // It was forgotten but never closed, and would hear nothing again.
		return c.deps.Sockets.Close(ctx, connID)
	case err != nil || !conn.LoggedIn() || c.draining(state):
		return doing("reading the connection", err)
	case !state.Drained: // The drain of its login has died.
		return c.drain(ctx, c.wholeBacklog(connID, conn.Session, state.Resends, state.NewestFirst), state)
	}
	until := store.StampAt(c.deps.Now().Add(time.Millisecond - inFlightFor))
	span, err := c.widenIfClockJumped(ctx, conn, store.Span{From: state.SentBelow, To: until})
	if err != nil {
		return doing("reading the mailbox", err)
	}
	b := partialBacklog(connID, conn, span)
	b.Then.SentBelow = until
	return c.drain(ctx, b, state)
}

// widenIfClockJumped makes a Ping's span reach the entries whose stamps do not tell their age, because the clock has been set back.
func (c *Core) widenIfClockJumped(ctx context.Context, conn store.Conn, span store.Span) (store.Span, error) {
	future := store.Span{From: store.StampAt(c.deps.Now().Add(time.Second)), To: store.EndOfMailbox}
	if span.From > future.From {
		span.From = 0
	}
	if c.deps.Store.ArrivalLag() > 0 { // That is DynamoDB, where a read is billed and AWS keeps the clocks.
		return span, nil
	}
	ahead, err := c.deps.Store.Mailbox(ctx, conn.AckID(), future, 1)
	if len(ahead) > 0 {
		span.To = store.EndOfMailbox
	}
	return span, err
}

// SendMissed sends the live events with stamps in span, for which a connection's Sockets had no room.
// It returns store.ErrConflict while the connection has another drain.
func (c *Core) SendMissed(ctx context.Context, connID string, span store.Span) error {
	conn, err := c.deps.Connections.Conn(ctx, connID)
	if err != nil {
		return doing("reading the connection", err)
	}
	if c.draining(conn.CatchUp) || !conn.CatchUp.Drained {
		return store.ErrConflict
	}
	b := partialBacklog(connID, conn, span)
	b.Live = true
	return c.drain(ctx, b, conn.CatchUp)
}

func partialBacklog(connID string, conn store.Conn, span store.Span) Backlog {
	then := conn.CatchUp
	then.Drain, then.BusyUntilMs = "", 0
	return Backlog{ConnID: connID, Session: conn.Session, Drain: newDrainID(), Rest: span, Then: then}
}
