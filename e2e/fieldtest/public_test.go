package fieldtest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func (c *conn) block(login string, blocked bool) {
	c.server.t.Helper()
	ask[wire.Empty](c, wire.OpSetBlocked, wire.SetBlocked{Login: login, Blocked: blocked})
}

func (c *conn) usage() int64 {
	c.server.t.Helper()
	return ask[wire.Usage](c, wire.OpGetUsage, wire.Empty{}).Bytes
}

func sizeOf(m probe.Message) int64 { return int64(len(m.Incoming()) + len(m.Outgoing())) }

func TestInvitations(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		w.config.RegistrationOpen = false
		s := w.start("home")
		invite := func(uses int64) string {
			made, err := s.operator().Invite(t.Context(), uses, w.now().Add(day), "", store.InviteNote{})
			check(t, err)
			return made.Code
		}
		register := func(u probe.User, code string) probe.Request { return u.Add().With(probe.Object{"invite": code}) }
		once, expiring, cancelled := invite(1), invite(5), invite(5)
		s.refuses(w.alice.Add(), wire.CodeRegistrationClosed)
		s.refuses(register(w.alice, "guess"), wire.CodeBadInvite)
		s.refuses(register(probe.User{Login: "no spaces", Key: w.alice.Key}, once), "BAD_LOGIN")
		s.do(register(w.alice, " "+strings.ToLower(once)+"\r\n"))
		s.refuses(register(w.alice, once), wire.CodeUserAlreadyExists)
		s.refuses(register(w.bob, once), wire.CodeBadInvite)

		check(t, s.operator().CancelInvite(t.Context(), wire.InviteLink("https://home.example", cancelled, "alice")))
		s.refuses(register(w.bob, cancelled), wire.CodeBadInvite)
		open, err := s.operator().Invites(t.Context(), w.now())
		check(t, err)
		equal(t, "open invitations", len(open), 1)
		w.pass(day)
		s.refuses(register(w.bob, expiring), wire.CodeBadInvite)
		equal(t, "a code is stored", strings.Contains(string(s.dump()), expiring), false)
	})
}

func TestABlockRacesASend(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		bob := s.newDevice(w.bob)
		for range 5 {
			// A send that is under way may pass, and is then stored whole. One that begins after the reply may not.
			racers, replies := make([]probe.Message, 4), make([]wire.Frame, 4)
			var sends sync.WaitGroup
			for i := range racers {
				racers[i] = w.message("racing")
				sends.Go(func() { replies[i] = s.call(racers[i].Pair()) })
			}
			bob.block("ALICE", true)
			s.refuses(w.message("too late").Pair(), wire.CodeNotAccepted)
			sends.Wait()
			var passed [][]byte
			for i, m := range racers {
				if replies[i].OK {
					passed = append(passed, m.Incoming())
					s.submit(m.Pair(), rules.Duplicate)
					s.refuses(m.Edit("an edit").Pair(), wire.CodeNotAccepted)
				} else {
					equal(t, "refusal", replies[i].Error, wire.CodeNotAccepted)
				}
			}
			bob.want(passed...)
			bob.block("alice", false)
			bob.want(s.send("again").Incoming())
		}
	})
}

func TestABlockedSignerCanDeleteButNotFillTheStore(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		m := s.send("before")
		s.newDevice(w.bob).block("alice", true)
		_, err := s.store.Add(t.Context(), store.DailyCounter("tombstones alice", w.now().Add(time.Second), 98))
		check(t, err)
		stray := func() probe.Request { return w.message("").Delete(envelope.MessageDeletedBySender) }
		s.submit(stray(), rules.Applied)
		s.submit(stray(), rules.Applied)
		s.refuses(stray(), wire.CodeRateLimited)
		s.submit(m.Delete(envelope.MessageDeletedBySender), rules.Applied)
		s.submit(w.message("").Delete(envelope.ConversationDeletedByFrom), rules.Applied)
		w.pass(day)
		s.submit(stray(), rules.Applied)
	})
}

func TestSuspension(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		alice, earlier := s.newDevice(w.alice), s.send("earlier")
		_, err := s.operator().Suspend(t.Context(), " Alice ", w.now())
		check(t, err)
		s.work()
		equal(t, "her connection is open", s.sockets.find(alice.id) != nil, false)
		equal(t, "her events other than blocks", len(alice.others), 0)
		next, login := alice.redial()
		equal(t, "her login", next.call(login.Op, login.Payload).Error, wire.CodeUserSuspended)
		s.refuses(w.message("refused").Pair(), wire.CodeUserSuspended)
		s.submit(earlier.Delete(envelope.MessageDeletedBySender), rules.Applied)
		toHer := w.message("kept for her")
		toHer.From, toHer.To = w.bob, w.alice
		s.submit(toHer.Pair(), rules.Applied)

		users, err := s.operator().Users(t.Context())
		check(t, err)
		equal(t, "the operator's list", fmt.Sprint(users[0].Suspended, users[0].Devices, users[1].Suspended, users[1].Bytes), fmt.Sprint(true, 1, false, sizeOf(toHer)))
		_, err = s.operator().Resume(t.Context(), "alice")
		check(t, err)
		alice.again().want(toHer.Incoming(), earlier.Block(envelope.MessageDeletedBySender))
	})
}

