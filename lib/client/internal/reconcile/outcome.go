package reconcile

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// interpret decides what becomes of a debt, given the server's outcome for its block. It fails only if the carrying must stop.
func (c *carrier) interpret(ctx context.Context, o *offer, outcome string) error {
	if o.TextKept && o.Reason == history.Rollback {
		return c.interpretForText(ctx, o, outcome)
	}
	if o.Block.Expired(c.Me.Clock.NowMs()) { // It did so meanwhile, and its files may have gone with it.
		return nil
	}
	switch outcome {
	case string(rules.Applied):
		o.also = c.afterApplied(o)
	case string(rules.Duplicate), string(rules.Stale), string(rules.Deleted), string(rules.ConversationDeleted):
	case wire.CodeExpired: // Its timer has run out, or the server's operator keeps nothing that old.
	case wire.Unpaired, wire.Alone:
		if !o.wantsWholePair() { // It was not asked.
			c.refused(o, outcome, link.Final)
			return nil
		}
		return c.completePair(ctx, o, outcome == wire.Alone)
	case wire.CodeFileNotFound, wire.CodeTooLarge:
		return c.keepText(ctx, o, cmp.Or(c.files.lossOf(o.sent), outcome))
	case wire.CodeBadSignature:
		return c.doubtSignature(ctx, o)
	case wire.CodeHostNotAllowed:
		if o.Block.Type.IsMessage() { // Such a server has nothing that a deletion could be about.
			c.refused(o, outcome, link.Final)
		}
	default:
		c.refused(o, outcome, link.ClassifyCode(outcome))
	}
	return nil
}

// interpretForText is for a message that the server had without its files, and may have lost since.
func (c *carrier) interpretForText(ctx context.Context, o *offer, outcome string) error {
	o.TextKept = false
	err := c.interpret(ctx, o, outcome)
	if o.next == nil && (outcome == string(rules.Duplicate) || outcome == wire.Alone) { // It may still have just the text.
		o.next, c.changed = &history.Debt{Reason: history.Move, TextKept: true}, true
	}
	return err
}

func (c *carrier) afterApplied(o *offer) func(*history.Tx) {
	return func(tx *history.Tx) {
		if o.sent != o.Block {
			tx.Apply(o.sent)
		}
		c.noteLoss(tx, o)
	}
}

// noteLoss draws the conclusion from a block that a server should have had, and lacked: its facts may be lost too.
func (c *carrier) noteLoss(tx *history.Tx, o *offer) {
	if o.Reason != history.Move {
		tx.ChangeServer(c.cn.Server, func(s *history.Server) { s.FactsTurn = 0 })
	}
}

// refused keeps the debt with its cause, and gives it up only if that is final.
func (c *carrier) refused(o *offer, code string, kind link.Kind) {
	o.next = &history.Debt{Reason: o.Reason, Code: code, Final: kind == link.Final, TextKept: o.TextKept}
	if kind == link.Passing {
		message := c.cn.Server + " cannot take some of the history just now"
		c.passing = &wire.Error{Status: http.StatusServiceUnavailable, Code: code, Message: message}
	}
	if code == wire.CodeRateLimited {
		o.next.Code = ""
	}
	if o.next.Final && o.Block.Type.IsReceipt() { // A note is nothing to trouble the user with.
		o.next = nil
		if c.Me.Is(c.Me.Peer(o.Block.ID)) {
			o.also = func(tx *history.Tx) { tx.NotesErasedBefore(o.Block.TimeMs + 1) }
		}
	}
}

// completePair deals with a message or a note of the user's whose recipient's copy the server has lost. The device that
// wrote it submits the pair again. Any other can only restore the user's own copy, and say that it may not have arrived.
func (c *carrier) completePair(ctx context.Context, o *offer, hasOwnCopy bool) error {
	var wrote, hadPair bool
	err := c.DB.View(ctx, func(tx *history.Tx) { wrote, hadPair = tx.Wrote(o.Block), tx.WroteAt(c.cn.Server, o.Block) })
	// After a move a server has the user's own copies alone, and has lost nothing.
	if err != nil || hasOwnCopy && !hadPair {
		return err
	}
	code := history.CodeLost
	if wrote {
		err := c.resubmit(ctx, o)
		kind := link.Classify(err)
		if kind == link.Stopping || errors.Is(err, link.ErrUnreachable) {
			return err
		}
		if kind == link.None {
			o.also = func(tx *history.Tx) { c.noteLoss(tx, o) }
			return nil
		}
		if kind != link.Final {
			c.refused(o, codeOf(err), kind)
			return nil
		}
		code = cmp.Or(link.Code(err), code)
	}
	if !hasOwnCopy {
		o.next, c.changed = &history.Debt{Reason: history.Move}, true
	}
	o.also = func(tx *history.Tx) {
		c.noteLoss(tx, o)
		if code != wire.CodeExpired {
			c.markUndelivered(tx, o.Block, code)
		}
	}
	return nil
}

// CodeKeyHeld is the Code of a block that waits for a person to trust its recipient's key.
const CodeKeyHeld = "KEY_CHANGED"

// codeOf names a failure that is not final.
func codeOf(err error) string {
	if errors.Is(err, link.ErrKeyChanged) {
		return CodeKeyHeld
	}
	return cmp.Or(link.Code(err), wire.CodeUserNotFound)
}

