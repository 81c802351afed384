package client

import (
	"context"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

// maxAcksInFlight is enough requests for acks to keep up with a backlog on a distant link.
const maxAcksInFlight = 16

// acker sends acks beside the receiver, which must keep reading for their answers to get through.
// If a server will not take them it closes the connection, so that the next login is sent those blocks again.
type acker struct {
	cn   *conn
	life context.Context

	mu         sync.Mutex
	pending    []wire.Ack
	checkpoint uint64
	// sentCheckpoint is the highest that a request has carried.
	sentCheckpoint uint64
	// rest runs while the next checkpoint is held back. A server that bills requests gets one for each ping interval.
	rest      *time.Timer
	finishing bool
	senders   int
	idle      chan struct{} // closed while there are no senders
	err       error
}

func newAcker(life context.Context, cn *conn) *acker {
	a := &acker{cn: cn, life: life, idle: make(chan struct{})}
	close(a.idle)
	return a
}

// add queues acks, with the checkpoint of the commit that stored their blocks.
// What gathers while a request is in flight goes out together, unless it fills a request of its own.
func (a *acker) add(acks []wire.Ack, checkpoint uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending = append(a.pending, acks...)
	if a.cn.info.Offers(wire.FeatureHistory) {
		a.checkpoint = max(a.checkpoint, checkpoint)
	}
	a.wake()
}

// wake starts a sender if there is work for one. The caller holds the lock.
func (a *acker) wake() {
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

func (a *acker) checkpointDue() bool { return a.rest == nil && a.checkpoint > a.sentCheckpoint }

func (a *acker) endRest() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.rest != nil {
		a.rest.Stop()
		a.rest = nil
	}
	a.wake()
}

// finish sends what is held back. It returns a channel that is closed once all has been answered, or has failed.
func (a *acker) finish() <-chan struct{} {
	a.mu.Lock()
	a.finishing = true
	a.mu.Unlock()
	a.endRest()
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.idle
}

func (a *acker) failure() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.err
}

func (a *acker) run() {
	var err error
	for {
		batch, more := a.next(err)
		if !more {
			return
		}
		passing := func(err error) bool { return worthRetrying(err) && a.cn.err() == nil }
		if err = retryWhile(a.life, silenceLimit, passing, func() error { return a.send(batch) }); err != nil {
			a.cn.close()
		}
	}
}

// next takes the result of a sender's last request, and gives it another or retires it.
func (a *acker) next(last error) (batch wire.Acks, more bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		a.err = last
	}
	if a.err != nil || len(a.pending) == 0 && !a.checkpointDue() {
		if a.senders--; a.senders == 0 {
			close(a.idle)
		}
		return batch, false
	}
	n := min(len(a.pending), wire.MaxAcks)
	batch.Acks, a.pending = a.pending[:n:n], a.pending[n:]
	if a.checkpointDue() {
		batch.Checkpoint, a.sentCheckpoint = a.checkpoint, a.checkpoint
		if a.cn.billsRequests() && !a.finishing {
			a.rest = time.AfterFunc(a.cn.pingInterval(), a.endRest)
		}
	}
	return batch, true
}

func (a *acker) send(batch wire.Acks) error {
	if !a.cn.isOlderServer() {
		return a.cn.call(a.life, wire.OpAckSessionDelivery, batch, nil)
	}
	for _, ack := range batch.Acks {
		if err := a.cn.call(a.life, wire.OpAckSessionDelivery, ack, nil); worthRetrying(err) {
			return err
		}
	}
	return nil
}
