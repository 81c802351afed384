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

// KeyedRecord is a record with its key.
type KeyedRecord struct {
	Key Key
	Record
}

// RecordScanner reads all records a page at a time, in an order of its own.
type RecordScanner interface {
	// ScanRecords returns the page that begins at a place, and where the next begins. The first page's place is "",
	// and so is the place after the last. A page may be empty. A place stays good whatever is written meanwhile.
	ScanRecords(ctx context.Context, place string) (page []KeyedRecord, next string, err error)
}

// EachScanned is Scanner.EachRecord for any store.
func EachScanned(ctx context.Context, from RecordScanner, visit func(Key, Record) error) error {
	for place := ""; ; {
		page, next, err := from.ScanRecords(ctx, place)
		if err != nil {
			return err
		}
		for _, r := range page {
			if err := visit(r.Key, r.Record); err != nil {
				return err
			}
		}
		if place = next; place == "" {
			return nil
		}
	}
}
