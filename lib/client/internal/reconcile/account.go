package reconcile

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file has the changes to the account that a person asks for. Each changes the record, and leaves the rest to the loop.

// Package client documents these errors.
var (
	ErrKeyNotEverywhere = errors.New("the key was replaced, but not every access server is known to have the new one")
	ErrForwardsWaiting  = errors.New("some of what you sent has not reached its recipient's server yet")
)

// lastForwardsWait is how long the deletion of an account waits for forwards that are just leaving.
const lastForwardsWait = 3 * time.Second

// CheckChangeable returns the error with which a change to the record would fail from the start.
func (l *Loop) CheckChangeable(ctx context.Context) error {
	return l.atHolder(ctx, nil, func(holder *link.Conn) error {
		if !l.canChange(holder) {
			return ErrOnChain
		}
		return l.Check(ctx, holder)
	})
}

// ReplaceKey gives the account the first of keys, by means of whichever of the others its record has.
func (l *Loop) ReplaceKey(ctx context.Context, keys []ed25519.PrivateKey) error {
	next := self.Public(keys[0])
	if err := l.DB.Update(ctx, func(tx *history.Tx) { tx.BeginKeyChange(l.Me.PublicKey(), next) }); err != nil {
		return err
	}
	var record link.Record
	var holderURL string
	err := l.atHolder(ctx, nil, func(holder *link.Conn) (err error) {
		// The check puts back what a rollback has lost. Another key in the record is dealt with below.
		if err := l.Check(ctx, holder); err != nil && !errors.Is(err, link.ErrWrongKey) {
			return err
		}
		record, err = l.updateRecord(ctx, holder, func(record link.Record) (*change, error) {
			if record.Key.Equal(next) {
				return nil, nil
			}
			if record.Deleted || self.SecretOf(keys, record.Key) == nil {
				return nil, l.judge(record, history.Account{})
			}
			return l.newKey(record, keys), l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) { tx.BeginKeyChange(record.Key, next) })
		})
		if err != nil {
			return err
		}
		holderURL = holder.Server
		return l.confirm(ctx, holder, record) // The answer to the update itself may have been lost.
	})
	if err != nil {
		return err
	}
	if behind := l.refreshAt(ctx, link.Without(record.Servers, holderURL), next); len(behind) > 0 {
		return fmt.Errorf("%w: %s", ErrKeyNotEverywhere, strings.Join(behind, "; "))
	}
	return nil
}

