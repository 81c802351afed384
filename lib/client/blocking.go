package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/wire"
)

// Block makes each of the user's access servers refuse login's messages, edits and receipts.
// Deletions still pass. If a server could not be told, the error names it: call Block again.
func (c *Client) Block(ctx context.Context, login string) error {
	// Only a sure "no such user" stops it: a harasser's server may be down, or barred.
	contact, _, err := c.findContact(ctx, c.tryServers, login)
	if errors.Is(err, ErrNotFound) {
		return err
	} else if err == nil {
		login = contact.Login
	}
	return c.setBlocked(ctx, login, true)
}

// Unblock undoes Block. What was refused in between does not come.
func (c *Client) Unblock(ctx context.Context, login string) error {
	return c.setBlocked(ctx, login, false)
}

func (c *Client) setBlocked(ctx context.Context, typed string, blocked bool) error {
	if user, err := c.UserName(typed); err != nil {
		return err
	} else if c.isMe(user) {
		return errors.New("you cannot block yourself")
	}
	return c.onEachAccessServer(ctx, func(cn *conn, s session) error {
		if err := cn.needs(wire.FeatureBlocking, "block users"); err != nil {
			return err
		}
		user, err := c.UserName(typed) // The server may just have told this device its own host.
		if err != nil {
			return err
		}
		if err := cn.call(ctx, wire.OpSetBlocked, wire.SetBlocked{Login: user, Blocked: blocked}, nil); err != nil {
			return err
		}
		if !blocked {
			if err := c.update(ctx, func(l *ledger) { l.delete(inBlocked + strings.ToLower(user)) }); err != nil {
				return err
			}
		}
		_, err = c.fetchBlocked(ctx, cn, s)
		return err
	})
}

// Blocked returns, in lower case, the users whom any of the user's access servers blocks.
// If some server could not be asked, it returns the others' lists with the error.
func (c *Client) Blocked(ctx context.Context) (logins []string, err error) {
	err = c.onEachAccessServer(ctx, func(cn *conn, s session) error {
		if err := cn.needs(wire.FeatureBlocking, "block users"); err != nil {
			return err
		}
		listed, err := c.fetchBlocked(ctx, cn, s)
		logins = append(logins, listed...)
		return err
	})
	slices.Sort(logins)
	return slices.Compact(logins), err
}

// blockList is one server's list, as one session last saw it.
type blockList struct {
	Session string   `json:"session"`
	Logins  []string `json:"logins"`
}

// fetchBlocked returns a server's block list, and updates the device's copy, from which a new server gets it.
// A name leaves the copy only if one session saw it go. So a server that has lost its data empties nothing.
func (c *Client) fetchBlocked(ctx context.Context, cn *conn, s session) ([]string, error) {
	var reply wire.Logins
	if err := cn.call(ctx, wire.OpListBlocked, wire.Empty{}, &reply); err != nil {
		return nil, fmt.Errorf("fetching the block list: %w", err)
	}
	now := blockList{Session: s.ID}
	for _, login := range reply.Logins {
		if user, err := c.UserName(login); err == nil {
			now.Logins = append(now.Logins, strings.ToLower(user))
		}
	}
	var before blockList
	if err := c.view(ctx, func(l *ledger) { l.get(inBlockLists+cn.server, &before) }); err != nil {
		return nil, err
	}
	if slices.Equal(before.Logins, now.Logins) && (len(now.Logins) == 0 || before.Session == s.ID) {
		return now.Logins, nil
	}
	return now.Logins, c.update(ctx, func(l *ledger) {
		if before.Session == s.ID {
			for _, login := range before.Logins {
				l.delete(inBlocked + login)
			}
		}
		for _, login := range now.Logins {
			l.put(inBlocked+login, true)
		}
		l.put(inBlockLists+cn.server, now)
	})
}

// restoreBlocked gives the device's copy of the block list to cn's server.
func (c *Client) restoreBlocked(ctx context.Context, cn *conn, s session) error {
	var logins []string
	if err := c.view(ctx, func(l *ledger) { logins = l.under(inBlocked, "") }); err != nil || len(logins) == 0 {
		return err
	}
	if err := cn.needs(wire.FeatureBlocking, "block users"); err != nil {
		return err
	}
	for _, login := range logins {
		err := waitOutLimits(ctx, func() error {
			return cn.call(ctx, wire.OpSetBlocked, wire.SetBlocked{Login: login, Blocked: true}, nil)
		})
		if worthRetrying(err) || ctx.Err() != nil {
			return err
		} else if err != nil {
			c.options.Warn(fmt.Errorf("%s does not block %s: %w", cn.server, login, err))
		}
	}
	_, err := c.fetchBlocked(ctx, cn, s)
	return err
}
