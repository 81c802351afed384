package jobs

import (
	"context"

	"github.com/shine-dm/shinedm/lib/store"
)

// erasePage keeps one round short, so that a long erasure shares the store with live traffic.
const erasePage = 200

// Eraser is the Handler that removes what lies below a conversation's boundary.
type Eraser struct {
	Store interface {
		Erase(ctx context.Context, boundary store.Key, limit int) (done bool, err error)
	}
}

// Do implements Handler. The jobs of a lane all name one boundary, so they end together.
// A failure holds the lane back and parks nothing before GiveUpAfter.
func (e Eraser) Do(ctx context.Context, _ store.Lane, jobs []store.Job) ([]error, error) {
	done, err := e.Store.Erase(ctx, jobs[0].Key, erasePage)
	if err != nil || !done {
		return nil, err
	}
	return make([]error, len(jobs)), nil
}
