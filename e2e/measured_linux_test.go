package e2e

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/bench"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

// measured is a new `shinedm serve` with no limits, for benchmarks. They dial it past its relay.
type measured struct {
	*rig.Server
	b *testing.B
}

func startMeasured(b *testing.B, flags ...string) *measured {
	return &measured{rig.NewServer(b, rig.PlainBinary(b), append(flags, rig.NoLimits)...).Start(), b}
}

// got turns a call's two results into its first: got(f())(b).
func got[T any](value T, err error) func(*testing.B) T {
	return func(b *testing.B) T {
		b.Helper()
		rig.Must(b, err)
		return value
	}
}

func (m *measured) process() procfs.Proc { return got(procfs.NewProc(m.Process.Pid))(m.b) }

func (m *measured) memory() procfs.ProcStatus { return got(m.process().NewStatus())(m.b) }

func (m *measured) dial() *probe.Conn { return rig.Dial(m.b, m.Direct()).Conn }

// run is one load, with what each of its pairs cost the server.
type run struct {
	bench.Result
	cpu time.Duration
	// written counts the bytes of every write, to files and to sockets.
	written float64
}

func (m *measured) load(connections, pairs int, rate float64) run {
	options := bench.Options{URL: m.Direct(), Connections: connections, Count: pairs, BodySize: 200, Rate: rate}
	load := got(bench.Prepare(m.b.Context(), options))(m.b)
	defer load.Close()
	used := func() (seconds, bytes float64) {
		return got(m.process().Stat())(m.b).CPUTime(), float64(got(m.process().IO())(m.b).WChar)
	}
	secondsBefore, bytesBefore := used()
	result := got(load.Run(m.b.Context(), nil))(m.b)
	seconds, bytes := used()
	return run{result, time.Duration((seconds - secondsBefore) * float64(time.Second) / float64(pairs)), (bytes - bytesBefore) / float64(pairs)}
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func micro(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
