// Package faults tests what package sim cannot reach: storage that fails at any call, functions that
// die alone as on Lambda, clocks that differ, and clients that acknowledge in other ways than the SDK.
// It runs the real core, runner, forwarder, directory cache and file catalog under a seeded scheduler,
// with a model of a device. Then it heals them and checks the two promises, block by block.
// A seed decides everything, so a failure replays exactly.
package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/store"
)

// Options says how a schedule is run. The zero value will do.
type Options struct {
	// Trace, if set, gets a line for each step.
	Trace io.Writer
	// Tally, if set, counts what happened, by name.
	Tally map[string]int
	// Open, if set, replaces the store in memory. It must return an empty store.
	Open func() store.Store
}

var (
	start      = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	background = context.Background()
)

const (
	// longestStep bounds one call to storage. A write that failed may land up to lateBy after that.
	longestStep = 8 * time.Second
	lateBy      = 5 * time.Second
	arrivalLag  = 20 * time.Second
	// invocationLimit is when Lambda kills a request.
	invocationLimit = 29 * time.Second
)

// weather is the chance of each fault. Every seed has its own, since some
// bugs show only when one fault is common and the others are absent.
type weather struct {
	slow       float64 // a step or a frame takes seconds
	failure    float64 // a call to storage or the directory fails
	kill       float64 // a task is killed at a step
	crash      float64 // its whole server is
	drop       float64 // a request or a reply is lost
	duplicate  float64 // a request or a queued backlog arrives twice
	lostEvent  float64 // a live event is lost though its connection lives
	slowCommit float64 // a commit takes seconds while all else is quick
	slowReader float64 // a backlog waits for its reader
	lostAck    float64 // a device does not acknowledge
}

// world is one schedule.
type world struct {
	scheduler
	options Options
	random  *rand.Rand
	weather weather
	healed  bool
	skipped time.Duration // by outages that the scheduler does not sit through
	err     error

	blackedOut, clocksJump bool
	// limit is when the healed world must be at rest.
	limit time.Duration

	servers []*server
	users   []*user
	devices []*device
	// signed is every block that a user signed, by its base64. Each is sent until it is accepted.
	signed map[string]*block
	blocks []*block
	// unfinished counts the users' tasks that are under way or still to come.
	unfinished int
}

// Run plays the schedule of one seed, and returns the first broken promise.
func Run(seed uint64, options Options) error {
	w := &world{options: options, random: rand.New(rand.NewPCG(seed, 0)), signed: map[string]*block{}}
	w.weather = weather{
		slow: pick(w, 0, 0.02, 0.1), failure: pick(w, 0, 0.02, 0.1), kill: pick(w, 0, 0.005, 0.03), crash: pick(w, 0, 0.001, 0.005),
		drop: pick(w, 0, 0.05, 0.2), duplicate: pick(w, 0, 0.2), lostEvent: pick(w, 0, 0.1, 0.5), lostAck: pick(w, 0, 0.2),
		slowCommit: pick(w, 0, 0.4), slowReader: pick(w, 0, 0, 0.8),
	}
	w.clocksJump = w.chance(0.15)
	w.logf("weather %+v", w.weather)
	w.populate()
	storm := w.writeScript() + w.upTo(40*time.Second)
	w.planDisasters(storm)
	w.after(storm, func() {
		w.heal()
		if err := w.verify(); err != nil {
			w.failf("%w", err)
		}
		w.ending = true
	})
	w.run()
	return w.err
}

func (w *world) newStore(lambda bool) store.Store {
	switch {
	case w.options.Open != nil:
		return w.options.Open()
	case lambda:
		return memory.New(arrivalLag)
	}
	return memory.New(0)
}

// planDisasters adds what takes more than one unlucky step.
func (w *world) planDisasters(storm time.Duration) {
	for range w.random.IntN(4) {
		a, b := pick(w, w.servers...), pick(w, w.servers...)
		w.after(w.upTo(storm), func() { w.partition(a, b) })
	}
	for range w.random.IntN(3) {
		w.after(w.upTo(storm), pick(w, w.servers...).crash)
	}
	for range w.random.IntN(3) {
		s := pick(w, w.servers...)
		w.after(w.upTo(storm), s.cleanUp)
	}
	if s := pick(w, w.servers...); w.clocksJump && !s.lambda { // AWS keeps Lambda's clocks.
		w.after(w.upTo(storm), s.jumpClock)
	}
	if w.chance(0.1) {
		w.after(w.upTo(storm), w.blackout)
	}
}

// partition keeps a from reaching b for a while. b may still reach a.
func (w *world) partition(a, b *server) {
	w.note("partitions", a.name, b.name)
	a.cutOff[b]++
	w.sleep(w.upTo(2 * time.Minute))
	a.cutOff[b]--
}

// blackout stops everything for longer than forwards are retried.
func (w *world) blackout() {
	w.note("blackouts of 15 days")
	w.blackedOut = true
	for _, s := range w.servers {
		s.crash()
		s.hangUp()
	}
	w.skipped += 15 * 24 * time.Hour
}

func (w *world) heal() {
	w.logf("healed")
	w.weather, w.healed = weather{}, true
	for _, s := range w.servers {
		s.boot()
	}
}

func (w *world) now() time.Time { return start.Add(w.elapsed + w.skipped) }

func (w *world) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d) + 1))
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// latency is how long one step or one frame takes.
func (w *world) latency() time.Duration {
	if w.chance(w.weather.slow) {
		return w.upTo(longestStep)
	}
	return w.upTo(20 * time.Millisecond)
}

// note counts a happening and traces it.
func (w *world) note(what string, details ...any) {
	if w.options.Tally != nil && !w.ending {
		w.options.Tally[what]++
	}
	if w.options.Trace != nil {
		w.logf("%s %v", what, details)
	}
}

func (w *world) logf(format string, args ...any) {
	if w.options.Trace != nil && !w.ending {
		fmt.Fprintf(w.options.Trace, "%10.3f %s\n", w.elapsed.Seconds(), fmt.Sprintf(format, args...))
	}
}

// failf ends the schedule.
func (w *world) failf(format string, args ...any) {
	if !w.ending {
		w.err = fmt.Errorf(format, args...)
		w.logf("FAILED: %v", w.err)
		w.ending = true
	}
}

var (
	errKilled   = errors.New("the process is dead")
	errInjected = errors.New("injected failure")
	errNoAnswer = errors.New("no answer")
)
