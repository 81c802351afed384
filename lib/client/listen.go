package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// EventKind says what an Event reports. Later versions may add kinds.
type EventKind string

// The kinds of Event.
const (
	// EventMessage is a message that is new to this device, the user's own included.
	EventMessage EventKind = "message"
	// EventEdited is a new text for a message that was reported before.
	EventEdited EventKind = "edited"
	// EventDeleted has a Message with no content.
	EventDeleted EventKind = "deleted"
	// EventRead says that Peer has read Message.
	EventRead EventKind = "read"
	// EventReaction says that one of the two users has set, changed or taken back their Reaction to Message.
	EventReaction EventKind = "reaction"
	// EventUndelivered says that a server of Peer's did not take Message, whose Undelivered says why.
	EventUndelivered EventKind = "undelivered"
	// EventCleared says that all with Peer before Message.Time is deleted.
	EventCleared EventKind = "cleared"
	// EventCaughtUp follows the backlog of each connection. It has no Peer or Message.
	EventCaughtUp EventKind = "caught-up"
)

// Event is a change to the stored history.
type Event struct {
	Kind EventKind
	// Peer is the other user of the conversation.
	Peer    string
	Message Message
	// Reaction is set for EventReaction alone.
	Reaction Reaction
}

// ErrSkip, returned by Listen's handler or wrapped in its error, gives up on that one event.
// Listen passes the error to Options.Warn, and goes on with the next.
var ErrSkip = errors.New("skipped the event")

// ErrLater, returned in the same way, makes Listen warn, pause, and report the event again as it then stands.
// Later events wait, but receiving goes on, so a message that is deleted meanwhile is not reported.
var ErrLater = errors.New("will try the event again")

// SkipIfFinal wraps ErrSkip around an error of the Client's that trying again would not mend, such as
// a user who blocks this one or a key that has changed. It returns any other error as it is.
func SkipIfFinal(err error) error {
	if !isFinal(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrSkip, err)
}

// pollInterval is how soon a Client notices what another process has stored.
const pollInterval = time.Second

// Listen receives until ctx ends, handle returns an error, or the device is refused for
// good, and returns that error. It reconnects for as long as it takes.
//
// It calls handle for each event in turn, starting after the last one that any Listen on this
// Store got through. Delivery is at least once: an event for which handle fails comes
// again next time, unless the error is an ErrSkip or an ErrLater, and so may the last few after a crash. handle may use the Client.
func (c *Client) Listen(ctx context.Context, handle func(Event) error) error {
	f := feed{Client: c, handle: handle}
	if err := c.view(ctx, func(l *ledger) { l.get(keyHandled, &f.handled) }); err != nil {
		return err
	}
	f.saved = f.handled

	ctx, stop := context.WithCancel(ctx)
	caughtUp, failed := make(chan struct{}, 1), make(chan error, 1)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { failed <- c.stayConnected(ctx, caughtUp) })
	for {
		changed := c.changed.next()
		err := f.drain(ctx)
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(pollInterval):
		case <-caughtUp:
			err = f.reportCaughtUp(ctx)
		case err = <-failed:
		}
		if err != nil {
			return err
		}
	}
}

// stayConnected receives from one server after another, and returns only a final error.
func (c *Client) stayConnected(ctx context.Context, caughtUp chan<- struct{}) error {
	for failures := 0; ; failures++ {
		began := time.Now()
		err := c.receiveOnce(ctx, caughtUp)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !worthRetrying(err) {
			return err
		}
		if time.Since(began) > silenceLimit {
			failures = 0
		}
		// One reconnection is routine: API Gateway ends every connection after two hours.
		if failures == 1 && !errors.Is(err, errStartOver) {
			c.options.Warn(fmt.Errorf("%w; trying again", err))
		}
		if err := sleep(ctx, pauseAfter(err, failures)); err != nil {
			return err
		}
	}
}

func (c *Client) receiveOnce(ctx context.Context, caughtUp chan<- struct{}) error {
	r, err := c.openReceiver(ctx, "", forListen)
	if err != nil {
		return err
	}
	defer func() { _ = r.close(ctx) }() // The next login is sent what was not acknowledged.
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	c.listening.Store(r)
	defer c.listening.CompareAndSwap(r, nil)
	select {
	case caughtUp <- struct{}{}:
	default:
	}
	watch, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { c.watchServers(watch, r.cn) })
	return r.receive(ctx)
}

// watchServers ends a connection to a server that the user's messages do not come to, so that Listen looks
// for a better one. Another device may move the account at any time. It also finishes this device's own move.
func (c *Client) watchServers(ctx context.Context, cn *conn) {
	lastAsked := time.Now()
	for sleep(ctx, moveCheckInterval) == nil {
		c.finishMove(ctx)
		if cn.billsRequests() && time.Since(lastAsked) < billedMoveCheckInterval {
			continue
		}
		lastAsked = time.Now()
		if _, err := c.checkAccount(ctx, cn); ctx.Err() == nil && (isSignedOut(err) || !c.isAccessServer(ctx, cn)) {
			cn.close()
			return
		}
	}
}
