package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

// This file has the two steps of a sweep that read all records and all files.

// erasedAtOnce keeps each write short, so that a sweep shares the store with live traffic.
const erasedAtOnce = 100

// sweepRecords erases the records that are past the retention, and tallies what payers store.
func (s *sweep) sweepRecords(ctx context.Context, place string) (next string, err error) {
	if s.Retention == 0 && !s.Counts() {
		return "", nil
	}
	page, next, err := s.Store.ScanRecords(ctx, place)
	if err != nil {
		return "", fmt.Errorf("sweeping the records: %w", err)
	}
	var expired []store.Key
	began := time.UnixMilli(s.BeganMs)
	for _, r := range page {
		if r.Deletion == nil && s.Expired(r.Key.TimeMs, s.Now()) {
			expired = append(expired, r.Key)
		}
		// A record that came during the sweep was counted then. One that is erased now is taken off its payer's row by that.
		if max(r.ToStamp, r.FromStamp) < store.StampAt(began.Add(time.Millisecond)) {
			s.tally.Add(r.Key, r.Record, 1)
		}
	}
	for some := range slices.Chunk(expired, erasedAtOnce) {
		if err := s.Store.EraseCopies(ctx, some, store.CopiesErasure("", store.EndOfMailbox)); err != nil {
			return "", fmt.Errorf("erasing what is past the retention: %w", err)
		}
		s.erased += int64(len(some))
	}
	return next, nil
}

// collectFiles removes the files that nothing lists. Its page lasts until the time is up.
func (s *sweep) collectFiles(ctx context.Context, place string) (next string, err error) {
	if s.CollectAfter == 0 {
		return "", nil
	}
	rest := &restOfFiles{Blobs: s.Blobs, place: place, timeIsUp: s.timeIsUp}
	catalog := files.Catalog{Store: s.Store, Blobs: rest, Now: s.Now}
	err = catalog.Collect(ctx, s.Now().Add(-s.CollectAfter), false, func(info files.Info) {
		s.removed, s.removedBytes = s.removed+1, s.removedBytes+info.Size
	})
	if errors.Is(err, errTimeIsUp) {
		return rest.place, nil
	}
	if err != nil {
		return "", fmt.Errorf("removing unused files: %w", err)
	}
	return "", nil
}

var errTimeIsUp = errors.New("the slice's time is up")

// restOfFiles lists the files that come after a place, for as long as there is time.
type restOfFiles struct {
	files.Blobs
	place    string
	timeIsUp func() bool
}

func (r *restOfFiles) List(ctx context.Context, visit func(files.Info) error) error {
	ordered, ok := r.Blobs.(files.OrderedLister)
	if !ok {
		return r.Blobs.List(ctx, visit)
	}
	return ordered.ListAfter(ctx, r.place, func(info files.Info) error {
		if err := visit(info); err != nil {
			return err
		}
		if r.place = info.Hash.String(); r.timeIsUp() {
			return errTimeIsUp
		}
		return nil
	})
}
