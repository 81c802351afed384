package check

import (
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// expiringIn returns m in format 1.2. It is dated an hour back, so its expiry may be in the past.
func expiringIn(m probe.Message, d time.Duration) probe.Message {
	m.TimeMs, m.ExpiresAtMs = msFromNow(-time.Hour), msFromNow(d)
	return m
}

var timerCases = []Case{
	{Name: "format 1.2 is stored, edited and delivered like 1.1", run: func(t *trial) {
		m := expiringIn(t.message(t.couple()), 10*time.Minute)
		note := expiringIn(t.receipt(m), 10*time.Minute)
		d := t.listen(m.To)
		t.apply(m.Pair())
		t.arrives(d, m.Incoming())
		t.submit(m.Pair(), "duplicate")
		t.apply(m.Edit("edited").Pair(), note.Pair())
		t.stored(m.To, m.Edit("edited").Incoming(), note.Outgoing())
	}},
	{Name: "copies that disagree in their expiry are PAIR_MISMATCH", run: func(t *trial) {
		m := expiringIn(t.message(t.couple()), 10*time.Minute)
		for _, expiresAtMs := range []uint64{0, m.ExpiresAtMs + 1} {
			other := m
			other.ExpiresAtMs = expiresAtMs
			t.refused(t.anonymous(), pair(m.Incoming(), other.Outgoing()), 400, "PAIR_MISMATCH")
		}
	}},
	{Name: "an expired block is EXPIRED by every way in, and may still be deleted", run: func(t *trial) {
		m, f := expiringIn(t.message(t.couple()), -10*time.Minute), probe.NewFile(100)
		note := expiringIn(t.receipt(m), -10*time.Minute)
		for _, r := range []probe.Request{m.Pair(), outcoming(m), m.Alone(), m.Edit("edited").Pair(), note.Pair()} {
			t.refused(t.anonymous(), r, 410, "EXPIRED")
		}
		t.expect(t.ok(t.logIn(m.To), probe.Restore(m.Incoming())), object{"outcomes": []string{"EXPIRED"}})
		t.post("/upload-url"+f.Query(), warrant(withFiles(m, f).Incoming()), 410, object{"error": "EXPIRED"})
		t.stored(m.To)
		t.apply(m.Delete(5))
	}},
	{Name: "at its time a message is delivered no more, and its room is given back", Slow: true, run: func(t *trial) {
		m := withFiles(t.message(t.newUser(), t.everyone()[0]), t.upload(5000))
		m = expiringIn(m, 30*time.Second)
		t.apply(m.Pair())
		t.sleep(time.Until(time.UnixMilli(int64(m.ExpiresAtMs))))
		t.soonRefused(m.Pair, 410, "EXPIRED")
		t.stored(m.To)
		sender := t.logIn(m.From)
		t.pending(sender)
		t.eventually("the room is given back", func() bool { return t.ok(sender, op("GetUsage", nil)).Number("bytes") == 0 })
	}},
}
