package server

import (
	"context"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// sweepEvery finds the jobs that nobody woke a worker for: those from before a
	// restart, and those that an operator's command added or resumed.
	sweepEvery = 5 * time.Second
	// maxRounds bounds the lanes of one kind that run at once, and so the sockets that peers can tie up.
	maxRounds = 512
)

// workers gives each lane that has work a goroutine of its own, so that none waits for another.
type workers struct {
	runner *jobs.Runner
	slots  map[string]chan struct{} // by kind of lane
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup

	mu    sync.Mutex
	lanes map[store.Lane]chan struct{} // each running lane's wake-up call
}

// waitingLanes finds the lanes that have work, now or later.
type waitingLanes interface {
	WaitingLanes(ctx context.Context) ([]store.Lane, error)
}

func newWorkers() *workers {
	w := &workers{slots: map[string]chan struct{}{}, lanes: map[store.Lane]chan struct{}{}}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	return w
}

// start comes before any wake.
func (w *workers) start(outbox waitingLanes, period time.Duration, runner *jobs.Runner) {
	w.runner = runner
	for kind := range runner.Handlers {
		w.slots[kind] = make(chan struct{}, maxRounds)
	}
	w.every(period, func(ctx context.Context) error {
		lanes, err := outbox.WaitingLanes(ctx)
		for _, lane := range lanes {
			w.wake(lane)
		}
		return err
	})
}

// every runs a task now, and again each time that a period has passed since it ended.
func (w *workers) every(period time.Duration, task func(context.Context) error) {
	w.group.Go(func() {
		for w.ctx.Err() == nil {
			w.report(task(w.ctx))
			w.sleep(period, nil)
		}
	})
}

func (w *workers) stop() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.group.Wait()
}

func (w *workers) wake(lane store.Lane) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch woken, running := w.lanes[lane]; {
	case w.ctx.Err() != nil:
	case !running:
		woken = make(chan struct{}, 1)
		w.lanes[lane] = woken
		w.group.Go(func() { w.run(lane, woken) })
	case len(woken) == 0:
		woken <- struct{}{}
	}
}

func (w *workers) run(lane store.Lane, woken chan struct{}) {
	for w.ctx.Err() == nil {
		due, more, err := w.round(lane)
		switch {
		case err != nil:
			w.report(err)
			w.sleep(time.Second, nil)
		case more:
			w.sleep(time.Until(due), woken)
		case w.retire(lane, woken):
			return
		}
	}
}

func (w *workers) round(lane store.Lane) (due time.Time, more bool, err error) {
	slots, known := w.slots[lane.Kind()]
	if !known { // The runner parks such jobs, which takes no slot.
		slots = make(chan struct{}, 1)
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-w.ctx.Done():
		return due, false, w.ctx.Err()
	}
	if _, err := w.runner.Round(w.ctx, lane, time.Now); err != nil {
		return due, false, err
	}
	return w.runner.Next(w.ctx, lane, time.Now())
}

// retire ends a lane's goroutine, unless a job came after it last looked.
func (w *workers) retire(lane store.Lane, woken chan struct{}) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-woken:
		return false
	default:
		delete(w.lanes, lane)
		return true
	}
}

func (w *workers) sleep(d time.Duration, woken <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-woken:
	case <-w.ctx.Done():
	}
}

func (w *workers) report(err error) {
	if err != nil && w.ctx.Err() == nil {
		w.runner.Log.Error("background work failed, and will be tried again", "error", err)
	}
}
