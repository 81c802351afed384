package core

import (
	"context"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func (c *Core) setBlocked(ctx context.Context, call *call, p *wire.SetBlocked) (any, error) {
	session, err := c.ownSession(ctx, call, "")
	if err != nil {
		return nil, err
	}
	typed := strings.TrimSpace(p.Login)
	other := c.localName(typed)
	switch {
	case typed == "":
		return nil, wire.Missing("login")
	case !envelope.ValidUser(typed):
		return nil, wire.Refuse(wire.CodeBadLogin, "login is a login or an address: %s", envelope.LoginRule)
	case other == session.Login:
		return nil, wire.Refuse(wire.CodeBadFields, "users cannot block themselves")
	}
	key := store.BlockRow(session.Login, other)
	if !p.Blocked {
		_, err := c.deps.Store.RemoveRow(ctx, key)
		return wire.Empty{}, doing("removing a block", err)
	}
	blocked, err := c.blocked(ctx, session.Login)
	if err != nil || slices.Contains(blocked, other) {
		return wire.Empty{}, err
	}
	if len(blocked) >= store.MaxBlocked {
		return nil, wire.Refuse(wire.CodeTooManyBlocked, "a user can block at most %d others; unblock someone first", store.MaxBlocked)
	}
	_, err = c.deps.Store.PutRow(ctx, store.Row{RowKey: key})
	return wire.Empty{}, doing("storing a block", err)
}

func (c *Core) listBlocked(ctx context.Context, call *call) (any, error) {
	session, err := c.ownSession(ctx, call, "")
	if err != nil {
		return nil, err
	}
	blocked, err := c.blocked(ctx, session.Login)
	return wire.Logins{Logins: blocked}, err
}

func (c *Core) blocked(ctx context.Context, login string) ([]string, error) {
	names := []string{}
	err := store.EachRowIn(ctx, c.deps.Store, store.BlockList(login), func(row store.Row) error {
		names = append(names, row.Name)
		return nil
	})
	return names, doing("reading the block list", err)
}
