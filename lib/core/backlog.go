package core

import (
	"context"
	"errors"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	backlogPage = 100
	// With Deps.Defer, one call reads at most this many pages, for about this long.
	pagesPerSlice = 10
	sliceTime     = 10 * time.Second
	// backlogSilence is how long a backlog may make no progress before it counts as dead.
	backlogSilence = time.Minute
)

type mailboxStore interface{ store.Mailboxes }

// ping first sends what is 30 s old and still pending, in case its live event was lost.
func (c *Core) ping(ctx context.Context, call *call) (any, error) {
	if call.ConnID != "" {
		if err := c.recoverEvents(ctx, call); err != nil {
			c.deps.Log.Warn("could not look for lost events", "error", err)
		}
	}
	return wire.Pong{TS: c.deps.Now().UnixMilli()}, nil
}

func (c *Core) recoverEvents(ctx context.Context, call *call) error {
	conn, err := c.deps.Connections.Conn(ctx, call.ConnID)
	now := c.deps.Now()
	switch {
	case errors.Is(err, store.ErrGone): // forgotten, but never closed: it would hear nothing again
		call.afterReply = func(ctx context.Context) error { return c.deps.Sockets.Close(ctx, call.ConnID) }
		return nil
	case err != nil || !conn.LoggedIn() || now.UnixMilli() < conn.CatchUp.BusyUntilMs:
		return err
	case !conn.CatchUp.Drained:
		return c.sendBacklog(ctx, c.loginBacklog(call.ConnID, conn.Session))
	}
	until := store.StampAt(now.Add(time.Millisecond - inFlightFor))
	return c.sendBacklog(ctx, Backlog{
		ConnID: call.ConnID, Session: conn.Session,
		Rest: store.Span{From: conn.CatchUp.SentBelow, To: until},
		Then: store.CatchUp{Drained: true, SentBelow: until},
	})
}

// loginBacklog is all that is pending. A commit that is under way now may miss both it
// and its live event, but has a recent stamp, which a later Ping still looks at.
func (c *Core) loginBacklog(connID string, session store.SessionID) Backlog {
	return Backlog{
		ConnID: connID, Session: session, Login: true, Rest: store.WholeMailbox,
		Then: store.CatchUp{Drained: true, SentBelow: store.StampAt(c.deps.Now().Add(-inFlightFor))},
	}
}

// underWay is a connection's state while b is being sent.
func (c *Core) underWay(b Backlog) store.CatchUp {
	state := store.CatchUp{BusyUntilMs: c.deps.Now().Add(backlogSilence).UnixMilli()}
	if !b.Login {
		state.Drained, state.SentBelow = true, b.Rest.From
	}
	return state
}

// Resume sends a backlog that Deps.Defer took over. Running it twice is harmless,
// and it does nothing if the connection has ended or logged in as another session.
func (c *Core) Resume(ctx context.Context, b Backlog) error {
	conn, err := c.deps.Connections.Conn(ctx, b.ConnID)
	if errors.Is(err, store.ErrGone) {
		return nil
	}
	if err != nil || conn.Session != b.Session {
		return err
	}
	return c.sendBacklog(ctx, b)
}

func (c *Core) sendBacklog(ctx context.Context, b Backlog) error {
	session, err := c.deps.Store.Session(ctx, b.Session)
	if errors.Is(err, store.ErrNotFound) { // revoked by a request that did not see this connection
		return errors.Join(c.deps.Connections.Remove(ctx, b.ConnID), c.deps.disconnect(ctx, b.Session, reasonClosed, b.ConnID))
	}
	if err == nil {
		err = c.drain(ctx, session, b)
	}
	if errors.Is(err, store.ErrGone) {
		return c.deps.Connections.Remove(ctx, b.ConnID)
	}
	return err
}

func (c *Core) drain(ctx context.Context, session store.Session, b Backlog) error {
	read := func(span store.Span) ([]store.Delivery, error) {
		return c.deps.Store.Backlog(ctx, session.ID, span, backlogPage)
	}
	started, pages := c.deps.Now(), 0
	for page, err := range paged(within(unsettled(session), b.Rest), backlogPage, read, func(d store.Delivery) store.Stamp { return d.Stamp }) {
		if err == nil {
			err = c.sendPending(ctx, b.ConnID, page)
		}
		if err != nil {
			return err
		}
		pages++
		b.Rest.From = page[len(page)-1].Stamp + 1
		spent := pages >= pagesPerSlice || c.deps.Now().Sub(started) > sliceTime
		if len(page) == backlogPage || spent {
			if err := c.deps.Connections.SetCatchUp(ctx, b.ConnID, b.Session, c.underWay(b)); err != nil {
				return err
			}
		}
		if spent && c.deps.Defer != nil {
			b.Deferred = true
			return c.deps.Defer(ctx, b)
		}
	}
	if !b.Login && !b.Deferred && pages == 0 {
		return nil // an idle connection's Ping writes nothing
	}
	return c.finishBacklog(ctx, session, b)
}

func (c *Core) finishBacklog(ctx context.Context, session store.Session, b Backlog) error {
	if b.Login {
		if err := c.deps.Sockets.Send(ctx, b.ConnID, [][]byte{encodeEvent(wire.EventBacklogDrained, wire.Empty{})}); err != nil {
			return err
		}
	}
	if err := c.deps.Connections.SetCatchUp(ctx, b.ConnID, b.Session, b.Then); err != nil {
		return err
	}
	if err := c.settle(ctx, session); err != nil {
		c.deps.Log.Warn("could not move a session past what it has acknowledged", "error", err)
	}
	return nil
}

func (c *Core) sendPending(ctx context.Context, connID string, page []store.Delivery) error {
	events := make([][]byte, 0, len(page))
	for _, d := range page {
		if d.Block != nil {
			events = append(events, arrivedEvent(d, true))
		}
	}
	if len(events) == 0 {
		return nil
	}
	return c.deps.Sockets.Send(ctx, connID, events)
}
