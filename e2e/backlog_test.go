package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

// collection matches the heap's size at the end of a line of GODEBUG=gctrace=1.
var collection = regexp.MustCompile(`\d+->(\d+)->\d+ MB`)

// peakHeapMB leaves out SQLite's page caches, which lie outside Go's heap and have a fixed size.
func peakHeapMB(t *testing.T, s *rig.Server) (peak int) {
	for _, match := range collection.FindAllStringSubmatch(s.Log.String(), -1) {
		size, err := strconv.Atoi(match[1])
		rig.Must(t, err)
		peak = max(peak, size)
	}
	if peak == 0 {
		t.Fatal("the server logged no garbage collection")
	}
	return peak
}

func TestALongBacklogReachesASlowReader(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	const (
		count     = 20_000
		bodySize  = 1500 // 50 MB of events in all
		batch     = 100
		maxHeapMB = 25
	)
	s := rig.StartServer(t, rig.NoLimits)
	c := rig.Dial(t, s.Direct())
	alice, bob := c.Register("alice"), c.Register("bob")
	c.Flood(count, func(i int) probe.Request {
		m := probe.NewMessage(alice, bob, strings.Repeat("x", bodySize))
		m.Nonce = uint32(i)
		return m.Alone()
	})
	s.Stop()
	s.Command = append([]string{"env", "GODEBUG=gctrace=1", "GOGC=50"}, s.Command...)
	s.Start()

	// The reader stops for a while before each batch. Its acks' replies queue behind the backlog.
	seen, acks := map[uint64]bool{}, make(chan probe.Request, 2*count/batch)
	var unacknowledged []probe.Frame
	device := rig.DialFunc(t, s.Direct(), func(event probe.Frame) {
		if event.Op == "BacklogDrained" {
			close(acks)
			return
		}
		seen[event.Payload.Number("nonce")] = true
		if unacknowledged = append(unacknowledged, event); len(unacknowledged) == batch {
			acks <- probe.Ack(unacknowledged...)
			unacknowledged = nil
			time.Sleep(30 * time.Millisecond)
		}
	})
	session := device.NewSession(bob)
	for open := true; open; {
		var ack probe.Request
		select {
		case ack, open = <-acks:
		case <-device.Done():
			t.Fatal(device.Err())
		case <-rig.Soon(t).Done():
			t.Fatal("the backlog has stalled")
		}
		if open {
			device.Do(ack)
		}
	}
	device.Close()

	heap := peakHeapMB(t, s)
	t.Logf("%d of %d messages arrived, and the server's heap peaked at %d MB", len(seen), count, heap)
	if len(seen) != count || heap > maxHeapMB {
		t.Errorf("want them all, in at most %d MB", maxHeapMB)
	}
	again := rig.Dial(t, s.Direct())
	rig.Must(t, again.Resume(rig.Soon(t), session))
	again.HoldsExactly()
}
