package check

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
)

// version returns m in the version that is so many milliseconds after it. 0 leaves a time unset.
func version(m probe.Message, revision, reencrypted uint64) probe.Message {
	after := func(ms uint64) uint64 { return min(ms, 1) * (m.TimeMs + ms) }
	m.Version = envelope.Version{RevisionTimeMs: after(revision), ReencryptedAtMs: after(reencrypted)}
	return withBody(m, fmt.Sprintf("version %d/%d", revision, reencrypted))
}

func shuffled(requests []probe.Request) []probe.Request {
	rand.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
	return requests
}

var outcomeCases = []Case{
	{Name: "each op's reply names its keys and counts", Ours: true, run: func(t *trial) {
		m := t.message(t.privateCouple())
		for _, step := range []struct {
			request probe.Request
			keys    object
		}{
			{m.Alone(), object{"messageKey": m.Key(1)}},
			{m.Pair(), object{"incomingKey": m.Key(1), "outgoingKey": m.Key(2)}},
			{outcoming(m.Edit("by the alias")), object{"incomingKey": m.Key(1), "outgoingKey": m.Key(2)}},
			{m.Delete(6), object{"messageKey": m.Key(6)}},
			{m.Delete(8), object{"messageKey": m.Key(8)}},
		} {
			t.step = step.request.Op
			for _, outcome := range []string{"applied", "duplicate"} {
				reply := t.submit(step.request, outcome)
				t.expect(reply, step.keys)
				t.expect(reply, object{"baseKey": m.BaseKey(), "forwardedServers": 0, "deliveredWebPushSessions": 0})
				expectFields[json.Number](t, reply, "deliveredWsSessions")
			}
		}
	}},
	{Name: "the same version is a duplicate, whatever its body", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		t.apply(m.Pair())
		t.expect(t.submit(withBody(m, "other words").Pair(), "duplicate"), object{"deliveredWsSessions": 0})
		t.stored(m.To, m.Incoming())
	}},
	{Name: "versions are compared by revision, then by re-encryption", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		for _, step := range []struct {
			revision, reencrypted uint64
			outcome               string
		}{
			{0, 0, "applied"}, {0, 50, "applied"}, {0, 0, "stale"}, {10, 0, "applied"}, {0, 90, "stale"},
			{10, 20, "applied"}, {10, 20, "duplicate"}, {10, 19, "stale"}, {9, 99, "stale"}, {11, 1, "applied"},
		} {
			t.step = fmt.Sprintf("version %d/%d", step.revision, step.reencrypted)
			t.submit(version(m, step.revision, step.reencrypted).Pair(), step.outcome)
		}
		t.stored(m.To, version(m, 11, 1).Incoming())
		t.stored(m.From, version(m, 11, 1).Outgoing())
	}},
	{Name: "an edit that comes before its original stands", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		t.apply(m.Edit("edited").Pair())
		t.submit(m.Pair(), "stale")
		t.stored(m.To, m.Edit("edited").Incoming())
	}},
	{Name: "a message is the same one in any letter case or format", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		upper, lower := spelt(m, strings.ToUpper), spelt(m, strings.ToLower)
		t.apply(pair(m.Incoming(), lower.Outgoing()))
		t.expect(t.submit(upper.Pair(), "duplicate"), object{"baseKey": upper.BaseKey()})
		t.submit(with(m, func(m *probe.Message) { m.Format = envelope.Format10 }).Pair(), "duplicate")
		t.apply(upper.Edit("LOUDER").Pair())
		t.stored(m.To, upper.Edit("LOUDER").Incoming())
		t.apply(lower.Delete(5))
		t.submit(m.Edit("").Edit("too late").Pair(), "deleted")
	}},
	{Name: "messages that differ only in time, nonce, direction or kind are all kept", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		later, sibling := at(m, m.TimeMs+1), at(t.message(m.From, m.To), m.TimeMs)
		reverse := with(m, func(m *probe.Message) { m.From, m.To = m.To, m.From })
		receipt := with(m, func(m *probe.Message) { m.Receipt = true })
		t.apply(m.Pair(), later.Pair(), sibling.Pair(), reverse.Pair(), receipt.Pair())
		t.stored(m.To, m.Incoming(), later.Incoming(), sibling.Incoming(), reverse.Outgoing(), receipt.Incoming())
	}},
	{Name: "a pair's copies may differ in body, format and re-encryption", Ours: true, run: func(t *trial) {
		in := t.oldMessage(t.couple())
		out := with(version(in, 0, 5), func(m *probe.Message) { m.Format = envelope.Format11 })
		t.apply(pair(in.Incoming(), out.Outgoing()))
		t.stored(in.To, in.Incoming())
		t.stored(in.From, out.Outgoing())
	}},
	{Name: "each copy of a pair is judged by itself", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		older, newer := version(m, 1, 0), version(m, 2, 0)
		t.apply(newer.Alone())
		t.stored(m.From)
		t.apply(older.Pair())
		t.submit(older.Pair(), "duplicate") // the outgoing copy's outcome; the incoming one is stale
		t.stored(m.To, newer.Incoming())
		t.stored(m.From, older.Outgoing())
		t.apply(newer.Pair(), pair(version(m, 2, 9).Incoming(), newer.Outgoing()), pair(newer.Incoming(), version(m, 2, 5).Outgoing()))
		t.submit(pair(version(m, 2, 9).Incoming(), newer.Outgoing()), "stale")
	}},
	{Name: "a tombstone by either user replaces every version, and is final", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		var tombstones [][]byte
		for _, kind := range []envelope.Type{5, 6} {
			m := t.message(a, b)
			t.apply(m.Pair(), version(m, 1, 0).Pair(), version(m, 2, 0).Pair(), m.Delete(kind))
			for _, r := range []probe.Request{m.Pair(), version(m, 2, 0).Pair(), version(m, 99, 99).Pair(), m.Alone()} {
				t.submit(r, "deleted")
			}
			t.submit(version(m, 7, 7).Delete(5), "duplicate")
			t.submit(version(m, 7, 7).Delete(6), "duplicate")
			tombstones = append(tombstones, m.Block(kind))
		}
		t.stored(a, tombstones...)
		t.stored(b, tombstones...)
	}},
	{Name: "a tombstone that comes before its message reaches both users, and stands", Ours: true, run: func(t *trial) {
		m := t.message(t.couple())
		alice, bob := t.listen(m.From), t.listen(m.To)
		t.apply(m.Delete(5))
		t.arrives(alice, m.Block(5))
		t.arrives(bob, m.Block(5))
		t.submit(m.Pair(), "deleted")
		t.stored(m.To, m.Block(5))
	}},
	{Name: "receipts have versions, and no tombstone deletes one", Ours: true, run: func(t *trial) {
		r := t.receipt(t.message(t.couple()))
		t.apply(r.Delete(5), r.Alone(), r.Pair())
		t.submit(r.Pair(), "duplicate")
		t.apply(version(r, 1, 0).Pair())
		t.submit(r.Pair(), "stale")
		t.stored(r.To, r.Block(5), version(r, 1, 0).Incoming())
	}},
	{Name: "of one pair sent eight times at once, one is applied", Ours: true, run: func(t *trial) {
		r, outcomes := t.message(t.couple()).Pair(), map[string]int{}
		for _, reply := range t.atOnce(t.anonymous(), []probe.Request{r, r, r, r, r, r, r, r}) {
			t.must(reply.Err())
			outcomes[reply.Payload.Text("outcome")]++
		}
		t.expect(object{"outcomes": outcomes}, object{"outcomes": object{"applied": 1, "duplicate": 7}})
	}},
	{Name: "racing edits end in the newest, or in the tombstone among them", Ours: true, run: func(t *trial) {
		a, b := t.couple()
		kept, deleted := t.message(a, b), t.message(a, b)
		requests := []probe.Request{deleted.Delete(6)}
		for revision := range uint64(8) {
			requests = append(requests, version(kept, revision, 0).Pair(), version(deleted, revision, 0).Pair())
		}
		t.allOK(shuffled(requests))
		t.stored(a, version(kept, 7, 0).Outgoing(), deleted.Block(6))
		t.stored(b, version(kept, 7, 0).Incoming(), deleted.Block(6))
	}},
}
