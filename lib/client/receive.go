package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// heldRetry is the wait before blocks whose signer's key could not be fetched are tried again.
	heldRetry = 5 * time.Second
	// maxHeld bounds those blocks in memory. The rest come again at the next login.
	maxHeld = 1000
	// olderServerQuiet stands in for BacklogDrained on a server that never sends it.
	olderServerQuiet = 2 * time.Second
)

// Sync stores all that the server holds for this device, and returns. Listen still
// reports what Sync has fetched, whether it is running now or starts later.
func (c *Client) Sync(ctx context.Context) error {
	return c.retry(ctx, func() error {
		r, err := c.openReceiver(ctx)
		if err != nil {
			return err
		}
		defer r.close(ctx)
		return r.receive(ctx, true)
	})
}

// receiver turns one logged-in connection's events into stored blocks and acks. Keys are
// looked up over the shared connection, as an answer on this one would queue behind the backlog.
type receiver struct {
	*Client
	cn      *conn
	session session
	acks    *acker
	held    []wire.Arrived
	warned  map[string]bool // the warnings that have been given
}

func (c *Client) openReceiver(ctx context.Context) (*receiver, error) {
	cn, s, err := c.connect(ctx, true)
	if err != nil {
		return nil, err
	}
	if !c.isAccessServer(ctx, cn) {
		c.options.Warn(fmt.Errorf("none of the access servers would connect, and %s may lack the newest messages", cn.server))
	}
	return &receiver{Client: c, cn: cn, session: s, acks: startAcker(cn), warned: map[string]bool{}}, nil
}

// close gives the last acks a moment to leave. One that is lost only means a second delivery.
func (r *receiver) close(ctx context.Context) {
	patience := 10 * time.Second
	if ctx.Err() != nil {
		patience = time.Second
	}
	defer r.cn.close()
	r.acks.finish()
	for timeout := time.After(patience); ; {
		select {
		case <-r.cn.events: // Unread events would hold up the answers.
		case <-r.acks.done:
			return
		case <-timeout:
			return
		}
	}
}

// receive stores events until the connection ends or, with untilDrained, the backlog does.
func (r *receiver) receive(ctx context.Context, untilDrained bool) error {
	olderServer := r.cn.isOlderServer()
	retryHeld := time.NewTicker(heldRetry)
	defer retryHeld.Stop()
	lastEvent := time.Now()
	for {
		var quiet <-chan time.Time
		if untilDrained && olderServer {
			quiet = time.After(time.Until(lastEvent.Add(olderServerQuiet)))
		} else if untilDrained {
			quiet = time.After(time.Until(lastEvent.Add(silenceLimit)))
		}
		var frames []wire.Frame
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-quiet:
			if olderServer {
				return nil
			}
			return unreachable(r.cn.server, errors.New("the backlog stopped before its end"))
		case <-retryHeld.C:
			held := r.held
			r.held = nil
			if err := r.take(ctx, held); err != nil {
				return err
			}
			continue
		case frame := <-r.cn.events:
			frames = append(frames, frame)
		case <-r.cn.life.Done():
			if len(r.cn.events) == 0 {
				return context.Cause(r.cn.life)
			}
		}
		drained, err := r.handle(ctx, r.gather(frames))
		if err != nil || drained && untilDrained {
			return err
		}
		lastEvent = time.Now()
	}
}

// gather adds the events that are already waiting, so that one commit serves them all.
func (r *receiver) gather(frames []wire.Frame) []wire.Frame {
	for len(frames) < wire.MaxAcks && len(r.cn.events) > 0 {
		frames = append(frames, <-r.cn.events)
	}
	return frames
}

func (r *receiver) handle(ctx context.Context, frames []wire.Frame) (drained bool, err error) {
	var arrivals []wire.Arrived
	var revoked bool
	for _, frame := range frames {
		switch frame.Op {
		case wire.EventMessageArrived:
			var arrived wire.Arrived
			// Whatever is missing from a malformed event makes take reject it.
			_ = json.Unmarshal(frame.Payload, &arrived)
			arrivals = append(arrivals, arrived)
		case wire.EventBacklogDrained:
			drained = true
		case wire.EventSessionRevoked:
			revoked = true
		}
	}
	if err = r.take(ctx, arrivals); err == nil && revoked {
		err = r.forgetSession(ctx, r.cn.server, r.session)
	}
	return drained, err
}

// take verifies and stores blocks, and only then acknowledges them.
func (r *receiver) take(ctx context.Context, arrivals []wire.Arrived) error {
	v, err := r.verify(ctx, arrivals)
	if err != nil {
		return err
	}
	if len(v.accepted) > 0 {
		// Servers promise no order, and Listen reports in the order of storing.
		slices.SortStableFunc(v.accepted, func(a, b *envelope.Signed) int { return cmp.Compare(a.TimeMs, b.TimeMs) })
		if err := r.save(ctx, v.accepted...); err != nil {
			return fmt.Errorf("cannot store new messages, so they stay on the server: %w", err)
		}
	}
	r.acks.add(v.acks)
	for _, arrived := range v.undecided {
		if len(r.held) < maxHeld && !slices.Contains(r.held, arrived) {
			r.held = append(r.held, arrived)
		}
	}
	return nil
}
