package check

import (
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// A real move is not among these cases, since the server would have to dial the user's new one.
var moveCases = []Case{
	{Name: "a move is not complete while the user's messages belong on this server", run: func(t *trial) {
		u := t.newUser()
		complete := op("CompleteMove", object{"identities": []string{"another server's"}})
		t.refused(t.anonymous(), complete, 422, "NOT_AUTHENTICATED")
		d := t.logIn(u)
		t.refused(d, op("CompleteMove", nil), 400, "BAD_FIELDS")
		t.refused(d, complete, 409, "STILL_LISTED")

		t.step = "with no access server"
		t.ok(t.anonymous(), probe.Update{User: u, Version: 1}.Request())
		t.refused(d, complete, 409, "STILL_LISTED")
		t.logIn(u)
	}},
	{Name: "a block under a previous key gets 200 if it changes nothing", run: func(t *trial) {
		old, bob := t.newUser(), t.everyone()[0]
		kept, deleted := t.message(old, bob), t.message(old, bob)
		t.apply(kept.Pair(), deleted.Delete(5))
		update, _ := t.nextKey(old)
		t.ok(t.anonymous(), update.Request())
		t.soonRefused(func() probe.Request { return t.message(old, old).Alone() }, 422, "BAD_SIGNATURE")
		t.submit(kept.Pair(), "duplicate")
		t.submit(deleted.Pair(), "deleted")
		t.submit(deleted.Delete(5), "duplicate")
		t.refused(t.anonymous(), kept.Delete(5), 422, "BAD_SIGNATURE")
	}},
	{Name: "a message that is dated far ahead can be deleted", run: func(t *trial) {
		m := at(t.message(t.couple()), msFromNow(3*time.Hour))
		t.apply(m.Delete(5))
		t.submit(m.Pair(), "deleted")
	}},
	{Name: "TIME_IN_FUTURE says how long to wait", run: func(t *trial) {
		m := at(t.message(t.couple()), msFromNow(time.Hour))
		wait := time.Duration(t.refused(t.anonymous(), m.Pair(), 422, "TIME_IN_FUTURE").Payload.Number("retryAfterMs"))
		wait *= time.Millisecond
		t.require((wait-55*time.Minute).Abs() < 2*time.Minute, "retryAfterMs is %v, and should be about 55 minutes", wait)
	}},
	{Name: "a deletion or a receipt does not tell who is online", run: func(t *trial) {
		m := t.message(t.couple())
		t.listen(m.From)
		t.listen(m.To)
		for _, r := range []probe.Request{t.receipt(m).Pair(), m.Delete(5)} {
			t.expect(t.submit(r, "applied"), object{"deliveredWsSessions": 0, "deliveredWebPushSessions": 0})
		}
	}},
	{Name: "a message that needs no forward is neither relayed nor listed as waiting", run: func(t *trial) {
		m := t.message(t.couple())
		// Only users of other servers could make it say "relayed", and the server would then dial those.
		t.expect(t.submit(m.Pair().With(object{"sourceServer": t.url}), "applied"), object{"relayed": nil})
		listed := t.ok(t.logIn(m.From), op("ListUndelivered", object{"waiting": true}))
		t.expect(listed, object{"messages": []object{}, "pending": 0})
	}},
}
