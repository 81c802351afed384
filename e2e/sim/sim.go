// Package sim runs the real Go SDK against real servers on SQLite, on a fake clock and a network in memory.
// A seed decides what the users do and what goes wrong. Then the trouble ends, each user opens each device,
// and the checker judges what they see. Package faults tests a server's storage more closely.
package sim

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// Options says how a schedule is run.
type Options struct {
	// EmptyData is a data directory with a database and nothing in it. Copies of it are made beside it.
	EmptyData string
	// Troubles are those that a schedule may have. With Always it has them all.
	Troubles []Trouble
	Always   bool
	// Skip holds the numbers of steps to leave out.
	Skip map[int]bool
	// Verbose, if set, gets the story as it happens, with the servers' logs and the devices' warnings.
	Verbose io.Writer
}

// Result is what came of one schedule.
type Result struct {
	// Failure is the first broken promise, or empty. It begins with its kind and a colon.
	Failure string
	Story   []string
	Steps   int
	// Tally counts what happened, by name.
	Tally map[string]int
}

// Kind returns the kind of the failure, such as "lost".
func (r Result) Kind() string {
	kind, _, _ := strings.Cut(r.Failure, ":")
	return kind
}

// world is one schedule. Its steps run side by side, but each holds mu except while it waits.
type world struct {
	mu sync.Mutex
	Result
	options Options
	t       *testing.T
	ctx     context.Context
	began   time.Time
	folder  string
	copies  int
	// repeating keeps further tries of the same check out of the story.
	repeating bool

	network  *network
	troubles []Trouble
	// calm ends when the trouble does, and cuts every outage short.
	calm  chan struct{}
	steps sync.WaitGroup

	sites []*site
	users []*user
	model
	tap *tap
}

// patience is how much real time a schedule may take. One that takes more has stopped its clock,
// as a goroutine does that waits for a mutex whose holder sleeps.
const patience = 5 * time.Minute

// Run plays the schedule of one seed. The seed decides the steps and the weather, but not
// how Go orders goroutines or the programs' own random pauses, so two runs can differ.
func Run(t *testing.T, seed uint64, options Options) Result {
	watchdog := time.AfterFunc(patience, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d hangs", seed))
	})
	defer watchdog.Stop()
	w := &world{options: options, tap: newTap(), folder: fmt.Sprint(options.EmptyData, "-", seed), Result: Result{Tally: map[string]int{}}}
	defer os.RemoveAll(w.folder)
	ended := false
	defer func() {
		if !ended {
			t.Logf("seed %d did not end:\n%s", seed, strings.Join(w.Story, "\n"))
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)))
		w.t, w.ctx, w.began, w.calm = t, t.Context(), time.Now(), make(chan struct{})
		w.network = newNetwork(rand.New(rand.NewPCG(seed, 1)))
		w.mu.Lock()
		defer w.mu.Unlock()
		w.play(seed)
		w.switchOff()
		w.sleep(2 * time.Minute) // Links that were severed end within it.
	})
	ended = true
	return w.Result
}

func (w *world) play(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, trouble := range AllTroubles {
		dice := random
		if trouble == Timers { // With dice of their own, a seed that has no timers tells the same story with or without them.
			dice = rand.New(rand.NewPCG(seed, math.MaxUint64))
		}
		if (chance(dice, trouble.likelihood()) || w.options.Always) && trouble.among(w.options.Troubles) {
			w.troubles = append(w.troubles, trouble)
		}
	}
	if w.populate(random); w.Failure != "" {
		return
	}
	w.network.setWeather(weather{
		latency: pick(random, time.Millisecond, 50*time.Millisecond),
		slow:    pick(random, 0, 0, 0.2), drop: pick(random, 0, 0, 0.005, 0.03),
	})
	for i, step := range w.plan(random) {
		w.Steps++
		if w.options.Skip[i] {
			continue
		}
		w.sleep(step.pause)
		// Each step has dice of its own, so that leaving one out changes the others as little as possible.
		dice := rand.New(rand.NewPCG(seed, uint64(i)+2))
		w.begin(func() { step.run(w, dice) })
	}
	w.sleep(upTo(random, pick(random, time.Second, time.Minute)))
	w.tell("the trouble ends")
	close(w.calm)
	w.network.setWeather(weather{})
	w.meanwhile(w.steps.Wait)
	w.judge(random)
}

// begin starts a step.
func (w *world) begin(step func()) {
	w.steps.Go(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		step()
	})
}

func (w *world) switchOff() {
	for _, u := range w.users {
		for _, d := range u.devices {
			d.kill()
		}
	}
	for _, s := range w.sites {
		s.stop()
	}
}

// meanwhile lets the other steps run while wait does. wait must not touch the world.
func (w *world) meanwhile(wait func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	wait()
}

func (w *world) sleep(d time.Duration) { w.meanwhile(func() { time.Sleep(d) }) }

// endure sleeps for d, or until the trouble ends.
func (w *world) endure(d time.Duration) {
	w.meanwhile(func() {
		select {
		case <-time.After(d):
		case <-w.calm:
		}
	})
}

// standStill returns at an instant when nothing else runs. Time moves only once all goroutines
// wait, and the odd length makes it unlikely that another's timer ends with this one.
func (w *world) standStill() { w.sleep(137 * time.Nanosecond) }

// tell adds a line to the story.
func (w *world) tell(format string, args ...any) {
	line := fmt.Sprintf("%9.3f  %s", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
	if w.Failure == "" && !w.repeating {
		w.Story = append(w.Story, line)
	}
	if w.options.Verbose != nil {
		fmt.Fprintln(w.options.Verbose, line)
	}
}

// fail keeps the first failure.
func (w *world) fail(format string, args ...any) {
	if w.Failure == "" {
		w.tell("FAILED: "+format, args...)
		w.Failure = fmt.Sprintf(format, args...)
	}
}

// must is for the simulation's own work, such as copying a folder.
func (w *world) must(err error) {
	if err != nil {
		w.fail("broken: %v", err)
	}
}

func chance(random *rand.Rand, p float64) bool { return random.Float64() < p }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d) + 1))
}
