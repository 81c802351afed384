package bench

import (
	"crypto/ed25519"
	"math"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// Result is what a run measured.
type Result struct {
	Connections int     `json:"connections"`
	Pairs       int     `json:"pairs"`
	BodySize    int     `json:"bodySize"`
	OfferedRate float64 `json:"offeredRate,omitempty"`
	// Seconds runs from the first send to the last reply or delivery.
	Seconds        float64 `json:"seconds"`
	PairsPerSecond float64 `json:"pairsPerSecond"`
	// Reply and Delivery both count from the send.
	Reply    Latency `json:"reply"`
	Delivery Latency `json:"delivery"`
}

// Latency sums up many waits, by nearest rank.
type Latency struct {
	P50Ms float64 `json:"p50Ms"`
	P99Ms float64 `json:"p99Ms"`
	MaxMs float64 `json:"maxMs"`
}

func (l *Load) result(start time.Duration) Result {
	n := len(l.pairs)
	replies, deliveries, end := make([]time.Duration, n), make([]time.Duration, n), start
	for i := range l.pairs {
		p := &l.pairs[i]
		delivered := time.Duration(p.delivered.Load())
		replies[i], deliveries[i] = p.replied-p.sent, delivered-p.sent
		end = max(end, p.replied, delivered)
	}
	seconds := (end - start).Seconds()
	return Result{
		Connections: l.options.Connections, Pairs: n, BodySize: l.options.BodySize, OfferedRate: l.options.Rate,
		Seconds: seconds, PairsPerSecond: float64(n) / seconds, Reply: summarize(replies), Delivery: summarize(deliveries),
	}
}

func summarize(waits []time.Duration) Latency {
	slices.Sort(waits)
	at := func(percent float64) float64 {
		rank := int(math.Ceil(percent * float64(len(waits)) / 100))
		return float64(waits[rank-1].Microseconds()) / 1000
	}
	return Latency{P50Ms: at(50), P99Ms: at(99), MaxMs: at(100)}
}

// Baseline returns what this machine takes for the two crypto/ed25519 checks that
// a pair needs. It is the median of many, so other processes disturb it little.
func Baseline(bodySize int) time.Duration {
	u := probe.NewUser("bench-")
	block := probe.NewMessage(u, u, string(make([]byte, bodySize))).Incoming()
	key, split := u.Key.Public(), len(block)-ed25519.SignatureSize
	times := make([]time.Duration, 501)
	for i := range times {
		start := time.Now()
		for range 2 {
			ed25519.Verify(key, block[:split], block[split:])
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[len(times)/2]
}
