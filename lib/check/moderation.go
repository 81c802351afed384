package check

import (
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// Only an operator can make an invitation, so package e2e tests one that is valid.
var inviteCases = []Case{
	{Name: "a made-up invitation opens no closed server", run: func(t *trial) {
		u := t.unknownUser()
		t.refused(t.anonymous(), u.Add().With(object{"invite": 7}), 400, "BAD_REQUEST_FORMAT")
		t.refused(t.anonymous(), op("CheckInvite", object{"invite": 7}), 400, "BAD_REQUEST_FORMAT")
		if t.isClosed() {
			t.refused(t.anonymous(), u.Add().With(object{"invite": strings.Repeat("a", 26)}), 403, "BAD_INVITE")
			t.refused(t.anonymous(), op("CheckInvite", object{"invite": strings.Repeat("a", 26)}), 403, "BAD_INVITE")
		}
		t.expect(t.ok(t.anonymous(), op("GetUser", object{"login": u.Login})), object{"exists": false})
	}},
}

func setBlocked(login string, blocked bool) probe.Request {
	return op("SetBlocked", object{"login": login, "blocked": blocked})
}

var blockingCases = []Case{
	{Name: "the list needs a login, ignores letter case, and is shared by a user's devices", run: func(t *trial) {
		alice, bob, list := t.newUser(), t.everyone()[0], op("ListBlocked", nil)
		t.refused(t.anonymous(), setBlocked(bob.Login, true), 422, "NOT_AUTHENTICATED")
		t.refused(t.anonymous(), list, 422, "NOT_AUTHENTICATED")
		phone, laptop := t.logIn(alice), t.logIn(alice)
		t.expect(t.ok(phone, list), object{"logins": []string{}})
		t.ok(phone, setBlocked(bob.Login, true))
		t.ok(phone, setBlocked(strings.ToUpper(bob.Login), true))
		listed := spell(t.ok(laptop, list)["logins"])
		t.require(strings.EqualFold(listed, spell([]string{bob.Login})), "the list is %.200s", listed)
		t.ok(laptop, setBlocked(strings.ToLower(bob.Login), false))
		t.expect(t.ok(phone, list), object{"logins": []string{}})
	}},
	{Name: "a blocked user can delete, and can store nothing else", run: func(t *trial) {
		alice, bob := t.newUser(), t.everyone()[0]
		earlier, deleted, later, outward := t.message(bob, alice), t.message(bob, alice), t.message(bob, alice), t.message(alice, bob)
		t.apply(earlier.Pair(), deleted.Pair())
		d := t.logIn(alice)
		t.ok(d, setBlocked(bob.Login, true))
		t.soonRefused(func() probe.Request { return earlier.Edit("edited").Pair() }, 403, "NOT_ACCEPTED")
		for _, r := range []probe.Request{later.Pair(), later.Alone(), spelt(later, strings.ToUpper).Pair(), t.receipt(outward).Pair()} {
			t.refused(t.anonymous(), r, 403, "NOT_ACCEPTED")
		}
		t.apply(outward.Pair(), deleted.Delete(5), earlier.Delete(5))
		t.stored(alice, earlier.Block(5), deleted.Block(5), outward.Outgoing())

		t.ok(d, setBlocked(bob.Login, false))
		t.eventually("the user may write again", func() bool { return t.call(t.anonymous(), later.Pair()).Status == 200 })
	}},
	{Name: "a stranger's notes and stray deletions have a daily rate, until the user answers", run: func(t *trial) {
		if t.info.Number("rateLimit") == 0 {
			panic(failure{ErrNotOffered})
		}
		user, stranger := t.newUser(), t.everyone()[0]
		t.logIn(user) // A server protects only those who get their blocks from it.
		// Each counts as 16 of the day's 200.
		note := func() probe.Message {
			return withBody(t.receipt(t.message(user, stranger)), strings.Repeat("x", 15<<10))
		}
		first := note()
		t.apply(first.Pair())
		for range 11 {
			t.apply(note().Pair())
		}
		reply := t.call(t.anonymous(), note().Pair())
		for range 12 { // The count starts again if midnight has come meanwhile.
			if reply.Status == 200 && time.Since(time.Now().UTC().Truncate(24*time.Hour)) < 10*time.Minute {
				reply = t.call(t.anonymous(), note().Pair())
			}
		}
		t.expectRefusal(reply, 429, "RATE_LIMITED")
		wait := time.Duration(reply.Payload.Number("retryAfterMs")) * time.Millisecond
		t.require(0 < wait && wait <= 24*time.Hour, "retryAfterMs is %v, which is not the rest of a day", wait)
		if wait > 5*time.Minute {
			t.refused(t.anonymous(), note().Alone(), 429, "RATE_LIMITED")
			t.refused(t.anonymous(), t.message(stranger, user).Delete(5), 429, "RATE_LIMITED")
		}

		t.submit(first.Pair(), "duplicate")
		seen := t.message(stranger, user)
		t.apply(seen.Pair(), seen.Delete(5), t.message(user, stranger).Pair())
		t.eventually("the answer lifts the rate", func() bool { return t.call(t.anonymous(), note().Pair()).Status == 200 })
	}},
}

var usageCases = []Case{
	{Name: "GetUsage needs a login, and a new user has used nothing", run: func(t *trial) {
		t.refused(t.anonymous(), op("GetUsage", nil), 422, "NOT_AUTHENTICATED")
		usage := t.ok(t.logIn(t.newUser()), op("GetUsage", nil))
		t.expect(usage, object{"bytes": 0})
		t.require(usage["quota"] != nil, "quota is missing in %.200s", spell(usage))
	}},
	{Name: "the signer is charged for blocks and files, and deleting gives the room back", Slow: true, run: func(t *trial) {
		m := t.message(t.newUser(), t.newUser())
		m.Files = []probe.File{t.upload(5000)}
		t.apply(m.Pair())
		sender, recipient := t.logIn(m.From), t.logIn(m.To)
		used := func(d *device) uint64 { return t.ok(d, op("GetUsage", nil)).Number("bytes") }
		t.eventually("the sender is charged", func() bool { return used(sender) >= 5000+uint64(len(m.Incoming())) })
		t.require(used(recipient) == 0, "the recipient is charged")
		t.apply(m.Delete(5))
		t.eventually("the room is given back", func() bool { return used(sender) < 1000 })
	}},
}

func warrant(block []byte) []byte { return []byte(spell(object{"blobB64": block})) }

// sendTo uploads a file to a target such as /upload-url gives.
func (t *trial) sendTo(target object, f probe.File) {
	answer, err := probe.Fetch(t.patiently(), target.Text("method"), target.Text("url"), target.Object("headers"), f.Bytes)
	t.must(err)
	t.require(answer.Status == 200, "the upload was answered %d %.200q", answer.Status, answer.Body)
}

var warrantCases = []Case{
	{Name: "a signed message lets its file in, and is not stored by that", run: func(t *trial) {
		m, f := t.message(t.couple()), probe.NewFile(1000)
		m.Files = []probe.File{f}
		t.sendTo(t.post("/upload-url"+f.Query(), warrant(m.Outgoing()), 200, object{"exists": false}), f)
		t.served(f)
		t.post("/upload-url"+f.Query(), warrant(m.Incoming()), 200, object{"exists": true})
		t.stored(m.From)
		t.apply(m.Pair())
	}},
	{Name: "a warrant must list the file, and is checked as a submission is", run: func(t *trial) {
		m, f := t.message(t.couple()), probe.NewFile(1000)
		m.Files = []probe.File{f}
		forged, stranger, otherSize := m, m, f
		forged.From.Key, stranger.From, otherSize.Size = probe.NewKey(), t.unknownUser(), 999
		t.post("/upload-url"+probe.NewFile(1000).Query(), warrant(m.Incoming()), 400, object{"error": "BAD_WARRANT"})
		t.post("/upload-url"+otherSize.Query(), warrant(m.Incoming()), 400, object{"error": "BAD_WARRANT"})
		t.post("/upload-url"+f.Query(), warrant(m.Block(5)), 400, object{"error": "BAD_WARRANT"})
		t.post("/upload-url"+f.Query(), warrant(forged.Incoming()), 422, object{"error": "BAD_SIGNATURE"})
		t.post("/upload-url"+f.Query(), warrant(stranger.Incoming()), 404, object{"error": "USER_NOT_FOUND"})
	}},
}
