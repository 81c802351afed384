package core

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// pageEntries and pageBytes bound what a drain holds in memory while its reader is slow.
	pageEntries = 100
	pageBytes   = 32 << 10
	// With Deps.Defer, one invocation reads at most this many pages, for about this long.
	pagesPerSlice = 10
	sliceTime     = 10 * time.Second
	// drainSilence is how long a drain in another invocation may report no progress before it counts as dead.
	drainSilence = time.Minute
)

// StallTimeout is how long a reader may take nothing at all before its connection is closed.
const StallTimeout = 5 * time.Minute

// Backlog is what a drain has still to send. It travels through a queue as JSON, so its names are fixed.
type Backlog struct {
	ConnID  string          `json:"connId"`
	Session store.SessionID `json:"session"`
	// Drain is the CatchUp.Drain of the connection, for as long as this backlog is the one to send.
	Drain string `json:"drain,omitempty"`
	// Rest is the part of the mailbox that is still to be read.
	Rest store.Span `json:"rest"`
	// Then is the connection's state once the drain has ended.
	Then store.CatchUp `json:"then"`
	// Whole says that this is all that is pending, so that it ends with BacklogDrained.
	Whole bool `json:"login,omitempty"`
	// Live says that the events are late live events, and so are not marked as backlog.
	Live bool `json:"live,omitempty"`
	// Slow says that the reader has been behind, and WaitingSinceMs since when it has taken nothing.
	Slow           bool  `json:"slow,omitempty"`
	WaitingSinceMs int64 `json:"waitingSinceMs,omitempty"`
}

func (b Backlog) newestFirst() bool { return b.Whole && b.Then.NewestFirst }

func newDrainID() string { return rand.Text()[:10] }

// underWay is a connection's state while b is being sent.
func (c *Core) underWay(b Backlog) store.CatchUp {
	state := store.CatchUp{
		Drain: b.Drain, BusyUntilMs: c.deps.Now().Add(drainSilence).UnixMilli(),
		NewestFirst: b.Then.NewestFirst, Resends: b.Then.Resends,
	}
	if !b.Whole {
		state.Drained, state.SentBelow = true, min(b.Rest.From, b.Then.SentBelow)
	}
	return state
}

// draining reports whether a connection in this state has a drain that is still alive.
func (c *Core) draining(state store.CatchUp) bool {
	_, runsHere := c.drains.Load(state.Drain)
	left := time.UnixMilli(state.BusyUntilMs).Sub(c.deps.Now())
	// More time than any drain is given can only be left over from a clock that has jumped back.
	return runsHere || 0 < left && left < 2*drainSilence
}

// Resume sends a backlog whose drain the connection has already recorded, such as one that
// Deps.Defer took over. Running it twice is harmless. It does nothing if that drain has ended or was replaced.
func (c *Core) Resume(ctx context.Context, b Backlog) error {
	conn, err := c.deps.Connections.Conn(ctx, b.ConnID)
	if errors.Is(err, store.ErrGone) { // If it ended during its login, it may still be listed as a listener.
		return c.deps.Connections.Remove(ctx, b.ConnID)
	}
	if err != nil || conn.Session != b.Session || conn.CatchUp.Drain != b.Drain {
		return doing("reading the connection", err)
	}
	return withoutConflict(c.drain(ctx, b, conn.CatchUp))
}

