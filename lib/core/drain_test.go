package core_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// reader is the far end of the harness's connection, which has bob's backlog waiting.
type reader struct {
	nowhere
	*harness
	pending []string // the keys of bob's messages, oldest first
	// before, if set, runs ahead of each frame, and may refuse it.
	before   func() error
	got      []string // message keys, and the names of other events
	closed   bool
	deferred []core.Backlog
}

func newReader(t *testing.T, messages, size int, onLambda bool) *reader {
	r := &reader{}
	r.harness = newHarness(t, 0, func(d *core.Deps) {
		d.Sockets = r
		if onLambda {
			d.Defer = func(_ context.Context, b core.Backlog) error { r.deferred = append(r.deferred, b); return nil }
		}
	})
	for range messages {
		m := probe.NewMessage(r.alice, r.bob, strings.Repeat("x", size))
		r.expect(t, m.Alone(), "")
		r.pending = append(r.pending, m.Key(1))
	}
	r.now = r.now.Add(time.Hour)
	return r
}

func (r *reader) Send(_ context.Context, _ string, frames [][]byte) error {
	for _, frame := range frames {
		if r.before != nil {
			if err := r.before(); err != nil {
				return err
			}
		}
		var event struct {
			Op      string
			Payload wire.Arrived
		}
		if err := json.Unmarshal(frame, &event); err != nil {
			return err
		}
		r.got = append(r.got, strings.TrimPrefix(event.Op+event.Payload.MessageKey, wire.EventMessageArrived))
	}
	return nil
}

func (r *reader) Close(context.Context, string) error { r.closed = true; return nil }

func (r *reader) logIn(t *testing.T, order string) {
	nonce := r.expect(t, probe.Request{Op: "AuthChallenge", Payload: probe.Object{"login": r.bob.Login}}, "").Text("authNonce")
	r.expect(t, probe.NewSession(r.bob).Create(nonce, probe.Object{"timeMs": r.now.UnixMilli(), "order": order}), "")
}

// resume is the queue, which may deliver each message more than once.
func (r *reader) resume(t *testing.T, deliveries int) {
	for len(r.deferred) > 0 {
		b := r.deferred[0]
		r.deferred = r.deferred[1:]
		for range deliveries {
			if err := r.core.Resume(t.Context(), b); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func (r *reader) want(t *testing.T, keys []string) {
	t.Helper()
	if want := append(slices.Clone(keys), wire.EventBacklogDrained); !slices.Equal(r.got, want) || r.closed {
		t.Errorf("got %d events, want %d in order; closed: %v\n%s", len(r.got), len(want), r.closed, &r.log)
	}
}

func TestPingsStartNoSecondDrainHoweverSlowTheFirst(t *testing.T) {
	r := newReader(t, 20, 16_000, false)
	r.before = func() error {
		r.now = r.now.Add(4 * time.Minute)
		r.expect(t, probe.Request{Op: "Ping"}, "")
		return nil
	}
	r.logIn(t, "")
	r.expect(t, probe.Request{Op: "Ping"}, "")
	r.want(t, r.pending)
}

func TestTheNewestComeFirstAcrossInvocations(t *testing.T) {
	r := newReader(t, 250, 10, true)
	r.before = func() error { r.now = r.now.Add(time.Second); return nil }
	r.logIn(t, " Newest")
	if len(r.deferred) == 0 {
		t.Fatal("one invocation sent it all")
	}
	r.resume(t, 1)
	slices.Reverse(r.pending)
	r.want(t, r.pending)
}

func TestOnLambdaASlowReaderGetsEachMessageOnceAndAStalledOneIsClosed(t *testing.T) {
	r := newReader(t, 20, 16_000, true)
	tries := 0
	r.before = func() error { // It takes one frame in four minutes.
		r.now = r.now.Add(10 * time.Second)
		if tries++; tries%24 != 0 {
			return core.ErrReaderBehind
		}
		return nil
	}
	r.logIn(t, "")
	r.resume(t, 1)
	r.want(t, r.pending)

	r.before = func() error { r.now = r.now.Add(10 * time.Second); return core.ErrReaderBehind }
	r.expect(t, probe.Request{Op: "ResendHistory"}, "")
	if r.resume(t, 1); !r.closed {
		t.Error("the stalled reader is still connected")
	}
}

func TestAResendReplacesTheDrainUnderWay(t *testing.T) {
	r := newReader(t, 30, 10, true)
	r.before = func() error { r.now = r.now.Add(time.Second); return nil }
	r.logIn(t, "newest")
	r.got, r.before = nil, nil
	r.expect(t, probe.Request{Op: "ResendHistory"}, "")
	r.resume(t, 2)
	slices.Reverse(r.pending)
	r.want(t, r.pending)
}

func TestAPingRestartsADeadDrainEvenIfTheClockWasAhead(t *testing.T) {
	for _, jump := range []time.Duration{2 * time.Minute, -24 * time.Hour} {
		r := newReader(t, 5, 10, true)
		r.before = func() error { return core.ErrReaderBehind }
		r.logIn(t, "")
		r.before, r.deferred = nil, nil // The queue loses its message.
		if r.expect(t, probe.Request{Op: "Ping"}, ""); len(r.got) > 0 {
			t.Fatal("a Ping replaced a drain that may be alive")
		}
		r.now = r.now.Add(jump)
		r.expect(t, probe.Request{Op: "Ping"}, "")
		r.want(t, r.pending)
	}
}

// resendingStore has a session ask for a resend just before its spans are stored.
type resendingStore struct {
	core.Store
	armed bool
}

func (s *resendingStore) UpdateSession(ctx context.Context, id store.SessionID, change func(*store.Session)) error {
	return s.Store.UpdateSession(ctx, id, func(session *store.Session) {
		if s.armed {
			session.Resends, session.Unsettled = session.Resends+1, nil
		}
		change(session)
	})
}

func TestSpansFromBeforeAResendAreNotStored(t *testing.T) {
	racing := &resendingStore{}
	r := &reader{harness: newHarness(t, 0, func(d *core.Deps) { racing.Store, d.Store = d.Store, racing })}
	r.logIn(t, "")
	m := probe.NewMessage(r.alice, r.bob, "text")
	r.expect(t, m.Alone(), "")
	r.expect(t, probe.Request{Op: "AckSessionDelivery", Payload: probe.Object{"messageKey": m.Key(1)}}, "")
	racing.armed, r.now = true, r.now.Add(time.Minute)
	r.expect(t, probe.Request{Op: "Ping"}, "")
	sessions, err := r.store.Sessions(t.Context(), r.bob.Login)
	if err != nil || sessions[0].Resends != 1 || sessions[0].Unsettled != nil {
		t.Errorf("got %+v, %v; want one resend, and the whole mailbox owed", sessions, err)
	}
}
