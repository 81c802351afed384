package bench

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const progressInterval = 100 * time.Millisecond

// Run sends every pair, once, and waits until each is answered and delivered. It fails at the
// first refusal or lost connection. progress, if not nil, is told now and then how many were answered.
func (l *Load) Run(ctx context.Context, progress func(answered int)) (Result, error) {
	group, ctx := errgroup.WithContext(ctx)
	start := time.Since(l.epoch)
	for sender := range l.options.Connections {
		group.Go(func() error { return l.send(ctx, sender, start) })
	}
	group.Go(func() error { return l.watch(ctx, progress) })
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	return l.result(start), nil
}

// send sends one connection's pairs, each after the last one's reply. At a fixed rate a
// pair counts as sent when it was due, so a server that falls behind is charged for the queue.
func (l *Load) send(ctx context.Context, sender int, start time.Duration) error {
	for i := sender; i < len(l.pairs); i += l.options.Connections {
		p := &l.pairs[i]
		p.sent = time.Since(l.epoch)
		if l.options.Rate > 0 {
			p.sent = start + time.Duration(float64(i)/l.options.Rate*float64(time.Second))
			select {
			case <-time.After(p.sent - time.Since(l.epoch)):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		reply, err := l.conns[sender].Exchange(ctx, strconv.Itoa(i), p.request)
		p.replied = time.Since(l.epoch)
		switch {
		case err != nil:
			return err
		case reply.Err() != nil:
			return reply.Err()
		case !reply.Payload.Bool("applied"):
			return fmt.Errorf("a new pair had the outcome %.40q", reply.Payload.Text("outcome"))
		}
		l.replies.Add(1)
	}
	return nil
}

// watch reports progress until the run is complete, and fails one that has stalled.
func (l *Load) watch(ctx context.Context, progress func(int)) error {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	limit := patience
	if l.options.Rate > 0 {
		limit += time.Duration(float64(time.Second) / l.options.Rate)
	}
	seen, movedAt := int64(0), time.Now()
	for {
		replies, deliveries := l.replies.Load(), l.deliveries.Load()
		if progress != nil {
			progress(int(replies))
		}
		switch {
		case min(replies, deliveries) == int64(len(l.pairs)):
			return nil
		case replies+deliveries > seen:
			seen, movedAt = replies+deliveries, time.Now()
		case time.Since(movedAt) > limit:
			return fmt.Errorf("nothing has come for %v: of %d pairs, %d were answered and %d delivered", limit, len(l.pairs), replies, deliveries)
		}
		for _, conn := range l.conns {
			if err := conn.Err(); err != nil {
				return err
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
