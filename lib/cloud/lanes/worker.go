package lanes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// A lease is short and often renewed, so that a worker that dies soon frees its lane.
	leaseTerm  = 15 * time.Second
	renewEvery = 4 * time.Second
	// margin is what each step leaves of the invocation for the next: a handler for
	// recording its results, and that for handing the lane on.
	margin = 5 * time.Second
	// startRoundsFor leaves the last round most of the invocation.
	startRoundsFor = 15 * time.Second
)

// Store is an outbox whose lanes can be leased. Package dynamo has it.
type Store interface {
	store.Outbox
	Lease(ctx context.Context, lane store.Lane, owner string, now time.Time, term time.Duration) (held bool, err error)
	Release(ctx context.Context, lane store.Lane, owner string) error
}

// Worker runs lanes, each in one invocation at a time.
type Worker struct {
	store  Store
	waker  Waker
	runner jobs.Runner
}

// NewWorker returns a worker with a handler for each kind of lane that it is given.
func NewWorker(s Store, waker Waker, log *slog.Logger, handlers map[string]jobs.Handler) *Worker {
	bounded := map[string]jobs.Handler{}
	for kind, handler := range handlers {
		bounded[kind] = timely{handler}
	}
	return &Worker{store: s, waker: waker, runner: jobs.Runner{Outbox: s, Handlers: bounded, Log: log}}
}

// timely stops a handler before its round ends. Running out of time then counts as the
// lane's failure and is backed off, or a peer that never finishes would be served without a pause.
type timely struct{ jobs.Handler }

func (h timely) Do(ctx context.Context, lane store.Lane, jobs []store.Job) ([]error, error) {
	ctx, cancel := cloud.Sparing(ctx, margin)
	defer cancel()
	return h.Handler.Do(ctx, lane, jobs)
}

// GiveUp implements jobs.Quitter for a handler that does.
func (h timely) GiveUp(ctx context.Context, job store.Job, cause error) error {
	if quitter, ok := h.Handler.(jobs.Quitter); ok {
		return quitter.GiveUp(ctx, job, cause)
	}
	return nil
}

// Run does a lane's due work, and has the lane woken when it has more. atMs is a time that counts as come.
// It just ends if nothing is due or the lane is taken: whoever ran it last, or runs it now, sees to the rest.
func (w *Worker) Run(ctx context.Context, lane store.Lane, atMs int64) error {
	now := func() time.Time { return time.UnixMilli(max(time.Now().UnixMilli(), atMs)) }
	if due, ok, err := w.runner.Next(ctx, lane, now()); !ok || due.After(now()) {
		return err
	}
	owner := rand.Text()
	if held, err := w.store.Lease(ctx, lane, owner, time.Now(), leaseTerm); !held {
		return err
	}
	err := w.drain(ctx, lane, owner, now)
	if err = errors.Join(err, w.store.Release(ctx, lane, owner)); err != nil {
		return fmt.Errorf("lane %q: %w", lane, err)
	}
	// Only now: a job that came while the lane was taken is seen here, and a later one finds the lane free.
	due, ok, err := w.runner.Next(ctx, lane, now())
	if !ok {
		return err
	}
	return w.waker.Wake(ctx, lane, due)
}

func (w *Worker) drain(ctx context.Context, lane store.Lane, owner string, now func() time.Time) error {
	var renewing sync.WaitGroup
	defer renewing.Wait()
	rounds, stop := cloud.Sparing(ctx, margin)
	defer stop()
	renewing.Go(func() {
		defer stop()
		w.renew(ctx, lane, owner, rounds.Done())
	})
	for began := time.Now(); time.Since(began) < startRoundsFor; {
		if worked, err := w.runner.Round(rounds, lane, now); !worked || err != nil {
			return err
		}
	}
	return nil
}

// renew keeps a lease until done, or until it is lost. A renewal is never
// abandoned half way, since it could then land after the release.
func (w *Worker) renew(ctx context.Context, lane store.Lane, owner string, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(renewEvery):
		}
		if held, err := w.store.Lease(ctx, lane, owner, time.Now(), leaseTerm); !held {
			w.runner.Log.Warn("a lane's lease was lost", "lane", lane, "error", err)
			return
		}
	}
}

// Discard is the jobs.Handler of a kind of lane that is switched off.
type Discard struct{}

// Do finishes every job.
func (Discard) Do(_ context.Context, _ store.Lane, jobs []store.Job) ([]error, error) {
	return make([]error, len(jobs)), nil
}
