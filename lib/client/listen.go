package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
)

// EventKind says what an Event reports. Later versions may add kinds.
type EventKind string

// The kinds of Event.
const (
	// EventMessage is a message that is new to this device, the user's own included.
	EventMessage EventKind = history.EventMessage
	// EventEdited is a new text for a message that was reported before.
	EventEdited EventKind = history.EventEdited
	// EventDeleted has a Message with no content.
	EventDeleted EventKind = history.EventDeleted
	// EventExpired says that Message has disappeared at its ExpiresAt. It has no content.
	EventExpired EventKind = history.EventExpired
	// EventTimer says that the Timer with Peer has been changed, or is no longer waiting. It has no Message.
	EventTimer EventKind = history.EventTimer
	// EventRead says that Peer has read Message.
	EventRead EventKind = history.EventRead
	// EventReaction says that one of the two users has set, changed or taken back their Reaction to Message.
	EventReaction EventKind = history.EventReaction
	// EventUndelivered says that Message may not have reached Peer. Its Undelivered says why.
	EventUndelivered EventKind = history.EventUndelivered
	// EventCleared says that all with Peer before Message.Time is deleted.
	EventCleared EventKind = history.EventCleared
	// EventKeyChanged has a KeyChange of Peer's, which was either followed or is held. It has no Message.
	EventKeyChanged EventKind = history.EventKeyChanged
	// EventAccountChanged says that the user, on whichever device, has blocked, unblocked, accepted or nicknamed Peer.
	// It has no Message.
	EventAccountChanged EventKind = history.EventAccountChanged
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
	// KeyChange is set for EventKeyChanged alone.
	KeyChange *KeyChange
	// Timer is set for EventTimer alone, as it stands when the event is reported.
	Timer Timer
}

const (
	// saveEvery and saveAfter bound the events that are reported again after a crash.
	saveEvery = 100
	saveAfter = 50 * time.Millisecond
	// warnEvery keeps an event that fails again and again from filling the log.
	warnEvery = 30
)

// Listen receives until ctx ends, handle returns an error, or the device is refused for good, and returns
// that error. It reconnects for as long as it takes, and keeps the user's servers right, as Sync does.
//
// It calls handle for each event in turn, starting after the last one that any Listen on this
// Store got through. Delivery is at least once: an event for which handle fails comes again next time,
// unless the error is an ErrSkip or an ErrLater, and so may the last few after a crash. handle may use the Client.
func (c *Client) Listen(ctx context.Context, handle func(Event) error) error {
	handled, err := history.Read(ctx, c.db, (*history.Tx).Handled)
	if err != nil {
		return err
	}
	f := feed{Client: c, handle: handle, handled: handled, saved: handled, pauses: link.NewPauses(link.UsualMaxPause)}

	ctx, stop := context.WithCancel(ctx)
	caughtUp, failed := make(chan struct{}, 1), make(chan error, 1)
	var receiving sync.WaitGroup
	defer receiving.Wait()
	defer stop()
	receiving.Go(func() {
		failed <- c.loop.Listen(ctx, func() {
			select {
			case caughtUp <- struct{}{}:
			default:
			}
		})
	})
	for {
		changed := c.db.Changed.Next()
		err := f.drain(ctx)
		if err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(history.PollInterval):
		case <-caughtUp:
			err = f.reportCaughtUp(ctx)
		case err = <-failed:
		}
		if err != nil {
			return err
		}
	}
}

// Receive is Listen with no handler. The events stay in the Store, for Events or a later Listen.
func (c *Client) Receive(ctx context.Context) error { return c.loop.Listen(ctx, func() {}) }

// Live reports whether Listen or Receive is connected and has caught up, so that the stored history is current.
func (c *Client) Live() bool { return c.link.Live() != nil }

