package fieldtest

import (
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// A stamp may include the real time that its commit took, so the clock keeps this far from each limit.
const margin = 5 * time.Second

// fill stores n incoming copies for bob, past the core and with blank signatures, which is much quicker.
func (s *server) fill(n int) {
	s.t.Helper()
	s.load(func(into store.Messages) {
		rig.Load(s.t, n, 32, func(int) error {
			m := s.message("")
			id := envelope.ID{From: "alice", To: "bob", TimeMs: m.TimeMs, Nonce: m.Nonce}
			return rig.Commit(s.t, into, s.now(), envelope.Block{ID: id, Type: envelope.MessageIncoming, Body: make([]byte, 100)})
		})
	})
}

func TestAnEntryThatCommitsBehindALaterOne(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		phone, laptop := s.newDevice(w.bob), s.newDevice(w.bob)
		s.spy.beforeCommit = func() error {
			w.pass(20 * time.Second)
			second := s.send("second")
			for _, device := range []**conn{&phone, &laptop} {
				(*device).ack((*device).want(second.Incoming()))
				*device = (*device).again() // which moves the session on as far as it may
				(*device).deaf = true
			}
			return nil
		}
		first := s.send("first")
		w.pass(time.Hour)
		phone.again().want(first.Incoming())
		laptop.ping()
		laptop.want(first.Incoming())
	})
}

func TestTwentyThousandPendingAndSlowAcks(t *testing.T) {
	pending := 20_000
	if testing.Short() { // the emulator looks at a whole mailbox for each page of it
		pending = 2_000
	}
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		device := s.newDevice(w.bob)
		s.fill(pending)
		bob, login := device.redial()

		arrived := map[string]int{}
		before := s.spy.entries.Load()
		bob.read = func(events []wire.Arrived) {
			// What the core holds is what it has read and not yet handed over.
			if held := s.spy.entries.Load() - before - int64(len(arrived)); held > 200 {
				t.Errorf("the core holds %d entries for one reader", held)
			}
			for _, event := range events {
				arrived[event.MessageKey]++
			}
			w.pass(5 * time.Second)
			bob.ack(events[:min(1, len(events))])
			bob.ping()
		}
		bob.do(login)

		equal(t, "messages that arrived", len(arrived), pending)
		for key, times := range arrived {
			equal(t, "arrivals of "+key, times, 1)
		}
		equal(t, "BacklogDrained came", bob.drained, true)
		equal(t, "the connection is open", s.sockets.find(bob.id), bob)
	})
}

func TestAReaderThatStops(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		stalled, login := s.newDevice(w.bob).redial()
		want := [][]byte{s.send("in the backlog").Incoming()}

		blocked, release, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
		stalled.deaf = true
		stalled.read = func([]wire.Arrived) {
			close(blocked)
			<-release
		}
		go func() {
			defer close(ended)
			stalled.call(login.Op, login.Payload)
		}()
		defer func() { close(release); <-ended }()
		<-blocked

		for range 20 { // a sender that waited for the reader would wait for ever
			want = append(want, s.send("while it is stalled").Incoming())
		}
		stalled.again().want(want...)
	})
}

func TestALostEventComesWithAPing(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		bob := s.newDevice(w.bob)
		for range 2 {
			bob.deaf = false
			heard := s.send("heard")
			bob.ack(bob.want(heard.Incoming()))
			bob.deaf = true
			lost := s.send("lost")
			w.pass(30*time.Second - margin)
			bob.ping()
			bob.want()
			w.pass(2 * margin)
			bob.ping()
			bob.want(lost.Incoming())
			w.pass(time.Minute)
			bob.ping()
			bob.want() // once is enough on a connection that lives
		}
	})
}

func TestALostEventComesWithAPingAfterTheClockWasSetBack(t *testing.T) {
	for _, sendsWhileAhead := range []bool{true, false} {
		w := newWorld(t, openSQLite)
		s := w.oneServer()
		bob, early := s.newDevice(w.bob), w.message("stamped a day ahead")
		w.pass(day)
		if bob.ping(); sendsWhileAhead {
			s.submit(early.Pair(), rules.Applied)
			bob.ack(bob.want(early.Incoming()))
		}
		w.pass(-day)
		bob.deaf = true
		lost := s.send("lost")
		w.pass(time.Minute)
		bob.ping()
		bob.want(lost.Incoming())
	}
}

func TestAnAckWithoutAVersion(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		bob := s.newDevice(w.bob)
		m := s.send("original")
		key := m.Key(envelope.MessageIncoming)
		ackThenPending := func(want ...[]byte) {
			t.Helper()
			bob.ackWithoutVersion(key)
			bob = bob.again()
			bob.want(want...)
		}
		ackThenPending()

		edit := m.Edit("edit")
		s.submit(edit.Pair(), rules.Applied)
		w.pass(30*time.Second - margin)
		ackThenPending(edit.Incoming())
		w.pass(2 * margin)
		ackThenPending()

		s.submit(m.Delete(envelope.MessageDeletedBySender), rules.Applied)
		w.pass(time.Hour)
		ackThenPending(m.Block(envelope.MessageDeletedBySender))
	})
}

func TestALateAckCoversOnlyWhatItNames(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		bob := s.newDevice(w.bob)
		first, second, m := w.message(""), w.message(""), s.send("original")
		s.submit(first.Delete(envelope.ConversationDeletedByFrom), rules.Applied)
		old := bob.take()
		s.submit(m.Edit("edit").Pair(), rules.Applied)
		s.submit(second.Delete(envelope.ConversationDeletedByFrom), rules.Applied)
		w.pass(time.Hour)
		bob.ack(old)
		bob.again().want(m.Edit("edit").Incoming(), second.Block(envelope.ConversationDeletedByFrom))
	})
}

// loginCost lets bob acknowledge all of a longer history but for the given messages, and returns what his next login reads.
func loginCost(s *server, bob *conn, history int, never ...probe.Message) (*conn, cost) {
	s.t.Helper()
	var blocks [][]byte
	pending := map[string]bool{}
	for _, m := range never {
		blocks, pending[m.Key(envelope.MessageIncoming)] = append(blocks, m.Incoming()), true
	}
	s.fill(history)
	bob = bob.again()
	var rest []wire.Arrived
	for _, event := range bob.take() {
		if !pending[event.MessageKey] {
			rest = append(rest, event)
		}
	}
	bob.ack(rest)
	s.pass(time.Hour)
	bob = bob.again() // this login passes over the acknowledged entries, once
	spent := s.spy.costOf(func() { bob = bob.again() })
	bob.want(blocks...)
	return bob, spent
}

func TestALoginCostsWhatIsPending(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		bob, short := loginCost(s, s.newDevice(w.bob), 5)
		_, long := loginCost(s, bob, 300)
		equal(t, "cost with a long history", long, short)
		equal(t, "entries and records read", long.entries+long.records, 0)
	})
}

func TestAnEntryNeverAcknowledgedPinsNothing(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		bob, never := s.newDevice(w.bob), s.send("never acknowledged")
		w.pass(time.Minute)
		bob, short := loginCost(s, bob, 5, never)
		_, long := loginCost(s, bob, 300, never)
		equal(t, "cost with a long history", long, short)
		equal(t, "entries read, by the backlog and by the settling after it", long.entries, 2)
	})
}
