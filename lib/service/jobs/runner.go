// Package jobs runs the jobs that commits leave in the outbox, and decides when
// one that failed is tried again. Each deployment decides when a lane runs, and sees to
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
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// BatchSize is the most jobs that a Handler gets at once.
	BatchSize = 64
	// MaxWait caps the wait between two attempts.
	MaxWait = 5 * time.Minute
	// GiveUpAfter is the age at which a job that still fails is parked.
	GiveUpAfter = 14 * 24 * time.Hour

	// longestWait is above every wait that a failure or a delayed push sets. A later time was set by a wrong clock.
	longestWait = 7 * time.Minute
	// laneFailuresPerDoubling keeps a lane's wait near a sixth of its outage, so that a peer which is back is soon served.
	laneFailuresPerDoubling = 4

	firstWait      = time.Second
	maxErrorLength = 300
)

// Handler does the jobs of one kind of lane. A job may run more than once.
type Handler interface {
	// Do returns a result for each job: nil finishes it, ErrAgain leaves it due, Continue replaces it,
	// a Final error parks it, a Drop ends it, and any other retries it later. laneErr holds the whole lane back,
	// as when a peer is down; results may then be nil, which leaves every job due.
	Do(ctx context.Context, lane store.Lane, jobs []store.Job) (results []error, laneErr error)
}

// A Quitter is a Handler that is told before a job is parked or dropped. If that fails, the job is tried again.
type Quitter interface {
	GiveUp(ctx context.Context, job store.Job, cause error) error
}

// ErrAgain says that a job has not failed, but is not done.
var ErrAgain = errors.New("the job is not done yet")

type continuation struct{ next store.Job }

func (continuation) Error() string { return "the job goes on" }

// Continue is the result of a job that has not failed, and goes on as next: from another place, or at a later time.
func Continue(next store.Job) error { return continuation{next} }

// Continues reports whether a result is one of Continue.
func Continues(result error) bool {
	_, ok := errors.AsType[continuation](result)
	return ok
}

type finalError struct {
	error
	after time.Duration
	drop  bool
}

func (e finalError) Unwrap() error { return e.error }

// Final marks an error that trying again will not mend.
func Final(err error) error { return finalError{error: err} }

// FinalAfter is Final for a job of at least the given age. A younger one is tried once more, at that age.
func FinalAfter(age time.Duration, err error) error { return finalError{error: err, after: age} }

