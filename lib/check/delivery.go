package check

import (
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// longBacklog is more than a server is likely to read or send in one go.
const longBacklog = 260

// describes requires an event to say of m's block what the block says.
func (t *trial) describes(event probe.Frame, m probe.Message, kind envelope.Type, target probe.User) {
	t.expect(event.Payload, object{
		"messageKey": m.Key(kind), "baseKey": m.BaseKey(), "fromLogin": m.From.Login, "toLogin": m.To.Login,
		"messageType": kind, "timeMs": m.TimeMs, "nonce": m.Nonce,
	})
	got := event.Payload.Text("targetLogin")
	t.require(strings.EqualFold(got, target.Login), "targetLogin is %.80q, want %q", got, target.Login)
}

var deliveryCases = []Case{
	{Name: "a device that was offline gets the current revision when it logs in", run: func(t *trial) {
		m := t.oldMessage(t.couple())
		alice, bob := t.logIn(m.From), t.logIn(m.To)
		bob.Close()
		edit := m.Edit("edited")
		t.ok(alice, m.Pair())
		t.ok(alice, edit.Pair())
		event := t.arrives(t.reconnect(bob), edit.Incoming())
		t.describes(event, m, 1, m.To)
		t.expect(event.Payload, object{"backlog": true})
	}},
	{Name: "each copy goes live to every session of its user, the sending one included", Ours: true, run: func(t *trial) {
		m := version(spelt(t.message(t.couple()), strings.ToUpper), 1, 2)
		sending := t.listen(m.From)
		devices := []*device{sending, t.listen(m.From), t.listen(m.To), t.listen(m.To)}
		posted := t.ok(sending, m.Pair()).Number("deliveredWsSessions")
		t.require(posted >= 2, "deliveredWsSessions is %d, with 2 sessions of the recipient connected", posted)
		ids := map[string]bool{}
		for i, d := range devices {
			kind := envelope.Type(2 - i/2)
			event := t.arrives(d, m.Block(kind))
			t.describes(event, m, kind, d.session.User)
			t.expect(event.Payload, object{"backlog": false, "revisionTimeMs": m.RevisionTimeMs, "reencryptedAtMs": m.ReencryptedAtMs})
			ids[event.Whole.Text("requestId")] = true
		}
		t.require(len(ids) > 1, "the events of two copies share one requestId")
	}},
	{Name: "edits, receipts and tombstones go live too", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		alice, bob, read := t.listen(m.From), t.listen(m.To), t.receipt(m)
		t.apply(m.Pair(), m.Edit("edited").Pair(), read.Pair())
		t.describes(t.arrives(bob, m.Edit("edited").Incoming()), m, 1, m.To)
		t.describes(t.arrives(alice, read.Incoming()), read, 3, m.From)
		t.describes(t.arrives(bob, read.Outgoing()), read, 4, m.To)
		t.apply(m.Delete(6))
		t.describes(t.arrives(alice, m.Block(6)), m, 6, m.From)
		t.describes(t.arrives(bob, m.Block(6)), m, 6, m.To)
	}},
	{Name: "no one gets a copy that is not theirs", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		other := t.outsider(m.From, m.To)
		bob, stranger := t.listen(m.To), t.listen(other)
		t.apply(m.Pair())
		t.arrives(bob, m.Incoming())
		t.stored(other)
		for conn, allowed := range map[*probe.Conn]string{bob.Conn: m.Key(1), stranger.Conn: "", t.anonymous(): ""} {
			t.ok(conn, ping)
			conn.Close()
			event, err := conn.Next(t.ctx, func(f probe.Frame) bool {
				return f.Payload.Text("baseKey") == m.BaseKey() && f.Payload.Text("messageKey") != allowed
			})
			t.require(err != nil, "%.200q reached a connection that it does not belong to", event.Payload.Text("messageKey"))
		}
	}},
	{Name: "a session that logs in twice gets its events on both connections", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		first := t.listen(m.To)
		second := t.resume(first.session)
		t.backlog(second)
		t.apply(m.Pair())
		t.arrives(first, m.Incoming())
		t.arrives(second, m.Incoming())
	}},
	{Name: "a message to oneself gives both copies, and one tombstone", Ours: true, run: func(t *trial) {
		a, _ := t.couple()
		d, m := t.listen(a), t.message(a, a)
		t.apply(m.Pair())
		t.arrives(d, m.Incoming())
		t.arrives(d, m.Outgoing())
		t.pending(t.reconnect(d), m.Incoming(), m.Outgoing())
		t.apply(m.Delete(5))
		t.pending(t.reconnect(d), m.Block(5))
	}},
	{Name: "the login's reply comes first, then the backlog, then BacklogDrained", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		s, conn := t.logIn(m.To).session, t.dial()
		t.apply(m.Pair())
		reply := t.call(conn, s.Login(t.sessionNonce(conn, s), nil))
		t.must(reply.Err())
		event, drained := t.arrives(&device{conn, s}, m.Incoming()), t.event(conn, "BacklogDrained")
		t.expect(event.Payload, object{"backlog": true, "revisionTimeMs": 0, "reencryptedAtMs": 0})
		t.require(reply.Order < event.Order && event.Order < drained.Order,
			"the reply, the message and BacklogDrained were frames %d, %d and %d", reply.Order, event.Order, drained.Order)
	}},
	{Name: "what is applied during a login is in the backlog or live", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		bob := t.listen(b)
		bob.Close()
		var messages []probe.Message
		for range 12 {
			messages = append(messages, t.message(a, b))
		}
		sender, ctx, sent := t.anonymous(), t.patiently(), make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < len(messages) && err == nil; i++ {
				_, err = sender.Do(ctx, messages[i].Alone())
			}
			sent <- err
		}()
		t.reconnect(bob)
		t.must(<-sent)
		for _, m := range messages {
			t.arrives(bob, m.Incoming())
		}
	}},
	{Name: "a long backlog comes whole with no ack in between, and only its holes come again", Ours: true, run: func(t *trial) {
		a, _ := t.couple()
		u := t.newUser()
		var requests []probe.Request
		var blocks [][]byte
		for range longBacklog {
			m := t.message(a, u)
			requests, blocks = append(requests, m.Alone()), append(blocks, m.Incoming())
		}
		for batch := range slices.Chunk(requests, 20) {
			t.allOK(batch)
		}
		d := t.logIn(u)
		events := t.pending(d, blocks...)
		holes := [][]byte{events[0].Payload.Bytes("blobB64"), events[101].Payload.Bytes("blobB64")}
		t.ok(d, probe.Ack(events[1:101]...))
		for batch := range slices.Chunk(events[102:], 100) {
			t.ok(d, probe.Ack(batch...))
		}
		t.pending(t.reconnect(d), holes...)
	}},
}