func TestQuota(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		w.config.Limits = upkeep.Limits{Quota: 10_000, CollectAfter: day}
		s := w.oneServer()
		alice, bob := s.newDevice(w.alice), s.newDevice(w.bob)
		m := w.withFile(6000)
		for range 2 {
			equal(t, "the upload", s.upload(m), "")
			equal(t, "usage while the file waits", alice.usage(), 6000)
		}
		equal(t, "a second file", s.upload(w.withFile(6000)), wire.CodeQuotaExceeded)
		s.submit(m.Pair(), rules.Applied)
		equal(t, "usage once it is listed", alice.usage(), 6000+sizeOf(m))

		long := s.send(strings.Repeat("x", 2000))
		s.refuses(w.message("past the quota").Pair(), wire.CodeQuotaExceeded)
		equal(t, "the recipient's usage", bob.usage(), 0)
		s.submit(m.Delete(envelope.MessageDeletedByRecipient), rules.Applied)
		equal(t, "usage after a deletion", alice.usage(), sizeOf(long))
		equal(t, "a deleted message as a warrant", s.upload(m), wire.CodeBadWarrant)

		equal(t, "a file that is never sent", s.upload(w.withFile(3000)), "")
		s.submit(w.message("").Delete(envelope.ConversationDeletedByTo), rules.Applied)
		s.work()
		equal(t, "usage after a clear", alice.usage(), 3000)

		kept := s.send("kept")
		_, err := s.store.Add(t.Context(), store.Row{RowKey: store.UsageRow("alice"), Count: 777})
		check(t, err)
		w.pass(2 * day)
		check(t, s.sweeper.Sweep(t.Context()))
		equal(t, "usage after a recount and a clean-up", alice.again().usage(), sizeOf(kept))
	})
}

func TestUsageWithNoQuota(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		m, note := w.withFile(500), w.message("to herself")
		note.To = w.alice
		s.upload(m)
		s.submit(m.Pair(), rules.Applied)
		s.submit(note.Pair(), rules.Applied)
		equal(t, "the signer's usage", s.newDevice(w.alice).usage(), 500+sizeOf(m)+sizeOf(note))
		equal(t, "the recipient's usage", s.newDevice(w.bob).usage(), 0)

		alice := s.newDevice(w.alice)
		equal(t, "a short history is counted in part", ask[wire.Usage](alice, wire.OpGetUsage, wire.Empty{}).AtLeast, false)
		s.crowd(500)
		equal(t, "a long history is counted in part", ask[wire.Usage](alice, wire.OpGetUsage, wire.Empty{}).AtLeast, true)
	})
}

func TestRetention(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		w.config.Limits = upkeep.Limits{Retention: 2 * day, Quota: 1 << 20}
		a, b := w.twoServers()
		b.down = true
		old, deleted := a.send("old"), a.send("deleted")
		a.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		tombstone := deleted.Block(envelope.MessageDeletedBySender)
		w.pass(day)
		young := a.send("young")
		w.pass(day + time.Minute)
		check(t, a.sweeper.SweepIfDue(t.Context()))
		a.wantStored(tombstone, young.Incoming(), young.Outgoing())
		a.refuses(old.Pair(), wire.CodeExpired)

		b.down = false
		a.work()
		b.wantStored(tombstone, young.Incoming())
		alice := a.newDevice(w.alice)
		alice.wantUndelivered(old.Key(envelope.MessageIncoming) + " " + wire.CodeExpired)
		equal(t, "forwards left", len(a.jobs(b.lane())), 0)
		equal(t, "usage", alice.usage(), sizeOf(young)+int64(len(tombstone)))
	})
}

func TestAPeerCatchesUpButAFloodIsStopped(t *testing.T) {
	w := newWorld(t, openSQLite)
	w.config.RateLimit = 1
	s := w.oneServer()
	flood := func(fields probe.Object) (taken int, refusal *wire.Error) {
		for ; refusal == nil; taken++ {
			m := w.message("flood")
			w.pass(-time.Millisecond) // The clock stands still, so that no allowance refills.
			reply := s.call(m.Pair().With(fields))
			refusal, _ = errors.AsType[*wire.Error](reply.Err())
		}
		return taken - 1, refusal
	}
	taken, refusal := flood(nil)
	equal(t, "taken from a client", fmt.Sprint(taken, " ", refusal.Code, " ", refusal.RetryAfterMs > 0), "50 RATE_LIMITED true")
	taken, _ = flood(probe.Object{"sourceServer": "wss://peer.example/ws"})
	equal(t, "taken from a peer on top of that", taken, 500)
}
