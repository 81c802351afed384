package faults

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// patience is how long a caller waits for an answer.
	patience = 30 * time.Second
	// duplicateWithin is how late a second copy of a request may arrive.
	duplicateWithin = 40 * time.Second
)

// exchange carries one request to s and its answer back. The request may be lost, late or, if it is
// repeatable, served twice; so may the answer be. serve is killed at the deadline, unless that is 0.
func exchange[T any](s *server, deadline time.Duration, repeatable bool, serve func(answer func(T))) (result T, err error) {
	w, caller, waiting := s.world, s.current, true
	err = errNoAnswer
	finish := func(value T, failure error) {
		if waiting {
			result, err, waiting = value, failure, false
			w.wake(caller, w.latency())
		}
	}
	arrive := func() {
		var none T
		t := s.spawn(func() {
			serve(func(value T) {
				if !w.current.killed && !w.lose("replies lost") {
					finish(value, nil)
				}
			})
		})
		switch {
		case t == nil:
			finish(none, errNoAnswer)
		case deadline != 0:
			t.deadline = deadline
		case s.lambda:
			t.deadline = w.elapsed + invocationLimit
		}
	}
	if !w.lose("requests lost") {
		w.after(w.latency(), arrive)
	}
	if repeatable && w.chance(w.weather.duplicate) {
		w.note("requests duplicated")
		w.after(w.upTo(pick(w, time.Millisecond, duplicateWithin)), arrive)
	}
	w.sleep(patience)
	waiting = false
	return result, err
}

func (w *world) lose(what string) bool {
	lost := w.chance(w.weather.drop)
	if lost {
		w.note(what)
	}
	return lost
}

// request is one op on its way to the core.
type request struct {
	op      string
	payload any
	conn    *conn         // nil for /rpc
	until   time.Duration // when it is too late to serve it; 0 for never
}

// call returns the reply's payload, or its refusal as a *wire.Error.
func (s *server) call(r request) (json.RawMessage, error) {
	raw, err := json.Marshal(wire.Request{Op: r.op, Payload: r.payload})
	if err != nil {
		return nil, err
	}
	from := core.Caller{Address: "192.0.2.1"}
	if r.conn != nil {
		from.ConnID = r.conn.id
	}
	repeatable := r.conn == nil || r.op == wire.OpAckSessionDelivery
	encoded, err := exchange(s, r.until, repeatable, func(answer func([]byte)) {
		if r.conn != nil && r.conn.closed {
			answer(nil)
			return
		}
		s.logf("%s %d serves %s %s", s.name, s.current.started.serial, r.op, from.ConnID)
		s.withCore(func(c *core.Core) { c.Handle(background, from, raw, func(_ int, frame []byte) { answer(frame) }) })
	})
	if err != nil || encoded == nil || r.conn != nil && r.conn.closed {
		return nil, errNoAnswer
	}
	var frame wire.Frame
	if err := json.Unmarshal(encoded, &frame); err != nil {
		return nil, err
	}
	return frame.Payload, frame.Err()
}

// conn is a device's WebSocket.
type conn struct {
	id      string
	device  *device
	server  *server
	session *session
	// inStep says that the device has compared its checkpoint with the session's, and so may acknowledge.
	inStep, closed bool
}

func (s *server) accept(d *device) *conn {
	c := &conn{id: d.name + "#" + strconv.Itoa(s.moment().serial), device: d, server: s, session: d.session, closed: !s.up}
	if s.up {
		s.conns = append(s.conns, c)
		s.table.Add(c.id, "192.0.2.1", "sim")
	}
	return c
}

// close ends a connection. On Lambda the table may never hear of it.
func (s *server) close(c *conn) {
	c.closed = true
	s.conns = slices.DeleteFunc(s.conns, func(open *conn) bool { return open == c })
	if !s.lambda || s.chance(0.5) {
		_ = s.table.Remove(background, c.id)
	}
}

func (s *server) hangUp() {
	for len(s.conns) > 0 {
		s.close(s.conns[0])
	}
}

// sockets is a server's core.Sockets.
type sockets struct{ s *server }

func (k sockets) find(id string) *conn {
	if i := slices.IndexFunc(k.s.conns, func(c *conn) bool { return c.id == id }); i >= 0 {
		return k.s.conns[i]
	}
	return nil
}

func (k sockets) Post(_ context.Context, posts []core.Post) (gone []string) {
	for _, p := range posts {
		if k.s.step("Post") != nil {
			return nil
		}
		switch c := k.find(p.ConnID); {
		case c == nil:
			gone = append(gone, p.ConnID)
		case k.s.chance(k.s.weather.lostEvent):
			k.s.note("live events lost", c.id)
		default:
			k.s.transmit(c, p.Frame)
		}
	}
	return gone
}

func (k sockets) Send(_ context.Context, connID string, frames [][]byte) error {
	for _, frame := range frames {
		if k.s.chance(k.s.weather.slowReader) {
			k.s.sleep(k.s.upTo(longestStep))
			if k.s.lambda && k.s.chance(0.2) {
				k.s.note("readers too slow for a function")
				return core.ErrReaderBehind
			}
		}
		if _, err := read(k.s, "Send", func() (any, error) { return nil, nil }); err != nil {
			return err
		}
		c := k.find(connID)
		if c == nil {
			return store.ErrGone
		}
		k.s.transmit(c, frame)
	}
	return nil
}

func (k sockets) Close(_ context.Context, connID string) error {
	return update(k.s, "Close", func() error {
		if c := k.find(connID); c != nil {
			k.s.close(c)
		}
		return nil
	})
}

// transmit puts an event on its way. It is lost only with its connection.
func (s *server) transmit(c *conn, frame []byte) {
	var event struct {
		Op      string
		Payload wire.Arrived
	}
	if err := json.Unmarshal(frame, &event); err != nil {
		s.failf("%s sent a frame that is not JSON: %w", s.name, err)
	}
	if event.Op != wire.EventMessageArrived {
		return
	}
	b, cause := s.signed[event.Payload.BlobB64], s.current.started
	if err := s.checkEvent(c, b, cause); err != nil {
		s.failf("%w", err)
		return
	}
	s.after(s.latency(), func() {
		if !c.closed {
			c.device.receive(c, b, event.Payload, cause)
		}
	})
}
