package fieldtest

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// update changes u's record on s, and returns the user with the key that they then have.
func (s *server) update(u probe.User, change func(*wire.UpdateUser), newKey bool) probe.User {
	s.t.Helper()
	stored, err := s.store.User(s.t.Context(), u.Login)
	check(s.t, err)
	next := u
	if newKey {
		next.Key = probe.NewKey()
	}
	p := wire.UpdateUser{Login: u.Login, Version: stored.Version + 1, ClientKey: next.Key.Text(), AccessServers: stored.AccessServers}
	if change != nil {
		change(&p)
	}
	p.SignatureB64 = probe.Base64(u.Key.Sign(p.SignedText()))
	s.success(s.handle(noConnection, wire.OpUpdateUser, p))
	return next
}

func (c *conn) restore(blocks ...[]byte) wire.Restored {
	c.server.t.Helper()
	var p wire.Restore
	for _, raw := range blocks {
		p.BlobsB64 = append(p.BlobsB64, probe.Base64(raw))
	}
	return ask[wire.Restored](c, wire.OpRestoreHistory, p)
}

func TestWaitingForwardsFollowAMove(t *testing.T) {
	for _, told := range []bool{true, false} {
		t.Run(fmt.Sprint("told ", told), func(t *testing.T) {
			onBothStores(t, func(t *testing.T, w *world) {
				users := chain{}
				w.chain = users
				a, dead, fresh := w.start("a"), w.start("dead"), w.start("fresh")
				users.publish(w.alice, a)
				users.publish(w.bob, dead)
				dead.down = true
				parked := a.send("parked")
				a.workUntil(dead.lane(), w.now())
				w.pass(15 * day)
				waiting := a.send("waiting")
				a.work()
				alice := a.newDevice(w.alice)
				alice.wantUndelivered(parked.Key(envelope.MessageIncoming) + " UNREACHABLE")

				users.publish(w.bob, fresh)
				if w.pass(time.Second); told {
					a.do(probe.Request{Op: wire.OpRefreshUser, Payload: probe.Object{"login": "bob"}})
				} else {
					w.pass(5 * time.Minute)
					check(t, a.planner.ReplanDropped(t.Context()))
				}
				a.work()
				a.work()
				fresh.wantStored(parked.Incoming(), waiting.Incoming())
				equal(t, "forwards to the dead server", len(a.jobs(dead.lane())), 0)
				alice.wantUndelivered()
			})
		})
	}
}

func TestRestore(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		carol := probe.NewUser("carol")
		b.do(carol.Add())
		old, deleted, withFile, others := w.message("under the old key"), w.message("deleted"), w.withFile(10), w.message("not bob's")
		others.To = carol
		thief := w.alice
		w.alice = b.update(w.alice, nil, true)
		w.pass(6 * time.Minute)
		forged := w.message("after the key was replaced")
		forged.From = thief
		bob, second := b.newDevice(w.bob), b.newDevice(w.bob)
		bob.block("alice", true)

		tombstone := deleted.Block(envelope.MessageDeletedByRecipient)
		reply := bob.restore(tombstone, deleted.Incoming(), old.Incoming(), old.Incoming(), old.Outgoing(), others.Incoming(), forged.Incoming(), withFile.Incoming(), []byte("?"))
		equal(t, "outcomes", fmt.Sprint(reply.Outcomes), "[applied deleted applied duplicate NOT_YOURS NOT_YOURS BAD_SIGNATURE FILE_NOT_FOUND BAD_BLOCK]")
		file := withFile.Files[0]
		equal(t, "the file that is asked for", len(reply.Uploads) == 1 && reply.Uploads[0].Hash == file.Hash.String() && reply.Uploads[0].URL != "", true)
		check(t, b.blobs.Put(t.Context(), file.Hash, int64(file.Size), bytes.NewReader(file.Bytes)))
		equal(t, "its message", fmt.Sprint(bob.restore(withFile.Incoming()).Outcomes), "[applied]")

		second.want(tombstone, old.Incoming(), withFile.Incoming())
		bob.again().want()
		b.work()
		a.wantStored(tombstone)
	})
}

func TestADeletedAccountIsErasedAfterAWeek(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		m, bob := s.send("hello"), s.newDevice(w.bob)
		bob.block("carol", true)
		var export bytes.Buffer
		_, err := backup.Export(t.Context(), s.operator(), &export, w.now())
		check(t, err)

		leave := func() { s.update(w.bob, func(p *wire.UpdateUser) { p.Deleted = true }, false) }
		leave()
		equal(t, "his events", fmt.Sprint(bob.others), "[SessionRevoked]")
		s.refuses(w.message("too late").Pair(), wire.CodeUserDeleted)
		w.pass(6 * day)
		w.bob.Key = probe.NewKey()
		check(t, s.operator().SetKey(t.Context(), "bob", admin.NewKey{Key: w.bob.Key.Public()}, w.now()))
		w.pass(2 * day)
		s.work()
		s.newDevice(w.bob).want(m.Incoming())

		leave()
		w.pass(store.DeletionGrace)
		s.work()
		s.wantStored(m.Outgoing())

		// An older export brings back neither the account nor its copies.
		_, err = backup.Import(t.Context(), s.operator(), bytes.NewReader(export.Bytes()), w.now)
		check(t, err)
		s.work()
		s.wantStored(m.Outgoing())
		s.refuses(w.bob.Add(), wire.CodeUserAlreadyExists)
		s.refuses(w.message("still gone").Pair(), wire.CodeUserDeleted)
		s.submit(m.Delete(envelope.MessageDeletedBySender), rules.Applied)
	})
}

func TestTheOperatorOverrulesAThief(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		original, before := w.alice, s.send("before")
		thief := s.update(w.alice, func(p *wire.UpdateUser) { p.AccessServers = []string{"wss://thief.example/ws"} }, true)
		device := s.newDevice(thief)
		w.servers["wss://thief.example/ws"] = w.start("thief")

		w.alice.Key = probe.NewKey()
		check(t, s.operator().SetKey(t.Context(), "alice", admin.NewKey{Key: w.alice.Key.Public(), Drop: 1, AccessServers: []string{s.url}}, w.now()))
		s.work()
		equal(t, "the thief's events", fmt.Sprint(device.others), "[SessionRevoked]")
		stored, err := s.store.User(t.Context(), "alice")
		check(t, err)
		equal(t, "the previous keys are hers alone", len(stored.PreviousKeys) == 1 && stored.PreviousKeys[0].Key.Equal(original.Key.Public()), true)
		after := s.send("after")
		forged := w.message("forged")
		forged.From = thief
		s.refuses(forged.Pair(), wire.CodeBadSignature)

		check(t, s.operator().Remove(t.Context(), "alice", w.now()))
		s.wantStored(before.Incoming(), after.Incoming())
	})
}
