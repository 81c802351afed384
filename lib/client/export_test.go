package client

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
)

func Paged(store Store) history.Store { return pagedStore{store} }

// SkewClock makes the device's own clock wrong by that much.
func (c *Client) SkewClock(by time.Duration) {
	c.me.Clock.Local = func() time.Time { return time.Now().Add(by) }
}

// ExpiredThrough returns the time up to which the device erases what expires.
func (c *Client) ExpiredThrough(ctx context.Context) time.Time {
	ms, _ := history.Read(ctx, c.db, (*history.Tx).ExpiredThrough)
	return time.UnixMilli(int64(ms))
}
