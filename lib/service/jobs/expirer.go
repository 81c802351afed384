package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// Expirer is the Handler that removes blocks at their own expiry.
type Expirer struct {
	Store interface {
		EraseCopies(ctx context.Context, keys []store.Key, plan store.ErasurePlan) error
	}
	Now func() time.Time
}

// Do implements Handler. Each block is judged by its own time, so a job that was made due early erases nothing.
func (e Expirer) Do(ctx context.Context, _ store.Lane, jobs []store.Job) ([]error, error) {
	// The last job was found due, which counts as such whatever this clock says.
	now := time.UnixMilli(max(e.Now().UnixMilli(), jobs[len(jobs)-1].DueMs))
	if err := e.Store.EraseCopies(ctx, store.KeysOf(jobs), store.ExpiredErasure(now)); err != nil {
		return nil, fmt.Errorf("erasing expired blocks: %w", err)
	}
	results := make([]error, len(jobs))
	for i, job := range jobs {
		if !job.HasExpired(now) {
			job.DueMs = job.ExpiresMs
			results[i] = Continue(job)
		}
	}
	return results, nil
}
