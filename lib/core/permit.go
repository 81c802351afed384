package core

import (
	"context"
	"errors"

	"github.com/dustin/go-humanize"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file decides whether a signer may store blocks that are otherwise in order.

// strayTombstonesInADay is how many tombstones that name no stored message a restricted signer may store.
const strayTombstonesInADay = 100

var errDiskFull = wire.Refuse(wire.CodeStorageFull,
	"the server's disk is nearly full; tell its operator, and try again later. Deleting still works")

// restriction returns the refusal that the signer's messages to the other user would get, or nil.
func (c *Core) restriction(ctx context.Context, signer, other string) (*wire.Error, error) {
	payer := store.PayerOf(signer)
	keys := []store.RowKey{store.SuspensionRow(signer), store.BlockRow(other, signer)}
	quota := c.config.Limits.QuotaOf(payer)
	if quota > 0 {
		keys = append(keys, store.UsageRow(payer))
	}
	switch rows, err := c.deps.Store.Rows(ctx, keys...); {
	case err != nil:
		return nil, doing("reading whether the signer may write", err)
	case rows[0].Exists():
		return suspended(signer), nil
	case rows[1].Exists():
		return wire.Refuse(wire.CodeNotAccepted, "%s does not accept messages from %s", other, signer), nil
	case quota > 0 && rows[2].Count > quota:
		return overQuota(payer, quota), nil
	}
	return nil, nil
}

func suspended(login string) *wire.Error {
	return wire.Refuse(wire.CodeUserSuspended, "%s is suspended on this server; its operator can undo that", login)
}

func overQuota(payer string, quota int64) *wire.Error {
	return wire.Refuse(wire.CodeQuotaExceeded, "%s has no room left in the quota of %s on this server; delete some sent messages or files, or ask its operator for more",
		payer, humanize.IBytes(uint64(quota)))
}

// checkMayLogIn is the last check of a login.
func (c *Core) checkMayLogIn(ctx context.Context, login string) error {
	rows, err := c.deps.Store.Rows(ctx, store.SuspensionRow(login), store.MoveCompleteRow(login))
	if err != nil {
		return doing("reading whether the user may log in", err)
	}
	if rows[0].Exists() {
		return suspended(login)
	}
	if rows[1].Exists() {
		return c.checkHasReturned(ctx, login)
	}
	return nil
}

// checkRoom refuses types 1 to 4 that this server would not keep, whoever signed them.
func (c *Core) checkRoom(b *envelope.Signed) error {
	switch retention := c.config.Limits.Retention; {
	case isDeletion(b):
	case store.HasExpired(b, c.deps.Now()):
		return wire.Refuse(wire.CodeExpired, "the block's own timer has run out")
	case c.config.Limits.Expired(b.TimeMs, c.deps.Now()):
		return wire.Refuse(wire.CodeExpired, "this server keeps messages for %v, and this one is older", retention)
	case c.deps.DiskFull != nil && c.deps.DiskFull():
		return errDiskFull
	}
	return nil
}

// commitIfPermitted stores a submission, unless its signer is restricted or too fast. Such a signer still learns that a
// block is known, so a peer that repeats a forward does not take it for undelivered. Replays cost a signer nothing.
func (c *Core) commitIfPermitted(ctx context.Context, sub store.Submission, restriction *wire.Error, forwarded bool) (store.Change, error) {
	first := sub.Blocks[0]
	signer := sub.Key().Name(first.Signer())
	if first.Type.IsBoundary() { // A conversation has only one, so these cannot pile up.
		restriction = nil
	}
	allowance := c.signers
	if forwarded && allowance.Exhausted(signer, sub.Now) {
		allowance = c.catchingUp
	}
	if tooFast := allowance.Exhausted(signer, sub.Now); tooFast || restriction != nil {
		change, err := c.preview(ctx, sub)
		switch {
		case err != nil || change.Outcome != rules.Applied:
			return change, err
		case restriction != nil && !isDeletion(first):
			return change, restriction
		case tooFast:
			return change, wire.RateLimited(c.signers.Wait(signer, sub.Now, 1), "%s is sending too fast; try again in a moment", first.Signer())
		case change.Old.IsZero():
			if err := c.countStrayTombstone(ctx, signer); err != nil {
				return change, err
			}
		}
	}
	change, err := c.commit(ctx, sub)
	if err == nil && change.Outcome == rules.Applied {
		allowance.Charge(signer, c.deps.Now(), 1)
	}
	return change, err
}

// preview returns what a commit would do, and writes nothing.
func (c *Core) preview(ctx context.Context, sub store.Submission) (store.Change, error) {
	stored, err := c.deps.Store.Records(ctx, []store.Key{sub.Key(), sub.Key().Boundary()})
	if err != nil {
		return store.Change{}, doing("reading the record", err)
	}
	return store.Plan(sub, stored[0], stored[1].Deletion, store.StampAt(sub.Now)), nil
}

func (c *Core) countStrayTombstone(ctx context.Context, signer string) error {
	now := c.deps.Now()
	count, err := c.deps.Store.Add(ctx, store.DailyCounter("tombstones "+store.PayerOf(signer), now, 1))
	if err == nil && count > strayTombstonesInADay {
		return wire.RateLimited(store.EndOfDay(now).Sub(now), "%s may delete only %d messages a day that this server does not have", signer, strayTombstonesInADay)
	}
	return doing("counting a tombstone", err)
}

// codeOf returns the code of a refusal, and false for any other error.
func codeOf(err error) (string, bool) {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return refusal.Code, true
	}
	return "", false
}
