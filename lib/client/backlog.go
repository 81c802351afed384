package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/wire"
)

// This file decides which backlog a device asks for: the newest first, none, or all of the history again.

// firstFetchRoom is how many event numbers are set aside for a history that comes newest first.
// Its events are numbered from the top of that room down, so Listen still reports them in order of arrival.
const firstFetchRoom = 1 << 40

// backlogPlan is what a login asks for.
type backlogPlan struct {
	newestFirst bool
	// skip says that the device should have a session which is owed nothing old.
	skip bool
}

func (p backlogPlan) order() string {
	if p.newestFirst {
		return wire.OrderNewest
	}
	return ""
}

// planBacklog chooses a plan, and records in the store whatever must outlast an interruption.
func (c *Client) planBacklog(ctx context.Context, cn *conn, why purpose) (plan backlogPlan, err error) {
	if why == forRequests {
		return plan, nil
	}
	offered := cn.info.Offers(wire.FeatureHistory)
	startedMs := uint64(c.clock.correct(c.started).UnixMilli())
	err = c.updateIfNeeded(ctx, func(l *ledger) {
		var quietBefore uint64
		if l.get(keyQuietBefore, &quietBefore); c.options.FromNow && quietBefore < startedMs {
			l.put(keyQuietBefore, startedMs)
		}
		switch isNew := !l.has(keyFetched); {
		case isNew && offered && c.options.FromNow:
			plan.skip = true
		case isNew && offered && why == forSync:
			var head uint64
			l.get(keyHead, &head)
			l.put(keyHead, head+firstFetchRoom)
			l.put(keyFirstFetch, head+firstFetchRoom)
			fallthrough
		case isNew:
			l.put(keyFetched, true)
		}
		plan.newestFirst = offered && l.has(keyFirstFetch)
	})
	return plan, err
}

// announceEarlier records events, oldest first, that come before all others of the first fetch.
func (l *ledger) announceEarlier(events []eventRecord) {
	var next uint64
	if len(events) == 0 || !l.get(keyFirstFetch, &next) { // Another process may have finished the fetch.
		l.announce(events...)
		return
	}
	for _, event := range slices.Backward(events) {
		l.put(eventKey(next), event)
		next--
	}
	l.put(keyFirstFetch, next)
}

// endFirstFetch lets Listen report the history, now that its start is there.
func (r *receiver) endFirstFetch(ctx context.Context) error {
	defer r.changed.fire()
	return r.updateIfNeeded(ctx, func(l *ledger) {
		if l.has(keyFirstFetch) {
			l.delete(keyFirstFetch)
		}
	})
}

// skipEvents makes Listen pass over the events that are stored already.
func (l *ledger) skipEvents() {
	var head uint64
	l.get(keyHead, &head)
	l.put(keyHandled, head)
}

// raiseCheckpoint returns the number that goes with the acks of this commit. It follows the clock
// and is no mere count, so that two copies of one store do not arrive at the same number.
func (l *ledger) raiseCheckpoint(server string) (checkpoint uint64) {
	l.get(inCheckpoints+server, &checkpoint)
	checkpoint = max(checkpoint+1, l.client.clock.nowMs())
	l.put(inCheckpoints+server, checkpoint)
	return checkpoint
}

// compareCheckpoint notices a store that was restored or cloned: its session has acknowledged blocks that it lacks.
func (c *Client) compareCheckpoint(ctx context.Context, server string, acknowledged uint64) error {
	return c.updateIfNeeded(ctx, func(l *ledger) {
		var stored uint64
		if l.get(inCheckpoints+server, &stored); stored < acknowledged {
			l.put(inCheckpoints+server, acknowledged)
			l.put(inResend+server, true)
		}
	})
}

// fetchAgainIfOwed asks for the whole history if the store may lack part of it. It then returns
// errStartOver, since on this connection the end of the old backlog could pass for that of the new one.
func (r *receiver) fetchAgainIfOwed(ctx context.Context) error {
	server := r.cn.server
	var owed bool
	err := r.updateIfNeeded(ctx, func(l *ledger) {
		l.oweResendForUnechoed(server)
		owed = l.has(inResend+server) || l.has(inSkipped+server) && !r.options.FromNow
	})
	if err != nil || !owed || !r.cn.info.Offers(wire.FeatureHistory) {
		return err
	}
	if err := r.call(ctx, wire.OpResendHistory, wire.Empty{}, nil); isRateLimited(err) {
		r.options.Warn(fmt.Errorf("this device may lack some messages and deletions, and will ask for them next time: %w", err))
		return nil
	} else if err != nil {
		return fmt.Errorf("asking for the history again: %w", err)
	}
	if err := r.update(ctx, func(l *ledger) { l.delete(inResend + server); l.delete(inSkipped + server) }); err != nil {
		return err
	}
	return errStartOver
}