// withoutConflict is for callers whose work is done if another drain has taken over.
func withoutConflict(err error) error {
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

// drain sends b to a connection that was last seen in the given state. A connection has one
// drain at a time: each swaps the state as it goes, and stops with store.ErrConflict if another has changed it.
func (c *Core) drain(ctx context.Context, b Backlog, state store.CatchUp) error {
	session, err := c.deps.Store.Session(ctx, b.Session)
	if errors.Is(err, store.ErrNotFound) { // It was revoked by a request that did not see this connection.
		return errors.Join(c.deps.Connections.Remove(ctx, b.ConnID), c.deps.disconnect(ctx, b.Session, reasonClosed, b.ConnID))
	}
	if err != nil {
		return doing("reading the session", err)
	}
	c.drains.Store(b.Drain, nil)
	defer c.drains.Delete(b.Drain)
	b.Then.Resends = session.Resends
	d := drain{Core: c, Backlog: b, session: session, state: state, started: c.deps.Now()}
	if err = d.run(ctx); errors.Is(err, store.ErrGone) {
		return c.deps.Connections.Remove(ctx, b.ConnID)
	}
	return doing("sending a backlog", err)
}

// drain is one run of a backlog: all of it in the binary, and one slice of it on Lambda.
type drain struct {
	*Core
	Backlog
	session store.Session
	state   store.CatchUp // the connection's, as it was last read or written
	started time.Time
	pages   int
}

// errSliceEnded says that the rest of a backlog is for another invocation.
var errSliceEnded = errors.New("this invocation has sent its part")

func (d *drain) run(ctx context.Context) error {
	spans := within(unsettled(d.session), d.Rest)
	if d.newestFirst() {
		slices.Reverse(spans)
	}
	for _, span := range spans {
		switch err := d.sendSpan(ctx, span); {
		case errors.Is(err, errSliceEnded):
			return d.deferRest(ctx)
		case errors.Is(err, ErrReaderBehind) && d.deps.Defer != nil:
			return d.waitForReader(ctx)
		case err != nil:
			return err
		}
	}
	if !d.recorded() && !d.Whole {
		return nil // An idle connection's Ping writes nothing.
	}
	return d.finish(ctx)
}

// recorded reports whether the connection's state names this drain. One that a Ping
// starts is recorded only once it has found something.
func (d *drain) recorded() bool { return d.state.Drain == d.Drain }

func (d *drain) sendSpan(ctx context.Context, span store.Span) error {
	for more := true; more; {
		page := store.Page{Span: span.Within(d.Rest), NewestFirst: d.newestFirst(), Entries: pageEntries, Bytes: pageBytes}
		found, hasMore, err := d.deps.Store.Backlog(ctx, d.session.AckID(), page)
		if err != nil || len(found) == 0 {
			return err
		}
		if more = hasMore; more || !d.recorded() {
			if err := d.swapState(ctx, d.underWay(d.Backlog)); err != nil {
				return err
			}
		}
		if err := d.sendPage(ctx, found); err != nil {
			return err
		}
		if d.pages++; d.pages >= pagesPerSlice && d.deps.Defer != nil {
			return errSliceEnded
		}
	}
	return nil
}

func (d *drain) sendPage(ctx context.Context, page []store.Delivery) error {
	for len(page) > 0 {
		events, taken := d.nextEvents(page)
		if len(events) > 0 {
			if err := d.deps.Sockets.Send(ctx, d.ConnID, events); err != nil {
				return err
			}
			d.WaitingSinceMs = 0
		}
		d.movePast(page[:taken])
		page = page[taken:]
		if d.deps.Defer != nil && d.deps.Now().Sub(d.started) > sliceTime {
			return errSliceEnded
		}
	}
	return nil
}

// nextEvents encodes the start of a page for one call of Send, which keeps no order within a call,
// and may fail after it has sent a part. So events go one by one if order matters or the reader is slow.
func (d *drain) nextEvents(page []store.Delivery) (events [][]byte, taken int) {
	oneByOne, now := d.newestFirst() || d.Slow, d.deps.Now()
	for size := 0; taken < len(page) && size < 2*pageBytes && (len(events) == 0 || !oneByOne); taken++ {
		if b := page[taken].Block; b != nil && !store.HasExpired(b, now) {
			events = append(events, arrivedEvent(page[taken], d.config.Hosts.Own, !d.Live))
			size += len(events[len(events)-1])
		}
	}
	return events, taken
}

func (d *drain) movePast(sent []store.Delivery) {
	first, last := sent[0].Stamp, sent[len(sent)-1].Stamp
	if d.newestFirst() {
		d.Rest.To = last
	} else {
		d.Rest.From = last + 1
	}
	// Where entries appear in order, none can turn up behind these, so no Ping needs to send them again.
	if d.Whole && d.deps.Store.ArrivalLag() == 0 {
		d.Then.SentBelow = max(d.Then.SentBelow, first+1, last+1)
	}
}

func (d *drain) swapState(ctx context.Context, next store.CatchUp) error {
	err := d.deps.Connections.SwapCatchUp(ctx, d.ConnID, d.Session, d.state, next)
	d.state = next
	return err
}

func (d *drain) deferRest(ctx context.Context) error {
	if err := d.swapState(ctx, d.underWay(d.Backlog)); err != nil {
		return err
	}
	return d.deps.Defer(ctx, d.Backlog)
}

// waitForReader leaves the wait to another invocation, or gives up on a reader that has stalled.
func (d *drain) waitForReader(ctx context.Context) error {
	now := d.deps.Now()
	if d.WaitingSinceMs == 0 {
		d.Slow, d.WaitingSinceMs = true, now.UnixMilli()
	}
	if now.Sub(time.UnixMilli(d.WaitingSinceMs)) > StallTimeout {
		return d.deps.Sockets.Close(ctx, d.ConnID)
	}
	return d.deferRest(ctx)
}

func (d *drain) finish(ctx context.Context) error {
	if !d.recorded() {
		if err := d.swapState(ctx, d.underWay(d.Backlog)); err != nil {
			return err
		}
	}
	if d.Whole {
		err := d.deps.Sockets.Send(ctx, d.ConnID, [][]byte{encodeEvent(wire.EventBacklogDrained, wire.Empty{})})
		if errors.Is(err, ErrReaderBehind) && d.deps.Defer != nil {
			return d.waitForReader(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := d.swapState(ctx, d.Then); err != nil {
		return err
	}
	if d.Live {
		return nil // These come in quick succession, and the next Ping narrows the spans anyway.
	}
	if err := d.narrowSpans(ctx, d.session); err != nil {
		d.deps.Log.Warn("could not move a session past what it has acknowledged", "error", err)
	}
	return nil
}
