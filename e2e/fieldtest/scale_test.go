package fieldtest

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// atBothSizes times run, after prepare, on fresh SQLite stores of 10,000 and of 100,000 messages.
// The sizes take turns, as the machine's speed drifts. Run it with -benchtime 1x.
func atBothSizes(b *testing.B, prepare func(s *server, messages int) (run func())) {
	var ratios []float64
	for range 7 {
		var took [2]time.Duration
		for i, messages := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(messages), func(b *testing.B) {
				run := prepare(newWorld(b, openSQLite).oneServer(), messages)
				runtime.GC()
				b.ResetTimer()
				b.ReportMetric(float64(peakHeap(run))/(1<<20), "peak-heap-MiB")
				took[i] = b.Elapsed()
			})
		}
		ratios = append(ratios, float64(took[1])/float64(took[0]))
	}
	slices.Sort(ratios)
	b.Run("ratio", func(b *testing.B) {
		b.ReportMetric(ratios[len(ratios)/2], "median")
		b.ReportMetric(ratios[0], "best")
		b.ReportMetric(ratios[len(ratios)-1], "worst")
	})
}

// peakHeap samples the Go heap, garbage included. SQLite's own memory is outside it.
func peakHeap(run func()) uint64 {
	done, result := make(chan struct{}), make(chan uint64, 1)
	go func() {
		var peak uint64
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for tick := time.Tick(time.Millisecond); ; {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
			select {
			case <-tick:
			case <-done:
				result <- peak
				return
			}
		}
	}()
	run()
	close(done)
	return <-result
}

func BenchmarkErase(b *testing.B) {
	atBothSizes(b, func(s *server, messages int) func() {
		s.fill(messages)
		m := s.message("")
		return func() {
			s.submit(m.Delete(envelope.ConversationDeletedByFrom), rules.Applied)
			s.work()
			s.wantStored(m.Block(envelope.ConversationDeletedByFrom))
		}
	})
}

// BenchmarkDrain includes the device's share: it decodes each event and acknowledges it.
func BenchmarkDrain(b *testing.B) {
	atBothSizes(b, func(s *server, messages int) func() {
		device := s.newDevice(s.bob)
		s.fill(messages)
		bob, login := device.redial()
		arrived := 0
		bob.read = func(events []wire.Arrived) {
			arrived += len(events)
			bob.ack(events)
		}
		return func() {
			bob.do(login)
			equal(s.t, "messages that arrived", arrived, messages)
		}
	})
}
