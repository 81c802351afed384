package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// heldRetry is the wait before undecided blocks are tried again.
	heldRetry = 5 * time.Second
	// plainServerQuiet stands in for BacklogDrained on a plain SHiNE server, which never sends it.
	plainServerQuiet = 2 * time.Second
	// backlogLinger is how long a backlog's events wait for the rest of it.
	backlogLinger = 2 * time.Second
	// lastAcksWait is how long a call that was cancelled still waits for its acks to be answered.
	lastAcksWait = 5 * time.Second
)

// Receiver turns one connection's events into stored blocks and acks, in the background.
// Keys are looked up over the shared connection, as an answer on this one would queue behind the backlog.
type Receiver struct {
	// DeliveryFailed gets a value when the server says that a forward of the user's has failed.
	DeliveryFailed chan struct{}

	inbox    *Inbox
	cn       *link.Conn
	verifier *trust.Verifier

	stop context.CancelFunc
	done chan struct{}
	err  error // It is set before done is closed.

	// inBacklog is true until BacklogDrained, which then sends a value to drained.
	inBacklog atomic.Bool
	drained   chan struct{}
	heldCount atomic.Int64

	// Only the background goroutine uses the rest.
	held []wire.Arrived
	// overflowed says that there were too many undecided blocks to keep them all in memory.
	overflowed bool
	news       int
}

// Receive starts to receive on cn, which has just logged in. The caller must call Close.
func (in *Inbox) Receive(ctx context.Context, cn *link.Conn) *Receiver {
	r := &Receiver{
		DeliveryFailed: make(chan struct{}, 1), inbox: in, cn: cn, verifier: in.Keys.NewVerifier(),
		done: make(chan struct{}), drained: make(chan struct{}, 1),
	}
	r.inBacklog.Store(true)
	running, stop := context.WithCancel(ctx)
	r.stop = stop
	go func() {
		defer close(r.done)
		err := r.run(running)
		if running.Err() != nil {
			err = nil
		}
		r.err = cmp.Or(err, r.finishAcks(ctx))
		cn.Close()
	}()
	return r
}

// Done is closed when the Receiver has ended, and its connection with it.
func (r *Receiver) Done() <-chan struct{} { return r.done }

// Close waits for the last acks. It returns why the Receiver ended by itself, or else why an ack was lost.
func (r *Receiver) Close() error {
	r.stop()
	<-r.done
	return r.err
}

// Held counts the blocks that stay on the server because their signer's key is in doubt.
func (r *Receiver) Held() int { return int(r.heldCount.Load()) }

// CatchUp returns once the backlog is stored. It asks for the whole history again if the store may lack part of it.
// With whole, that includes what a device that starts from now has passed over.
func (r *Receiver) CatchUp(ctx context.Context, whole bool) error {
	for rounds := 0; ; rounds++ {
		if err := r.awaitBacklog(ctx); err != nil {
			return err
		}
		asked, err := r.askAgainIfOwed(ctx, whole || r.inbox.From.IsZero())
		if err != nil {
			return err
		}
		if !asked || rounds == link.MaxRounds {
			return r.inbox.DB.UpdateIfNeeded(ctx, (*history.Tx).EndBacklog)
		}
	}
}

func (r *Receiver) awaitBacklog(ctx context.Context) error {
	for r.inBacklog.Load() {
		select {
		case <-r.drained:
		case <-r.done:
			if r.inBacklog.Load() {
				return cmp.Or(r.err, ctx.Err(), r.cn.Err())
			}
		}
	}
	return nil
}

