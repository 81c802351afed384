package fieldtest

import (
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// group is servers that share a directory, and take blocks between any of its users.
type group struct {
	*world
	users chain
	// Alice starts on a, and bob on b. Nobody lists c.
	a, b, c *server
}

func newGroup(w *world) group {
	g := group{world: w, users: chain{}}
	w.chain, w.servesAnyone = g.users, true
	g.a, g.b, g.c = w.start("a"), w.start("b"), w.start("c")
	g.users.publish(w.alice, g.a)
	g.users.publish(w.bob, g.b)
	return g
}

// settle does the work that is due on each server that is up, and the work that this leads to.
func (g group) settle() {
	for range 3 {
		for _, s := range []*server{g.a, g.b, g.c} {
			if !s.down {
				check(g.t, s.rechecker.Recheck(g.t.Context()))
				check(g.t, s.planner.ReplanDropped(g.t.Context()))
				s.work()
			}
		}
	}
}

// after lets time pass, and settles.
func (g group) after(d time.Duration) {
	g.pass(d)
	g.settle()
}

// aDayAndMore is past the hour in which a relay job is due.
const aDayAndMore = store.RelayGrace + time.Hour + time.Minute

func TestARelayErasesItsCopiesAfterADay(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		g := newGroup(w)
		kept, deleted := g.c.send("kept"), g.c.send("deleted")
		g.c.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		tombstone := deleted.Block(envelope.MessageDeletedBySender)
		g.after(store.RelayGrace - time.Minute)
		g.c.wantStored(kept.Incoming(), kept.Outgoing(), tombstone)

		g.after(2 * time.Hour)
		g.c.wantStored(tombstone)
		g.a.wantStored(kept.Incoming(), kept.Outgoing(), tombstone)
		g.b.wantStored(kept.Incoming(), tombstone)
		lanes, err := g.c.store.Lanes(t.Context())
		check(t, err)
		equal(t, "lanes with work left", len(lanes), 0)
	})
}

func TestARelayKeepsItsCopiesWhileInDoubt(t *testing.T) {
	// Each case gives a cause for doubt, and returns what ends it, or nil if nothing does.
	for name, doubt := range map[string]func(g group) (end func()){
		"a forward is waiting": func(g group) func() {
			g.b.down = true
			return func() { g.b.down = false }
		},
		"a forward is parked": func(g group) func() {
			g.b.refuse = func(wire.Submit) error { return wire.Refuse(wire.CodeBadBlock, "not today") }
			return func() {
				g.b.refuse = nil
				_, err := g.c.operator().Retry(g.t.Context(), "", g.now())
				check(g.t, err)
			}
		},
		"the directory is down": func(g group) func() {
			g.settle()
			g.users[outage] = store.User{}
			return func() { delete(g.users, outage) }
		},
		"a user has moved here": func(g group) func() {
			g.settle()
			g.users.publish(g.bob, g.c)
			return nil
		},
		"a user lists no server": func(g group) func() {
			g.users[g.bob.Login] = store.User{Login: g.bob.Login, ClientKey: g.bob.Key.Public()}
			return nil
		},
		"a listed server is this one, and later another": func(g group) func() {
			g.servers[g.b.url] = g.c
			g.settle()
			g.servers[g.b.url] = g.b
			return nil
		},
		"a listed server has this one's former address": func(g group) func() {
			for _, url := range []string{g.b.url, g.c.url} {
				_, err := store.ClaimIdentity(g.t.Context(), g.c.store, url)
				check(g.t, err)
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(newWorld(t, openSQLite))
			m := g.c.send("hello")
			end := doubt(g)
			for range 10 {
				g.after(aDayAndMore)
			}
			g.c.wantStored(m.Incoming(), m.Outgoing())
			if end == nil {
				return
			}
			end()
			g.after(aDayAndMore)
			g.after(aDayAndMore)
			g.c.wantStored()
			g.b.wantStored(m.Incoming())
		})
	}
}

