package e2e

import (
	"flag"
	"fmt"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

var rounds = flag.Int("rounds", 7, "how often a benchmark of sending is repeated")

// figures are one round's results, by their units.
type figures map[string]float64

// reportMedians measures one server in several rounds, because the machine's speed drifts.
func reportMedians(b *testing.B, measure func(*measured) figures) {
	server, all := startMeasured(b), map[string][]float64{}
	for range *rounds {
		for unit, value := range measure(server) {
			all[unit] = append(all[unit], value)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range all {
		b.ReportMetric(median(values), unit)
	}
}

func BenchmarkSend(b *testing.B) {
	for _, senders := range []int{64, 1000} {
		b.Run(fmt.Sprint(senders), func(b *testing.B) {
			reportMedians(b, func(m *measured) figures {
				r := m.load(senders, 20_000, 0)
				return figures{"cpu-µs": micro(r.cpu), "written-B": r.written, "pairs/s": r.PairsPerSecond, "delivery-p99-ms": r.Delivery.P99Ms}
			})
		})
	}
}

func BenchmarkLoneSender(b *testing.B) {
	reportMedians(b, func(m *measured) figures { return figures{"reply-µs": 1000 * m.load(1, 1000, 0).Reply.P50Ms} })
}

// BenchmarkIdleConnections reports the resident memory of one. It needs a new process, so it has one round.
func BenchmarkIdleConnections(b *testing.B) {
	const connections = 10_000
	m := startMeasured(b)
	before := m.memory().VmRSS
	conns := make([]*probe.Conn, connections)
	for i := range conns {
		conns[i] = m.dial()
	}
	rig.Load(b, connections, 32, func(i int) error {
		user, err := conns[i].Register(b.Context(), "idle")
		if err != nil {
			return err
		}
		_, err = conns[i].LogIn(b.Context(), user)
		return err
	})
	b.ReportMetric(float64(m.memory().VmRSS-before)/connections/1000, "KB/connection")
}
