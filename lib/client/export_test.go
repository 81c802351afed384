package client

import "time"

func NewMemoryStore() Store { return newMemoryStore() }

// SkewClock makes the device's own clock wrong by that much.
func (c *Client) SkewClock(by time.Duration) {
	c.clock.local = func() time.Time { return time.Now().Add(by) }
}
