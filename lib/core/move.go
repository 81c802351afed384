package core

import (
	"context"
	"net/http"
	"slices"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file has what requests do about a user who has left this server.

var errStillListed = wire.Refuse(http.StatusConflict, wire.CodeStillListed,
	"this server is still one of the user's, under this name or another, so it keeps their messages")

// completeMove stops serving the caller's copies, which the upkeep erases after store.MoveGrace.
func (c *Core) completeMove(ctx context.Context, call *call, p *wire.CompleteMove) (any, error) {
	session, err := c.ownSession(ctx, call, "")
	if err != nil {
		return nil, err
	}
	if p.Identities == nil {
		return nil, wire.Missing("identities")
	}
	if len(p.Identities) > wire.MaxAccessServers {
		return nil, wire.BadRequest("BAD_FIELDS", "identities takes at most %d", wire.MaxAccessServers)
	}
	user, err := c.reload(ctx, session.Login, directory.Latest)
	if err != nil {
		return nil, err
	}
	identity, err := c.identity(ctx)
	if err != nil {
		return nil, err
	}
	if c.isListedBy(user) || slices.Contains(p.Identities, identity.ID) {
		return nil, errStillListed
	}
	departure, err := store.ReadDeparture(ctx, c.deps.Store, session.Login)
	if err != nil || departure.CompleteMs != 0 {
		return wire.Empty{}, err
	}
	complete := store.Row{RowKey: store.MoveCompleteRow(session.Login), Count: c.deps.Now().UnixMilli()}
	_, err = c.deps.Store.PutRow(ctx, complete)
	return wire.Empty{}, doing("recording a move", err)
}

// isListedBy reports whether a user's messages belong here. With an empty list they stay wherever they are.
func (c *Core) isListedBy(user store.User) bool {
	return len(user.AccessServers) == 0 || wire.Lists(user.AccessServers, c.config.Info.URL)
}

// checkHasReturned refuses the login of a user whose move away is complete, unless they list this server again.
func (c *Core) checkHasReturned(ctx context.Context, login string) error {
	user, err := c.newest(ctx, login)
	if err != nil {
		return err
	}
	if !c.isListedBy(user) {
		return wire.Forbidden(wire.CodeMovedAway, "%s has moved away from this server; sign in at %s",
			user.Login, user.AccessServers[0])
	}
	_, err = c.deps.Store.RemoveRow(ctx, store.MoveCompleteRow(login))
	return doing("recording a user's return", err)
}
