package inbox

import (
	"context"
	"encoding/json"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/wire"
)

// These bound what is read while a batch is stored. A large batch costs less
// for each block, since its blocks share the store's pages and one sync.
const (
	maxEventsAhead = 5000
	maxBytesAhead  = 8 << 20
)

// batch is the events that one commit serves.
type batch struct {
	frames, bytes int

	arrivals       []wire.Arrived
	revoked        *wire.Revoked
	drained        bool
	deliveryFailed bool
}

// add takes a malformed event too. Whatever is missing from it is dealt with where it is used.
func (b *batch) add(frame wire.Frame) {
	b.frames++
	b.bytes += len(frame.Payload)
	switch frame.Op {
	case wire.EventMessageArrived:
		var arrived wire.Arrived
		_ = json.Unmarshal(frame.Payload, &arrived)
		b.arrivals = append(b.arrivals, arrived)
	case wire.EventBacklogDrained:
		b.drained = true
	case wire.EventDeliveryFailed:
		b.deliveryFailed = true
	case wire.EventSessionRevoked:
		b.revoked = &wire.Revoked{}
		_ = json.Unmarshal(frame.Payload, b.revoked)
	}
}

// gather adds the events that are already waiting, so that one commit serves them all, in the order of their times.
func (r *Receiver) gather(ctx context.Context, first wire.Frame) (b batch) {
	b.add(first)
	if r.inBacklog.Load() && r.cn.BillsRequests() {
		r.awaitRestOfBacklog(ctx, &b)
	}
	for b.frames < link.MaxWaitingEvents && len(r.cn.Events) > 0 {
		b.add(<-r.cn.Events)
	}
	return b
}

// awaitRestOfBacklog is for the Lambda stack, which posts a backlog's events side by side, and so out of order.
func (r *Receiver) awaitRestOfBacklog(ctx context.Context, b *batch) {
	ctx, cancel := context.WithTimeout(ctx, backlogLinger)
	defer cancel()
	for b.frames < link.MaxWaitingEvents && !b.drained {
		select {
		case frame := <-r.cn.Events:
			b.add(frame)
		case <-r.cn.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// readAhead gathers events in the background, until its result is called.
func readAhead(events <-chan wire.Frame) (finish func() batch) {
	stop, gathered := make(chan struct{}), make(chan batch, 1)
	go func() {
		var b batch
		defer func() { gathered <- b }()
		for b.frames < maxEventsAhead && b.bytes < maxBytesAhead {
			select {
			case frame := <-events:
				b.add(frame)
			case <-stop:
				return
			}
		}
	}()
	return func() batch {
		close(stop)
		return <-gathered
	}
}
