package e2e

import (
	"flag"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/e2e/rig"
)

// These benchmarks take turns between today's binary and the released one, because the machine's speed drifts.
// Each figure comes with "x": its ratio to the release's. Both are the median of the rounds.

var rounds = flag.Int("rounds", 7, "how many turns each binary takes in a comparison with the release")

// figures are one turn's results, by their units.
type figures map[string]float64

// versusRelease starts both binaries, and calls measure on each in every round.
func versusRelease(b *testing.B, measure func(*measured) figures) {
	servers := [2]*measured{startMeasured(b), startMeasuredFrom(b, rig.ReleasedBinary(b))}
	all := map[string][]float64{}
	for round := range *rounds {
		var turns [2]figures
		for _, i := range []int{round % 2, 1 - round%2} {
			turns[i] = measure(servers[i])
		}
		for unit, today := range turns[0] {
			all[unit] = append(all[unit], today)
			all[unit+"-x"] = append(all[unit+"-x"], today/turns[1][unit])
		}
		b.Logf("today %.5v; the release %.5v", turns[0], turns[1])
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range all {
		b.ReportMetric(median(values), unit)
	}
}

func BenchmarkSend(b *testing.B) {
	for _, senders := range []int{64, 1000} {
		b.Run(fmt.Sprint(senders), func(b *testing.B) {
			versusRelease(b, func(m *measured) figures {
				r := m.load(senders, 20_000, 0)
				return figures{"cpu-µs": micro(r.cpu), "written-B": r.written, "pairs/s": r.PairsPerSecond, "delivery-p99-ms": r.Delivery.P99Ms}
			})
		})
	}
}

func BenchmarkLoneSender(b *testing.B) {
	versusRelease(b, func(m *measured) figures { return figures{"reply-µs": 1000 * m.load(1, 1000, 0).Reply.P50Ms} })
}

// BenchmarkIdleConnections needs a new process for each measurement, so it has one round.
func BenchmarkIdleConnections(b *testing.B) {
	var today, released float64
	b.Run("release", func(b *testing.B) { released = startMeasuredFrom(b, rig.ReleasedBinary(b)).idleConnections() })
	b.Run("today", func(b *testing.B) {
		if today = startMeasured(b).idleConnections(); released > 0 {
			b.ReportMetric(today/released, "KB/connection-x")
		}
	})
}

// idleConnections reports and returns the resident memory of one, in KB.
func (m *measured) idleConnections() float64 {
	const connections = 10_000
	before := m.memory().VmRSS
	var group errgroup.Group
	group.SetLimit(32)
	for range connections {
		c := m.dial()
		group.Go(func() error {
			user, err := c.Register(m.b.Context(), "idle")
			if err == nil {
				_, err = c.LogIn(m.b.Context(), user)
			}
			return err
		})
	}
	rig.Must(m.b, group.Wait())
	each := float64(m.memory().VmRSS-before) / connections / 1000
	m.b.ReportMetric(each, "KB/connection")
	return each
}
