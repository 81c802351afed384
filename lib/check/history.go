package check

import (
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// sendInTurn stores n messages, each a moment after the one before, and returns their incoming copies.
func (t *trial) sendInTurn(from, to probe.User, n int) (blocks [][]byte) {
	for range n {
		m := t.message(from, to)
		t.apply(m.Alone())
		blocks = append(blocks, m.Incoming())
		t.sleep(5 * time.Millisecond) // Arrivals within one millisecond have no order.
	}
	return blocks
}

// resumeWith is resume with more fields in SessionLogin. It also returns the reply.
func (t *trial) resumeWith(s probe.Session, fields object) (*device, object) {
	d := &device{Conn: t.dial(), session: s}
	nonce := t.ok(d, op("SessionChallenge", object{"sessionId": s.ID})).Text("nonce")
	return d, t.ok(d, s.Login(nonce, fields))
}

func (t *trial) requireOrder(events []probe.Frame, blocks [][]byte) {
	for i, event := range events {
		got := event.Payload.Bytes("blobB64")
		t.require(i < len(blocks) && slices.Equal(got, blocks[i]), "event %d of the backlog is %s, which is out of order", i+1, describe(got))
	}
}

var historyCases = []Case{
	{Name: "GetServerInfo says what the server offers", run: func(t *trial) {
		expectFields[string](t, t.info, "registration", "addressHost")
		t.require(slices.Contains([]string{"open", "closed"}, t.info.Text("registration")), "registration is %.40q", t.info.Text("registration"))
		t.require(t.info.Number("pingIntervalMs") >= 1000, "pingIntervalMs is %s", spell(t.info["pingIntervalMs"]))
	}},
	{Name: "GetServerInfo can also answer Ping, GetUser and SessionChallenge, and leaves out a refusal", run: func(t *trial) {
		u := t.everyone()[0]
		session, conn := t.logIn(u).session, t.dial()
		greeting := t.ok(conn, op("GetServerInfo", object{"login": u.Login, "sessionId": session.ID}))
		t.expectRecent(greeting, "ts")
		t.expect(greeting, object{"user": t.ok(conn, op("GetUser", object{"login": u.Login}))})
		t.expect(t.ok(conn, session.Login(greeting.Text("nonce"), nil)), object{"allDelivered": true})

		unknown := op("GetServerInfo", object{"login": t.unknownUser().Login, "sessionId": "none"})
		t.expect(t.ok(t.anonymous(), unknown), object{"user": object{"exists": false}, "nonce": nil})
	}},
	{Name: "either login can ask for the newest first", run: func(t *trial) {
		alice, bob := t.couple()
		blocks := t.sendInTurn(alice, bob, 12)
		slices.Reverse(blocks)
		d := t.logInWith(bob, object{"order": "newest"})
		t.requireOrder(t.pending(d, blocks...), blocks)
		again, _ := t.resumeWith(d.session, object{"order": "newest"})
		t.requireOrder(t.pending(again, blocks...), blocks)
	}},
	{Name: "a session made with skipBacklog is owed only what comes later", run: func(t *trial) {
		old := t.message(t.couple())
		edited := t.message(old.From, old.To)
		t.apply(old.Pair(), edited.Pair())
		d := t.logInWith(old.To, object{"skipBacklog": true})
		t.pending(d)
		later := t.message(old.From, old.To)
		t.apply(later.Pair(), edited.Edit("edited").Pair())
		t.pending(t.reconnect(d), later.Incoming(), edited.Edit("edited").Incoming())
		t.ok(d, op("ResendHistory", nil))
		t.pending(d, old.Incoming(), later.Incoming(), edited.Edit("edited").Incoming())
	}},
	{Name: "ResendHistory makes all that is stored pending again, for this session alone", run: func(t *trial) {
		t.refused(t.anonymous(), op("ResendHistory", nil), 422, "NOT_AUTHENTICATED")
		kept := t.message(t.couple())
		deleted := t.message(kept.From, kept.To)
		t.apply(kept.Pair(), deleted.Pair(), deleted.Delete(5))
		phone, laptop := t.logIn(kept.To), t.logIn(kept.To)
		for _, d := range []*device{phone, laptop} {
			t.ok(d, probe.Ack(t.pending(d, kept.Incoming(), deleted.Block(5))...))
			t.pending(t.reconnect(d))
		}
		t.ok(phone, op("ResendHistory", nil))
		t.pending(phone, kept.Incoming(), deleted.Block(5))
		t.ok(phone, probe.Ack(t.pending(t.reconnect(phone), kept.Incoming(), deleted.Block(5))...))
		t.pending(t.reconnect(phone))
		t.pending(t.reconnect(laptop))
	}},
	{Name: "echo: false spares the sending session, and no other", run: func(t *trial) {
		m := t.message(t.couple())
		deleted, repeated, relayed := t.message(m.From, m.To), t.message(m.From, m.To), t.message(m.From, m.To)
		phone, laptop, bob := t.listen(m.From), t.listen(m.From), t.listen(m.To)
		quiet := object{"echo": false}
		t.ok(phone, m.Pair().With(quiet))
		t.ok(phone, deleted.Delete(5).With(quiet))
		t.arrives(laptop, m.Outgoing())
		t.arrives(bob, m.Incoming())

		t.step = "a block that is not applied, or is not the caller's own"
		t.apply(repeated.Pair())
		t.expect(t.ok(phone, repeated.Pair().With(quiet)), object{"outcome": "duplicate"})
		t.ok(bob, relayed.Pair().With(quiet))
		t.arrives(bob, relayed.Incoming())
		t.pending(t.reconnect(phone), repeated.Outgoing(), relayed.Outgoing())
	}},
	{Name: "a login returns the highest checkpoint of the session's acks", run: func(t *trial) {
		alice, _ := t.couple()
		d := t.logIn(alice)
		for _, checkpoint := range []int{7, 5} {
			t.ok(d, op("AckSessionDelivery", object{"acks": []object{}, "checkpoint": checkpoint}))
		}
		_, reply := t.resumeWith(d.session, nil)
		t.expect(reply, object{"checkpoint": 7})
	}},
	{Name: "SESSION_NOT_FOUND says whether the user closed the session", run: func(t *trial) {
		alice, _ := t.couple()
		phone, laptop := t.logIn(alice), t.logIn(alice)
		phone.Close()
		t.ok(laptop, op("CloseActiveSession", object{"sessionId": phone.session.ID}))
		for id, revoked := range map[string]any{phone.session.ID: true, strings.Repeat("0", 20): nil, phone.session.ID + "0": nil} {
			reply := t.refused(t.anonymous(), op("SessionChallenge", object{"sessionId": id}), 422, "SESSION_NOT_FOUND")
			t.expect(reply.Payload, object{"revoked": revoked})
		}
	}},
}
