package faults_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/sim/faults"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/sqlite"
)

var (
	seeds = flag.Uint64("seeds", 300, "how many schedules to run")
	first = flag.Uint64("first", 1, "the first seed")
	seed  = flag.Uint64("seed", 0, "run this schedule alone, and print its steps")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// What must have happened in any few hundred schedules, or they prove less than they seem to.
var expected = []string{
	"backlogs deferred", "blackouts of 15 days", "crashes", "events delivered", "files removed", "blocks forwarded", "functions killed",
	"jobs parked", "live events lost", "logins", "partitions", "reads failed", "repairs", "replies lost",
	"requests accepted", "requests duplicated", "requests lost",
	"outcome applied", "outcome conversation_deleted", "outcome deleted", "outcome duplicate", "outcome stale",
	"schedules with two directories", "blocks refused as expired", "blocks kept until their time",
	"clock jumps", "devices restored from a backup", "histories asked for again", "readers too slow for a function",
	"writes failed, not written", "writes failed, but written", "writes failed, but written later",
}

func TestSeeds(t *testing.T) {
	if *seed != 0 {
		if err := faults.Run(*seed, faults.Options{Trace: os.Stdout}); err != nil {
			t.Fatal(err)
		}
		return
	}
	tally := map[string]int{}
	for seed := *first; seed < *first+*seeds; seed++ {
		if err := faults.Run(seed, faults.Options{Tally: tally}); err != nil {
			t.Fatalf("seed %d: %v\nreplay it: go test ./e2e/sim/faults -run TestSeeds -seed %[1]d", seed, err)
		}
	}
	t.Logf("%11d schedules", *seeds)
	for _, what := range slices.Sorted(maps.Keys(tally)) {
		t.Logf("%11d %s", tally[what], what)
	}
	for _, what := range expected {
		if tally[what] == 0 && *seeds >= 300 {
			t.Errorf("no schedule had any %s", what)
		}
	}
}

// The store in memory is only a model, so a few schedules run on the real one too.
func TestSchedulesOnSQLite(t *testing.T) {
	for seed := *first; seed < *first+*seeds/30; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			open := func() store.Store {
				s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "shinedm.db"))
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = s.Close() })
				return s
			}
			if err := faults.Run(seed, faults.Options{Open: open}); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(20) {
		var traces [2]strings.Builder
		for i := range traces {
			_ = faults.Run(seed, faults.Options{Trace: &traces[i]}) // a failure is in the trace
		}
		if traces[0].Len() == 0 || traces[0].String() != traces[1].String() {
			t.Errorf("seed %d ran in two ways", seed)
		}
	}
}
