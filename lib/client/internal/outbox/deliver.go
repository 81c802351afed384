package outbox

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// item is one new message or note on its way.
type item struct {
	// queued is nil if the caller waits, and the item is only in memory.
	queued *history.Queued
	// draft has the type, the attachments and the version.
	draft     envelope.Block
	plaintext string
	files     []link.File
	life      lifetime
	stamp     history.Stamp
	// early is set if Queue gave the stamp.
	early *early
	// maybeSeen says that a server may have the item under its stamp, which must therefore stay.
	maybeSeen bool

	// sent is this user's copy, once a server has answered for it.
	sent   *history.Written
	answer answer
	// failure gives the item up.
	failure error
}

// delivery sends new items to one user, in order.
type delivery struct {
	*Outbox
	route link.Route
	peer  string
	// load returns the items. It runs in the transaction that stamps them, and may run twice.
	load func(*history.Tx) []*item
	// notBefore is the earliest time that they may get.
	notBefore uint64

	items []*item
	mark  history.Unechoed
	// opened says that these were the user's first words to someone who has set a timer.
	opened bool
}

// deliver tries the items once: it stamps them durably, encrypts and submits each, and stores what became of them.
// Its error is about all that are left. An item with no error, no failure and no copy needs a later stamp.
func (o *Outbox) deliver(ctx context.Context, d *delivery) error {
	d.Outbox, d.items, d.mark, d.opened = o, nil, "", false
	recipient, refusal := o.Keys.Recipient(ctx, d.route, d.peer)
	if refusal != nil && link.Classify(refusal) != link.Final {
		return refusal
	}
	route := d.route
	route.Prefer = o.Link.Live()
	// An item is stamped only when a server is there, so that it is dated when it is sent, by that server's clock.
	if refusal == nil {
		if err := o.Link.Reach(ctx, route, func(*link.Conn) error { return nil }); err != nil {
			return err
		}
	}
	if err := o.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) { d.prepare(tx, route.Prefer) }); err != nil {
		return err
	}
	for _, it := range d.items {
		if it.early != nil {
			o.stampedEarly.Delete(it.queued.Ticket)
		}
	}
	var err error
	if refusal == nil {
		err = d.submitAll(ctx, route, recipient)
	} else {
		for _, it := range d.items {
			it.failure = refusal
		}
	}
	if storeErr := d.settle(ctx, route.Prefer); storeErr != nil {
		return storeErr
	}
	if d.opened {
		o.tryToWriteTimer(ctx, d.peer)
	}
	return err
}

// prepare stamps the items in order.
func (d *delivery) prepare(tx *history.Tx, live *link.Conn) {
	timeMs := max(d.notBefore, d.nextTime(tx, d.peer))
	d.items = d.load(tx)
	for i, it := range d.items {
		if !it.maybeSeen && (i > 0 || !d.keepsEarlyStamp(tx, it)) {
			it.stamp = newStamp(tx, d.peer, timeMs, it.life)
		}
		timeMs = max(timeMs, it.stamp.TimeMs+1)
		// With no echo, the store must know of an item beforehand, or a crash would lose this device's copy.
		if it.queued != nil {
			it.queued.Stamp = it.stamp
			tx.Restamp(*it.queued)
		} else if live != nil {
			d.mark = tx.MarkUnechoed(live.Server)
		}
	}
}

// submitAll stops at the first item that is neither sent nor given up, so that none overtakes it.
// The exception is a queued file that waits for room, which must not hold up an alert.
func (d *delivery) submitAll(ctx context.Context, route link.Route, recipient trust.Recipient) error {
	seals := make([]func() (pair, error), len(d.items))
	for i, it := range d.items {
		seals[i] = d.sealer(it, recipient)
	}
	var sealing sync.WaitGroup
	defer sealing.Wait()
	var noRoom error
	for i, it := range d.items {
		if i+1 < len(seals) { // The next is encrypted while the server stores this one.
			sealing.Go(func() { _, _ = seals[i+1]() })
		}
		p, err := seals[i]()
		if err == nil {
			err = d.submitItem(ctx, route, it, p)
		}
		err = d.explainExpiring(err, it.stamp.ExpiresAtMs)
		if link.Code(err) == wire.CodeQuotaExceeded && it.queued != nil && len(it.files) > 0 {
			it.failure = d.checkFitsQuota(ctx, route, it)
			if it.failure == nil {
				noRoom = err
			}
		} else if link.Classify(err) == link.Final {
			it.failure = err
		} else if it.sent == nil {
			return err
		}
	}
	return noRoom
}

