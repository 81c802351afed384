package sockets

import (
	"context"
	"errors"
	"time"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// liveWindow is how many bytes of live events may wait for a reader. Further ones
	// are left in the mailbox, and read from there when the reader has room.
	liveWindow = 128 << 10
	// drainPoll is how often missed events ask whether the connection's drain has ended.
	drainPoll = 250 * time.Millisecond
)

// deliver queues a post, or notes it as missed if it is a live event that finds no room. Once one is
// missed the following ones are too, which keeps their order. It reports false if the connection has ended.
func (s *socket) deliver(p core.Post) bool {
	if p.Stamp == 0 {
		return s.post(p.Frame)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing || !s.catchingUp && s.urgent.size < liveWindow {
		return s.enqueue(&s.urgent, p.Frame)
	}
	if s.missed.IsEmpty() {
		s.missed = store.Span{From: p.Stamp, To: p.Stamp + 1}
	}
	s.missed = store.Span{From: min(s.missed.From, p.Stamp), To: max(s.missed.To, p.Stamp+1)}
	if !s.catchingUp {
		s.catchingUp = true
		s.runners.run(s.sendMissed)
	}
	return true
}

// takeMissed waits until the reader has room, and returns the stamps that it has missed so far.
// If there are none, live events are queued again.
func (s *socket) takeMissed() (missed store.Span) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.urgent.size+s.backlog.size > 0 && !s.closing {
		s.changed.Wait()
	}
	if !s.closing {
		missed, s.missed = s.missed, store.Span{}
	}
	if s.catchingUp = !missed.IsEmpty(); !s.catchingUp {
		s.changed.Broadcast()
	}
	return missed
}

// sendMissed runs until the reader has caught up, or its connection has ended.
func (s *socket) sendMissed() {
	for missed := s.takeMissed(); !missed.IsEmpty(); missed = s.takeMissed() {
		err := s.handler.SendMissed(context.Background(), s.id, missed)
		for errors.Is(err, store.ErrConflict) && !s.isClosing() {
			time.Sleep(drainPoll)
			err = s.handler.SendMissed(context.Background(), s.id, missed)
		}
		if err != nil {
			s.close() // The events are still pending, and come with the next login.
		}
	}
}

func (s *socket) isClosing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closing
}
