package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// heldRetry is the wait before blocks whose signer's key could not be fetched are tried again.
	heldRetry = 5 * time.Second
	// maxHeld bounds those blocks in memory. The rest come again at the next login.
	maxHeld = 1000
	// olderServerQuiet stands in for BacklogDrained on a server that never sends it.
	olderServerQuiet = 2 * time.Second
	// lastAcksWait is how long a call that was cancelled still waits for its acks to be answered.
	lastAcksWait = 5 * time.Second
	// maxBatch is the most events that one commit stores.
	maxBatch = 5 * wire.MaxAcks
)

// Sync stores all that the server holds for this device, and returns. Listen still
// reports what Sync has fetched, whether it is running now or starts later.
//
// A new device gets the newest first, so History is of use while Sync is still running.
func (c *Client) Sync(ctx context.Context) error {
	if err := c.syncFrom(ctx, ""); err != nil {
		return err
	}
	c.finishMove(ctx)
	return nil
}

// syncFrom fetches from one server or, given none, from the first that will have this device.
func (c *Client) syncFrom(ctx context.Context, server string) error {
	for {
		var interrupted bool
		err := c.retry(ctx, func() error {
			r, err := c.openReceiver(ctx, server, forSync)
			if err != nil {
				return err
			}
			err = r.catchUp(ctx)
			if ackErr := r.close(ctx); worthRetrying(ackErr) {
				err = cmp.Or(err, ackErr)
			}
			// RetryFor starts again after progress, or a long backlog could never cross a bad link.
			if interrupted = worthRetrying(err) && r.stored > 0; interrupted {
				return nil
			}
			return err
		})
		if !interrupted {
			return err
		}
	}
}

// receiver turns one logged-in connection's events into stored blocks and acks. Keys are
// looked up over the shared connection, as an answer on this one would queue behind the backlog.
type receiver struct {
	*Client
	login
	acks     *acker
	stopAcks context.CancelFunc
	// early are the events that came while the receiver waited for a reply.
	early  []wire.Frame
	held   []wire.Arrived
	warned map[string]bool // the warnings that have been given
	// stored counts the blocks that were news.
	stored  int
	drained bool
}

func (c *Client) openReceiver(ctx context.Context, server string, why purpose) (r *receiver, err error) {
	r = &receiver{Client: c, warned: map[string]bool{}}
	if server == "" {
		r.login, err = c.connect(ctx, why)
	} else {
		r.login, err = c.connectTo(ctx, server, why)
	}
	if err != nil {
		return nil, err
	}
	if err := r.fetchAgainIfOwed(ctx); err != nil {
		r.cn.close()
		return nil, err
	}
	if server == "" && !c.isAccessServer(ctx, r.cn) {
		c.options.Warn(fmt.Errorf("none of the access servers would connect, and %s may lack the newest messages", r.cn.server))
	}
	life, stop := context.WithCancel(context.Background())
	r.acks, r.stopAcks = newAcker(life, r.cn), stop
	return r, nil
}

// close waits for the last acks, and returns their failure. A lost ack means a second delivery.
func (r *receiver) close(ctx context.Context) error {
	cancelled := ctx.Done()
	var timeout <-chan time.Time
	for settled := r.acks.finish(); ; {
		select {
		case <-r.cn.events: // Unread events would hold up the answers.
		case <-cancelled:
			cancelled, timeout = nil, time.After(lastAcksWait)
		case <-timeout:
			r.stopAcks()
		case <-settled:
			r.stopAcks()
			r.cn.close()
			return r.acks.failure()
		}
	}
}

// call makes a request on the receiver's connection, and sets aside the events that stand before the reply.
func (r *receiver) call(ctx context.Context, op string, payload, reply any) error {
	done := make(chan error, 1)
	go func() { done <- r.cn.call(ctx, op, payload, reply) }()
	for {
		select {
		case err := <-done:
			return err
		case frame := <-r.cn.events:
			r.early = append(r.early, frame)
		}
	}
}

// catchUp stores the backlog, and then asks what the server failed to pass on.
func (r *receiver) catchUp(ctx context.Context) error {
	if err := r.receive(ctx); err != nil {
		return err
	}
	if err := r.endFirstFetch(ctx); err != nil {
		return err
	}
	return r.checkUndelivered(ctx)
}

