package link

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

const (
	// maxAcksInFlight is enough requests for acks to keep up with a backlog on a distant link.
	maxAcksInFlight = 16
	// underWayFor is how long an ack that gets no reply may be overtaken by the end of its connection.
	underWayFor = 2 * time.Second
	// soonWait is how long [Acker.AddSoon] gathers checkpoints.
	soonWait = 100 * time.Millisecond
	// burstGap is the longest time between two checkpoints of a burst.
	burstGap = time.Second
)

// unansweredAck is one that went out with no reply wanted.
type unansweredAck struct {
	wire.Ack
	sent time.Time
}

// Acker sends acks beside the receiver, which must keep reading for their answers to get through.
// If a server will not take them it closes the connection, so that the next login is sent those blocks again.
type Acker struct {
	cn   *Conn
	life context.Context
	// Abandon gives up on the acks that have not been answered.
	Abandon context.CancelFunc

	mu      sync.Mutex
	pending []wire.Ack
	// These are the highest checkpoints that were added, put in a request, and answered.
	checkpoint, sent, confirmed uint64
	sentAt                      time.Time
	// rest runs while the next checkpoint is held back. A server that bills requests gets one for each ping interval.
	rest *time.Timer
	// soon is the highest checkpoint that is about to be added, or 0.
	soon uint64
	// unanswered has the recent acks that wanted no reply. Once they have been repeated, every ack wants one.
	unanswered   []unansweredAck
	wantsReplies bool

	finishing bool
	senders   int
	idle      chan struct{} // closed while there are no senders
	err       error
}

func newAcker(cn *Conn) *Acker {
	a := &Acker{cn: cn, idle: make(chan struct{})}
	a.life, a.Abandon = context.WithCancel(context.Background())
	close(a.idle)
	return a
}

// Add queues acks, with the checkpoint of the commit that stored their blocks.
// What gathers while a request is in flight goes out together, unless it fills a request of its own.
func (a *Acker) Add(acks []wire.Ack, checkpoint uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending = append(a.pending, acks...)
	if !a.cn.IsPlain() {
		a.checkpoint = max(a.checkpoint, checkpoint)
	}
	a.wake()
}

// AddSoon adds a checkpoint in a moment. Each costs the server a synced commit,
// for which a sender's next message would wait.
func (a *Acker) AddSoon(checkpoint uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.soon == 0 {
		time.AfterFunc(soonWait, a.endSoonWait)
	}
	a.soon = max(a.soon, checkpoint)
}

func (a *Acker) endSoonWait() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.cn.IsPlain() {
		a.checkpoint = max(a.checkpoint, a.soon)
	}
	a.soon = 0
	a.wake()
}

// Confirmed returns the highest checkpoint that the server has taken on this connection.
func (a *Acker) Confirmed() uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.confirmed
}

// SparesEcho reports whether a pair should go without its echo. The server then counts it as acknowledged before a
// checkpoint says so, which a store that is put back just then cannot notice. That pays only in a burst, or on a bill.
func (a *Acker) SparesEcho() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cn.BillsRequests() || time.Since(a.sentAt) < burstGap
}

// Finish sends what is held back. It returns a channel that is closed once all has been answered, or has failed.
func (a *Acker) Finish() <-chan struct{} {
	a.mu.Lock()
	a.finishing = true
	a.requeue(underWayFor)
	a.mu.Unlock()
	a.endSoonWait()
	a.endRest()
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.idle
}

// Err returns the first failure.
func (a *Acker) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.err
}

// repeat sends again the unanswered acks that may have failed, and this time waits for the reply.
func (a *Acker) repeat() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requeue(wsclient.DoubtFor)
	a.wake()
}

// requeue makes the unanswered acks up to an age pending again. The caller holds the lock.
func (a *Acker) requeue(age time.Duration) {
	a.forgetOlderThan(age)
	for _, ack := range a.unanswered {
		a.pending = append(a.pending, ack.Ack)
	}
	a.unanswered, a.wantsReplies = nil, true
}

func (a *Acker) forgetOlderThan(age time.Duration) {
	a.unanswered = slices.DeleteFunc(a.unanswered, func(ack unansweredAck) bool { return time.Since(ack.sent) > age })
}

// wake starts a sender if there is work for one. The caller holds the lock.
func (a *Acker) wake() {
	switch {
	case len(a.pending) == 0 && !a.checkpointDue():
		return
	case a.senders == 0:
		a.idle = make(chan struct{})
	case a.senders == maxAcksInFlight || len(a.pending) < wire.MaxAcks:
		return
	}
	a.senders++
	go a.run()
}

func (a *Acker) checkpointDue() bool { return a.rest == nil && a.checkpoint > a.sent }

func (a *Acker) endRest() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.rest != nil {
		a.rest.Stop()
		a.rest = nil
	}
	a.wake()
}

func (a *Acker) run() {
	passing := func(err error) bool { return Classify(err) == Passing && a.cn.Err() == nil }
	for {
		batch, ok := a.next()
		if !ok {
			return
		}
		err := retryWhile(a.life, SilenceLimit, passing, func() error { return a.send(batch) })
		a.answered(batch, err)
		if err != nil {
			a.cn.Close()
		}
	}
}

// next gives a sender its next request, or retires it.
func (a *Acker) next() (batch wire.Acks, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil || len(a.pending) == 0 && !a.checkpointDue() {
		a.senders--
		if a.senders == 0 {
			close(a.idle)
		}
		return batch, false
	}
	n := min(len(a.pending), wire.MaxAcks)
	batch.Acks, a.pending = a.pending[:n:n], a.pending[n:]
	if a.checkpointDue() {
		batch.Checkpoint, a.sent, a.sentAt = a.checkpoint, a.checkpoint, time.Now()
		if a.cn.BillsRequests() && !a.finishing {
			a.rest = time.AfterFunc(a.cn.pingInterval(), a.endRest)
		}
	}
	// A server that bills requests bills replies too. A lone ack needs none while a checkpoint, which gets one, is held back.
	if n == 1 && a.checkpoint > a.sent && !a.wantsReplies {
		batch.Reply = new(false)
		a.forgetOlderThan(wsclient.DoubtFor)
		a.unanswered = append(a.unanswered, unansweredAck{batch.Acks[0], time.Now()})
	}
	return batch, true
}

func (a *Acker) answered(batch wire.Acks, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.confirmed = max(a.confirmed, batch.Checkpoint)
	} else if a.err == nil {
		a.err = err
	}
}

func (a *Acker) send(batch wire.Acks) error {
	if batch.Reply != nil {
		return a.cn.explain(a.life, a.cn.socket.Tell(a.life, wire.OpAckSessionDelivery, batch))
	}
	if !a.cn.IsPlain() {
		return a.cn.Call(a.life, wire.OpAckSessionDelivery, batch, nil)
	}
	for _, ack := range batch.Acks {
		if err := a.cn.Call(a.life, wire.OpAckSessionDelivery, ack, nil); Classify(err) == Passing {
			return err
		}
	}
	return nil
}
