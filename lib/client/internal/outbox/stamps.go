package outbox

import (
	"context"
	"math/rand/v2"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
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

// stampEarly stamps a message that is about to be queued, if nothing is known to stand in its way.
func (o *Outbox) stampEarly(tx *history.Tx, peer string, message *history.Queued) {
	if message.Stamp != (history.Stamp{}) || !o.Running() || o.Link.Live() == nil || len(tx.QueuedFor(peer, 1)) > 0 {
		return
	}
	if pin := tx.Pin(peer); pin.Key == nil || pin.Held != nil {
		return
	}
	message.Stamp = newStamp(tx, peer, o.nextTime(tx, peer), lifetimeOfQueued(*message))
	o.stampedEarly.Store(message.Ticket, message.Stamp)
}

// hasEarlyStamp reports whether no server can have seen a stamped message. After a crash that is no longer known.
func (o *Outbox) hasEarlyStamp(message history.Queued) bool {
	stamp, ok := o.stampedEarly.Load(message.Ticket)
	return ok && stamp == message.Stamp
}

func (d *delivery) keepsEarlyStamp(tx *history.Tx, it *item) bool {
	if it.queued == nil || !d.hasEarlyStamp(*it.queued) {
		return false
	}
	return it.stamp.TimeMs+maxEarlyMs > d.Me.Clock.NowMs() && it.stamp.TimeMs >= max(d.notBefore, boundaryOf(tx, d.peer))
}

// takeBackEarlyStamp is for a lane that has to wait after all. Its first message can then be withdrawn again.
func (o *Outbox) takeBackEarlyStamp(ctx context.Context, peer string) {
	var ticket string
	err := o.DB.UpdateIfNeeded(context.WithoutCancel(ctx), func(tx *history.Tx) {
		for _, message := range tx.QueuedFor(peer, 1) {
			if o.hasEarlyStamp(message) {
				ticket, message.Stamp = message.Ticket, history.Stamp{}
				tx.Restamp(message)
			}
		}
	})
	if err == nil {
		o.stampedEarly.Delete(ticket)
	}
}