// refreshAt asks servers to look the user up now. It says of each that does not then show key what is wrong with it.
func (l *Loop) refreshAt(ctx context.Context, servers []string, key ed25519.PublicKey) (behind []string) {
	behind = make([]string, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() {
			err := l.Link.Glance(ctx, server, func(ctx context.Context, cn *link.Conn) error {
				record, err := cn.LookUpAfresh(ctx, l.Me.Login)
				if err == nil && !record.Key.Equal(key) {
					behind[i] = server + " still has an old one"
				}
				return err
			})
			if err != nil {
				behind[i] = server + " could not be asked"
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(behind, func(problem string) bool { return problem == "" })
}

// SetServers changes the user's list, and returns the one before.
func (l *Loop) SetServers(ctx context.Context, servers []string) (before []string, err error) {
	var holderURL string
	err = l.atHolder(ctx, servers, func(holder *link.Conn) error {
		if err := l.Check(ctx, holder); err != nil {
			return err
		}
		listed, _, err := l.Servers(ctx)
		if err != nil {
			return err
		}
		if before == nil { // A retry may find the change made.
			before = listed
		}
		for _, server := range link.Without(servers, listed...) {
			if err := l.checkNewServer(ctx, server, holder); err != nil {
				return err
			}
		}
		err = l.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) {
			for _, server := range link.Without(listed, servers...) {
				tx.Leave(server)
			}
			for _, server := range link.Without(servers, listed...) {
				tx.ChangeServer(server, func(s *history.Server) { s.AddedHere = true })
			}
		})
		if err != nil {
			return err
		}
		holderURL = holder.Server
		return l.changeList(ctx, holder, func([]string) []string { return servers })
	})
	if err == nil {
		// The holder tells them too, but in its own time. So one that cannot be reached is no failure.
		l.refreshAt(ctx, link.Without(link.Distinct(before, servers), holderURL), l.Me.PublicKey())
	}
	return before, err
}

func (l *Loop) changeList(ctx context.Context, holder *link.Conn, to func(listed []string) []string) error {
	_, err := l.updateRecord(ctx, holder, func(record link.Record) (*change, error) {
		next := l.nextVersion(record)
		next.Servers = to(record.Servers)
		if err := l.judge(record, history.Account{}); err != nil || slices.Equal(next.Servers, record.Servers) {
			return nil, err
		}
		return &change{next, l.Me.Keys}, nil
	})
	return err
}

// checkNewServer keeps a mistyped or unfit server out of the record, where it would swallow the user's messages.
func (l *Loop) checkNewServer(ctx context.Context, server string, holder *link.Conn) error {
	return l.Link.Reach(ctx, link.Route{Server: server, Once: true}, func(cn *link.Conn) error {
		if err := cn.NeedAdditions("take over an account"); err != nil {
			return err
		}
		if own, err := wire.ServerURL(cn.Info.URL); err == nil && !wire.SameServer(own, server) {
			return misnamed(cn)
		}
		record, err := cn.LookUpAfresh(ctx, l.Me.Login)
		apart := keepsRecords(cn) && !wire.SameServer(server, holder.Server)
		if apart || errors.Is(err, link.ErrNoUser) || err == nil && l.Me.SecretOf(record.Key) == nil {
			return fmt.Errorf("%s does not take its users from %s, which holds this account. "+
				"An account moves only between servers that share a directory", server, holder.Server)
		}
		return err
	})
}

// DeleteAccount marks the record as deleted. Unless it is forced, it refuses while something is still on its way out.
func (l *Loop) DeleteAccount(ctx context.Context, force bool) error {
	if !force {
		if err := l.checkAllSent(ctx); err != nil {
			return err
		}
	}
	var record link.Record
	var holderURL string
	err := l.atHolder(ctx, nil, func(holder *link.Conn) (err error) {
		if err := l.Check(ctx, holder); err != nil && !errors.Is(err, link.ErrAccountDeleted) {
			return err
		}
		holderURL = holder.Server
		record, err = l.updateRecord(ctx, holder, func(record link.Record) (*change, error) {
			if record.Deleted {
				return nil, nil
			}
			next := l.nextVersion(record)
			next.Deleted = true
			return &change{next, l.Me.Keys}, l.judge(record, history.Account{})
		})
		return err
	})
	if err == nil {
		l.refreshAt(ctx, link.Without(record.Servers, holderURL), l.Me.PublicKey())
	}
	return err
}

// checkAllSent asks every server that may hold a forward. A former one that is gone holds none that could still leave.
func (l *Loop) checkAllSent(ctx context.Context) error {
	var waiting int
	var listed, former []string
	err := l.DB.View(ctx, func(tx *history.Tx) { waiting, listed, former = tx.QueuedCount(), tx.Listed(), tx.Former() })
	if err != nil {
		return err
	}
	var unasked error
	// The first route goes to any listed server, which it finds even if the list here is out of date.
	for _, server := range slices.Concat([]string{""}, listed[1:], former) {
		isFormer := slices.Contains(former, server)
		forwards, err := l.AwaitForwards(ctx, link.Route{Server: server, Once: isFormer}, lastForwardsWait)
		waiting += forwards
		// A user whom a server will not let in, such as a suspended one, must still be able to leave.
		if link.Classify(err) == link.Passing && !isFormer {
			unasked = err
		}
	}
	if waiting > 0 {
		return fmt.Errorf("%w (%d waiting)", ErrForwardsWaiting, waiting)
	}
	if unasked != nil {
		return link.Errorf(ErrForwardsWaiting, "cannot tell whether all that you sent has been passed on: %w", unasked)
	}
	return ctx.Err()
}
