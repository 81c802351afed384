package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
)

const (
	// keptEvents is how far a second Listen on the same store may lag without missing any.
	keptEvents = 1000
	// saveEvery and saveAfter bound the events that are reported again after a crash.
	saveEvery = 100
	saveAfter = 50 * time.Millisecond
	// warnEvery keeps an event that fails again and again from filling the log.
	warnEvery = 30
)

// eventRecord points at a message and holds none of it, so that nothing outlives a deletion.
type eventRecord struct {
	Kind           EventKind `json:"kind"`
	ID             string    `json:"id"`
	RevisionTimeMs uint64    `json:"revisionTimeMs,omitempty"`
	// Note is the place of a reaction's note.
	Note string `json:"note,omitempty"`
}

func eventKey(number uint64) string { return fmt.Sprintf("%s%020d", inEvents, number) }

// announce records events in the commit that causes them, whichever process makes that commit.
func (l *ledger) announce(events ...eventRecord) {
	if len(events) == 0 {
		return
	}
	var head uint64
	l.get(keyHead, &head)
	for _, event := range events {
		head++
		l.put(eventKey(head), event)
	}
	l.put(keyHead, head)
}

// applyNow is apply for a block whose events follow all others.
func (l *ledger) applyNow(b *envelope.Signed) {
	events, _ := l.apply(b)
	l.announce(events...)
}

// eventAfter returns the number of the next event to report, or 0. There is none while the start of the history is still to come.
func (l *ledger) eventAfter(handled uint64) uint64 {
	if l.has(keyFirstFetch) {
		return 0
	}
	if l.has(eventKey(handled + 1)) {
		return handled + 1
	}
	for _, name := range l.first(inEvents, eventKey(handled + 1)[len(inEvents):], afterAll, 1) {
		number, err := strconv.ParseUint(name, 10, 64)
		l.fail(err)
		return number
	}
	return 0
}

// feed is one Listen's place among the stored events.
type feed struct {
	*Client
	handle         func(Event) error
	handled, saved uint64
	// postponed counts the handler's ErrLater in a row.
	postponed int
}

func (f *feed) drain(ctx context.Context) (err error) {
	defer func() {
		if saveErr := f.savePlace(ctx); saveErr != nil {
			err = errors.Join(err, saveErr)
		}
	}()
	for lastSave := time.Now(); ctx.Err() == nil; {
		var number uint64
		var event Event
		err := f.view(ctx, func(l *ledger) {
			if number = l.eventAfter(f.handled); number > 0 {
				event = f.event(l, number)
			}
		})
		if err != nil || number == 0 {
			return err
		}
		if again, err := f.pass(ctx, event); err != nil {
			return err
		} else if again {
			continue
		}
		if f.handled = number; f.handled-f.saved >= saveEvery || time.Since(lastSave) > saveAfter {
			if err := f.savePlace(ctx); err != nil {
				return err
			}
			lastSave = time.Now()
		}
	}
	return ctx.Err()
}

func (f *feed) reportCaughtUp(ctx context.Context) (err error) {
	for again := true; again && err == nil; {
		if err = f.drain(ctx); err == nil {
			again, err = f.pass(ctx, Event{Kind: EventCaughtUp})
		}
	}
	return err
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
		return true, cmp.Or(f.savePlace(ctx), sleep(ctx, pauseAfter(nil, f.postponed-1)))
	}
	if f.postponed = 0; skip {
		return false, nil
	}
	return false, err
}

// event returns the zero Event for one that later changes have made pointless.
func (f *feed) event(l *ledger, number uint64) Event {
	var record eventRecord
	if !l.get(eventKey(number), &record) {
		return Event{}
	}
	id, err := parseID(record.ID)
	l.fail(err)
	event := Event{Kind: record.Kind, Peer: l.peer(id), Message: f.header(id)}
	if record.Kind == EventDeleted || record.Kind == EventCleared {
		return event
	}
	stored, ok := l.message(l.place(id))
	if !ok || record.Kind == EventEdited && record.RevisionTimeMs != stored.RevisionTimeMs ||
		record.Kind == EventUndelivered && stored.undelivered == nil {
		return Event{}
	}
	if record.Kind == EventReaction {
		i := slices.IndexFunc(stored.reactions, func(b *envelope.Signed) bool { return l.place(b.ID) == record.Note })
		if i < 0 {
			return Event{}
		}
		event.Reaction = f.openReaction(stored.reactions[i])
	}
	event.Message = f.open(stored)
	return event
}

func (f *feed) savePlace(ctx context.Context) error {
	if f.saved == f.handled {
		return nil
	}
	f.saved = f.handled
	return f.update(context.WithoutCancel(ctx), func(l *ledger) {
		var handled uint64
		l.get(keyHandled, &handled)
		l.put(keyHandled, max(handled, f.handled))
		for _, key := range l.between("", inEvents, eventKey(max(f.handled, keptEvents)-keptEvents)) {
			l.delete(key)
		}
	})
}
