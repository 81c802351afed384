package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// SetTimer sends the note that sets a conversation's timer. Storing that note is what sets it here.
func (o *Outbox) SetTimer(ctx context.Context, typed string, age time.Duration) error {
	if age != 0 && (age < history.MinTimer || age > history.MaxTimer) {
		return link.Errorf(ErrBadDraft, "a timer is off, or from 5 seconds to 365 days")
	}
	recipient, err := o.Keys.Recipient(ctx, link.Route{}, typed)
	if err != nil {
		return err
	}
	nowMs, err := o.Link.NowMs(ctx, link.Route{})
	if err != nil {
		return err
	}
	var known history.Timer
	if err := o.DB.View(ctx, func(tx *history.Tx) { known, _ = tx.Timer(recipient.Login) }); err != nil {
		return err
	}
	timer := history.Timer{Ms: uint64(age.Milliseconds()), TimeMs: max(nowMs, known.TimeMs+1), By: o.Me.NameFor(recipient.Login)}
	return o.SendNote(ctx, link.Route{}, recipient.Login, history.Note{Timer: &timer}, timer.TimeMs)
}

// WriteTimer sends the timer note that the user owes peer, if there is one. One that waits for a person is no failure.
func (o *Outbox) WriteTimer(ctx context.Context, peer string) error {
	// A caller must not wait for another's request, which its own context could not end.
	if _, busy := o.writingTimers.LoadOrStore(strings.ToLower(peer), true); busy {
		return nil
	}
	defer o.writingTimers.Delete(strings.ToLower(peer))
	var timer history.Timer
	var due bool
	if err := o.DB.View(ctx, func(tx *history.Tx) { timer, due = tx.TimerDue(peer) }); err != nil || !due {
		return err
	}
	err := o.SendNote(ctx, link.Route{Once: true}, peer, history.Note{Timer: &timer}, timer.TimeMs)
	kind := link.Classify(err)
	if kind == link.None || kind == link.Waiting || errors.Is(err, ErrCleared) { // After a clear it is still due.
		return nil
	}
	err = fmt.Errorf("cannot tell %s of the timer: %w", peer, err)
	if kind != link.Final {
		return err
	}
	o.Warn(err)
	return o.DB.Update(ctx, func(tx *history.Tx) { tx.GiveUpTimer(peer, timer) })
}

// tryToWriteTimer is for a device that may end before its reconcile loop runs, which otherwise does this.
func (o *Outbox) tryToWriteTimer(ctx context.Context, peer string) {
	if err := o.WriteTimer(ctx, peer); err != nil {
		o.Warn(err)
	}
}

// lifetime says when a new item expires. The zero lifetime is never.
type lifetime struct {
	// timed says that the conversation's timer applies.
	timed bool
	// notBeforeMs is a time before which the item does not expire. With no timer it expires then, unless this is 0.
	notBeforeMs uint64
}

// lifetimeOfNote keeps a note for at least as long as a message with that expiry, which may be none.
func lifetimeOfNote(expiresAtMs uint64) lifetime {
	return lifetime{timed: expiresAtMs != 0, notBeforeMs: expiresAtMs}
}

// lifetimeOfQueued keeps the time that a message got when it was queued. One that got none gets it when it is stamped.
func lifetimeOfQueued(message history.Queued) lifetime {
	return lifetime{timed: message.ExpiresAtMs == 0, notBeforeMs: message.ExpiresAtMs}
}

// expiry returns the time for the block of an item that is stamped at timeMs, or 0.
func (life lifetime) expiry(tx *history.Tx, peer string, timeMs uint64) uint64 {
	atMs := life.notBeforeMs
	if life.timed {
		atMs = max(atMs, tx.Expiry(peer, timeMs))
	}
	if atMs <= tx.ServerMs() { // It has no time, or has had it.
		return atMs
	}
	return max(atMs, timeMs+1) // A stamp may be ahead of the clock.
}

// checkUnexpired refuses a block as the server would, so that an expired one never leaves the device.
func (o *Outbox) checkUnexpired(b *envelope.Signed) error {
	if b.Expired(o.Me.Clock.NowMs()) {
		return wire.Refuse(wire.CodeExpired, "the block has expired")
	}
	return nil
}

// explainExpiring turns a failure of a block that expires into what it means for the user.
func (o *Outbox) explainExpiring(err error, expiresAtMs uint64) error {
	if err == nil || expiresAtMs == 0 {
		return err
	}
	if link.Code(err) == wire.CodeExpired || link.Classify(err) != link.Stopping && o.Me.Clock.NowMs() >= expiresAtMs {
		return link.ErrExpired
	}
	if link.Code(err) == wire.CodeBadBlock {
		return fmt.Errorf("your server may be too old for messages that disappear: %w", err)
	}
	return err
}
