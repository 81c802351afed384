package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
)

// maxLanePause keeps an alert from waiting long once its server is back.
const maxLanePause = 2500 * time.Millisecond

// Run sends what is queued until ctx ends or the account can send no more, and returns that error.
// Each recipient has a lane, so that none holds up another.
func (o *Outbox) Run(ctx context.Context) error {
	o.running.Store(true)
	defer o.running.Store(false)
	ctx, stop := context.WithCancelCause(ctx)
	var lanes sync.WaitGroup
	defer lanes.Wait()
	defer stop(nil)
	var running sync.Map
	for {
		queued := o.queued.Next()
		peers, err := history.Read(ctx, o.DB, (*history.Tx).QueuedPeers)
		if err != nil {
			stop(err)
		}
		for _, peer := range peers {
			if _, busy := running.LoadOrStore(peer, true); busy {
				continue
			}
			lanes.Go(func() {
				if err := o.runLane(ctx, peer); err != nil {
					stop(err)
				}
				running.Delete(peer)
				o.queued.Fire() // A message may have come as the lane ended.
			})
		}
		select {
		case <-queued:
		case <-time.After(history.PollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Running reports whether Run is. No caller then waits for a message, so the log must tell of its later failure.
func (o *Outbox) Running() bool { return o.running.Load() }

func (o *Outbox) newLane(ctx context.Context, route link.Route, peer string) *delivery {
	load := func(tx *history.Tx) []*item { return o.loadQueued(ctx, tx, peer, history.LaneBatch) }
	return &delivery{route: route, peer: peer, load: load}
}

// runLane sends one user's messages until none is left. It returns only an error that ends the whole outbox.
func (o *Outbox) runLane(ctx context.Context, peer string) error {
	defer o.troubles.Delete(peer)
	lane := o.newLane(ctx, link.Route{Once: true}, peer)
	outage, other := link.NewPauses(maxLanePause), link.NewPauses(link.UsualMaxPause)
	for {
		worked := o.DB.Worked.Next()
		waiting, err := history.Read(ctx, o.DB, func(tx *history.Tx) int { return len(tx.QueuedFor(peer, 1)) })
		if err != nil || waiting == 0 {
			return err
		}
		err = o.deliver(ctx, lane)
		if err != nil {
			o.takeBackEarlyStamp(ctx, peer)
		}
		o.report(lane, err)
		pauses := other
		switch {
		case err == nil:
			outage.Reset()
			other.Reset()
			continue
		case link.Classify(err) == link.Stopping || link.Classify(err) == link.Final:
			return err
		case errors.Is(err, link.ErrKeyChanged): // Asking the store again costs nothing.
			pauses = outage
		case errors.Is(err, link.ErrUnreachable):
			pauses, worked = outage, nil
		default:
			worked = nil
		}
		select {
		case <-time.After(pauses.After(err)):
		case <-worked: // The key may have been trusted.
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// report makes a lane's last try known to the tickets and the log.
func (o *Outbox) report(lane *delivery, err error) {
	defer o.tried.Fire()
	for _, it := range lane.items {
		if it.failure != nil {
			o.Warn(fmt.Errorf("gave up the message to %s with the ticket %s: %w", lane.peer, it.queued.Ticket, it.failure))
		}
	}
	if err == nil {
		o.troubles.Delete(lane.peer)
		return
	}
	if link.RateLimited(err) || errors.Is(err, link.ErrStartOver) {
		return
	}
	if _, told := o.troubles.Swap(lane.peer, err); !told && link.Classify(err) != link.Stopping {
		o.Warn(fmt.Errorf("messages to %s wait in the outbox: %w", lane.peer, err))
	}
}

// loadQueued returns the first messages to peer, and withholds those that this device may not sign unasked.
func (o *Outbox) loadQueued(ctx context.Context, tx *history.Tx, peer string, limit int) (items []*item) {
	for _, message := range tx.QueuedFor(strings.ToLower(peer), limit) {
		plaintext, under, err := o.openQueued(message)
		if err != nil || !tx.MaySignFor(under) {
			tx.Withhold(message, storedFailure(ErrWithheld))
			continue
		}
		it := &item{queued: &message, plaintext: plaintext, stamp: message.Stamp, life: lifetimeOfQueued(message)}
		it.early = o.earlyOf(message)
		it.maybeSeen = message.Stamp != history.Stamp{} && it.early == nil
		it.draft.Attachments = message.Files
		if it.maybeSeen && len(o.Me.Keys) > 1 { // It must replace a copy under the old key, which peers would refuse.
			it.draft.ReencryptedAtMs = o.Me.Clock.NowMs()
		}
		for _, file := range message.Files {
			it.files = append(it.files, link.File{Attachment: file, Name: "a file", Ciphertext: o.DB.QueuedFile(ctx, file)})
		}
		items = append(items, it)
	}
	return items
}

// settleQueued takes an item out of the outbox if it is sent or given up. If no server
// has seen it, it loses its stamp, so that it is dated when it is sent.
func settleQueued(tx *history.Tx, it *item) {
	if !it.maybeSeen {
		it.queued.Stamp = history.Stamp{}
	}
	switch {
	case it.sent != nil:
		tx.Dequeue(*it.queued, it.sent.BaseKey(), nil)
	case it.failure != nil:
		tx.Dequeue(*it.queued, "", storedFailure(it.failure))
	default:
		tx.Restamp(*it.queued)
		return
	}
	tx.ForgetOldTickets(2)
}
