package client

import (
	"context"
	"time"
)

func NewMemoryStore() Store { return newMemoryStore() }

// SkewClock makes the device's own clock wrong by that much.
func (c *Client) SkewClock(by time.Duration) {
	c.clock.local = func() time.Time { return time.Now().Add(by) }
}

// EndWaitForStragglers makes the six minutes after a move pass.
func (c *Client) EndWaitForStragglers(ctx context.Context) error {
	return c.update(ctx, func(l *ledger) {
		for _, server := range l.under(inFormer, "") {
			l.put(inFormer+server, 1)
		}
	})
}

// ForgetDeletionBlocks leaves of each deletion only what the release stored.
func (c *Client) ForgetDeletionBlocks(ctx context.Context) error {
	return c.update(ctx, func(l *ledger) {
		for _, place := range l.under(inDeleted, "") {
			l.put(inDeleted+place, true)
		}
		for _, peer := range l.under(inBoundaries, "") {
			l.delete(inBoundaries + peer)
		}
	})
}