// checkFitsQuota returns an error only if the item's files are known to be larger than the user's whole quota.
func (d *delivery) checkFitsQuota(ctx context.Context, route link.Route, it *item) error {
	var size uint64
	for _, file := range it.files {
		size += file.Size
	}
	var usage wire.Usage
	route.Login = true
	err := d.Link.Reach(ctx, route, func(cn *link.Conn) error { return cn.Call(ctx, wire.OpGetUsage, wire.Empty{}, &usage) })
	if err != nil || usage.Quota <= 0 || size <= uint64(usage.Quota) {
		return nil
	}
	return fmt.Errorf("the files have %d bytes, which is more than the whole quota of %d", size, usage.Quota)
}

func (d *delivery) submitItem(ctx context.Context, route link.Route, it *item, p pair) (err error) {
	it.answer, err = d.submit(ctx, route, p, it.files)
	it.maybeSeen = it.maybeSeen || it.answer.maybeSeen
	if it.answer.WaitsHere {
		d.Warn(link.Errorf(ErrWaitsHere, "%s lists no server, and has not signed in to %s; the message waits there until they do",
			d.peer, it.answer.server))
	}
	switch {
	case err != nil:
		return err
	case it.answer.Outcome != rules.ConversationDeleted:
		it.sent = &p.outgoing
	case it.maybeSeen: // Then it was cleared with the rest, and a new stamp would bring it back.
		return ErrCleared
	default:
		d.notBefore = it.answer.BoundaryMs
	}
	return nil
}

// settle stores what became of the items, in one commit.
func (d *delivery) settle(ctx context.Context, live *link.Conn) error {
	var checkpoint uint64
	err := d.store(context.WithoutCancel(ctx), func(tx *history.Tx) {
		stored := map[string][]history.Written{}
		for _, it := range d.items {
			if it.sent != nil && it.answer.isStored() {
				stored[it.answer.server] = append(stored[it.answer.server], *it.sent)
			}
		}
		tx.Unmark(d.mark)
		for server, blocks := range stored {
			tx.Sent(server, blocks...)
			d.opened = tx.OpenTimer(d.peer) || d.opened
			if live != nil && server == live.Server {
				checkpoint = tx.Offer(live)
			}
		}
		for _, it := range d.items { // This comes after Sent, which announces the messages in their order.
			if it.queued != nil {
				settleQueued(tx, it)
			} else if live != nil && it.sent == nil && it.maybeSeen { // No echo would ever bring its copy.
				tx.ChangeServer(live.Server, func(s *history.Server) { s.Resend = true })
				tx.RaiseWork()
			}
		}
		d.doubtLateAnswers(tx)
	})
	if err != nil && len(d.items) == 1 && d.items[0].queued == nil {
		d.warnUnkept(err)
		return nil
	}
	if err != nil || checkpoint == 0 {
		return err
	}
	// The server counts what it did not echo as acknowledged.
	if d.items[0].queued != nil {
		live.Acks.AddSoon(checkpoint)
	} else {
		live.Acks.Add(nil, checkpoint)
	}
	return nil
}

// doubtLateAnswers has a server checked for the items whose connection ended while later ones were tried. It may have
// been put back from a backup since, and a login that saw that had no such item in the store to owe it.
func (d *delivery) doubtLateAnswers(tx *history.Tx) {
	for _, it := range d.items {
		if it.sent != nil && it.answer.isStored() && it.answer.cn.Err() != nil {
			tx.Owe(it.answer.server, tx.RefOf(it.sent.ID, it.sent.Type), history.Debt{Reason: history.Rollback, Quiet: true})
		}
	}
}

// store commits what became of the items. Those who wait for a queued one that is sent hear of it first: if the
// commit is lost, the message is sent again under its stamp. So their next message can share this commit.
func (d *delivery) store(ctx context.Context, write func(*history.Tx)) error {
	sent := slices.DeleteFunc(slices.Clone(d.items), func(it *item) bool { return it.queued == nil || it.sent == nil })
	if len(sent) == 0 {
		return d.DB.UpdateIfNeeded(ctx, write)
	}
	err := d.DB.UpdateSoon(ctx, write, func() {
		for _, it := range sent {
			d.justSent.Store(it.queued.Ticket, it.sent.BaseKey())
		}
		d.tried.Fire()
	})
	for _, it := range sent {
		d.justSent.Delete(it.queued.Ticket)
	}
	return err
}