// Drop is Final for a job that is of no use to an operator either.
func Drop(err error) error { return finalError{error: err, drop: true} }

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
		handler = unknownKind{}
	}
	now := clock()
	backoff, err := r.Outbox.Backoff(ctx, lane)
	if err != nil || now.UnixMilli() < believable(backoff.UntilMs, now) {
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

// unknownKind parks the jobs of a lane that nothing here can do, so that they neither hang nor are lost.
type unknownKind struct{}

func (unknownKind) Do(_ context.Context, lane store.Lane, jobs []store.Job) ([]error, error) {
	return slices.Repeat([]error{Final(fmt.Errorf("this server has no handler for a lane of kind %.40q", lane.Kind()))}, len(jobs)), nil
}

// Next returns when the lane has work again, which may be in the past. ok is false
// if it is empty, or holds only parked jobs.
func (r *Runner) Next(ctx context.Context, lane store.Lane, now time.Time) (due time.Time, ok bool, err error) {
	first, err := r.Outbox.Jobs(ctx, lane, store.Job{}, 1)
	if err != nil || len(first) == 0 || first[0].DueMs == store.Parked {
		return time.Time{}, false, err
	}
	backoff, err := r.Outbox.Backoff(ctx, lane)
	return time.UnixMilli(max(dueMs(first[0], now), believable(backoff.UntilMs, now))), err == nil, err
}

// believable returns the end of a wait, or 0 if the clock must have been ahead when it was set.
func believable(untilMs int64, now time.Time) int64 {
	if untilMs > now.Add(longestWait).UnixMilli() {
		return 0
	}
	return untilMs
}

func dueMs(job store.Job, now time.Time) int64 {
	if job.DueMs == store.Parked || job.Lane.WaitsForDays() {
		return job.DueMs
	}
	return believable(job.DueMs, now)
}

func (r *Runner) due(ctx context.Context, lane store.Lane, now time.Time) ([]store.Job, error) {
	jobs, err := r.Outbox.Jobs(ctx, lane, store.Job{}, BatchSize)
	return slices.DeleteFunc(jobs, func(j store.Job) bool { return dueMs(j, now) > now.UnixMilli() }), err
}

func (r *Runner) record(ctx context.Context, jobs []store.Job, results []error, now time.Time) (err error) {
	var done []store.Job
	for i, result := range results {
		continued, continues := errors.AsType[continuation](result)
		switch {
		case result == nil:
			done = append(done, jobs[i])
		case continues:
			continued.next.CreatedMs = now.UnixMilli() // Only time spent failing counts toward GiveUpAfter.
			err = errors.Join(err, r.Outbox.Reschedule(ctx, jobs[i], continued.next))
		case !errors.Is(result, ErrAgain):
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
	next.CreatedMs = min(job.CreatedMs, now.UnixMilli()) // A job from a clock that was ahead must grow old too.
	next.LastError = describe(cause)
	next.DueMs = now.Add(r.wait(next.Attempts, cause)).UnixMilli()
	final, isFinal := errors.AsType[finalError](cause)
	if isFinal {
		next.DueMs = next.CreatedMs + final.after.Milliseconds()
	}
	if over := isFinal && next.DueMs <= now.UnixMilli() || tooOld(job, now); !over {
		r.Log.Debug("job will be retried", "lane", job.Lane, "attempts", next.Attempts, "error", next.LastError)
		return r.Outbox.Reschedule(ctx, job, next)
	}
	if quitter, ok := r.Handlers[job.Lane.Kind()].(Quitter); ok {
		if err := quitter.GiveUp(ctx, job, cause); err != nil {
			return err
		}
	}
	if final.drop {
		return r.Outbox.Finish(ctx, []store.Job{job})
	}
	next.DueMs, next.TriedMs = store.Parked, now.UnixMilli()
	r.Log.Warn("job parked", "lane", job.Lane, "attempts", next.Attempts, "error", next.LastError)
	return r.Outbox.Reschedule(ctx, job, next)
}

// holdBack makes the whole lane wait, and parks what has waited too long.
func (r *Runner) holdBack(ctx context.Context, lane store.Lane, failures int, cause error, now time.Time) error {
	wait := r.wait(1+(failures-1)/laneFailuresPerDoubling, cause)
	backoff := store.Backoff{Failures: failures, UntilMs: now.Add(wait).UnixMilli(), LastError: describe(cause)}
	r.Log.Warn("lane held back", "lane", lane, "failures", failures, "error", backoff.LastError)
	if err := r.Outbox.SetBackoff(ctx, lane, backoff); err != nil {
		return err
	}
	for {
		jobs, err := r.due(ctx, lane, now)
		jobs = slices.DeleteFunc(jobs, func(j store.Job) bool { return !tooOld(j, now) })
		if err != nil || len(jobs) == 0 {
			return err
		}
		if err := r.record(ctx, jobs, slices.Repeat([]error{cause}, len(jobs)), now); err != nil {
			return err
		}
	}
}

// wait doubles with each failure up to MaxWait. Jitter takes up to half of it away.
// A peer that says when to try again gets at least that long.
func (r *Runner) wait(failures int, cause error) time.Duration {
	jitter := r.Jitter
	if jitter == nil {
		jitter = rand.Float64
	}
	full := min(firstWait<<min(failures-1, 16), MaxWait)
	wait := full - time.Duration(jitter()*float64(full/2))
	if refusal, ok := errors.AsType[*wire.Error](cause); ok {
		wait = min(max(wait, refusal.RetryAfter()), MaxWait)
	}
	return wait
}

// tooOld reports whether a job that fails is to be parked. One that erases expired blocks never is.
func tooOld(job store.Job, now time.Time) bool {
	return job.Lane.Kind() != store.LaneExpire && now.Sub(time.UnixMilli(job.CreatedMs)) >= GiveUpAfter
}

// describe bounds an error's text, part of which a peer may have written.
func describe(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxErrorLength)], "")
}
