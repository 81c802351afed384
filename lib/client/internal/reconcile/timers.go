package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
)

// SetTimer tells the other user, and then makes facts of the timer, so that it outlives a clear.
func (l *Loop) SetTimer(ctx context.Context, typed string, age time.Duration) error {
	if err := l.Outbox.SetTimer(ctx, typed, age); err != nil {
		return err
	}
	return l.decide(ctx, func(tx *history.Tx) { tx.ShareTimers() })
}

// writeTimers sends the timer notes that are due, and leaves the facts about timers for writeFacts.
func (r *round) writeTimers(ctx context.Context, _ *link.Conn) (failure error) {
	var due []string
	err := r.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		due = nil
		for _, peer := range tx.ShareTimers() {
			if _, isDue := tx.TimerDue(peer); isDue {
				due = append(due, peer)
			}
		}
	})
	if err != nil {
		return fmt.Errorf("reading the timers: %w", err)
	}
	for _, peer := range due {
		failure = cmp.Or(failure, r.Outbox.WriteTimer(ctx, peer))
	}
	return failure
}

// dropExpired settles the debts whose blocks have expired by the server's clock, and returns the others.
// The store may still have such a block: this device's clock may be behind, or the time has only just come.
func (c *carrier) dropExpired(ctx context.Context, batch []*offer) (left []*offer, err error) {
	var expired []*offer
	for _, o := range batch {
		if o.Block.Expired(c.Me.Clock.NowMs()) {
			expired = append(expired, o)
		} else {
			left = append(left, o)
		}
	}
	if len(expired) == 0 {
		return left, nil
	}
	return left, c.settle(ctx, expired)
}
