package check

import (
	"strings"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

var conversationCases = []Case{
	{Name: "a boundary by either user reaches both, and removes all below it", Ours: true, run: func(t *trial) {
		for _, kind := range []envelope.Type{7, 8} {
			a, b := t.privateCouple()
			boundary := t.message(a, b)
			below := boundary.TimeMs - 1
			equal, later := at(t.message(b, a), boundary.TimeMs), at(t.message(a, b), boundary.TimeMs+1)
			t.apply(
				at(t.message(a, b), below).Pair(), at(t.message(b, a), below).Pair(), at(t.message(a, b), below).Delete(5),
				at(t.receipt(later), below).Pair(), equal.Pair(), later.Pair(),
			)
			alice, bob := t.listen(a), t.listen(b)
			t.apply(boundary.Delete(kind))
			t.arrives(alice, boundary.Block(kind))
			t.arrives(bob, boundary.Block(kind))
			t.pending(t.reconnect(alice), boundary.Block(kind), equal.Incoming(), later.Outgoing())
			t.stored(b, boundary.Block(kind), equal.Outgoing(), later.Incoming())
		}
	}},
	{Name: "what comes in below a boundary is conversation_deleted, before any other outcome", Ours: true, run: func(t *trial) {
		a, b := t.privateCouple()
		boundary := t.message(a, b)
		old := func(from, to probe.User) probe.Message { return at(t.message(from, to), boundary.TimeMs-1) }
		known, deleted := old(a, b), old(b, a)
		t.apply(known.Pair(), deleted.Delete(5), boundary.Delete(7))
		for _, r := range append(everyOp(old(b, a)),
			known.Pair(), version(known, 9000, 0).Pair(), deleted.Pair(), deleted.Delete(5),
			spelt(old(a, b), strings.ToUpper).Pair(), at(t.receipt(known), 0).Pair(), withFiles(old(a, b), probe.NewFile(1)).Pair(),
		) {
			t.step = r.Op
			t.expect(t.submit(r, "conversation_deleted"), object{"boundaryMs": boundary.TimeMs})
		}
		t.step = "at the boundary's own time"
		equal := at(t.message(a, b), boundary.TimeMs)
		t.apply(equal.Pair())
		t.stored(b, boundary.Block(7), equal.Incoming())
	}},
	{Name: "two users have one boundary, which only moves forward", Ours: true, run: func(t *trial) {
		a, b := t.privateCouple()
		first := t.message(a, b)
		t.apply(first.Delete(7))
		t.submit(version(first, 5, 5).Delete(7), "duplicate")
		t.submit(at(t.message(b, a), first.TimeMs).Delete(8), "duplicate")
		second := spelt(at(t.message(b, a), first.TimeMs+1), strings.ToLower)
		t.apply(second.Delete(7))
		t.expect(t.submit(first.Delete(7), "conversation_deleted"), object{"boundaryMs": second.TimeMs})
		t.stored(a, second.Block(7))
	}},
	{Name: "a boundary leaves both users' other conversations alone", Ours: true, run: func(t *trial) {
		a, b := t.privateCouple()
		before, after := at(t.message(a, t.partner(a)), 1), at(t.message(t.partner(b), b), 1)
		boundary := t.message(a, b)
		t.apply(before.Pair(), boundary.Delete(7), after.Pair())
		t.stored(a, before.Outgoing(), boundary.Block(7))
		t.stored(b, after.Incoming(), boundary.Block(7))
	}},
	{Name: "messages that race a boundary never outlive it", Ours: true, run: func(t *trial) {
		a, b := t.privateCouple()
		boundary := t.message(a, b)
		requests := []probe.Request{boundary.Delete(8)}
		for range 12 {
			requests = append(requests, at(t.message(a, b), boundary.TimeMs-1).Pair())
		}
		t.allOK(shuffled(requests))
		t.stored(a, boundary.Block(8))
		t.stored(b, boundary.Block(8))
	}},
}
