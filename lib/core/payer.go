package core

import (
	"context"
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file has AddUser and UpdateUser on a server that writes them on Solana. They pass a server's own rules
// first, so that nothing is paid for which the program would refuse.

const (
	// paidUpdatesInADay keeps one user from using the budget up. The program itself limits changes of key.
	paidUpdatesInADay = 20
	// chainTimeout leaves time to reply, since the JavaScript SDK gives a connection up after 20 silent seconds.
	chainTimeout = 15 * time.Second
)

func (c *Core) addOnChain(ctx context.Context, user store.User, invite *store.Invite) error {
	var tookUse, overBudget bool
	added, err := c.onChain(ctx, func(ctx context.Context) (store.User, error) {
		return c.deps.Payer.AddUser(ctx, user, func(transactions int) (err error) {
			if invite != nil {
				if tookUse, err = c.reserveInvite(ctx, *invite, user); err != nil {
					return err
				}
			}
			err = c.spend(ctx, transactions, false)
			overBudget = err != nil
			return err
		})
	})
	if refusal, ok := errors.AsType[*wire.Error](err); ok && tookUse && (overBudget || !refusal.Retryable()) {
		return errors.Join(err, c.releaseInvite(ctx, *invite, user))
	}
	if err != nil || invite == nil {
		return err
	}
	return c.deps.Store.ChangeUser(ctx, strings.ToLower(added.Login), func(u *store.User) ([]store.Job, error) {
		u.Joined = user.Joined
		return nil, nil
	})
}

// reserveInvite takes one use of an invitation, unless an earlier try has taken one for this user. A try that ends
// with no answer keeps its use, since its transaction may still land.
func (c *Core) reserveInvite(ctx context.Context, invite store.Invite, user store.User) (tookUse bool, err error) {
	reservation := invite.Reservation(user, c.deps.Now())
	rows, err := c.deps.Store.Rows(ctx, reservation.RowKey)
	if err != nil || rows[0].Exists() {
		return false, err
	}
	if invite.UsesLeft <= 0 {
		return false, errBadInvite
	}
	left, err := c.deps.Store.Add(ctx, invite.AddUses(-1))
	if err != nil {
		return false, err
	}
	if left < 0 {
		_, err := c.deps.Store.Add(context.WithoutCancel(ctx), invite.AddUses(1))
		return false, errors.Join(errBadInvite, err)
	}
	_, err = c.deps.Store.PutRow(ctx, reservation)
	return true, err
}

func (c *Core) releaseInvite(ctx context.Context, invite store.Invite, user store.User) error {
	removed, err := c.deps.Store.RemoveRow(ctx, invite.Reservation(user, c.deps.Now()).RowKey)
	if err != nil || !removed.Exists() {
		return err
	}
	_, err = c.deps.Store.Add(ctx, invite.AddUses(1))
	return err
}

// updateOnChain returns the jobs that the change has left in the store.
func (c *Core) updateOnChain(ctx context.Context, old store.User, p *wire.UpdateUser) ([]store.Job, error) {
	if isRepeat(old, p) {
		return nil, nil
	}
	next := old
	if err := c.applyUpdate(&next, p, c.deps.Now()); err != nil {
		return nil, err
	}
	next, err := c.onChain(ctx, func(ctx context.Context) (store.User, error) {
		return c.deps.Payer.UpdateUser(ctx, old.ClientKey, p, func(transactions int) error {
			if !next.ClientKey.Equal(old.ClientKey) {
				return c.spend(ctx, transactions, true)
			}
			if err := c.countPaidUpdate(ctx, old); err != nil {
				return err
			}
			return c.spend(ctx, transactions, false)
		})
	})
	if err != nil {
		return nil, err
	}
	now := c.deps.Now()
	refreshes := store.RefreshJobs(old, next, c.config.Info.URL, now)
	err = c.deps.Store.ChangeUser(ctx, strings.ToLower(old.Login), func(*store.User) ([]store.Job, error) {
		return refreshes, nil
	})
	return append(refreshes, store.AccountJobs(old, next, now)...), err
}

// isRepeat reports whether p is the update that made the record, through whichever server.
func isRepeat(record store.User, p *wire.UpdateUser) bool {
	if record.Version == 0 || !directory.IsResultOf(record, p) {
		return false
	}
	signature, _ := wire.DecodeBase64(p.SignatureB64) // What cannot be decoded does not verify.
	hasSigned := func(key ed25519.PublicKey) bool { return ed25519.Verify(key, p.SignedText(), signature) }
	return hasSigned(record.ClientKey) ||
		slices.ContainsFunc(record.PreviousKeys, func(old store.PreviousKey) bool { return hasSigned(old.Key) })
}

// onChain runs a write, and stores the record that it leaves. The next request so needs no node, which might lag.
func (c *Core) onChain(ctx context.Context, write func(context.Context) (store.User, error)) (store.User, error) {
	bounded, cancel := context.WithTimeout(ctx, chainTimeout)
	defer cancel()
	written, err := write(bounded)
	if err == nil {
		return c.deps.Directory.Accept(ctx, written)
	}
	refusal, refused := errors.AsType[*wire.Error](err)
	if !refused {
		c.deps.Log.Warn("a change was not confirmed on Solana", "error", err)
		return store.User{}, wire.Refuse(wire.CodeDirectoryUnavailable, "Solana has not confirmed the change yet; try again")
	}
	if refusal.Code == wire.CodePayerEmpty {
		c.deps.Log.Error("nobody can register or change an account until the payer has more SOL", "payer", c.deps.Payer.Address())
	}
	return store.User{}, err
}

func paidToday(now time.Time, delta int) store.Row {
	return store.DailyCounter("solana", now, int64(delta))
}

// spend counts transactions against the day's budget. Its last fifth is kept for those who must shut a thief out.
func (c *Core) spend(ctx context.Context, transactions int, newKey bool) error {
	budget, now := c.config.PayerBudget, c.deps.Now()
	if !newKey {
		budget -= budget / 5
	}
	spent, err := c.deps.Store.Add(ctx, paidToday(now, transactions))
	if err != nil || spent <= int64(budget) {
		return err
	}
	if _, err := c.deps.Store.Add(context.WithoutCancel(ctx), paidToday(now, -transactions)); err != nil {
		return err
	}
	return wire.RateLimited(store.EndOfDay(now).Sub(now),
		"this server has used up today's budget for Solana; try after midnight UTC, or pay from your own wallet")
}

func (c *Core) countPaidUpdate(ctx context.Context, user store.User) error {
	now := c.deps.Now()
	count, err := c.deps.Store.Add(ctx, store.DailyCounter("solana "+strings.ToLower(user.Login), now, 1))
	if err != nil || count <= paidUpdatesInADay {
		return err
	}
	return wire.RateLimited(store.EndOfDay(now).Sub(now),
		"this server pays for %d changes of one record a day; try after midnight UTC, or pay from your own wallet", paidUpdatesInADay)
}

func (c *Core) getPayer(ctx context.Context, _ *call) (any, error) {
	if c.deps.Payer == nil {
		return wire.Payer{}, nil
	}
	lamports, err := c.deps.Payer.Balance(ctx)
	if err != nil {
		c.deps.Log.Warn("the payer's balance cannot be read", "error", err)
		return nil, wire.Refuse(wire.CodeDirectoryUnavailable, "the Solana node does not answer; the server's log has the cause")
	}
	rows, err := c.deps.Store.Rows(ctx, paidToday(c.deps.Now(), 0).RowKey)
	if err != nil {
		return nil, doing("reading the day's spending", err)
	}
	return wire.Payer{
		Address: c.deps.Payer.Address(), Lamports: lamports, Budget: int64(c.config.PayerBudget), Spent: rows[0].Count,
	}, nil
}
