package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// stall logs in as a new device of u, which stops reading its socket at the first live message.
func stall(t *testing.T, url string, u probe.User) (hangUp func(), session probe.Session) {
	drained, released := make(chan struct{}), make(chan struct{})
	c := dialFunc(t, url, func(event probe.Frame) {
		if event.Op == "BacklogDrained" {
			close(drained)
		} else if !event.Payload.Bool("backlog") {
			<-released
		}
	})
	hangUp = sync.OnceFunc(func() {
		close(released)
		c.Close()
	})
	t.Cleanup(hangUp)
	session = c.newSession(u)
	select {
	case <-drained:
	case <-soon(t).Done():
		t.Fatal("the backlog did not end")
	}
	return hangUp, session
}

func TestAStalledReaderLosesNothingAndHoldsNoOneUp(t *testing.T) {
	t.Parallel()
	const count = 800 // 17 MB of events, which is more than the sockets' buffers hold
	s := startServer(t, noLimits)
	c := dial(t, s.direct())
	alice, bob := c.register("alice"), c.register("bob")
	_, session := stall(t, s.direct(), bob)

	blocks := make([][]byte, count)
	c.flood(count, func(i int) probe.Request {
		r := probe.NewMessage(alice, bob, strings.Repeat("x", envelope.MaxBodySize)).Alone()
		blocks[i] = r.Payload.Bytes("incomingBlobB64")
		return r
	})
	sender, last := logIn(t, s.direct(), alice), probe.NewMessage(alice, bob, "last")
	sender.holdsExactly()
	c.apply(last.Pair())
	sender.receives(last.Outgoing())

	again := dial(t, s.direct())
	must(t, again.Resume(soon(t), session))
	again.holdsExactly(append(blocks, last.Incoming())...)
}