// resubmit sends the pair with its files if they can be had, and otherwise with its text alone.
func (c *carrier) resubmit(ctx context.Context, o *offer) error {
	submit := func(files []link.File, textOnly bool) error {
		return link.WaitOutLimits(ctx, func() error { return c.Outbox.Resubmit(ctx, c.cn, o.Block, files, textOnly) })
	}
	err := submit(nil, false)
	if link.Code(err) != wire.CodeFileNotFound {
		return err
	}
	files, err := c.fetchFiles(ctx, o.Block)
	if err == nil {
		return submit(files, false)
	}
	if !errors.Is(err, link.ErrNotFound) {
		return err
	}
	if err := c.waitForAccepter(ctx, o.Block); err != nil {
		return err
	}
	if err := submit(nil, true); err != nil {
		return err
	}
	o.next = &history.Debt{Reason: history.Move, Code: wire.CodeFileNotFound, Final: true, TextKept: true}
	return nil
}

// markUndelivered leaves out what the recipient is known to have.
func (c *carrier) markUndelivered(tx *history.Tx, b *envelope.Signed, code string) {
	m, ok := tx.Message(b.ID)
	if !b.Type.IsMessage() || !ok || m.Undelivered != nil || m.Read && m.RevisionTimeMs == 0 || c.Me.Is(b.To) {
		return
	}
	tx.MarkUndelivered(b.ID, history.Undelivered{Server: c.cn.Server, Code: code, MessageKey: b.Key()})
	tx.Announce(history.Event{Kind: history.EventUndelivered, ID: b.BaseKey()})
}

// keepText gives up a file that is lost or too large, and has the server take its message without it.
// The server awaits a lost file. One that is too large must be taken off, which only the message's author can do.
func (c *carrier) keepText(ctx context.Context, o *offer, code string) error {
	c.refused(o, code, link.Final)
	b, fits := o.Block, c.cn.Info.TakesFiles(o.Block.Attachments)
	if o.TextKept || !b.Type.IsMessage() || !fits && !b.Type.IsOutgoing() {
		return nil
	}
	if !fits {
		text, err := c.Outbox.TextOnly(b)
		if err != nil {
			return nil // It has no text.
		}
		b = text
	}
	reply, err := c.restore(ctx, wire.Restore{BlobsB64: []string{wire.EncodeBase64(b.Raw)}, WithoutFiles: true})
	if err != nil {
		return err
	}
	outcome := reply.Outcomes[0]
	if outcome == wire.CodeExpired {
		o.next = nil
		return nil
	}
	if outcome == string(rules.Applied) {
		o.also = c.afterApplied(o)
	}
	o.next.TextKept = outcome == string(rules.Applied) || outcome == string(rules.Duplicate)
	o.next.Reason = history.Move
	if kind := link.ClassifyCode(outcome); kind != link.Final {
		c.refused(o, outcome, kind)
	}
	return nil
}

// raiseTextOnly gives a higher version to the user's own messages that the server has without their files.
// Its copy may be the text alone, and only a higher version replaces that.
func (c *carrier) raiseTextOnly(batch []*offer) (err error) {
	for _, o := range batch {
		if !o.TextKept || o.Reason == history.Rollback || o.Block.Type != envelope.MessageOutgoing {
			continue
		}
		raised := o.Block.Block
		raised.Format, raised.ReencryptedAtMs = envelope.Format11, max(c.Me.Clock.NowMs(), raised.ReencryptedAtMs+1)
		o.sent, err = envelope.Sign(raised, c.Me.Key())
		if err != nil {
			return err
		}
	}
	return nil
}

// doubtSignature deals with a block that the server takes for forged, although this device has verified it.
func (c *carrier) doubtSignature(ctx context.Context, o *offer) error {
	b, signer := o.Block, c.Me.Canonical(o.Block.Signer())
	var pin history.Pin
	var wrote bool
	if err := c.DB.View(ctx, func(tx *history.Tx) { pin, wrote = tx.Pin(signer), tx.Wrote(b) }); err != nil {
		return err
	}
	// A deletion must not wait for the other user to put their key back. Either of the two may sign one.
	isDeletion := b.Type.IsTombstone() || b.Type.IsBoundary()
	if isDeletion && (!c.Me.Is(signer) || wrote) && !b.Verify(c.Me.PublicKey()) {
		return c.signOwnDeletion(o)
	}
	record, err := c.cn.LookUpAfresh(ctx, signer)
	if link.Classify(err) == link.Stopping || errors.Is(err, link.ErrUnreachable) {
		return err
	}
	if err != nil || record.Version < pin.Version || b.Verify(record.Key) {
		c.refused(o, wire.CodeBadSignature, link.Waiting)
		return nil
	}
	c.refused(o, wire.CodeBadSignature, link.Final)
	if b.Type == envelope.MessageOutgoing {
		o.also = func(tx *history.Tx) { c.markUndelivered(tx, b, wire.CodeBadSignature) }
	}
	if isDeletion { // It is in the user's name, and only they can tell whether it was a thief's.
		mark := history.Undelivered{Server: c.cn.Server, Code: wire.CodeBadSignature, MessageKey: b.Key()}
		o.also = func(tx *history.Tx) { tx.MarkUndelivered(b.ID, mark) }
	}
	return nil
}

// signOwnDeletion replaces a stored deletion with the same one by this user, for the next pass to give.
func (c *carrier) signOwnDeletion(o *offer) error {
	own := c.Me.Tombstone(o.Block.ID)
	if o.Block.Type.IsBoundary() {
		own = c.Me.Boundary(c.Me.Peer(o.Block.ID), o.Block.TimeMs, o.Block.Nonce)
	}
	signed, err := envelope.Sign(own, c.Me.Key())
	if err != nil {
		return err
	}
	o.next, c.changed = &history.Debt{Reason: o.Reason}, true
	o.also = func(tx *history.Tx) { tx.Apply(signed) }
	return nil
}
