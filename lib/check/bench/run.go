package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	quickjson "github.com/go-json-experiment/json/v1"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

const progressInterval = 100 * time.Millisecond

// Run sends every pair, once, and waits until each is answered and delivered. It fails at the
// first refusal or lost connection. progress, if not nil, is told now and then how many were answered.
func (l *Load) Run(ctx context.Context, progress func(answered int)) (Result, error) {
	group, ctx := errgroup.WithContext(ctx)
	start := time.Since(l.epoch)
	replied := make([]chan struct{}, len(l.conns))
	for i, conn := range l.conns {
		replied[i] = make(chan struct{}, 1)
		conn.ReadRaw(func(text []byte) error { return l.take(text, replied[i]) })
	}
	for sender := range l.options.Connections {
		group.Go(func() error { return l.send(ctx, sender, start, replied[sender]) })
	}
	group.Go(func() error { return l.watch(ctx, progress) })
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	return l.result(start), nil
}

// send sends one connection's pairs, each after the last one's reply. At a fixed rate a
// pair counts as sent when it was due, so a server that falls behind is charged for the queue.
func (l *Load) send(ctx context.Context, sender int, start time.Duration, replied <-chan struct{}) error {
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
		if err := l.conns[sender].Write(ctx, p.request); err != nil {
			return err
		}
		select {
		case <-replied:
		case <-ctx.Done():
			return ctx.Err()
		}
		p.replied = time.Since(l.epoch)
		l.replies.Add(1)
	}
	return nil
}

// take reads from a frame only what a run needs. It returns an error for any reply but a new pair's.
func (l *Load) take(text []byte, replied chan<- struct{}) error {
	var frame struct {
		Event   bool   `json:"event"`
		Error   string `json:"error"`
		Payload struct {
			Applied     bool   `json:"applied"`
			Outcome     string `json:"outcome"`
			MessageType int    `json:"messageType"`
			Nonce       uint64 `json:"nonce"`
		} `json:"payload"`
	}
	switch err := quickjson.Unmarshal(text, &frame); {
	case err != nil:
		return fmt.Errorf("reading the frame %.100q: %w", text, err)
	case frame.Event:
		if i := frame.Payload.Nonce; frame.Payload.MessageType == 1 && i < uint64(len(l.pairs)) && l.pairs[i].delivered.CompareAndSwap(0, int64(time.Since(l.epoch))) {
			l.deliveries.Add(1)
		}
		return nil
	case frame.Error != "":
		whole, err := probe.ParseFrame(text)
		return cmp.Or(err, whole.Err())
	case !frame.Payload.Applied:
		return fmt.Errorf("a new pair had the outcome %.40q", frame.Payload.Outcome)
	}
	select {
	case replied <- struct{}{}:
		return nil
	default:
		return errors.New("a pair was answered twice")
	}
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
