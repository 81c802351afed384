package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// collection matches the heap's size at the end of a line of GODEBUG=gctrace=1.
var collection = regexp.MustCompile(`\d+->(\d+)->\d+ MB`)

// peakHeapMB leaves out SQLite's page caches, which lie outside Go's heap and have a fixed size.
func peakHeapMB(t *testing.T, s *server) (peak int) {
	for _, match := range collection.FindAllStringSubmatch(s.log.String(), -1) {
		size, err := strconv.Atoi(match[1])
		must(t, err)
		peak = max(peak, size)
	}
	if peak == 0 {
		t.Fatal("the server logged no garbage collection")
	}
	return peak
}

func TestALongBacklogReachesASlowReader(t *testing.T) {
	t.Parallel()
	const (
		count     = 20_000
		bodySize  = 1500 // 50 MB of events in all
		batch     = 100
		maxHeapMB = 25
	)
	s := startServer(t, noLimits)
	c := dial(t, s.direct())
	alice, bob := c.register("alice"), c.register("bob")
	c.flood(count, func(i int) probe.Request {
		m := probe.NewMessage(alice, bob, strings.Repeat("x", bodySize))
		m.Nonce = uint32(i)
		return m.Alone()
	})
	s.stop()
	s.command = append([]string{"env", "GODEBUG=gctrace=1", "GOGC=50"}, s.command...)
	s.start()

	// The reader stops for a while before each batch. Its acks' replies queue behind the backlog.
	seen, acks := map[uint64]bool{}, make(chan probe.Request, 2*count/batch)
	var unacknowledged []probe.Frame
	device := dialFunc(t, s.direct(), func(event probe.Frame) {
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
	session := device.newSession(bob)
	for open := true; open; {
		var ack probe.Request
		select {
		case ack, open = <-acks:
		case <-device.Done():
			t.Fatal(device.Err())
		case <-soon(t).Done():
			t.Fatal("the backlog has stalled")
		}
		if open {
			device.do(ack)
		}
	}
	device.Close()

	heap := peakHeapMB(t, s)
	t.Logf("%d of %d messages arrived, and the server's heap peaked at %d MB", len(seen), count, heap)
	if len(seen) != count || heap > maxHeapMB {
		t.Errorf("want them all, in at most %d MB", maxHeapMB)
	}
	again := dial(t, s.direct())
	must(t, again.Resume(soon(t), session))
	again.holdsExactly()
}
