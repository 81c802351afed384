package check

import (
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

func ack(messageKey string) probe.Request {
	return op("AckSessionDelivery", object{"messageKey": messageKey})
}

// ackVersion acknowledges this very version of m's incoming copy.
func ackVersion(m probe.Message) probe.Request {
	return ack(m.Key(1)).With(object{"revisionTimeMs": m.RevisionTimeMs, "reencryptedAtMs": m.ReencryptedAtMs})
}

var ackCases = []Case{
	{Name: "a block comes at every login until it is acknowledged", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		bob, first, second := t.listen(b), t.message(a, b), t.message(a, b)
		t.apply(first.Pair(), second.Pair())
		t.arrives(bob, first.Incoming())
		t.pending(t.reconnect(bob), first.Incoming(), second.Incoming())
		t.ok(bob, ack(second.Key(1)))
		t.pending(t.reconnect(bob), first.Incoming())
		t.ok(bob, ack(strings.ToUpper(first.Key(1))))
		t.submit(first.Pair(), "duplicate")
		t.pending(t.reconnect(bob))
	}},
	{Name: "an ack counts for its own session only", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		phone, laptop, alice := t.listen(m.To), t.listen(m.To), t.listen(m.From)
		t.apply(m.Pair())
		t.ok(phone, ack(m.Key(1)))
		t.ok(alice, ack(m.Key(1)))
		t.pending(t.reconnect(laptop), m.Incoming())
		t.pending(t.reconnect(alice), m.Outgoing())
		t.ok(phone, closeSession(phone.session.ID))
		t.stored(m.To, m.Incoming())
	}},
	{Name: "a new version makes an acknowledged block pending again", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		bob := t.listen(m.To)
		for _, v := range []probe.Message{m, version(m, 1, 0), version(m, 1, 1)} {
			t.apply(v.Pair())
			t.pending(t.reconnect(bob), v.Incoming())
			t.ok(bob, ackVersion(v))
		}
		t.pending(t.reconnect(bob))
	}},
	{Name: "a late ack does not swallow an edit or a re-encryption", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		bob, m, n := t.listen(b), t.message(a, b), t.message(a, b)
		t.apply(m.Pair(), n.Pair(), version(m, 1, 0).Pair(), version(n, 0, 1).Pair())
		for _, r := range []probe.Request{ack(m.Key(1)), ack(n.Key(1)), ackVersion(m), ackVersion(n), ackVersion(version(m, 2, 0))} {
			t.ok(bob, r)
		}
		t.pending(t.reconnect(bob), version(m, 1, 0).Incoming(), version(n, 0, 1).Incoming())
	}},
	{Name: "an ack with no version covers an edit that is over 30 seconds old", Ours: true, Slow: true, run: func(t *trial) {
		a, b := t.couple()
		bob, edited, deleted, late := t.listen(b), t.message(a, b), t.message(a, b), t.message(a, b)
		t.apply(edited.Edit("edited").Pair(), deleted.Delete(5), late.Edit("edited").Pair())
		t.sleep(31 * time.Second)
		for _, r := range []probe.Request{ack(edited.Key(1)), ack(deleted.Key(1)), ackVersion(late)} {
			t.ok(bob, r)
		}
		t.pending(t.reconnect(bob), deleted.Block(5), late.Edit("edited").Incoming())
	}},
	{Name: "an ack of a message never covers its tombstone", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		bob := t.listen(m.To)
		t.apply(m.Pair())
		t.ok(bob, ack(m.Key(1)))
		t.apply(m.Delete(5))
		t.ok(bob, ack(m.Key(1)))
		t.ok(bob, ackVersion(m))
		t.pending(t.reconnect(bob), m.Block(5))
	}},
	{Name: "every kind of block can be acknowledged, in one list", Ours: true, run: func(t *trial) {
		a, b := t.privateCouple()
		boundary := version(t.message(a, b), 1, 0)
		got, sent, deleted := t.message(a, b).Edit("edited"), t.message(b, a), version(t.message(a, b), 1, 0)
		read := t.receipt(sent)
		t.apply(boundary.Delete(7), got.Pair(), sent.Pair(), deleted.Delete(6), read.Pair())
		bob := t.logIn(b)
		t.ok(bob, probe.Ack(t.pending(bob, boundary.Block(7), got.Incoming(), sent.Outgoing(), deleted.Block(6), read.Incoming())...))
		t.pending(t.reconnect(bob))
	}},
	{Name: "an ack of something unknown does nothing, even once it comes", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		bob := t.listen(m.To)
		t.ok(bob, ack(m.Key(1)))
		t.ok(bob, ack(t.message(t.unknownUser(), t.unknownUser()).Key(1)))
		t.apply(m.Pair())
		t.pending(t.reconnect(bob), m.Incoming())
	}},
	{Name: "an ack with reply false is stored, and answered only if it is refused", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		bob := t.listen(m.To)
		t.apply(m.Pair())
		t.refused(bob, op("AckSessionDelivery", object{"reply": false}), 400, "BAD_FIELDS")
		text, err := op("AckSessionDelivery", object{"messageKey": m.Key(1), "reply": false}).Encode("unanswered")
		t.must(err)
		t.must(bob.Write(t.patiently(), text))
		t.eventually("the ack to be stored", func() bool {
			again := t.resume(bob.session)
			defer again.Close()
			return len(t.backlog(again)) == 0
		})
		t.ok(bob, op("Ping", nil)) // A reply that no request waits for would have ended the connection.
	}},
	{Name: "an ack needs a messageKey, and a list holds at most 100", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		bob := t.listen(m.To)
		t.apply(m.Pair())
		list := func(n int) probe.Request {
			return op("AckSessionDelivery", object{"acks": slices.Repeat([]object{ack(m.Key(1)).Payload}, n)})
		}
		t.refused(bob, op("AckSessionDelivery", nil), 400, "BAD_FIELDS")
		t.expect(t.call(bob, list(101)).Whole, object{"status": 400})
		t.pending(t.reconnect(bob), m.Incoming())
		t.ok(bob, list(100))
		t.pending(t.reconnect(bob))
	}},
}
