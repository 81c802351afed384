package store

import (
	"context"
	"slices"
)

// JobLister is the part of Outbox that a walk needs.
type JobLister interface {
	Lanes(ctx context.Context) ([]Lane, error)
	Jobs(ctx context.Context, lane Lane, after Job, limit int) ([]Job, error)
}

// EachJob walks the wanted lanes, one after another in order of their names.
func EachJob(ctx context.Context, from JobLister, wanted func(Lane) bool, visit func(Job) error) error {
	lanes, err := from.Lanes(ctx)
	slices.Sort(lanes)
	for _, lane := range lanes {
		if err == nil && wanted(lane) {
			err = EachJobIn(ctx, from, lane, visit)
		}
	}
	return err
}

// EachJobIn walks one lane. A job that is put off meanwhile may be visited twice.
func EachJobIn(ctx context.Context, from JobLister, lane Lane, visit func(Job) error) error {
	const pageSize = 100
	for last := (Job{}); ; {
		page, err := from.Jobs(ctx, lane, last, pageSize)
		for i := 0; err == nil && i < len(page); i++ {
			last, err = page[i], visit(page[i])
		}
		if err != nil || len(page) < pageSize {
			return err
		}
	}
}
