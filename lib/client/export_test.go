package client

import (
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
)

func Paged(store Store) history.Store { return pagedStore{store} }

// SkewClock makes the device's own clock wrong by that much.
func (c *Client) SkewClock(by time.Duration) {
	c.me.Clock.Local = func() time.Time { return time.Now().Add(by) }
}
