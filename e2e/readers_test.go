package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// stall logs in as a new device of u, which stops reading its socket at the first live message.
func stall(t *testing.T, url string, u probe.User) (hangUp func(), session probe.Session) {
	drained, released := make(chan struct{}), make(chan struct{})
	c := rig.DialFunc(t, url, func(event probe.Frame) {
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
	session = c.NewSession(u)
	select {
	case <-drained:
	case <-rig.Soon(t).Done():
		t.Fatal("the backlog did not end")
	}
	return hangUp, session
}

func TestAStalledReaderLosesNothingAndHoldsNoOneUp(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	const count = 800 // 17 MB of events, which is more than the sockets' buffers hold
	s := rig.StartServer(t, rig.NoLimits)
	c := rig.Dial(t, s.Direct())
	alice, bob := c.Register("alice"), c.Register("bob")
	_, session := stall(t, s.Direct(), bob)

	blocks := make([][]byte, count)
	c.Flood(count, func(i int) probe.Request {
		r := probe.NewMessage(alice, bob, strings.Repeat("x", envelope.MaxBodySize)).Alone()
		blocks[i] = r.Payload.Bytes("incomingBlobB64")
		return r
	})
	sender, last := rig.LogIn(t, s.Direct(), alice), probe.NewMessage(alice, bob, "last")
	sender.HoldsExactly()
	c.Apply(last.Pair())
	sender.Receives(last.Outgoing())

	again := rig.Dial(t, s.Direct())
	rig.Must(t, again.Resume(rig.Soon(t), session))
	again.HoldsExactly(append(blocks, last.Incoming())...)
}
