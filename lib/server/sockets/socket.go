package sockets

import (
	"context"
	"net/http"
	"sync"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// maxQueued is how many bytes may wait for a reader before it is cut off. What it
	// missed is still pending, and comes with its next login.
	maxQueued = 4 << 20
	// backlogWindow is how many bytes may wait before a backlog pauses.
	backlogWindow = 256 << 10
)

// socket is one connection. Its writer runs only while something waits, so an idle one costs one goroutine.
type socket struct {
	id      string
	ws      *websocket.Conn
	conn    *batchingConn
	runners *runners

	mu      sync.Mutex
	changed sync.Cond
	queue   [][]byte
	queued  int // bytes, with those being written
	writing bool
	closing bool // takes no more frames
}

func accept(w http.ResponseWriter, r *http.Request, runners *runners) (*socket, error) {
	hijacker := &batchingHijacker{ResponseWriter: w}
	// Any page may connect: a login is proved by a signature, never by a cookie.
	ws, err := websocket.Accept(hijacker, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	ws.SetReadLimit(wire.MaxRequestSize)
	s := &socket{ws: ws, conn: hijacker.conn, runners: runners}
	s.changed.L = &s.mu
	return s, nil
}

// post queues a frame without waiting. It reports false if the connection has ended.
func (s *socket) post(frame []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued > maxQueued {
		s.dropLocked()
	}
	return s.enqueue(frame)
}

// send queues frames as fast as the reader takes them.
func (s *socket) send(frames [][]byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, frame := range frames {
		for s.queued > backlogWindow && !s.closing {
			s.changed.Wait()
		}
		s.enqueue(frame)
	}
	return !s.closing
}

func (s *socket) enqueue(frame []byte) bool {
	if s.closing {
		return false
	}
	s.queue, s.queued = append(s.queue, frame), s.queued+len(frame)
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
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		frames := s.queue
		s.queue = nil
		s.mu.Unlock()
		size, err := s.write(frames)
		s.mu.Lock()
		s.queued -= size
		if err != nil {
			s.dropLocked()
		}
		s.changed.Broadcast()
	}
	if s.closing {
		s.mu.Unlock()
		_ = s.ws.Close(websocket.StatusGoingAway, "") // fails if it was cut off instead
		s.mu.Lock()
	}
	s.writing = false
	s.changed.Broadcast()
}

func (s *socket) write(frames [][]byte) (size int, err error) {
	err = s.conn.batch(func() error {
		for _, frame := range frames {
			size += len(frame)
			if err := s.ws.Write(context.Background(), websocket.MessageText, frame); err != nil {
				return err
			}
		}
		return nil
	})
	return size, err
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
	s.closing, s.queue = true, nil
	s.changed.Broadcast()
	s.conn.cut()
}

// end frees a connection whose reader has stopped, and waits for its writer.
func (s *socket) end() {
	s.drop()
	_ = s.ws.CloseNow()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		s.changed.Wait()
	}
}
