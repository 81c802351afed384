package core

import (
	"context"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file bounds the blocks that a stranger can put on a user's devices without that user seeing anything:
// receipts, notes, and deletions that name no message. Devices must keep them all.

const (
	// unseenInADay is how many such blocks one payer may send to one user. Each counts once for each unseenUnit that it begins.
	unseenInADay = 200
	unseenUnit   = 1024
	// answersInMemory is how many conversations an instance remembers as having their AnsweredRow.
	answersInMemory = 50_000
)

// mayGoUnseen reports whether b puts something into the other user's mailbox that they may never be shown.
// A conversation has only one boundary, so those cannot pile up.
func mayGoUnseen(b *envelope.Signed) bool {
	return b.Type == envelope.ReceiptIncoming || b.Type.IsTombstone() || b.Type == envelope.MessageIncoming && isHidden(b)
}

// isHidden reports whether a message is format 1.0's way to delete.
func isHidden(b *envelope.Signed) bool { return len(b.Body) == 0 && len(b.Attachments) == 0 }

// limitUnseen counts a submission that its other user would not see, and refuses it past the day's allowance.
func (c *Core) limitUnseen(ctx context.Context, users parties, sub store.Submission) error {
	b := sub.Blocks[0]
	signer, other := users.signerAndOther(b)
	if c.config.RateLimit == 0 || !mayGoUnseen(b) || signer == other || store.IsForeign(other) {
		return nil
	}
	rows, err := c.deps.Store.Rows(ctx, store.AnsweredRow(other, signer), store.BlockRow(other, signer))
	if err != nil {
		return doing("reading whether the signer is a stranger", err)
	}
	if rows[0].Exists() && !rows[1].Exists() {
		return nil
	}
	change, err := c.preview(ctx, sub)
	if err != nil {
		return err
	}
	deletesAMessage := !b.Type.IsReceipt() && (change.Old.Incoming != nil || change.Old.Outgoing != nil)
	if change.Outcome != rules.Applied || deletesAMessage {
		return nil
	}
	units := int64(len(b.Raw)+unseenUnit-1) / unseenUnit
	count, err := c.deps.Store.Add(ctx, store.DailyCounter("unseen "+store.PayerOf(signer)+" "+other, sub.Now, units))
	if err != nil || count <= unseenInADay {
		return doing("counting a stranger's blocks", err)
	}
	if here, err := c.receivesHere(ctx, users, other); err != nil || !here {
		return err
	}
	return wire.RateLimited(store.EndOfDay(sub.Now).Sub(sub.Now),
		"%s has sent %s too many receipts, notes and deletions today; the rest can follow tomorrow", signer, other)
}

// receivesHere reports whether one of the two users gets their blocks from this server. If not, their own
// servers protect them, and this one may be the signer's new server, which has yet to see any of their answers.
func (c *Core) receivesHere(ctx context.Context, users parties, name string) (bool, error) {
	user := users.to
	if name == users.names.From {
		user = users.from
	}
	if wire.Lists(user.AccessServers, c.config.Info.URL) {
		return true, nil
	}
	sessions, err := c.deps.Store.Sessions(ctx, name)
	return len(sessions) > 0, doing("reading a user's sessions", err)
}

// noteAnswer records that the signer of an applied message or note no longer takes its recipient for a stranger.
func (c *Core) noteAnswer(ctx context.Context, users parties, b *envelope.Signed) error {
	signer, other := users.signerAndOther(b)
	if c.config.RateLimit == 0 || isDeletion(b) || signer == other || store.IsForeign(signer) {
		return nil
	}
	key := store.AnsweredRow(signer, other)
	if _, known := c.answers.Get(key); known {
		return nil
	}
	// A read is cheaper than a write that finds the row there.
	rows, err := c.deps.Store.Rows(ctx, key)
	if err != nil {
		return doing("reading whether a user has answered", err)
	}
	if !rows[0].Exists() {
		if _, err := c.deps.Store.PutRow(ctx, store.Row{RowKey: key}); err != nil {
			return doing("recording an answer", err)
		}
	}
	c.answers.Add(key, struct{}{})
	return nil
}
