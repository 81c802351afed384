package e2e

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// These measure catching up where the reader or the peer is the limit. Those with a slow link are in lib/client.

// BenchmarkStalledReaders reports the peak of resident memory for each connection that
// logs in and then reads nothing: first with a long backlog, and then as new messages come too.
func BenchmarkStalledReaders(b *testing.B) {
	const users, devices, messages = 40, 25, 200
	m := startMeasured(b)
	c := rig.Dial(b, m.Direct())
	sender, readers := c.Register("sender"), make([]probe.User, users)
	for i := range readers {
		readers[i] = c.Register("reader")
	}
	flood := func() {
		c.Flood(users*messages, func(i int) probe.Request {
			return probe.NewMessage(sender, readers[i%users], strings.Repeat("x", envelope.MaxBodySize)).Alone()
		})
	}
	flood()
	m.Stop()
	m.Start() // The new process has no peak from the flood.
	c = rig.Dial(b, m.Direct())

	before := m.memory().VmRSS
	report := func(unit string) {
		time.Sleep(5 * time.Second) // The server fills whatever it is willing to fill.
		b.ReportMetric(float64(m.memory().VmHWM-before)/(users*devices)/1000, unit)
	}
	for i := range users * devices {
		rig.DialFunc(b, m.Direct(), func(probe.Frame) { <-b.Context().Done() }).NewSession(readers[i%users])
	}
	report("backlog-KB/reader")
	flood()
	report("and-live-KB/reader")
}

// BenchmarkForwardsAfterAnOutage has one user write for an hour while the peer is down. Both servers
// then run with their default limits, and the clock starts when the sender next dials.
func BenchmarkForwardsAfterAnOutage(b *testing.B) {
	const count = 5000
	sender, peer := startMeasured(b, rig.PrivatePeers), rig.NewServer(b, rig.PlainBinary(b))
	peer.StartUnreachable()
	here, there := rig.Dial(b, sender.Direct()), rig.Dial(b, peer.Direct())
	alice, bob := here.Register("alice"), here.Register("bob", peer.URL())
	there.Do(alice.Add())
	there.Do(bob.Add(peer.URL()))
	began := time.Now().Add(-time.Hour)
	here.Flood(count, func(i int) probe.Request {
		m := probe.NewMessage(alice, bob, strings.Repeat("x", 200))
		m.TimeMs = uint64(began.Add(time.Duration(i) * time.Hour / count).UnixMilli())
		return m.Pair()
	})
	sender.Stop()
	sender.Command = slices.DeleteFunc(sender.Command, func(flag string) bool { return flag == rig.NoLimits })

	var arrived atomic.Int64
	rig.DialFunc(b, peer.Direct(), func(event probe.Frame) {
		if event.Op == "SignedMessageArrived" {
			arrived.Add(1)
		}
	}).NewSession(bob)
	peer.Front().PointAt(peer.Address)
	dials := peer.Front().Dials.Load()
	sender.Start()
	rig.Eventually(b, "the sender dials", func() bool { return peer.Front().Dials.Load() > dials })
	started := time.Now()
	rig.Eventually(b, "all have arrived", func() bool { return arrived.Load() >= count })
	b.ReportMetric(time.Since(started).Seconds(), "s")
}
