package sim

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// stream is one direction of a connection. A write never waits, and can be read once the latency has passed.
type stream struct {
	mu       sync.Mutex
	changed  sync.Cond
	onTheWay []chunk
	arrived  bytes.Buffer
	// err is what the reader gets once it has read all that arrived.
	err      error
	deadline time.Time
	alarm    *time.Timer
}

// chunk is one write, or the end of the stream.
type chunk struct {
	due  time.Time
	data []byte
	end  error
}

func newStream() *stream {
	s := &stream{}
	s.changed.L = &s.mu
	s.alarm = time.AfterFunc(time.Hour, func() { s.change(func() {}) })
	s.alarm.Stop()
	return s
}

// change runs do under the lock, and has the reader look again.
func (s *stream) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	s.changed.Broadcast()
}

func (s *stream) send(c chunk) { s.change(func() { s.onTheWay = append(s.onTheWay, c) }) }

// end drops what is on its way.
func (s *stream) end(err error) { s.change(func() { s.onTheWay, s.err = nil, err }) }

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		now := time.Now()
		for s.err == nil && len(s.onTheWay) > 0 && !s.onTheWay[0].due.After(now) {
			s.arrived.Write(s.onTheWay[0].data)
			s.err, s.onTheWay = s.onTheWay[0].end, s.onTheWay[1:]
		}
		switch {
		case s.arrived.Len() > 0:
			return s.arrived.Read(p)
		case s.err != nil:
			return 0, s.err
		case !s.deadline.IsZero() && !s.deadline.After(now):
			return 0, os.ErrDeadlineExceeded
		}
		next := s.deadline
		if len(s.onTheWay) > 0 && (next.IsZero() || s.onTheWay[0].due.Before(next)) {
			next = s.onTheWay[0].due
		}
		if !next.IsZero() {
			s.alarm.Reset(next.Sub(now))
		}
		s.changed.Wait()
		s.alarm.Stop()
	}
}

// socket is one end of a link.
type socket struct {
	link          *link
	in, out       *stream
	local, remote *endpoint
}

func (s *socket) Read(p []byte) (int, error) { return s.in.read(p) }

func (s *socket) Write(p []byte) (int, error) {
	if len(p) > 0 && s.link.carries(len(p)) {
		s.out.send(chunk{due: time.Now().Add(s.link.latency), data: bytes.Clone(p)})
	}
	return len(p), nil
}

func (s *socket) Close() error {
	s.in.end(net.ErrClosed)
	if s.link.carries(0) {
		s.out.send(chunk{due: time.Now().Add(s.link.latency), end: io.EOF})
	}
	return nil
}

func (s *socket) LocalAddr() net.Addr  { return s.local.address }
func (s *socket) RemoteAddr() net.Addr { return s.remote.address }

func (s *socket) SetDeadline(t time.Time) error    { return s.SetReadDeadline(t) }
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

func (s *socket) SetReadDeadline(t time.Time) error {
	s.in.change(func() { s.in.deadline = t })
	return nil
}

// listener hands a server the links that were dialled to it.
type listener struct {
	at       *endpoint
	accepted chan net.Conn
	closed   chan struct{}
	close    func()
}

func newListener(at *endpoint) *listener {
	l := &listener{at: at, accepted: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Addr() net.Addr { return l.at.address }
