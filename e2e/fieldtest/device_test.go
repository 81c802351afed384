package fieldtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// conn is one connection of a device, seen from its end.
type conn struct {
	server  *server
	id      string
	session probe.Session

	// deaf loses live events while the connection lives on.
	deaf bool
	// read, if set, takes each part of a backlog in place of events. The core waits for it.
	read func([]wire.Arrived)

	// Under the lock of sockets:
	events  []wire.Arrived
	drained bool
	others  []string // the names of its other events
}

// sockets is a core.Sockets and a push.Sockets.
type sockets struct {
	mu   sync.Mutex
	open map[string]*conn
}

func (k *sockets) find(id string) *conn {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.open[id]
}

func (k *sockets) Post(_ context.Context, posts []core.Post) (gone []string) {
	for _, p := range posts {
		if c := k.find(p.ConnID); c == nil {
			gone = append(gone, p.ConnID)
		} else if !c.deaf {
			c.keep(c.decode(p.Frame))
		}
	}
	return gone
}

func (k *sockets) Send(_ context.Context, id string, frames [][]byte) error {
	c := k.find(id)
	switch {
	case c == nil:
		return store.ErrGone
	case c.read != nil:
		c.read(c.decode(frames...))
	default:
		c.keep(c.decode(frames...))
	}
	return nil
}

func (k *sockets) Close(_ context.Context, id string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.open, id)
	return nil
}

func (k *sockets) Alive(_ context.Context, id string) (bool, error) { return k.find(id) != nil, nil }

func (c *conn) decode(frames ...[]byte) (events []wire.Arrived) {
	for _, frame := range frames {
		var event struct {
			Op      string
			Payload wire.Arrived
		}
		if err := json.Unmarshal(frame, &event); err != nil {
			c.server.t.Error(err)
		}
		if event.Op == wire.EventMessageArrived {
			events = append(events, event.Payload)
		}
		c.server.sockets.mu.Lock()
		if event.Op == wire.EventBacklogDrained {
			c.drained = true
		} else if event.Op != wire.EventMessageArrived {
			c.others = append(c.others, event.Op)
		}
		c.server.sockets.mu.Unlock()
	}
	return events
}

func (c *conn) keep(events []wire.Arrived) {
	c.server.sockets.mu.Lock()
	defer c.server.sockets.mu.Unlock()
	c.events = append(c.events, events...)
}

func (s *server) connect(session probe.Session) *conn {
	c := &conn{server: s, id: rand.Text(), session: session}
	s.accept(c.id)
	s.sockets.mu.Lock()
	defer s.sockets.mu.Unlock()
	s.sockets.open[c.id] = c
	return c
}

// newDevice returns once its backlog has been sent.
func (s *server) newDevice(u probe.User) *conn {
	s.t.Helper()
	c := s.connect(probe.NewSession(u))
	nonce := c.do(probe.Request{Op: wire.OpAuthChallenge, Payload: probe.Object{"login": u.Login}}).Text("authNonce")
	c.session.ID = c.do(c.session.Create(nonce, probe.Object{"timeMs": s.nowMs.Load()})).Text("sessionId")
	equal(s.t, "BacklogDrained came", c.drained, true)
	return c
}

// hangUp does not tell the table of connections, as when $disconnect never comes.
func (c *conn) hangUp() { check(c.server.t, c.server.sockets.Close(c.server.t.Context(), c.id)) }

// redial hangs up, and returns a new connection with the request that will log it in.
func (c *conn) redial() (*conn, probe.Request) {
	c.server.t.Helper()
	c.hangUp()
	next := c.server.connect(c.session)
	nonce := next.do(probe.Request{Op: wire.OpSessionChallenge, Payload: probe.Object{"sessionId": c.session.ID}}).Text("nonce")
	return next, c.session.Login(nonce, probe.Object{"timeMs": c.server.nowMs.Load()})
}

// again logs the same device in on a new connection.
func (c *conn) again() *conn {
	c.server.t.Helper()
	next, login := c.redial()
	next.do(login)
	equal(c.server.t, "BacklogDrained came", next.drained, true)
	return next
}

func (c *conn) call(op string, payload any) wire.Frame {
	return c.server.handle(core.Caller{ConnID: c.id}, op, payload)
}

func (c *conn) do(r probe.Request) probe.Object {
	c.server.t.Helper()
	return c.server.success(c.call(r.Op, r.Payload))
}

// ask returns the payload of a successful reply.
func ask[T any](c *conn, op string, payload any) (reply T) {
	c.server.t.Helper()
	frame := c.call(op, payload)
	check(c.server.t, cmp.Or(frame.Err(), json.Unmarshal(frame.Payload, &reply)))
	return reply
}

func (c *conn) ping() {
	c.server.t.Helper()
	c.server.success(c.call(wire.OpPing, wire.Empty{}))
}

// take returns the events that came since the last call.
func (c *conn) take() (events []wire.Arrived) {
	c.server.sockets.mu.Lock()
	defer c.server.sockets.mu.Unlock()
	events, c.events = c.events, nil
	return events
}

// want takes the events, which must carry just these blocks, in any order.
func (c *conn) want(blocks ...[]byte) []wire.Arrived {
	t := c.server.t
	t.Helper()
	events := c.take()
	var got [][]byte
	for _, event := range events {
		raw, err := wire.DecodeBase64(event.BlobB64)
		check(t, err)
		got = append(got, raw)
	}
	rig.SameBlocks(t, "events for "+c.session.User.Login, got, blocks)
	return events
}

func (c *conn) ack(events []wire.Arrived) {
	c.server.t.Helper()
	for batch := range slices.Chunk(events, wire.MaxAcks) {
		var acks wire.Acks
		for _, e := range batch {
			acks.Acks = append(acks.Acks, wire.Ack{MessageKey: e.MessageKey, RevisionTimeMs: &e.RevisionTimeMs, ReencryptedAtMs: &e.ReencryptedAtMs})
		}
		c.server.success(c.call(wire.OpAckSessionDelivery, acks))
	}
}

func (c *conn) ackWithoutVersion(messageKey string) {
	c.server.t.Helper()
	c.server.success(c.call(wire.OpAckSessionDelivery, wire.Ack{MessageKey: messageKey}))
}
