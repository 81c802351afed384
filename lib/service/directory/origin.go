package directory

import (
	"context"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// MaxRecordsOfAHost bounds the users of one foreign host that are kept here, since it can make up any number.
	MaxRecordsOfAHost = 10_000
	// maxOrigins bounds the hosts whose state is kept in memory.
	maxOrigins = 10_000
)

// origin is where some users' records come from: the server's directory, or a foreign host.
// Each has its own health and allowances, so that a bad host holds up only its own users.
type origin struct {
	host   string // empty for the directory
	source Source
	health health
}

// originOf returns nil for a user whose record is kept here.
func (c *Cache) originOf(name string) (*origin, error) {
	_, host := envelope.SplitUser(name)
	if host == "" {
		return c.own, nil
	}
	if err := c.config.Hosts.Check(host); err != nil {
		return nil, err
	}
	known, ok := c.origins.Get(host)
	if !ok {
		known = &origin{host: host, source: c.config.Foreign(host)}
		c.origins.Add(host, known)
	}
	return known, nil
}

// unavailable is the refusal while the origin gives no answer.
func (o *origin) unavailable() error {
	if o.host == "" {
		return errUnavailable
	}
	return wire.Refuse(wire.CodeDirectoryUnavailable, "%s cannot be asked about its users just now; check the address, or try again later", o.host)
}

// countRecord makes room for one more record of a foreign host, or refuses.
func (c *Cache) countRecord(ctx context.Context, host string, delta int64) error {
	count, err := c.config.Store.Add(ctx, store.Row{RowKey: store.RowKey{List: store.HostList, Name: host}, Count: delta})
	if err != nil {
		return fmt.Errorf("counting the users of %s: %w", host, err)
	}
	if delta > 0 && count > MaxRecordsOfAHost {
		_ = c.countRecord(ctx, host, -delta) // If this fails, the count is one too high at a host that is full anyway.
		return wire.RateLimited(time.Hour, "this server keeps at most %d users of %s, and has that many", MaxRecordsOfAHost, host)
	}
	return nil
}
