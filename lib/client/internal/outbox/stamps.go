package outbox

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// A queued message's stamp must be stored before a server sees it. To spare that a commit of its own,
// Queue gives an early stamp to a message that can leave at once.

const (
	// maxLeadMs is how far ahead of this clock a message is stamped so that it follows what it answers.
	maxLeadMs = 60_000
	// maxEarlyMs is the age at which an early stamp is replaced, so that a message is dated when it is sent.
	maxEarlyMs = 1000
)

// nextTime returns the first time from now on that is after the conversation's boundary and its messages.
func (o *Outbox) nextTime(tx *history.Tx, peer string) uint64 {
	nowMs := o.Me.Clock.NowMs()
	return max(nowMs, tx.AfterLast(peer, nowMs, nowMs+maxLeadMs), boundaryOf(tx, peer))
}

func boundaryOf(tx *history.Tx, peer string) uint64 {
	if boundary := tx.Chat(peer).BoundaryMs; boundary != nil {
		return *boundary
	}
	return 0
}

func newStamp(tx *history.Tx, peer string, timeMs uint64, life lifetime) history.Stamp {
	return history.Stamp{TimeMs: timeMs, Nonce: rand.Uint32(), ExpiresAtMs: life.expiry(tx, peer, timeMs)}
}

// early is a queued message that has been stamped, and that no server can have seen. After a crash that is no longer known.
type early struct {
	to        string
	stamp     history.Stamp
	recipient trust.Recipient
	// seal returns its pair, which is made while the disk syncs.
	seal func() (pair, error)
}

// stampEarly stamps a message that is about to be queued, if nothing is known to stand in its way.
func (o *Outbox) stampEarly(tx *history.Tx, to string, message *history.Queued, plaintext string) {
	if message.Stamp != (history.Stamp{}) || !o.Running() || o.Link.Live() == nil || len(tx.QueuedFor(to, 1)) > 0 {
		return
	}
	recipient, ok := o.Keys.Likely(tx, to)
	if !ok {
		return
	}
	message.Stamp = newStamp(tx, to, o.nextTime(tx, to), lifetimeOfQueued(*message))
	seal := o.sealer(&item{draft: envelope.Block{Attachments: message.Files}, plaintext: plaintext, stamp: message.Stamp}, recipient)
	go func() { _, _ = seal() }() // The lane gets the result.
	o.stampedEarly.Store(message.Ticket, &early{to, message.Stamp, recipient, seal})
}

// earlyOf returns nil unless the message has its early stamp.
func (o *Outbox) earlyOf(message history.Queued) *early {
	if found, ok := o.stampedEarly.Load(message.Ticket); ok && found.(*early).stamp == message.Stamp {
		return found.(*early)
	}
	return nil
}

// sealer returns what makes a stamped item's pair, once.
func (o *Outbox) sealer(it *item, to trust.Recipient) func() (pair, error) {
	if e := it.early; e != nil && e.stamp == it.stamp && e.recipient.Login == to.Login && e.recipient.Key.Equal(to.Key) {
		return e.seal
	}
	draft := it.draft
	draft.ID = envelope.ID{From: o.Me.NameFor(to.Login), To: to.Login, TimeMs: it.stamp.TimeMs, Nonce: it.stamp.Nonce}
	draft.ExpiresAtMs = it.stamp.ExpiresAtMs
	return sync.OnceValues(func() (pair, error) { return o.sealPair(draft, to.Key, it.plaintext) })
}

func (d *delivery) keepsEarlyStamp(tx *history.Tx, it *item) bool {
	if it.early == nil {
		return false
	}
	return it.stamp.TimeMs+maxEarlyMs > d.Me.Clock.NowMs() && it.stamp.TimeMs >= max(d.notBefore, boundaryOf(tx, d.peer))
}

// takeBackEarlyStamp is for a lane that has to wait after all. Its first message can then be withdrawn again.
func (o *Outbox) takeBackEarlyStamp(ctx context.Context, peer string) {
	var ticket string
	err := o.DB.UpdateIfNeeded(context.WithoutCancel(ctx), func(tx *history.Tx) {
		for _, message := range tx.QueuedFor(peer, 1) {
			if o.earlyOf(message) != nil {
				ticket, message.Stamp = message.Ticket, history.Stamp{}
				tx.Restamp(message)
			}
		}
	})
	if err == nil {
		o.stampedEarly.Delete(ticket)
	}
}
