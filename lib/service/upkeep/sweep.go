package upkeep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// This file runs a sweep as a list of steps, each of which goes a page at a time. So a sweep can
// stop between any two pages, and another invocation can go on from there.

const (
	// sliceTime is how long one call of SweepIfDue goes on, and sliceMargin what it leaves of its context's time.
	sliceTime   = 10 * time.Minute
	sliceMargin = 2 * time.Minute
	// longestSlice is when a slice that has not reported back counts as dead. Lambda has stopped it by then.
	longestSlice = 15 * time.Minute
	// longestSweep is how long a sweep may take before that is reported.
	longestSweep = 3 * day
)

// progress is how far a sweep has come. Its JSON form is stored, in store.LastSweepRow.
type progress struct {
	// Limits are those that the sweep applies, as text.
	Limits  string `json:"limits"`
	BeganMs int64  `json:"beganMs"`
	// Step is an index into sweepSteps, or their number once all is done. Place is where that step goes on.
	Step  int    `json:"step"`
	Place string `json:"place,omitempty"`
	// BusyUntilMs is set while a slice runs.
	BusyUntilMs int64 `json:"busyUntilMs,omitempty"`
	// Spoilt says that a slice failed, and so the recount is incomplete and must not be used.
	Spoilt bool `json:"spoilt,omitempty"`
}

// sweep is one slice of a sweep, or all of it.
type sweep struct {
	Sweeper
	progress
	// timeIsUp reports whether to stop after the present page.
	timeIsUp func() bool
	// tally holds what is still to be added to the recount's rows.
	tally store.Charges
	// erased counts records, and removed files, for the log.
	erased, removed, removedBytes int64
}

// sweepSteps each do one page from a place on, and return the next place, or "" when they are done.
// The place of the first page is "" too.
var sweepSteps = []func(s *sweep, ctx context.Context, place string) (next string, err error){
	(*sweep).dropRecount,
	(*sweep).noteUsage,
	(*sweep).sweepRecords,
	(*sweep).applyRecount,
	(*sweep).collectFiles,
	(*sweep).releaseHolds,
}

// Sweep does nothing unless some limit is set. Otherwise it reads every record once.
func (s Sweeper) Sweep(ctx context.Context) error {
	if s.Limits == (Limits{}) {
		return nil
	}
	whole := sweep{Sweeper: s, progress: progress{BeganMs: s.Now().UnixMilli()}, timeIsUp: func() bool { return false }}
	return whole.run(ctx)
}

// SweepIfDue is for a schedule that fires more often than Period. It does the next slice of a sweep. It starts
// one when that is due or the limits have changed, and returns an error if one has been under way for days.
func (s Sweeper) SweepIfDue(ctx context.Context) error {
	if s.Limits == (Limits{}) {
		return nil
	}
	now := s.Now()
	last, due, err := s.nextSlice(ctx, now)
	if err != nil || !due {
		return err
	}
	slice := sweep{Sweeper: s, progress: last, timeIsUp: func() bool {
		deadline, limited := ctx.Deadline()
		return s.Now().Sub(now) >= sliceTime || limited && time.Until(deadline) < sliceMargin
	}}
	last.BusyUntilMs = now.Add(longestSlice).UnixMilli()
	if _, err := s.Store.PutRow(ctx, last.row()); err != nil {
		return fmt.Errorf("storing that a sweep is under way: %w", err)
	}
	err = slice.run(ctx)
	slice.Spoilt = slice.Spoilt || err != nil
	if began := time.UnixMilli(slice.BeganMs); !slice.isDone() && s.Now().Sub(began) > longestSweep {
		err = errors.Join(err, fmt.Errorf("the sweep has fallen behind: it began on %s", began.UTC().Format(time.DateOnly)))
	}
	return errors.Join(err, s.save(ctx, last, slice.progress))
}

// nextSlice returns where to go on from, if a slice is due.
func (s Sweeper) nextSlice(ctx context.Context, now time.Time) (last progress, due bool, err error) {
	rows, err := s.Store.Rows(ctx, store.LastSweepRow)
	if err != nil {
		return last, false, fmt.Errorf("reading how far the sweep has come: %w", err)
	}
	_ = json.Unmarshal([]byte(rows[0].Value), &last) // Anything else counts as no sweep so far.
	if now.UnixMilli() < last.BusyUntilMs {
		return last, false, nil
	}
	fresh := progress{Limits: fmt.Sprint(s.Limits), BeganMs: now.UnixMilli()}
	if last.Limits != fresh.Limits {
		return fresh, true, nil
	}
	if last.isDone() {
		return fresh, now.Sub(time.UnixMilli(last.BeganMs)).Abs() >= s.Period(), nil
	}
	last.Spoilt, last.BusyUntilMs = last.Spoilt || last.BusyUntilMs != 0, 0
	return last, true, nil
}

// save stores how far a slice has come. An import removes the row to ask for a new sweep, and that must hold.
func (s Sweeper) save(ctx context.Context, before, after progress) error {
	old, err := s.Store.PutRow(ctx, after.row())
	if err == nil && old != before.row() && old != after.row() {
		_, err = s.Store.RemoveRow(ctx, store.LastSweepRow)
	}
	if err != nil {
		return fmt.Errorf("storing how far the sweep has come: %w", err)
	}
	return nil
}

func (p progress) isDone() bool { return p.Step >= len(sweepSteps) }

func (p progress) row() store.Row {
	value, _ := json.Marshal(p) // Plain fields cannot fail.
	return store.Row{RowKey: store.LastSweepRow, Value: string(value)}
}

// run does at least one page, and goes on until the sweep is done or the time is up.
func (s *sweep) run(ctx context.Context) error {
	s.tally = store.Charges{}
	defer s.logResults()
	for over := false; !over; over = s.isDone() || s.timeIsUp() {
		next, err := sweepSteps[s.Step](s, ctx, s.Place)
		if err == nil && (next == "" || len(s.tally) >= talliedAtOnce) {
			err = s.storeTally(ctx)
		}
		if err != nil {
			return err
		}
		if s.Place = next; next == "" {
			s.Step++
		}
	}
	return s.storeTally(ctx)
}

func (s *sweep) logResults() {
	if s.erased > 0 {
		s.Log.Info("erased messages and receipts that are past the retention", "records", s.erased)
	}
	if s.removed > 0 {
		s.Log.Info("removed files that no message lists", "files", s.removed, "bytes", s.removedBytes)
	}
}
