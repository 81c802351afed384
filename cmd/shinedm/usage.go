package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/shine-dm/shinedm/lib/client"
)

type usageCmd struct{ home }

func (*usageCmd) Help() string {
	return `You are charged for what you have sent, and never for what you receive. Deleting gives the room back. The count may lag by a minute.

Example:

	shinedm usage`
}

type usageJSON struct {
	Server  string `json:"server"`
	Bytes   int64  `json:"bytes"`
	Quota   int64  `json:"quota"`
	AtLeast bool   `json:"atLeast,omitempty"`
}

func (u *usageCmd) Run(ctx context.Context) error {
	return u.use(ctx, func(c *client.Client) error {
		all, err := c.Usage(ctx)
		for _, usage := range all {
			limit := ", with no quota"
			if usage.Quota > 0 {
				limit = " of " + humanize.IBytes(uint64(usage.Quota))
			}
			used := humanize.IBytes(uint64(max(usage.Bytes, 0)))
			if usage.AtLeast {
				used = "at least " + used
			}
			line := fmt.Sprintf("%s: %s used%s", oneLine(usage.Server), used, limit)
			err = errors.Join(err, u.print(usageJSON(usage), line))
		}
		return err
	})
}
