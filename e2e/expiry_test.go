package e2e

import (
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

// sendExpiring stores a message with the shortest timer that this machine is quick enough for.
func sendExpiring(t *testing.T, c rig.Client, m probe.Message) probe.Message {
	t.Helper()
	for timerMs := uint64(1000); ; timerMs *= 2 {
		m.ExpiresAtMs = probe.NowMs() + timerMs
		reply, err := c.Call(rig.Soon(t), m.Pair())
		rig.Must(t, err)
		if reply.Code != "EXPIRED" {
			rig.Must(t, reply.Err())
			return m
		}
	}
}

// The stack's sweep is minutes away, so here the commit itself must have the lane woken on time.
func TestAMessageIsErasedAtItsTimeWithNobodyOnline(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		c, data := rig.Dial(t, s.URL()), s.OpenStore()
		alice, bob := c.Register("alice"), c.Register("bob")
		later := probe.NewMessage(alice, bob, "expires tomorrow")
		later.ExpiresAtMs = later.TimeMs + uint64((24 * time.Hour).Milliseconds())
		c.Apply(later.Pair())
		for range 3 {
			sendExpiring(t, c, probe.NewMessage(alice, bob, "expires at once"))
		}
		c.Close()
		rig.Eventually(t, "they are erased", func() bool { return len(rig.Records(t, data)) == 1 })
		rig.LogIn(t, s.URL(), bob).HoldsExactly(later.Incoming())
	})
}

func TestNoByteOfAnExpiredMessageSurvivesACleanStop(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	for name, killed := range map[string]bool{"while it runs": false, "while it is down": true} {
		t.Run(name, func(t *testing.T) {
			const each = 60
			s := rig.StartServer(t, rig.NoLimits)
			c := rig.Dial(t, s.Direct())
			alice, bob := c.Register("alice"), c.Register("bob")
			sizes, lastMs := []int{60, 200, 900, 200, 3000, 60, 16000}, uint64(0)
			for i := range each {
				size := sizes[i%len(sizes)]
				c.Apply(probe.NewMessage(alice, bob, markedBody("kept", size)).Pair())
				lastMs = max(lastMs, sendExpiring(t, c, probe.NewMessage(alice, bob, markedBody("gone", size))).ExpiresAtMs)
			}
			if killed {
				s.Kill()
			}
			rig.Eventually(t, "their time has come", func() bool { return probe.NowMs() >= lastMs })
			if killed {
				s.Start()
			}
			s.Stop()
			if gone, kept := marksIn(t, s.Data, "gone"), marksIn(t, s.Data, "kept"); gone != 0 || kept != each {
				t.Errorf("the data directory has traces of %d expired messages and of %d others, want 0 and %d", gone, kept, each)
			}
		})
	}
}