// receive stores events until the backlog ends or, if it has ended before, the connection does.
func (r *receiver) receive(ctx context.Context) error {
	untilDrained, patience := !r.drained, silenceLimit
	if r.cn.isOlderServer() {
		patience = olderServerQuiet
	}
	retryHeld := time.NewTicker(heldRetry)
	defer retryHeld.Stop()
	for lastEvent := time.Now(); !untilDrained || !r.drained; {
		if frames := r.gather(); len(frames) > 0 && ctx.Err() == nil {
			if err := r.handle(ctx, frames); err != nil {
				return err
			}
			lastEvent = time.Now()
			continue
		}
		var quiet <-chan time.Time
		if untilDrained {
			quiet = time.After(time.Until(lastEvent.Add(patience)))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-quiet:
			if r.drained = r.cn.isOlderServer(); !r.drained {
				return unreachable(r.cn.server, errors.New("the backlog stopped before its end"))
			}
		case <-retryHeld.C:
			held := r.held
			r.held = nil
			if err := r.take(ctx, held); err != nil {
				return err
			}
		case frame := <-r.cn.events:
			r.early = append(r.early, frame)
		case <-r.cn.socket.Done():
			if len(r.cn.events) == 0 {
				return r.cn.err()
			}
		}
	}
	return nil
}

// gather returns the events that are already waiting, so that one commit serves them all.
func (r *receiver) gather() []wire.Frame {
	frames := r.early
	r.early = nil
	for len(frames) < maxBatch && len(r.cn.events) > 0 {
		frames = append(frames, <-r.cn.events)
	}
	return frames
}

func (r *receiver) handle(ctx context.Context, frames []wire.Frame) error {
	var arrivals []wire.Arrived
	var revoked *wire.Revoked
	var drained, failed bool
	// Whatever is missing from a malformed event is dealt with where it is used.
	for _, frame := range frames {
		switch frame.Op {
		case wire.EventMessageArrived:
			var arrived wire.Arrived
			_ = json.Unmarshal(frame.Payload, &arrived)
			arrivals = append(arrivals, arrived)
		case wire.EventBacklogDrained:
			drained = true
		case wire.EventDeliveryFailed:
			failed = true
		case wire.EventSessionRevoked:
			revoked = &wire.Revoked{}
			_ = json.Unmarshal(frame.Payload, revoked)
		}
	}
	switch err := r.take(ctx, arrivals); {
	case err != nil:
		return err
	case revoked != nil:
		return r.sessionEnded(ctx, r.login, revoked.Reason)
	case failed && r.drained:
		return r.checkUndelivered(ctx)
	}
	r.drained = r.drained || drained
	return nil
}

// take verifies and stores blocks, and only then acknowledges them.
func (r *receiver) take(ctx context.Context, arrivals []wire.Arrived) error {
	if len(arrivals) == 0 {
		return nil
	}
	v, err := r.verify(ctx, arrivals)
	if err != nil {
		return err
	}
	checkpoint, err := r.storeArrivals(ctx, v.accepted)
	if err != nil {
		return fmt.Errorf("cannot store new messages, so they stay on the server: %w", err)
	}
	r.acks.add(v.acks, checkpoint)
	for _, arrived := range v.undecided {
		if len(r.held) < maxHeld && !slices.Contains(r.held, arrived) {
			r.held = append(r.held, arrived)
		}
	}
	return nil
}

// storeArrivals applies blocks in one commit, and returns its checkpoint.
func (r *receiver) storeArrivals(ctx context.Context, blocks []arrival) (checkpoint uint64, err error) {
	if len(blocks) == 0 {
		return 0, nil
	}
	// Servers promise no order, and Listen reports in the order of the events' numbers.
	slices.SortStableFunc(blocks, func(a, b arrival) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
	news := 0
	err = r.commit(ctx, func(l *ledger) {
		var quietBeforeMs uint64
		l.get(keyQuietBefore, &quietBeforeMs)
		var earlier []eventRecord
		for _, b := range blocks {
			events, isNews := l.apply(b.Signed)
			switch {
			case b.backlog && max(b.TimeMs, b.RevisionTimeMs) < quietBeforeMs:
			case b.backlog && r.newestFirst:
				earlier = append(earlier, events...)
			default:
				l.announce(events...)
			}
			if isNews {
				news++
			}
		}
		l.announceEarlier(earlier)
		if news > 0 && l.has(inFormer+r.cn.server) {
			l.oweRestore()
		}
		checkpoint = l.raiseCheckpoint(r.cn.server)
	})
	if err == nil {
		if r.stored += news; !r.drained {
			r.options.Fetched(r.stored)
		}
	}
	return checkpoint, err
}