func (r *Receiver) askAgainIfOwed(ctx context.Context, wantsSkipped bool) (asked bool, err error) {
	db, url := r.inbox.DB, r.cn.Server
	var owed bool
	err = db.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		if tx.TakeAbandonedMarks(url) {
			tx.ChangeServer(url, func(s *history.Server) { s.Resend = true })
		}
		owed = tx.Server(url).Resend || tx.Server(url).Skipped && wantsSkipped
	})
	if err != nil || !owed || r.cn.IsPlain() {
		return false, err
	}
	r.inBacklog.Store(true)
	err = r.cn.Call(ctx, wire.OpResendHistory, wire.Empty{}, nil)
	if link.RateLimited(err) {
		r.inBacklog.Store(false)
		r.inbox.Warn(fmt.Errorf("this device may lack some messages and deletions, and will ask for them next time: %w", err))
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("asking for the history again: %w", err)
	}
	return true, db.Update(ctx, func(tx *history.Tx) {
		tx.ChangeServer(url, func(s *history.Server) { s.Resend, s.Skipped = false, false })
	})
}

// run stores events until ctx or the connection ends.
func (r *Receiver) run(ctx context.Context) error {
	if from := r.inbox.From; !from.IsZero() {
		fromMs := r.inbox.Link.Me.Clock.CorrectMs(from)
		if err := r.inbox.DB.UpdateIfNeeded(ctx, func(tx *history.Tx) { tx.SetQuietBefore(fromMs) }); err != nil {
			return err
		}
	}
	patience, tick := link.SilenceLimit, heldRetry
	if r.cn.IsPlain() {
		patience, tick = plainServerQuiet, plainServerQuiet/4
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	quietSince := time.Now()
	for {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case frame := <-r.cn.Events:
			err = r.handleAll(ctx, r.gather(ctx, frame))
			quietSince = time.Now()
		case <-r.cn.Done():
			if len(r.cn.Events) == 0 {
				return r.cn.Err()
			}
		case <-ticker.C:
			if !r.inBacklog.Load() || len(r.cn.Events) > 0 {
				quietSince = time.Now()
			}
			err = r.onTick(ctx, time.Since(quietSince) > patience)
		}
		if err != nil {
			return err
		}
	}
}

func (r *Receiver) onTick(ctx context.Context, backlogStopped bool) error {
	if backlogStopped && !r.cn.IsPlain() {
		return link.Unreachable(r.cn.Server, errors.New("the backlog stopped before its end"))
	}
	if backlogStopped {
		r.endBacklog()
	}
	return r.retryHeld(ctx)
}

// handleAll stores a batch. While a backlog lasts it gathers the next one meanwhile, and goes on with that.
func (r *Receiver) handleAll(ctx context.Context, b batch) error {
	for b.frames > 0 {
		if !r.inBacklog.Load() || b.drained || r.cn.BillsRequests() {
			return r.handle(ctx, b)
		}
		next := readAhead(r.cn.Events)
		err := r.handle(ctx, b)
		b = next()
		if err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

func (r *Receiver) handle(ctx context.Context, b batch) error {
	if b.deliveryFailed {
		notify(r.DeliveryFailed)
	}
	if err := r.take(ctx, b.arrivals); err != nil {
		return err
	}
	if b.revoked != nil {
		return r.inbox.Link.SessionEnded(ctx, r.cn, b.revoked.Reason)
	}
	if b.drained {
		r.endBacklog()
	}
	return nil
}

func (r *Receiver) endBacklog() {
	r.inBacklog.Store(false)
	notify(r.drained)
}

func notify(listener chan<- struct{}) {
	select {
	case listener <- struct{}{}:
	default:
	}
}

// finishAcks returns a failure of the acks that may pass. A lost ack means a second delivery.
func (r *Receiver) finishAcks(ctx context.Context) error {
	acks := r.cn.Acks
	defer acks.Abandon()
	settled, cancelled := acks.Finish(), ctx.Done()
	var timeout <-chan time.Time
	for {
		select {
		case <-r.cn.Events: // Unread events would hold up the answers.
		case <-cancelled:
			cancelled, timeout = nil, time.After(lastAcksWait)
		case <-timeout:
			acks.Abandon()
		case <-settled:
			if link.Classify(acks.Err()) == link.Passing {
				return acks.Err()
			}
			return nil
		}
	}
}
