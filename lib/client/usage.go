package client

import (
	"context"

	"github.com/shine-dm/shinedm/lib/wire"
)

// Usage is the room that the messages and files which the user has sent take on one server.
type Usage struct {
	Server string
	// Bytes may lag by a minute.
	Bytes int64
	// Quota is the most that Bytes may reach, or 0 if the server sets no limit.
	Quota int64
}

// Usage asks each of the user's access servers. If some could not be asked, it returns the others' answers with the error.
func (c *Client) Usage(ctx context.Context) (all []Usage, err error) {
	err = c.onEachAccessServer(ctx, func(cn *conn, _ session) error {
		if err := cn.needs(wire.FeatureUsage, "report usage"); err != nil {
			return err
		}
		var reply wire.Usage
		if err := cn.call(ctx, wire.OpGetUsage, wire.Empty{}, &reply); err != nil {
			return err
		}
		all = append(all, Usage{Server: cn.server, Bytes: reply.Bytes, Quota: reply.Quota})
		return nil
	})
	return all, err
}
