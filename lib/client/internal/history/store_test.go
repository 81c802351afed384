package history

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// The store grows to many runs and shrinks to nothing again.
func TestTheMemoryStoreListsWhatASortedListWould(t *testing.T) {
	random, model, m := rand.New(rand.NewPCG(1, 1)), map[string]bool{}, NewMemoryStore().(*memoryStore)
	anyKey := func() string { return fmt.Sprint(random.IntN(2000)) }
	compare := func() {
		from, to, limit := anyKey(), anyKey(), random.IntN(3*longestRun)
		outside := func(key string) bool { return key < from || key >= to }
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), outside)
		all, _ := m.Keys(from, to)
		first, _ := m.FirstKeys(from, to, limit)
		last, _ := m.LastKeys(from, to, limit)
		n := min(limit, len(want))
		if !slices.Equal(all, want) || !slices.Equal(first, want[:n]) || !slices.Equal(last, want[len(want)-n:]) {
			t.Fatalf("from %s to %s, limit %d: got %v, %v and %v, want %v", from, to, limit, all, first, last, want)
		}
	}
	for step := range 3000 {
		key := anyKey()
		model[key] = true
		m.set(key, []byte("x"))
		if step%30 == 0 {
			compare()
		}
	}
	for step, n := range random.Perm(2000) {
		delete(model, fmt.Sprint(n))
		m.set(fmt.Sprint(n), nil)
		if step%30 == 0 || len(model) == 0 {
			compare()
		}
	}
}