// Events is Listen for a caller that asks. It returns up to limit stored events, and waits for as long as patience
// for the first. It does not connect: run Receive beside it. after is the next of the call before, and says that
// those events have been handled. With 0 it starts after the last event that has.
func (c *Client) Events(ctx context.Context, after uint64, limit int, patience time.Duration) (events []Event, next uint64, err error) {
	err = c.db.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		tx.SetHandled(after)
		next = tx.Handled()
	})
	for giveUp := time.After(patience); err == nil; {
		changed := c.db.Changed.Next()
		err = c.db.View(ctx, func(tx *history.Tx) {
			for len(events) < limit {
				event, number := c.eventAfter(tx, next)
				if number == 0 {
					return
				}
				next = number
				if event.Kind != "" {
					events = append(events, event)
				}
			}
		})
		if err != nil || len(events) > 0 {
			break
		}
		select {
		case <-changed:
		case <-time.After(history.PollInterval):
		case <-giveUp:
			return nil, next, nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return events, next, err
}

// eventAfter returns the next stored event and its number, which is 0 if there is none.
// The Event is the zero one if later changes have made it pointless.
func (c *Client) eventAfter(tx *history.Tx, handled uint64) (Event, uint64) {
	stored, number := tx.EventAfter(handled)
	kind := EventKind(stored.Kind)
	if kind == EventTimer {
		return Event{Kind: kind, Peer: stored.ID, Timer: timerWith(tx, stored.ID)}, number
	}
	id, err := history.ParseID(stored.ID)
	if err != nil { // It is about no message.
		return Event{Kind: kind, Peer: stored.ID, KeyChange: stored.KeyChange}, number
	}
	event := Event{Kind: kind, Peer: c.me.Peer(id), Message: c.header(id)}
	if kind == EventExpired {
		event.Message.ExpiresAt = self.TimeOf(stored.ExpiresAtMs)
	}
	if kind == EventDeleted || kind == EventCleared || kind == EventExpired {
		return event, number
	}
	m, ok := tx.Message(id)
	if !ok || kind == EventEdited && stored.RevisionTimeMs != m.RevisionTimeMs || kind == EventUndelivered && m.Undelivered == nil {
		return Event{}, number
	}
	if kind == EventReaction {
		note := tx.ReactionOf(stored, m)
		if note == nil {
			return Event{}, number
		}
		event.Reaction = c.openReaction(note)
	}
	event.Message = c.open(m)
	return event, number
}

// feed is one Listen's place among the stored events.
type feed struct {
	*Client
	handle         func(Event) error
	handled, saved uint64
	// postponed counts the handler's ErrLater in a row.
	postponed int
	pauses    *link.Pauses
}

func (f *feed) drain(ctx context.Context) (err error) {
	defer func() {
		if saveErr := f.savePlace(ctx); saveErr != nil {
			err = errors.Join(err, saveErr)
		}
	}()
	for lastSave := time.Now(); ctx.Err() == nil; {
		var event Event
		var number uint64
		if err := f.db.View(ctx, func(tx *history.Tx) { event, number = f.eventAfter(tx, f.handled) }); err != nil || number == 0 {
			return err
		}
		again, err := f.pass(ctx, event)
		if err != nil {
			return err
		}
		if again {
			continue
		}
		f.handled = number
		if f.handled-f.saved >= saveEvery || time.Since(lastSave) > saveAfter {
			if err := f.savePlace(ctx); err != nil {
				return err
			}
			lastSave = time.Now()
		}
	}
	return ctx.Err()
}

func (f *feed) reportCaughtUp(ctx context.Context) error {
	for {
		if err := f.drain(ctx); err != nil {
			return err
		}
		if again, err := f.pass(ctx, Event{Kind: EventCaughtUp}); err != nil || !again {
			return err
		}
	}
}

// pass gives an event to the handler, unless it is the zero Event, and reports whether it must come again.
func (f *feed) pass(ctx context.Context, event Event) (again bool, err error) {
	if event.Kind == "" {
		return false, nil
	}
	err = f.handle(event)
	skip, later := errors.Is(err, ErrSkip), errors.Is(err, ErrLater)
	if ctx.Err() != nil && (skip || later) { // The cancellation may be all that went wrong.
		return false, ctx.Err()
	}
	if skip || later && f.postponed%warnEvery == 0 {
		f.options.Warn(fmt.Errorf("%s %s: %w", event.Kind, event.Message.ShortID(), err))
	}
	if later && !skip {
		f.postponed++
		return true, cmp.Or(f.savePlace(ctx), link.Sleep(ctx, f.pauses.NextBackOff()))
	}
	f.postponed = 0
	f.pauses.Reset()
	if skip {
		return false, nil
	}
	return false, err
}

func (f *feed) savePlace(ctx context.Context) error {
	if f.saved == f.handled {
		return nil
	}
	f.saved = f.handled
	return f.db.Update(ctx, func(tx *history.Tx) { tx.SetHandled(f.handled) })
}
