package jobs

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// Retry ends a lane's backoff and makes its parked jobs due, each with a fresh
// GiveUpAfter. It returns how many were parked.
func Retry(ctx context.Context, outbox store.Outbox, lane store.Lane, now time.Time) (resumed int, err error) {
	if err := outbox.SetBackoff(ctx, lane, store.Backoff{}); err != nil {
		return 0, err
	}
	// Going on from the last job ends the walk even if a runner parks them again meanwhile.
	for last := (store.Job{DueMs: store.Parked}); ; {
		jobs, err := outbox.Jobs(ctx, lane, last, BatchSize)
		if err != nil || len(jobs) == 0 {
			return resumed, err
		}
		for _, job := range jobs {
			fresh := job
			fresh.CreatedMs, fresh.DueMs, fresh.Attempts, fresh.TriedMs = now.UnixMilli(), 0, 0, 0
			if err := outbox.Reschedule(ctx, job, fresh); err != nil {
				return resumed, err
			}
			resumed, last = resumed+1, job
		}
	}
}
