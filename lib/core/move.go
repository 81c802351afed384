package core

import (
	"context"
	"slices"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file has what requests do about a user who has left this server.

var errStillListed = wire.Refuse(wire.CodeStillListed,
	"this server is still one of the user's, under this name or another, so it keeps their messages")

// Custodian returns the handler of the move, relay and resend lanes, for the server at self.
func (d *Deps) Custodian(self string) upkeep.Custodian {
	return upkeep.Custodian{Store: d.Store, Directory: d.Directory, Self: self, Wake: d.Wake, Now: d.Now}
}

// completeMove stops serving the caller's copies, which are erased after store.MoveGrace.
func (c *Core) completeMove(ctx context.Context, call *call, p *wire.CompleteMove) (any, error) {
	session, err := c.ownSession(ctx, call, "")
	if err != nil {
		return nil, err
	}
	if p.Identities == nil {
		return nil, wire.Missing("identities")
	}
	if len(p.Identities) > wire.MaxAccessServers {
		return nil, wire.Refuse(wire.CodeBadFields, "identities takes at most %d", wire.MaxAccessServers)
	}
	user, err := c.reload(ctx, session.Login, directory.Latest)
	if err != nil {
		return nil, err
	}
	identity, err := c.identity(ctx)
	if err != nil {
		return nil, err
	}
	served, err := store.Serves(ctx, c.deps.Store, c.config.Info.URL, user.AccessServers)
	if err != nil {
		return nil, err
	}
	if served || slices.Contains(p.Identities, identity.ID) {
		return nil, errStillListed
	}
	call.afterReply = func(ctx context.Context) error { return c.deps.closeConnections(ctx, session.Login) }
	return wire.Empty{}, c.deps.Custodian(c.config.Info.URL).Complete(ctx, user)
}

// checkHasReturned refuses the login of a user whose move away is complete, unless they list this server again.
func (c *Core) checkHasReturned(ctx context.Context, login string) error {
	user, err := c.newest(ctx, login)
	if err != nil {
		return err
	}
	served, err := store.Serves(ctx, c.deps.Store, c.config.Info.URL, user.AccessServers)
	if err != nil {
		return err
	}
	if !served {
		return wire.Refuse(wire.CodeMovedAway, "%s has moved away from this server; sign in at %s",
			user.Login, user.AccessServers[0])
	}
	return store.RemoveList(ctx, c.deps.Store, store.MovedList(login))
}

// relayJobs returns the job that erases blocks which this server only passes on, if they are such.
func (c *Core) relayJobs(users parties, sub store.Submission) []store.Job {
	if !c.onlyRelays(users) || isDeletion(sub.Blocks[0]) {
		return nil
	}
	return []store.Job{store.RelayJob(sub.Key(), users.from, users.to, len(sub.Blocks) == 2, sub.Now)}
}

// onlyRelays reports whether neither user lists this server.
func (c *Core) onlyRelays(users parties) bool {
	for _, user := range []store.User{users.from, users.to} {
		if len(user.AccessServers) == 0 || wire.Lists(user.AccessServers, c.config.Info.URL) {
			return false
		}
	}
	return true
}
