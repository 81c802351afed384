// Package jobs runs the jobs that commits leave in the outbox, and decides when
// one that failed is tried again. Each home decides when a lane runs, and sees to
// it that only one runner is in a lane at a time.
package jobs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// BatchSize is the most jobs that a Handler gets at once.
	BatchSize = 64
	// MaxWait caps the wait between two attempts.
	MaxWait = 5 * time.Minute
	// GiveUpAfter is the age at which a job that still fails is parked.
	GiveUpAfter = 14 * 24 * time.Hour

	firstWait      = time.Second
	maxErrorLength = 300
)

// Handler does the jobs of one kind of lane. A job may run more than once.
type Handler interface {
	// Do returns a result for each job: nil finishes it, ErrAgain leaves it due, a Final
	// error parks it, and any other retries it later. laneErr holds the whole lane back, as
	// when a peer is down; results may then be nil, which leaves every job due.
	Do(ctx context.Context, lane store.Lane, jobs []store.Job) (results []error, laneErr error)
}

// ErrAgain says that a job has not failed, but is not done.
var ErrAgain = errors.New("the job is not done yet")

type finalError struct {
	error
	after time.Duration
}

func (e finalError) Unwrap() error { return e.error }

// Final marks an error that trying again will not mend.
func Final(err error) error { return finalError{error: err} }

// FinalAfter is Final for a job of at least the given age. A younger one is tried once more, at that age.
func FinalAfter(age time.Duration, err error) error { return finalError{error: err, after: age} }

// Runner runs lanes.
type Runner struct {
	Outbox store.Outbox
	// Handlers has one for each kind of lane that this runner is given.
	Handlers map[string]Handler
	Log      *slog.Logger
	// Jitter, if set, replaces rand.Float64.
	Jitter func() float64
}

// Round gives one batch of the lane's due jobs to its handler, and records the
// results. It reports whether there were any.
func (r *Runner) Round(ctx context.Context, lane store.Lane, clock func() time.Time) (worked bool, err error) {
	handler := r.Handlers[lane.Kind()]
	if handler == nil {
		return false, fmt.Errorf("no handler for lane %q", lane)
	}
	now := clock()
	backoff, err := r.Outbox.Backoff(ctx, lane)
	if err != nil || now.UnixMilli() < backoff.UntilMs {
		return false, err
	}
	jobs, err := r.due(ctx, lane, now)
	if err != nil || len(jobs) == 0 {
		return false, err
	}
	results, laneErr := handler.Do(ctx, lane, jobs)
	if laneErr != nil && ctx.Err() != nil {
		return true, ctx.Err() // we are stopping, which is not the peer's fault
	}
	now = clock() // or an attempt that outlasts its wait would be repeated without a pause
	if err := r.record(ctx, jobs, results, now); err != nil {
		return true, err
	}
	if laneErr != nil {
		return true, r.holdBack(ctx, lane, backoff.Failures+1, laneErr, now)
	}
	if backoff != (store.Backoff{}) {
		err = r.Outbox.SetBackoff(ctx, lane, store.Backoff{})
	}
	return true, err
}

// Next returns when the lane has work again, which may be in the past. ok is false
// if it is empty, or holds only parked jobs.
func (r *Runner) Next(ctx context.Context, lane store.Lane) (due time.Time, ok bool, err error) {
	first, err := r.Outbox.Jobs(ctx, lane, store.Job{}, 1)
	if err != nil || len(first) == 0 || first[0].DueMs == store.Parked {
		return time.Time{}, false, err
	}
	backoff, err := r.Outbox.Backoff(ctx, lane)
	return time.UnixMilli(max(first[0].DueMs, backoff.UntilMs)), err == nil, err
}

func (r *Runner) due(ctx context.Context, lane store.Lane, now time.Time) ([]store.Job, error) {
	jobs, err := r.Outbox.Jobs(ctx, lane, store.Job{}, BatchSize)
	return slices.DeleteFunc(jobs, func(j store.Job) bool { return j.DueMs > now.UnixMilli() }), err
}

func (r *Runner) record(ctx context.Context, jobs []store.Job, results []error, now time.Time) (err error) {
	var done []store.Job
	for i, result := range results {
		if result == nil {
			done = append(done, jobs[i])
		} else if !errors.Is(result, ErrAgain) {
			err = errors.Join(err, r.postpone(ctx, jobs[i], result, now))
		}
	}
	if len(done) > 0 {
		err = errors.Join(err, r.Outbox.Finish(ctx, done))
	}
	return err
}

// postpone moves a failed job behind the others, so that it holds none of them up.
func (r *Runner) postpone(ctx context.Context, job store.Job, cause error, now time.Time) error {
	next := job
	next.Attempts++
	next.LastError = describe(cause)
	next.DueMs = now.Add(r.wait(next.Attempts)).UnixMilli()
	final, isFinal := errors.AsType[finalError](cause)
	if isFinal {
		next.DueMs = job.CreatedMs + final.after.Milliseconds()
	}
	if isFinal && (final.after == 0 || next.DueMs <= now.UnixMilli()) || expired(job, now) {
		next.DueMs = store.Parked
		r.Log.Warn("job parked", "lane", job.Lane, "attempts", next.Attempts, "error", next.LastError)
	} else {
		r.Log.Debug("job will be retried", "lane", job.Lane, "attempts", next.Attempts, "error", next.LastError)
	}
	return r.Outbox.Reschedule(ctx, job, next)
}

// holdBack makes the whole lane wait, and parks what has waited too long.
func (r *Runner) holdBack(ctx context.Context, lane store.Lane, failures int, cause error, now time.Time) error {
	backoff := store.Backoff{Failures: failures, UntilMs: now.Add(r.wait(failures)).UnixMilli(), LastError: describe(cause)}
	r.Log.Warn("lane held back", "lane", lane, "failures", failures, "error", backoff.LastError)
	if err := r.Outbox.SetBackoff(ctx, lane, backoff); err != nil {
		return err
	}
	for {
		jobs, err := r.due(ctx, lane, now)
		jobs = slices.DeleteFunc(jobs, func(j store.Job) bool { return !expired(j, now) })
		if err != nil || len(jobs) == 0 {
			return err
		}
		if err := r.record(ctx, jobs, slices.Repeat([]error{cause}, len(jobs)), now); err != nil {
			return err
		}
	}
}

// wait doubles with each failure up to MaxWait. Jitter takes up to half of it away.
func (r *Runner) wait(failures int) time.Duration {
	jitter := r.Jitter
	if jitter == nil {
		jitter = rand.Float64
	}
	full := min(firstWait<<min(failures-1, 16), MaxWait)
	return full - time.Duration(jitter()*float64(full/2))
}

func expired(job store.Job, now time.Time) bool {
	return now.Sub(time.UnixMilli(job.CreatedMs)) >= GiveUpAfter
}

// describe bounds an error's text, part of which a peer may have written.
func describe(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxErrorLength)], "")
}
