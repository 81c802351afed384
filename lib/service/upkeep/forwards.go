package upkeep

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// This file walks all waiting and parked forwards, a slice at a time.

const (
	forwardsInASlice = 2000
	forwardsInAPage  = 100
)

// nextForwards visits the next slice of a round, and keeps its place if the round is not over.
// It returns an error if the round has been under way for days.
func (p Planner) nextForwards(ctx context.Context, visit func(store.Job) error) error {
	// A list is read afresh, and a single row may come from a cache.
	rows, err := p.Store.ListRows(ctx, store.ReplanRow.List, "", 1)
	if err != nil {
		return err
	}
	place, last := store.Row{RowKey: store.ReplanRow, Count: p.Now().UnixMilli()}, store.Job{}
	if len(rows) > 0 {
		place = rows[0]
		_ = json.Unmarshal([]byte(place.Value), &last) // After a damaged place the round starts again.
	}
	last, more, err := p.visitAfter(ctx, last, visit)
	if err != nil {
		return err
	}
	if !more {
		if len(rows) > 0 {
			_, err = p.Store.RemoveRow(ctx, store.ReplanRow)
		}
		return err
	}
	value, _ := json.Marshal(last) // A job is plain data.
	place.Value = string(value)
	if _, err := p.Store.PutRow(ctx, place); err != nil {
		return err
	}
	if began := time.UnixMilli(place.Count); p.Now().Sub(began) > longestSweep {
		return fmt.Errorf("it has fallen behind: this round began on %s", began.UTC().Format(time.DateOnly))
	}
	return nil
}

// visitAfter goes on after a job, lane by lane. It returns the last that it visited, and whether there may be more.
func (p Planner) visitAfter(ctx context.Context, last store.Job, visit func(store.Job) error) (store.Job, bool, error) {
	lanes, err := p.Store.Lanes(ctx)
	if err != nil {
		return last, false, err
	}
	lanes = slices.DeleteFunc(lanes, func(lane store.Lane) bool { return !lane.IsForwarding() || lane < last.Lane })
	slices.Sort(lanes)
	for visited := 0; len(lanes) > 0; {
		if visited >= forwardsInASlice {
			return last, true, nil
		}
		after := last
		if after.Lane != lanes[0] {
			after = store.Job{}
		}
		page, err := p.Store.Jobs(ctx, lanes[0], after, forwardsInAPage)
		if err != nil {
			return last, false, err
		}
		for _, last = range page {
			if err := visit(last); err != nil {
				return last, false, err
			}
		}
		if visited += len(page); len(page) < forwardsInAPage {
			lanes = lanes[1:]
		}
	}
	return last, false, nil
}
