package sockets

import (
	"context"
	"net/http"
	"runtime"
	"sync"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// maxQueued is how many bytes of replies may wait for a client before it is cut off.
	maxQueued = 4 << 20
	// backlogWindow is how many bytes of a backlog may wait before its drain pauses.
	backlogWindow = 32 << 10
)

// socket is one connection. Its writer runs only while something waits, so an idle one costs one goroutine.
type socket struct {
	id      string
	ws      *websocket.Conn
	conn    *batchingConn
	handler Handler
	runners *runners

	mu      sync.Mutex
	changed sync.Cond
	urgent  queue // replies and live events
	backlog queue
	pong    []byte // the answer to the client's last WebSocket ping
	writing bool
	closing bool // takes no more frames

	missed     store.Span // of the live events that found no room
	catchingUp bool       // sendMissed is running
}

// queue holds frames for the writer. Its size includes those that are being written.
type queue struct {
	frames [][]byte
	size   int
}

func (q *queue) take() (frames [][]byte, size int) {
	frames, q.frames = q.frames, nil
	return frames, q.size
}

func accept(w http.ResponseWriter, r *http.Request, handler Handler, runners *runners) (_ *socket, err error) {
	s := &socket{handler: handler, runners: runners}
	s.changed.L = &s.mu
	hijacker := &batchingHijacker{ResponseWriter: w}
	// Any page may connect: a login is proved by a signature, never by a cookie.
	if s.ws, err = websocket.Accept(hijacker, r, &websocket.AcceptOptions{InsecureSkipVerify: true, OnPingReceived: s.queuePong}); err != nil {
		return nil, err
	}
	s.ws.SetReadLimit(wire.MaxRequestSize)
	s.conn = hijacker.conn
	return s, nil
}

// queuePong answers a WebSocket ping in the library's place. The library would
// close the connection if a slow reader held its pong up for five seconds.
func (s *socket) queuePong(_ context.Context, payload []byte) (libraryAnswers bool) {
	const finalPongFrame = 0x8A
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing {
		s.pong = append([]byte{finalPongFrame, byte(len(payload))}, payload...)
		s.startWriter()
	}
	return false
}

// post queues a frame ahead of any backlog, without waiting. It reports false if the connection has ended.
func (s *socket) post(frame []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.urgent.size > maxQueued {
		s.dropLocked()
	}
	return s.enqueue(&s.urgent, frame)
}

// send queues the frames of a backlog as fast as the reader takes them.
func (s *socket) send(frames [][]byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, frame := range frames {
		for s.backlog.size >= backlogWindow && !s.closing {
			s.changed.Wait()
		}
		s.enqueue(&s.backlog, frame)
	}
	return !s.closing
}

func (s *socket) enqueue(q *queue, frame []byte) bool {
	if s.closing {
		return false
	}
	q.frames, q.size = append(q.frames, frame), q.size+len(frame)
	s.startWriter()
	return true
}

func (s *socket) startWriter() {
	if !s.writing {
		s.writing = true
		s.runners.run(s.writeQueued)
	}
}

func (s *socket) writeQueued() {
	runtime.Gosched() // Requests that are ready to run may add frames, and so save a system call.
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.urgent.frames)+len(s.backlog.frames)+len(s.pong) > 0 {
		urgent, urgentSize := s.urgent.take()
		backlog, backlogSize := s.backlog.take()
		pong := s.pong
		s.pong = nil
		s.mu.Unlock()
		err := s.write(pong, append(urgent, backlog...))
		s.mu.Lock()
		s.urgent.size -= urgentSize
		s.backlog.size -= backlogSize
		if err != nil {
			s.dropLocked()
		}
		s.changed.Broadcast()
	}
	if s.closing {
		s.mu.Unlock()
		_ = s.ws.Close(websocket.StatusGoingAway, "") // This fails if the connection was cut off instead.
		s.mu.Lock()
	}
	s.writing = false
	s.changed.Broadcast()
}

func (s *socket) write(pong []byte, frames [][]byte) error {
	return s.conn.batch(func() error {
		if _, err := s.conn.Write(pong); err != nil {
			return err
		}
		for _, frame := range frames {
			if err := s.ws.Write(context.Background(), websocket.MessageText, frame); err != nil {
				return err
			}
		}
		return nil
	})
}

// close says goodbye once what is queued has been written.
func (s *socket) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing {
		s.closing = true
		s.changed.Broadcast()
		s.startWriter()
	}
}

// drop cuts the connection off, without waiting for anything.
func (s *socket) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLocked()
}

func (s *socket) dropLocked() {
	s.closing, s.urgent.frames, s.backlog.frames, s.pong = true, nil, nil, nil
	s.changed.Broadcast()
	s.conn.cut()
}

// end frees a connection whose reader has stopped, and waits until nothing writes to it.
func (s *socket) end() {
	s.drop()
	_ = s.ws.CloseNow()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing || s.catchingUp {
		s.changed.Wait()
	}
}
