package upkeep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// This file has the steps of a sweep that correct each payer's usage. Live traffic changes the usage meanwhile,
// so it is moved by the difference between a count of the records and what it was when the sweep began.
// What that traffic does to the count errs on the payer's side, and the next sweep mends it.

const (
	// payersAtOnce is the size of a page of payers, and talliedAtOnce the most whose tally is kept in memory.
	payersAtOnce  = 100
	talliedAtOnce = 1000
	// uploadTime is how long a hold stands while its file has not come.
	uploadTime = time.Hour
)

// payers returns a page of those who have a quota: first this server's users, and then the foreign hosts.
func (s *sweep) payers(ctx context.Context, place string) (payers []string, next string, err error) {
	if after, atHosts := strings.CutPrefix(place, "@"); atHosts || s.Quota == 0 {
		return s.hostPayers(ctx, after)
	}
	users, err := s.Store.UsersAfter(ctx, "", place, payersAtOnce)
	if err != nil {
		return nil, "", fmt.Errorf("reading the users: %w", err)
	}
	for _, user := range users {
		payers = append(payers, strings.ToLower(user.Login))
	}
	if len(payers) < payersAtOnce {
		return payers, "@", nil
	}
	return payers, payers[len(payers)-1], nil
}

func (s *sweep) hostPayers(ctx context.Context, after string) (payers []string, next string, err error) {
	if s.HostQuota == 0 {
		return nil, "", nil
	}
	hosts, err := s.Store.ListRows(ctx, store.HostList, after, payersAtOnce)
	if err != nil {
		return nil, "", fmt.Errorf("reading the foreign hosts: %w", err)
	}
	for _, host := range hosts {
		payers = append(payers, "@"+host.Name)
	}
	if len(payers) < payersAtOnce {
		return payers, "", nil
	}
	return payers, payers[len(payers)-1], nil
}

// noteUsage starts each payer's tally at what they hold for files, less their present usage.
func (s *sweep) noteUsage(ctx context.Context, place string) (next string, err error) {
	payers, next, err := s.payers(ctx, place)
	if err != nil {
		return "", err
	}
	for _, payer := range payers {
		usage, err := s.usageOf(ctx, payer)
		if err != nil {
			return "", fmt.Errorf("reading the usage of %s: %w", payer, err)
		}
		s.tally[payer] -= usage
	}
	return next, nil
}

// usageOf returns what a payer is charged for records. It makes their row, since an erasure gives nothing back without one.
func (s *sweep) usageOf(ctx context.Context, payer string) (int64, error) {
	row, err := s.Store.AddRow(ctx, store.Row{RowKey: store.UsageRow(payer)})
	if err != nil {
		return 0, err
	}
	err = store.EachRowIn(ctx, s.Store, store.HoldList(payer), func(hold store.Row) error {
		row.Count -= hold.Count
		return nil
	})
	return row.Count, err
}

// storeTally moves the tally into the rows of store.RecountList, where it outlasts the slice.
func (s *sweep) storeTally(ctx context.Context) error {
	for _, payer := range slices.Sorted(maps.Keys(s.tally)) {
		if s.Spoilt || s.tally[payer] == 0 || s.QuotaOf(payer) == 0 {
			continue
		}
		row := store.Row{RowKey: store.RowKey{List: store.RecountList, Name: payer}, Count: s.tally[payer]}
		if _, err := s.Store.Add(ctx, row); err != nil {
			return fmt.Errorf("storing the recount of %s: %w", payer, err)
		}
	}
	clear(s.tally)
	return nil
}

// dropRecount removes what an unfinished sweep has left.
func (s *sweep) dropRecount(ctx context.Context, place string) (next string, err error) {
	return s.takeRecount(ctx, place, false)
}

func (s *sweep) applyRecount(ctx context.Context, place string) (next string, err error) {
	return s.takeRecount(ctx, place, !s.Spoilt)
}

// takeRecount removes each row before it applies it, so that none is applied twice.
func (s *sweep) takeRecount(ctx context.Context, place string, apply bool) (next string, err error) {
	rows, err := s.Store.ListRows(ctx, store.RecountList, place, payersAtOnce)
	if err != nil {
		return "", fmt.Errorf("reading the recount: %w", err)
	}
	for _, row := range rows {
		if _, err := s.Store.RemoveRow(ctx, row.RowKey); err != nil {
			return "", fmt.Errorf("removing the recount of %s: %w", row.Name, err)
		}
		if !apply {
			continue
		}
		if err := s.correct(ctx, row.Name, row.Count); err != nil {
			return "", err
		}
	}
	if len(rows) < payersAtOnce {
		return "", nil
	}
	return rows[len(rows)-1].Name, nil
}

func (s Sweeper) correct(ctx context.Context, payer string, delta int64) error {
	if delta == 0 {
		return nil
	}
	if _, err := s.Store.Add(ctx, store.Row{RowKey: store.UsageRow(payer), Count: delta}); err != nil {
		return fmt.Errorf("correcting the usage of %s: %w", payer, err)
	}
	return nil
}

// releaseHolds gives back the room of files that never came, were removed, or are listed by a message after all.
func (s *sweep) releaseHolds(ctx context.Context, place string) (next string, err error) {
	payers, next, err := s.payers(ctx, place)
	if err != nil {
		return "", err
	}
	for _, payer := range payers {
		err := store.EachRowIn(ctx, s.Store, store.HoldList(payer), func(hold store.Row) error {
			if stands, err := s.holdStands(ctx, hold); stands || err != nil {
				return err
			}
			removed, err := s.Store.RemoveRow(ctx, hold.RowKey)
			if err != nil {
				return err
			}
			return s.correct(ctx, payer, -removed.Count)
		})
		if err != nil {
			return "", fmt.Errorf("releasing the room that %s holds for files: %w", payer, err)
		}
	}
	return next, nil
}

func (s Sweeper) holdStands(ctx context.Context, hold store.Row) (bool, error) {
	hash, err := envelope.ParseHash(hold.Name)
	if err != nil {
		return false, err
	}
	file, err := s.Store.File(ctx, hash)
	if err != nil || file.Keeps(hold.Count) {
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
