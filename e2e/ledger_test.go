package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

const writers = 8

// copies is what the recipient and the sender hold of one message. Empty is nothing.
type copies struct{ recipient, sender string }

// entry is the fate of one message: what was last accepted, and what was then sent but not accepted.
type entry struct {
	message         probe.Message
	accepted, tried copies
}

// ledger sends, edits and deletes messages from alice to bob, and remembers what the server promised.
type ledger struct {
	t          *testing.T
	alice, bob probe.User
	file       probe.File
	accepted   atomic.Int64

	mu      sync.Mutex
	entries []*entry
}

func newLedger(t *testing.T, s *rig.Server) *ledger {
	c := rig.Dial(t, s.Direct())
	l := &ledger{t: t, alice: c.Register("alice"), bob: c.Register("bob"), file: probe.NewFile(100)}
	rig.Must(t, probe.HTTPOf(s.Direct()).Upload(rig.Soon(t), l.file))
	return l
}

// load starts writers that go on until a request of theirs fails. wait returns those failures.
func (l *ledger) load(url string, seed uint64) (wait func() []error) {
	var running sync.WaitGroup
	failures := make([]error, writers)
	conns := make([]rig.Client, writers)
	for i := range conns {
		conns[i] = rig.Dial(l.t, url)
	}
	for i, c := range conns {
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		running.Go(func() {
			for failures[i] == nil {
				failures[i] = l.live(c, random)
			}
		})
	}
	return func() []error {
		running.Wait()
		return failures
	}
}

// live takes one message through its life: sent, then perhaps edited, then perhaps deleted.
func (l *ledger) live(c rig.Client, random *rand.Rand) error {
	m := probe.NewMessage(l.alice, l.bob, strings.Repeat("x", 1+random.IntN(3000)))
	if random.IntN(4) == 0 {
		m.Files = []probe.File{l.file}
	}
	e := &entry{message: m}
	l.mu.Lock()
	l.entries = append(l.entries, e)
	l.mu.Unlock()

	try := func(r probe.Request, recipient, sender string) error {
		e.tried = copies{string(r.Payload.Bytes(recipient)), string(r.Payload.Bytes(sender))}
		reply, err := c.Conn.Do(l.t.Context(), r)
		if err != nil {
			return err
		}
		if !reply.Bool("applied") {
			l.t.Errorf("a new version was answered %v", reply)
		}
		e.accepted = e.tried
		l.accepted.Add(1)
		return nil
	}
	err := try(m.Pair(), "incomingBlobB64", "outgoingBlobB64")
	for err == nil && random.IntN(3) == 0 {
		m = m.Edit(fmt.Sprint("edit ", random.Int()))
		err = try(m.Pair(), "incomingBlobB64", "outgoingBlobB64")
	}
	if err == nil && random.IntN(3) == 0 {
		err = try(m.Delete(envelope.Type(5+random.IntN(2))), "blobB64", "blobB64")
	}
	return err
}

// awaitMore waits until n more requests have been accepted.
func (l *ledger) awaitMore(n int) {
	l.t.Helper()
	goal := l.accepted.Load() + int64(n)
	rig.Eventually(l.t, "requests are accepted", func() bool { return l.accepted.Load() >= goal })
}

// check requires new devices of both users to get each message as it was last accepted, or else as
// the one request after that would leave it. So nothing is lost, revived or there by half.
func (l *ledger) check(s *rig.Server) {
	l.t.Helper()
	recipient, sender := rig.LogIn(l.t, s.Direct(), l.bob).Backlog(), rig.LogIn(l.t, s.Direct(), l.alice).Backlog()
	var inDoubt, kept, wrong int
	for _, e := range l.entries {
		key := e.message.Key
		got := copies{recipient[key(1)] + recipient[key(5)] + recipient[key(6)], sender[key(2)] + sender[key(5)] + sender[key(6)]}
		if e.tried != e.accepted {
			inDoubt++
		}
		switch got {
		case e.accepted:
		case e.tried:
			kept++
		default:
			if wrong++; wrong <= 5 {
				l.t.Errorf("%s is held as %.100q, but %.100q was accepted", e.message.BaseKey(), got, e.accepted)
			}
		}
	}
	rig.Must(l.t, storetest.Audit(rig.Soon(l.t), s.OpenStore()))
	l.t.Logf("%d requests for %d messages were accepted; %d more got no 200, of which %d were stored whole; %d messages are wrong",
		l.accepted.Load(), len(l.entries), inDoubt, kept, wrong)
}
