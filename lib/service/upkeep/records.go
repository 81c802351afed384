package upkeep

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// erasedAtOnce keeps each write short, so that a sweep shares the store with live traffic.
	erasedAtOnce = 100
	// uploadTime is how long a hold stands while its file has not come.
	uploadTime = time.Hour
)

// sweepRecords erases the expired records, and corrects each payer's usage by a count of the others.
func (s Sweeper) sweepRecords(ctx context.Context) error {
	// What changes during the walk is added to the rows meanwhile. So they are moved by the difference, and not set.
	correction, counted, began := store.Charges{}, map[string]bool{}, s.Now()
	err := s.Store.EachRow(ctx, func(row store.Row) error {
		switch kind, payer := row.Owner(); kind {
		case store.RowsUsage:
			correction[payer] -= row.Count
			counted[payer] = true
		case store.RowsHolds:
			correction[payer] += row.Count
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("reading the usage: %w", err)
	}
	var expired []store.Key
	total := 0
	erase := func() error {
		defer func() { total, expired = total+len(expired), nil }()
		return s.Store.EraseCopies(ctx, expired, "", store.EndOfMailbox)
	}
	err = s.Store.EachRecord(ctx, func(key store.Key, r store.Record) error {
		isExpired := r.Deletion == nil && s.Expired(key.TimeMs, began)
		if isExpired {
			expired = append(expired, key)
		}
		// A record that came during the walk was counted then. Erasing takes a record off its payer's row, if they have one.
		isNew := max(r.ToStamp, r.FromStamp) >= store.StampAt(began.Add(time.Millisecond))
		if !isNew && (!isExpired || counted[store.PayerOf(key.From)]) {
			correction.Add(key, r, 1)
		}
		if len(expired) < erasedAtOnce {
			return nil
		}
		return erase()
	})
	if err == nil && len(expired) > 0 {
		err = erase()
	}
	if total > 0 {
		s.Log.Info("erased messages and receipts that are past the retention", "records", total)
	}
	if err != nil {
		return fmt.Errorf("sweeping the records: %w", err)
	}
	return s.correct(ctx, correction)
}

func (s Sweeper) correct(ctx context.Context, correction store.Charges) error {
	for payer, delta := range correction {
		if delta != 0 && s.QuotaOf(payer) > 0 {
			if _, err := s.Store.Add(ctx, store.Row{RowKey: store.UsageRow(payer), Count: delta}); err != nil {
				return fmt.Errorf("correcting the usage of %s: %w", payer, err)
			}
		}
	}
	return nil
}

// releaseHolds gives back the room of files that never came, were removed, or are listed by a message after all.
func (s Sweeper) releaseHolds(ctx context.Context) error {
	released := store.Charges{}
	err := s.Store.EachRow(ctx, func(row store.Row) error {
		kind, payer := row.Owner()
		if kind != store.RowsHolds {
			return nil
		}
		stands, err := s.holdStands(ctx, row)
		if err == nil && !stands {
			row, err = s.Store.RemoveRow(ctx, row.RowKey)
			released[payer] -= row.Count
		}
		return err
	})
	if err != nil {
		err = fmt.Errorf("releasing the room held for files: %w", err)
	}
	return errors.Join(err, s.correct(ctx, released))
}

func (s Sweeper) holdStands(ctx context.Context, hold store.Row) (bool, error) {
	hash, err := envelope.ParseHash(hold.Name)
	if err != nil {
		return false, err
	}
	file, err := s.Store.File(ctx, hash)
	if err != nil || file.Refs > 0 {
		return false, err
	}
	if _, err := s.Blobs.Stat(ctx, hash); !errors.Is(err, store.ErrNotFound) {
		return true, err
	}
	sinceMs, _ := strconv.ParseInt(hold.Value, 10, 64) // A damaged time counts as long ago.
	wait := uploadTime
	if s.CollectAfter > 0 {
		wait = min(wait, s.CollectAfter)
	}
	return s.Now().Sub(time.UnixMilli(sinceMs)) < wait, nil
}
