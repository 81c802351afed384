package client

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// stragglersWait outlasts the 5 minutes for which other servers may still send to a former access server.
	stragglersWait = 6 * time.Minute
	// moveCheckInterval is how often Listen looks whether the account has moved, or that wait is over.
	moveCheckInterval = time.Minute
	// billedMoveCheckInterval is how often it asks a server that bills requests.
	billedMoveCheckInterval = 30 * time.Minute
)

// SetAccessServers changes where the user's messages are sent, and gives each new server the history, its
// files and the block list. The old servers may be gone, as long as the one with the user's record is not.
// It returns a report for each server that it restored. If it is cut short, call it again.
//
// Six minutes later, Sync or Listen fetches from the former servers once more, and restores what came.
func (c *Client) SetAccessServers(ctx context.Context, servers ...string) ([]Restored, error) {
	servers, err := wire.TypedServerURLs(servers)
	if err != nil {
		return nil, err
	}
	if len(servers) == 0 {
		return nil, errors.New("name at least one access server")
	}
	var before []string
	err = c.atRecordHolder(ctx, servers, func(holder *conn) (err error) {
		if _, err := c.checkAccount(ctx, holder); err != nil {
			return err
		}
		if before, err = c.AccessServers(ctx); len(before) == 0 {
			before = []string{c.account.Server}
		}
		for _, server := range without(servers, before) {
			err = errors.Join(err, c.checkNewServer(ctx, server, holder))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, server := range before {
		c.fetchAllFrom(ctx, server)
	}
	if err := c.planMove(ctx, before, servers); err != nil {
		return nil, err
	}
	err = c.changeRecord(ctx, servers, func(me userRecord, update *wire.UpdateUser) (ed25519.PrivateKey, error) {
		if slices.Equal(me.AccessServers, servers) {
			return nil, nil
		}
		update.AccessServers = servers
		return c.account.Key, c.checkRecord(me)
	})
	if err == nil {
		err = c.atRecordHolder(ctx, servers, func(holder *conn) error {
			_, err := c.checkAccount(ctx, holder)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return c.restoreOwed(ctx)
}

// without returns the servers that are not among others.
func without(servers, others []string) []string {
	return slices.DeleteFunc(slices.Clone(servers), func(server string) bool { return wire.Lists(others, server) })
}

// checkNewServer keeps a mistyped or unfit server out of the record, where it would swallow the user's messages.
func (c *Client) checkNewServer(ctx context.Context, server string, holder *conn) error {
	cn, err := c.dial(ctx, server, nil)
	if err != nil {
		return err
	}
	defer cn.close()
	if err := cn.needs(wire.FeatureUserUpdates, "take over an account"); err != nil {
		return err
	}
	if own, err := wire.ServerURL(cn.info.URL); err == nil && !wire.SameServer(own, server) {
		return misnamed(cn)
	}
	me, err := lookUp(ctx, cn, c.account.Login)
	apart := cn.info.Directory == "" && !wire.SameServer(server, holder.server)
	if apart || errors.Is(err, ErrNotFound) || err == nil && c.account.secretOf(me.Key) == nil {
		return fmt.Errorf("%s does not take its users from %s, which holds this account. An account moves only between servers that share a directory", server, holder.server)
	}
	return err
}

// fetchAllFrom takes the backlog and the block list from a server that may be gone.
func (c *Client) fetchAllFrom(ctx context.Context, server string) {
	probe, err := c.dial(ctx, server, nil) // A server that is gone is not worth the retries.
	if err == nil {
		probe.close()
		err = c.syncFrom(ctx, server)
	}
	if err == nil && probe.info.Offers(wire.FeatureBlocking) {
		err = c.withSessionAt(ctx, server, func(cn *conn, s session) error {
			_, err := c.fetchBlocked(ctx, cn, s)
			return err
		})
	}
	if err != nil && ctx.Err() == nil {
		c.options.Warn(fmt.Errorf("what %s still held for this device could not be fetched: %w", server, err))
	}
}

// planMove records the work that follows the change, before the change is made.
func (c *Client) planMove(ctx context.Context, before, after []string) error {
	return c.update(ctx, func(l *ledger) {
		added, watched := without(after, before), without(before, after)
		for _, server := range added {
			l.put(inRestores+server, true)
			l.delete(inFormer + server)
			watched = before // One that stays may hear of the move late, and take a message that it does not pass on.
		}
		for _, server := range watched {
			l.put(inFormer+server, c.clock.nowMs()+uint64(stragglersWait.Milliseconds()))
		}
	})
}

// oweRestore records that every access server may lack part of the history.
func (l *ledger) oweRestore() {
	var listed []string
	l.get(keyServers, &listed)
	if len(listed) == 0 {
		listed = []string{l.client.account.Server}
	}
	for _, server := range listed {
		l.put(inRestores+server, true)
	}
}

// finishMove fetches from the former servers whose time has come, and restores what came. It only warns if it fails.
func (c *Client) finishMove(ctx context.Context) {
	if !c.moving.TryLock() {
		return
	}
	defer c.moving.Unlock()
	var due []string
	err := c.view(ctx, func(l *ledger) {
		for _, server := range l.under(inFormer, "") {
			var atMs uint64
			if l.get(inFormer+server, &atMs) && atMs <= c.clock.nowMs() {
				due = append(due, server)
			}
		}
	})
	if err != nil || len(due) == 0 {
		return // The store's failure is reported by whatever uses it next.
	}
	for _, server := range due {
		c.fetchAllFrom(ctx, server)
	}
	if _, err = c.restoreOwed(ctx); !worthRetrying(err) {
		err = errors.Join(err, c.update(ctx, func(l *ledger) {
			for _, server := range due {
				l.delete(inFormer + server)
			}
		}))
	}
	if err != nil && ctx.Err() == nil {
		c.options.Warn(fmt.Errorf("finishing the move to other access servers: %w", err))
	}
}
