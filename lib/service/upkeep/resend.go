package upkeep

import (
	"context"
	"fmt"
	"strings"

	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// usersInAResend is how many users one round of a resend reads.
const usersInAResend = 200

// resend has the recent blocks of one page of users passed on again, if they list a peer that has lost data.
func (c Custodian) resend(ctx context.Context, job store.Job) error {
	users, err := c.Store.UsersAfter(ctx, job.Host, job.After, usersInAResend)
	if err != nil {
		return fmt.Errorf("reading the users of a peer: %w", err)
	}
	var added []store.Job
	for _, user := range users {
		job.After = strings.ToLower(user.Login)
		if !user.Deleted && wire.Lists(user.AccessServers, job.Lane.Target()) {
			added = append(added, store.PassOnJob(job.After, job.From, c.Now()))
		}
	}
	if err := c.enqueue(ctx, added...); err != nil || len(users) < usersInAResend {
		return err
	}
	return jobs.Continue(job)
}

// reroute forwards a record to its users' present servers, unless the peer that took it is one of them after all.
func (c Custodian) reroute(ctx context.Context, job store.Job) error {
	users, err := c.freshParties(ctx, job.Key)
	if err != nil || users.route.Has(job.Lane.Target()) {
		return err
	}
	records, err := store.Current(ctx, c.Store, []store.Key{job.Key}, c.Now())
	if err != nil {
		return fmt.Errorf("reading a relayed record: %w", err)
	}
	return c.enqueue(ctx, forwardsOf(job.Key, records[0], users.route, c.Now())...)
}
