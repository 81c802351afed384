package check

import (
	"slices"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// nextKey returns the first update of u, which replaces the key, and u as it leaves them.
func (t *trial) nextKey(u probe.User) (probe.Update, probe.User) {
	update := probe.Update{User: u, Version: 1, NewKey: probe.NewKey(), UntilMs: probe.NowMs() + 300_000, AccessServers: t.ownServers()}
	return update, probe.User{Login: u.Login, Key: update.NewKey}
}

// record waits until GetUser has this version of u, and returns it.
func (t *trial) record(u probe.User, version uint64) (found object) {
	t.eventually("GetUser has the update", func() bool {
		found = t.ok(t.anonymous(), op("GetUser", object{"login": u.Login}))
		return found.Number("version") == version
	})
	return found
}

// soonRefused waits until a request gets this refusal, since another instance may still have the user cached.
func (t *trial) soonRefused(request func() probe.Request, status int, code string) {
	t.eventually("the answer is "+code, func() bool {
		reply := t.call(t.anonymous(), request())
		if reply.Status != 200 {
			t.expectRefusal(reply, status, code)
		}
		return reply.Status != 200
	})
}

func (t *trial) revokedFor(d *device, reason string) {
	t.expect(t.event(d.Conn, "SessionRevoked").Payload, object{"sessionId": d.session.ID, "reason": reason})
	t.refused(t.anonymous(), sessionChallenge(d.session.ID), 422, "SESSION_NOT_FOUND")
}

var accountCases = []Case{
	{Name: "an update needs a higher version and the present key, and may be repeated", run: func(t *trial) {
		u, c := t.newUser(), t.anonymous()
		t.expect(t.record(u, 0), object{"version": 0, "deleted": false})
		update := probe.Update{User: u, Version: 1}
		stale, forged, unknown, badServer := update, update, update, update
		stale.Version, forged.User.Key, unknown.User, badServer.AccessServers = 0, probe.NewKey(), t.unknownUser(), []string{"ftp://"}
		t.refused(c, stale.Request(), 409, "VERSION_CONFLICT")
		t.refused(c, forged.Request(), 422, "BAD_SIGNATURE")
		t.refused(c, update.Request().With(object{"deleted": true}), 422, "BAD_SIGNATURE")
		t.refused(c, unknown.Request(), 404, "USER_NOT_FOUND")
		t.refused(c, badServer.Request(), 400, "BAD_FIELDS")

		t.ok(c, update.Request())
		t.ok(t.http, update.Request())
		t.expect(t.record(u, 1), object{"accessServers": []string{}, "clientKey": u.Key.Text(), "deleted": false})
		t.refused(c, probe.Update{User: u, Version: 1, Deleted: true}.Request(), 409, "VERSION_CONFLICT")
	}},
	{Name: "a new key ends the sessions, and the old key can do nothing", run: func(t *trial) {
		old, bob := t.newUser(), t.everyone()[0]
		before := t.message(old, bob)
		t.apply(before.Pair())
		stolen := t.listen(old)
		update, alice := t.nextKey(old)
		t.ok(t.anonymous(), update.Request())
		t.ok(t.anonymous(), update.Request())
		t.revokedFor(stolen, "key_changed")

		retired := probe.Link(old.Login, old.Key, alice.Key, update.UntilMs)
		t.expect(t.record(alice, 1), object{"clientKey": alice.Key.Text(), "previousKeys": []object{retired}})
		t.refused(t.anonymous(), probe.Update{User: old, Version: 2}.Request(), 422, "BAD_SIGNATURE")
		t.soonRefused(func() probe.Request { return t.message(old, old).Alone() }, 422, "BAD_SIGNATURE")
		t.eventually("the new key is taken", func() bool { return t.call(t.anonymous(), t.message(alice, bob).Pair()).Status == 200 })
		t.arrives(t.logIn(bob), before.Incoming())
	}},
	{Name: "a deleted user cannot be written to, and the other side keeps its copies", run: func(t *trial) {
		alice, bob := t.newUser(), t.everyone()[0]
		kept, deleted := t.message(alice, bob), t.message(alice, bob)
		t.apply(kept.Pair(), deleted.Pair())
		d := t.listen(alice)
		t.ok(t.anonymous(), probe.Update{User: alice, Version: 1, AccessServers: t.ownServers(), Deleted: true}.Request())
		t.revokedFor(d, "user_deleted")
		t.expect(t.record(alice, 1), object{"exists": true, "deleted": true, "clientKey": alice.Key.Text()})

		t.soonRefused(func() probe.Request { return probe.NewMessage(bob, alice, "too late").Pair() }, 410, "USER_DELETED")
		t.soonRefused(func() probe.Request { return probe.NewMessage(alice, bob, "too late").Pair() }, 410, "USER_DELETED")
		t.soonRefused(func() probe.Request { return authChallenge(alice) }, 410, "USER_DELETED")
		t.refused(t.anonymous(), probe.User{Login: alice.Login, Key: probe.NewKey()}.Add(), 409, "USER_ALREADY_EXISTS")
		t.apply(deleted.Delete(6))
		t.stored(bob, kept.Incoming(), deleted.Block(6))
	}},
	{Name: "RefreshUser needs no login, and changes nothing", run: func(t *trial) {
		alice, _ := t.couple()
		t.ok(t.anonymous(), op("RefreshUser", object{"login": alice.Login}))
		t.ok(t.http, op("RefreshUser", object{"login": t.unknownUser().Login}))
		t.refused(t.anonymous(), op("RefreshUser", nil), 400, "BAD_FIELDS")
		t.expect(t.record(alice, 0), object{"clientKey": alice.Key.Text()})
	}},
	{Name: "RestoreHistory takes a user's own blocks, and revives nothing", run: func(t *trial) {
		alice, bob := t.couple()
		sent, received, deleted, forged, withFile := t.message(alice, bob), t.message(bob, alice), t.message(bob, alice), t.message(bob, alice), t.message(bob, alice)
		forged.From.Key, withFile.Files = probe.NewKey(), []probe.File{probe.NewFile(100)}
		t.refused(t.anonymous(), probe.Restore(sent.Outgoing()), 422, "NOT_AUTHENTICATED")
		d := t.logIn(alice)
		t.refused(d, probe.Restore(slices.Repeat([][]byte{{0}}, 101)...), 400, "BAD_FIELDS")

		reply := t.ok(d, probe.Restore(
			deleted.Block(5), sent.Outgoing(), received.Incoming(), received.Incoming(), deleted.Incoming(),
			sent.Incoming(), forged.Incoming(), withFile.Incoming(), []byte("no block"),
		))
		t.expect(reply, object{"outcomes": []string{"applied", "applied", "applied", "duplicate", "deleted", "NOT_YOURS", "BAD_SIGNATURE", "FILE_NOT_FOUND", "BAD_BLOCK"}})
		uploads := reply.Objects("uploads")
		t.require(len(uploads) == 1 && uploads[0].Text("hash") == withFile.Files[0].Hash.String(), "uploads is %.300s", spell(uploads))
		t.sendTo(uploads[0], withFile.Files[0])
		t.expect(t.ok(d, probe.Restore(withFile.Incoming())), object{"outcomes": []string{"applied"}})
		t.stored(alice, deleted.Block(5), sent.Outgoing(), received.Incoming(), withFile.Incoming())
	}},
	{Name: "RestoreHistory can take a message without its file, and goes on asking for that", run: func(t *trial) {
		alice, bob := t.couple()
		m, file := t.message(bob, alice), probe.NewFile(100)
		m.Files = []probe.File{file}
		d := t.logIn(alice)
		for _, outcome := range []string{"applied", "duplicate"} {
			reply := t.ok(d, op("RestoreHistory", object{"blobsB64": [][]byte{m.Incoming()}, "withoutFiles": true}))
			t.expect(reply, object{"outcomes": []string{outcome}})
		}
		t.stored(alice, m.Incoming())
		t.refused(t.anonymous(), m.Pair(), 422, "FILE_NOT_FOUND")

		reply := t.ok(d, probe.Restore(m.Incoming()))
		t.expect(reply, object{"outcomes": []string{"FILE_NOT_FOUND"}})
		uploads := reply.Objects("uploads")
		t.require(len(uploads) == 1, "uploads is %.300s", spell(uploads))
		t.sendTo(uploads[0], file)
		t.expect(t.ok(d, probe.Restore(m.Incoming())), object{"outcomes": []string{"duplicate"}})
		t.ok(t.anonymous(), m.Pair())

		own, huge := t.message(alice, bob), t.message(bob, alice)
		own.Files, huge.Files = []probe.File{probe.NewFile(100)}, []probe.File{{Hash: probe.NewFile(1).Hash, Size: 1 << 40}}
		reply = t.ok(d, op("RestoreHistory", object{"blobsB64": [][]byte{own.Outgoing(), huge.Incoming()}, "withoutFiles": true}))
		t.expect(reply, object{"outcomes": []string{"applied", "TOO_LARGE"}})
		reply = t.ok(d, op("RestoreHistory", object{"blobsB64": [][]byte{own.Outgoing()}, "wholePairs": true}))
		t.expect(reply, object{"outcomes": []string{"alone"}})
		t.require(len(reply.Objects("uploads")) == 1, "the reply does not ask for the file of a copy that is alone")
	}},
	{Name: "RestoreHistory takes what a previous key signed while it was the user's", run: func(t *trial) {
		old, bob := t.newUser(), t.everyone()[0]
		update, _ := t.nextKey(old)
		update.UntilMs = probe.NowMs() + 100_000
		t.ok(t.anonymous(), update.Request())
		early, late := t.message(old, bob), t.message(old, bob)
		late.TimeMs = update.UntilMs + 1
		t.expect(t.ok(t.logIn(bob), probe.Restore(early.Incoming(), late.Incoming())), object{"outcomes": []string{"applied", "BAD_SIGNATURE"}})
	}},
}
