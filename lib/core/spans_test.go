package core

import (
	"math/rand/v2"
	"testing"

	"github.com/shine-dm/shinedm/lib/store"
)

func TestMergingSpansLosesNoStamp(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var spans []store.Span
		for at := store.Stamp(0); len(spans) < 1+int(seed)*5; {
			from := at + store.Stamp(random.IntN(9))
			at = from + 1 + store.Stamp(random.IntN(3))
			spans = append(spans, store.Span{From: from, To: at})
		}
		merged := mergeNearest(append([]store.Span(nil), spans...))
		if len(merged) > maxSpans {
			t.Fatalf("seed %d: %d spans", seed, len(merged))
		}
		for _, s := range spans {
			if parts := within(merged, s); len(parts) != 1 || parts[0] != s {
				t.Fatalf("seed %d: %v is not covered by %v", seed, s, merged)
			}
		}
	}
}
