package upkeep

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
)

// This file erases the copies that came while neither of their users listed this server.

func (c Custodian) eraseRelayed(ctx context.Context, batch []store.Job) ([]error, error) {
	keys := store.KeysOf(batch)
	records, err := store.Current(ctx, c.Store, keys, c.Now())
	if err != nil {
		return nil, fmt.Errorf("reading the relayed records: %w", err)
	}
	waiting, err := c.unforwarded(ctx, func(job store.Job) bool { return slices.Contains(keys, job.Key) })
	if err != nil {
		return nil, err
	}
	results := make([]error, len(batch))
	for i, job := range batch {
		results[i] = laterIfUnsure(job, c.eraseIfSafe(ctx, job, records[i], waiting[job.Key]), c.now(job))
	}
	return results, nil
}

// eraseIfSafe returns the result of one relay job.
func (c Custodian) eraseIfSafe(ctx context.Context, job store.Job, record store.Record, waiting bool) error {
	if record.Incoming == nil {
		return nil
	}
	users, err := c.freshParties(ctx, job.Key)
	if err != nil || users.served {
		return err
	}
	now := c.now(job)
	job.DueMs = store.RelayDueMs(now)
	if users.digest != job.Records {
		// The servers that took the copies may have been dropped since, and may only have relayed them too.
		if err := c.enqueue(ctx, forwardsOf(job.Key, record, users.route, c.Now())...); err != nil {
			return err
		}
		job.Records = users.digest
		return jobs.Continue(job)
	}
	mayReturn, err := c.eitherMayReturn(ctx, job.Key, now)
	if err != nil {
		return err
	}
	before := store.StampAt(now.Add(-store.RelayGrace))
	if waiting || mayReturn || max(record.ToStamp, record.FromStamp) >= before {
		return jobs.Continue(job)
	}
	owner := job.Key.To
	if job.Pair {
		owner = ""
	}
	return c.Store.EraseCopies(ctx, []store.Key{job.Key}, store.CopiesErasure(owner, before))
}

// eitherMayReturn reports whether one of the two users left this server so lately that it may have been a thief's doing.
func (c Custodian) eitherMayReturn(ctx context.Context, key store.Key, now time.Time) (bool, error) {
	for _, name := range []string{key.From, key.To} {
		departure, err := store.ReadDeparture(ctx, c.Store, name)
		if err != nil {
			return false, err
		}
		if departure.IsRecent(now) {
			return true, nil
		}
	}
	return false, nil
}
