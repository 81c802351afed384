package e2e

import (
	"bufio"
	"io"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/bench"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

// measured is a new `shinedm serve` with no limits and nothing in front of it, for benchmarks.
type measured struct {
	b             *testing.B
	data, address string
	process       procfs.Proc
}

func startMeasured(b *testing.B) *measured {
	m := &measured{b: b, data: b.TempDir()}
	cmd := exec.Command(rig.PlainBinary(b), "serve", "--listen=127.0.0.1:0", "--rate-limit=0", "--data="+m.data)
	cmd.Env = rig.Env(b)
	log := got(cmd.StderrPipe())(b)
	check(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	var address []string
	for lines := bufio.NewScanner(log); address == nil; address = listening.FindStringSubmatch(lines.Text()) {
		if !lines.Scan() {
			b.Fatal("the server did not start")
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	m.address, m.process = address[1], got(procfs.NewProc(cmd.Process.Pid))(b)
	return m
}

func check(b *testing.B, err error) {
	if b.Helper(); err != nil {
		b.Fatal(err)
	}
}

// got turns a call's two results into its first: got(f())(b).
func got[T any](value T, err error) func(*testing.B) T {
	return func(b *testing.B) T {
		b.Helper()
		check(b, err)
		return value
	}
}

func (m *measured) url() string { return "ws://" + m.address + "/ws" }

func (m *measured) memory() procfs.ProcStatus { return got(m.process.NewStatus())(m.b) }

func (m *measured) dial() *probe.Conn {
	c := got(probe.Dial(m.b.Context(), m.url()))(m.b)
	m.b.Cleanup(c.Close)
	return c
}

// load returns a run's result, and the server's CPU time for each pair.
func (m *measured) load(connections, pairs int, rate float64) (bench.Result, time.Duration) {
	options := bench.Options{URL: m.url(), Connections: connections, Count: pairs, BodySize: 200, Rate: rate}
	load := got(bench.Prepare(m.b.Context(), options))(m.b)
	defer load.Close()
	before := got(m.process.Stat())(m.b).CPUTime()
	result := got(load.Run(m.b.Context(), nil))(m.b)
	seconds := got(m.process.Stat())(m.b).CPUTime() - before
	return result, time.Duration(seconds * float64(time.Second) / float64(pairs))
}

func median(durations []time.Duration) time.Duration {
	slices.Sort(durations)
	return durations[len(durations)/2]
}

func micro(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
