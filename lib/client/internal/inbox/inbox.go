// Package inbox receives. It verifies each block, stores it, and only then acknowledges it.
package inbox

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
)

// Inbox is one device's way to receive. Its fields are set before its first use.
type Inbox struct {
	Link *link.Link
	DB   *history.DB
	Keys *trust.Keys
	Warn func(error)
	// Fetched is told how many new blocks a backlog has brought so far.
	Fetched func(blocks int)
	// From, unless it is zero, is the local time before which the device wants no events, and no backlog if it can help it.
	From time.Time
}

// Plan returns the backlog that a login should ask for. With newestFirst, a new device gets its history in that order.
func (in *Inbox) Plan(ctx context.Context, newestFirst bool) (backlog link.Backlog, err error) {
	err = in.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		backlog.Skip = !tx.HasFetched() && !in.From.IsZero()
		if !tx.HasFetched() && !backlog.Skip {
			tx.BeginFetching(newestFirst)
		}
		backlog.NewestFirst = tx.InFirstFetch()
	})
	return backlog, err
}
