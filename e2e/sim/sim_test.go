package sim_test

import (
	"flag"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/sim"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/store/sqlite"
)

var (
	seeds    = flag.Uint64("seeds", 40, "how many schedules to run")
	first    = flag.Uint64("first", 1, "the first seed")
	seed     = flag.Uint64("seed", 0, "run this schedule alone, and print its story")
	troubles = flag.String("troubles", "any", "the troubles that every schedule has, with commas between them; or any")
	tries    = flag.Int("tries", 20, "with -seed, how often to try for a failure")
	verbose  = flag.Bool("logs", false, "with -seed, print the servers' logs, the devices' warnings and the requests too")
	brief    = flag.Bool("brief", false, "stop at the first seed that fails, and tell no story")
	goOn     = flag.Bool("go-on", false, "go on after a seed has failed, and do not shorten its story")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSeeds(t *testing.T) {
	options := prepare(t)
	if *seed != 0 {
		replay(t, *seed, options)
		return
	}
	if testing.Short() {
		*seeds = min(*seeds, 10)
	}
	tally := map[string]int{}
	for seed := *first; seed < *first+*seeds; seed++ {
		result := sim.Run(t, seed, options)
		for what, n := range result.Tally {
			tally[what] += n
		}
		if result.Failure == "" {
			continue
		}
		t.Errorf("seed %d: %.300q", seed, result.Failure)
		if *brief {
			return
		}
		if *goOn {
			t.Log(story(result))
			continue
		}
		short, _ := shorten(t, seed, options, result)
		t.Fatalf("%s\nreplay it: go test ./e2e/sim -run TestSeeds -troubles %s -seed %d", story(short), *troubles, seed)
	}
	t.Logf("%9d schedules", *seeds)
	for _, what := range slices.Sorted(maps.Keys(tally)) {
		t.Logf("%9d %s", tally[what], what)
	}
}

// replay tries a seed several times, since a failure may depend on the order of goroutines.
func replay(t *testing.T, seed uint64, options sim.Options) {
	var result sim.Result
	for try := 0; try < *tries && result.Failure == ""; try++ {
		result = sim.Run(t, seed, options)
	}
	if result.Failure == "" {
		t.Log(story(result))
		return
	}
	result, options = shorten(t, seed, options, result)
	told := story(result)
	for try := 0; *verbose && try < *tries; try++ {
		var logs strings.Builder
		options.Verbose = &lockedWriter{to: &logs}
		if sim.Run(t, seed, options).Kind() == result.Kind() {
			told = logs.String()
			break
		}
	}
	t.Fatalf("seed %d: %s\n%s", seed, result.Failure, told)
}

// shorten leaves out each step without which the schedule fails in the same way.
func shorten(t *testing.T, seed uint64, options sim.Options, failed sim.Result) (sim.Result, sim.Options) {
	options.Skip = map[int]bool{}
	for step := failed.Steps - 1; step >= 0; step-- {
		options.Skip[step] = true
		if result := sim.Run(t, seed, options); result.Kind() == failed.Kind() {
			failed = result
		} else {
			delete(options.Skip, step)
		}
	}
	return failed, options
}

func story(r sim.Result) string { return "\n" + strings.Join(r.Story, "\n") }

type lockedWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}

// prepare makes the empty data directory that every server starts from, in memory where the system offers that.
func prepare(t *testing.T) sim.Options {
	// On one thread a schedule costs less, and is more likely to run the same way twice.
	threads, percent := runtime.GOMAXPROCS(1), debug.SetGCPercent(800)
	t.Cleanup(func() {
		runtime.GOMAXPROCS(threads)
		debug.SetGCPercent(percent)
	})
	folder, err := os.MkdirTemp("/dev/shm", "shinedm-sim-")
	if err != nil {
		folder = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	options := sim.Options{EmptyData: filepath.Join(folder, "data"), Troubles: sim.AllTroubles}
	must(t, os.Mkdir(options.EmptyData, 0o700))
	db, err := sqlite.Open(t.Context(), filepath.Join(options.EmptyData, server.DatabaseName))
	must(t, err)
	must(t, db.Close())
	if *troubles == "any" {
		return options
	}
	options.Troubles, options.Always = nil, true
	for name := range strings.FieldsFuncSeq(*troubles, func(r rune) bool { return r == ',' }) {
		if !slices.Contains(sim.AllTroubles, sim.Trouble(name)) {
			t.Fatalf("-troubles takes some of %v, not %q", sim.AllTroubles, name)
		}
		options.Troubles = append(options.Troubles, sim.Trouble(name))
	}
	return options
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