func TestTwoServersEachTakeTheOtherForTheUsers(t *testing.T) {
	g := newGroup(newWorld(t, openSQLite))
	g.users.publish(g.bob, g.c)
	g.b.do(probe.Request{Op: wire.OpGetUser, Payload: probe.Object{"login": "bob"}})
	g.users.publish(g.bob, g.b)
	m := g.message("in the middle of a move")
	g.c.submit(m.Alone(), rules.Applied)
	g.c.work()
	g.b.work()

	// Bob moves on before either has seen its own name on his list.
	g.users.publish(g.bob, g.a)
	g.users.publish(g.alice, g.start("d"))
	g.after(aDayAndMore)
	g.after(aDayAndMore)
	g.a.wantStored(m.Incoming())
	g.b.wantStored()
	g.c.wantStored()
}

func TestAnEditGetsADayOfItsOwnOnARelay(t *testing.T) {
	g := newGroup(newWorld(t, openSQLite))
	m := g.c.send("first")
	g.after(20 * time.Hour)
	edit := m.Edit("second")
	g.c.submit(edit.Pair(), rules.Applied)
	g.after(6 * time.Hour)
	g.c.wantStored(edit.Incoming(), edit.Outgoing())
	g.after(20 * time.Hour)
	g.c.wantStored()
}

func TestAParkedDeletionIsTriedDaily(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		g := newGroup(w)
		deleted, alice := g.a.send("deleted"), g.a.newDevice(w.alice)
		g.settle()
		tries := 0
		g.b.refuse = func(wire.Submit) error {
			tries++
			return wire.Refuse(wire.CodeNotAccepted, "not even a deletion")
		}
		g.a.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		for range 7 {
			g.settle()
			w.pass(day / 2)
		}
		equal(t, "tries in three days and a half", tries, 4)
		equal(t, "events about it", len(alice.others), 1)

		g.b.refuse = nil
		g.after(day)
		g.b.wantStored(deleted.Block(envelope.MessageDeletedBySender))
		alice.again().wantUndelivered() // On DynamoDB its connection has expired by now.
	})
}

func TestOnlyADeletionUnderThePresentKeyIsResumed(t *testing.T) {
	g := newGroup(newWorld(t, openSQLite))
	m := g.a.send("hello")
	g.settle()
	g.b.down = true
	g.a.submit(m.Delete(envelope.MessageDeletedBySender), rules.Applied)
	g.a.send("parked")
	g.after(15 * day)
	g.users.publish(probe.User{Login: "alice", Key: probe.NewKey()}, g.a)
	g.b.down, g.b.dialled = false, 0
	g.after(2 * day)
	equal(t, "dials", g.b.dialled, 0)
	equal(t, "forwards that are kept", len(g.a.jobs(g.b.lane())), 2)
}

func TestASenderHearsOfARefusalBehindAServerThatWasJustLeft(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		g := newGroup(w)
		g.a.send("a keeps bob's record")
		g.bobMoves()
		g.c.refuse = func(wire.Submit) error { return wire.Refuse(wire.CodeNotAccepted, "bob blocks her") }
		refused := g.a.send("by the old record")
		equal(t, "forwards to the server that he left", len(g.a.jobs(g.b.lane())), 1)
		g.a.work()
		g.after(2 * time.Minute)
		g.a.newDevice(w.alice).wantUndelivered(refused.Key(envelope.MessageIncoming) + " NOT_ACCEPTED")
	})
}

func TestARefusalStaysListedWhenTheRecipientsCopyIsErased(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		g := newGroup(w)
		g.bobMoves()
		g.users.publish(w.alice, g.b)
		g.after(10 * time.Minute)
		g.c.refuse = func(wire.Submit) error { return wire.Refuse(wire.CodeNotAccepted, "bob blocks her") }
		refused := g.b.send("refused")
		g.settle()
		g.after(8 * day)
		g.after(day)
		g.b.wantStored(refused.Outgoing())
		g.b.newDevice(w.alice).wantUndelivered(refused.Key(envelope.MessageIncoming) + " NOT_ACCEPTED")
	})
}
