package fieldtest

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// completeMove returns the code of the refusal, or "".
func (c *conn) completeMove(to ...*server) string {
	request := wire.CompleteMove{Identities: []string{}}
	for _, s := range to {
		request.Identities = append(request.Identities, link{to: s}.Info().Identity)
	}
	return c.call(wire.OpCompleteMove, request).Error
}

// loginRefusal returns the code that a new device of u gets, or "".
func (s *server) loginRefusal(u probe.User) string {
	c := s.connect(probe.NewSession(u))
	nonce := c.do(probe.Request{Op: wire.OpAuthChallenge, Payload: probe.Object{"login": u.Login}}).Text("authNonce")
	create := c.session.Create(nonce, probe.Object{"timeMs": s.nowMs.Load()})
	return c.call(create.Op, create.Payload).Error
}

// bobMoves has bob fetch all that b holds, move to c, and say that the move is complete.
func (g group) bobMoves() {
	g.settle()
	bob := g.b.newDevice(g.bob)
	bob.ack(bob.take())
	g.users.publish(g.bob, g.c)
	equal(g.t, "the refusal of CompleteMove", bob.completeMove(g.c), "")
	g.settle()
}

func TestAServerThatWasDownDuringAMovePassesOnWhatWasNeverFetched(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		g := newGroup(w)
		g.a.send("fetched")
		g.settle()
		bob := g.b.newDevice(w.bob)
		bob.ack(bob.take())
		bob.hangUp()
		unfetched, deleted, sent := w.withFile(10), g.a.send("deleted"), w.message("from a script of his")
		g.a.upload(unfetched)
		g.a.submit(unfetched.Pair(), rules.Applied)
		g.a.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		sent.From, sent.To = w.bob, w.alice
		g.b.submit(sent.Pair(), rules.Applied)
		g.settle()

		g.b.down = true
		g.users.publish(w.bob, g.c)
		g.after(20 * day)
		g.c.wantStored()
		g.b.down = false
		g.settle()
		tombstone := deleted.Block(envelope.MessageDeletedBySender)
		g.c.wantStored(unfetched.Incoming(), tombstone, sent.Incoming(), sent.Outgoing())

		// Nothing is erased until a device says that it has carried the rest.
		g.after(30 * day)
		equal(t, "blocks that the former server still serves", len(g.b.newDevice(w.bob).take()), 4)
	})
}

func TestALongMailboxIsPassedOnAndErasedInPages(t *testing.T) {
	rig.Slow(t)
	g := newGroup(newWorld(t, openSQLite))
	var sent [][]byte
	for range 520 {
		m := g.message("one of many")
		g.b.submit(m.Alone(), rules.Applied)
		sent = append(sent, m.Incoming())
	}
	bob := g.b.newDevice(g.bob)
	g.users.publish(g.bob, g.c)
	equal(t, "the refusal of CompleteMove", bob.completeMove(g.c), "")
	g.settle()
	g.c.wantStored(sent...)
	g.after(10 * time.Minute)
	g.after(store.MoveGrace)
	g.b.wantStored()
}

func TestASendThatWentByTheOldRecordIsPassedOn(t *testing.T) {
	g := newGroup(newWorld(t, openSQLite))
	late := g.message("late")
	g.b.spy.beforeCommit = func() error {
		g.users.publish(g.bob, g.c)
		g.b.do(probe.Request{Op: wire.OpRefreshUser, Payload: probe.Object{"login": "bob"}})
		g.settle()
		return nil
	}
	g.b.submit(late.Alone(), rules.Applied)
	g.after(store.LateSendsEnd)
	g.c.wantStored(late.Incoming())
}

func TestAServerForItsOwnUsersPassesOnForAWeek(t *testing.T) {
	w := newWorld(t, openSQLite)
	users := chain{}
	w.chain = users
	a, b, c := w.start("a"), w.start("b"), w.start("c")
	users.publish(w.alice, a)
	users.publish(w.bob, b)
	b.newDevice(w.bob)
	users.publish(w.bob, c)
	b.do(probe.Request{Op: wire.OpRefreshUser, Payload: probe.Object{"login": "bob"}})
	b.work()
	m := w.message("from a peer that has not heard")
	b.submit(m.Alone(), rules.Applied)
	b.work()
	c.wantStored(m.Incoming())
	w.pass(store.MoveGrace)
	b.refuses(w.message("too late").Alone(), wire.CodeNotOurUser)
}

func TestACompleteMoveIsErasedAfterAWeek(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		g := newGroup(w)
		carol := probe.NewUser("carol")
		g.users.publish(carol, g.b)
		toAlice, toCarol := w.message("to another server"), w.message("to a neighbour")
		toAlice.From, toAlice.To, toCarol.From, toCarol.To = w.bob, w.alice, w.bob, carol
		g.b.submit(toAlice.Pair(), rules.Applied)
		g.b.submit(toCarol.Pair(), rules.Applied)
		received, deleted := g.a.send("received"), g.a.send("deleted")
		g.a.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		tombstone := deleted.Block(envelope.MessageDeletedBySender)
		other := g.b.newDevice(w.bob)
		equal(t, "while he lists it", other.completeMove(g.c), wire.CodeStillListed)

		g.bobMoves()
		equal(t, "his other device is connected", g.b.sockets.find(other.id) != nil, false)
		next, login := other.redial()
		equal(t, "its next login", next.call(login.Op, login.Payload).Error, wire.CodeMovedAway)
		equal(t, "a new device", g.b.loginRefusal(w.bob), wire.CodeMovedAway)

		g.after(store.MoveGrace - time.Minute)
		g.b.wantStored(toAlice.Incoming(), toAlice.Outgoing(), toCarol.Incoming(), toCarol.Outgoing(), received.Incoming(), tombstone)
		g.after(time.Minute)
		g.b.wantStored(toCarol.Incoming(), tombstone)
		equal(t, "a new device afterwards", g.b.loginRefusal(w.bob), wire.CodeMovedAway)
		sessions, err := g.b.store.Sessions(t.Context(), "bob")
		check(t, err)
		equal(t, "his sessions", len(sessions), 0)

		g.users.publish(w.bob, g.b)
		g.b.newDevice(w.bob).want(tombstone)
	})
}

func TestAMoveIsUndoneWithinTheWeek(t *testing.T) {
	for name, undo := range map[string]func(g group){
		"by the record alone": func(g group) { g.users.publish(g.bob, g.b) },
		"under another name of the server": func(g group) {
			alias := g.start("alias")
			g.servers[alias.url] = g.b
			g.users.publish(g.bob, alias)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(newWorld(t, openSQLite))
			before := g.a.send("before")
			g.bobMoves()
			meanwhile := g.message("meanwhile")
			g.b.submit(meanwhile.Alone(), rules.Applied)
			g.after(6 * day)
			undo(g)
			for range 3 {
				g.after(2 * day)
			}
			g.b.newDevice(g.bob).want(before.Incoming(), meanwhile.Incoming())
		})
	}
}

func TestAMoveToAnotherNameOfTheSameServerErasesNothing(t *testing.T) {
	g := newGroup(newWorld(t, openSQLite))
	m := g.a.send("hello")
	g.settle()
	bob := g.b.newDevice(g.bob)
	g.servers[g.c.url] = g.b
	g.users.publish(g.bob, g.c)
	equal(t, "a device that names its identity", bob.completeMove(g.b), wire.CodeStillListed)
	equal(t, "a device that names none", bob.completeMove(), "")
	g.settle()
	g.after(30 * day)
	g.b.newDevice(g.bob).want(m.Incoming())
}

func TestAnErasureSparesANeighbourWhoHasJustLeft(t *testing.T) {
	g := newGroup(newWorld(t, openSQLite))
	g.users.publish(g.alice, g.b)
	m := g.b.send("between neighbours")
	g.bobMoves()
	g.after(time.Hour)
	g.users.publish(g.alice, g.a)
	g.pass(store.MoveGrace)
	g.b.work()
	g.b.wantStored(m.Outgoing())
}

func TestAnErasureSparesWhatIsStillToBeForwarded(t *testing.T) {
	g := newGroup(newWorld(t, openSQLite))
	g.a.send("received")
	g.settle()
	g.a.down = true
	waiting := g.message("waiting")
	waiting.From, waiting.To = g.bob, g.alice
	g.b.submit(waiting.Pair(), rules.Applied)
	g.bobMoves()
	g.after(store.MoveGrace)
	g.b.wantStored(waiting.Incoming(), waiting.Outgoing())
	g.a.down = false
	g.after(day)
	g.after(day)
	g.b.wantStored()
	equal(t, "blocks that alice gets", len(g.a.newDevice(g.alice).take()), 2)
}

func TestAnExportCarriesAMoveAndARelaysWork(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		g := newGroup(w)
		history := g.a.send("history")
		g.bobMoves()
		relayed := g.b.send("relayed")
		g.after(5 * day)
		_, err := g.b.store.PutRow(t.Context(), store.Row{RowKey: store.AliasRow("wss://alias.example/ws")})
		check(t, err)
		var export bytes.Buffer
		_, err = backup.Export(t.Context(), g.b.operator(), &export, w.now())
		check(t, err)

		g.b = w.start("b")
		_, err = backup.Import(t.Context(), g.b.operator(), bytes.NewReader(export.Bytes()), w.now)
		check(t, err)
		faults, err := g.b.operator().Verify(t.Context(), true)
		check(t, err)
		equal(t, "faults", fmt.Sprint(faults), "[]")
		served, err := store.Serves(t.Context(), g.b.store, g.b.url, []string{"wss://alias.example/ws"})
		check(t, err)
		equal(t, "the alias is known", served, true)
		equal(t, "his login", g.b.loginRefusal(w.bob), wire.CodeMovedAway)
		g.b.wantStored(history.Incoming(), relayed.Incoming(), relayed.Outgoing())
		g.after(3 * day)
		g.b.wantStored(history.Incoming())
		g.after(4 * day)
		g.b.wantStored()
	})
}

func TestARecheckKeepsItsPlace(t *testing.T) {
	g := newGroup(newWorld(t, openSQLite))
	const users = 100
	for range users {
		u := probe.NewUser("u")
		g.users.publish(u, g.b)
		g.b.do(probe.Request{Op: wire.OpGetUser, Payload: probe.Object{"login": u.Login}})
		g.users.publish(u, g.c)
	}
	g.pass(day)
	noticed := func() int {
		check(t, g.b.rechecker.Recheck(t.Context()))
		lanes, err := g.b.store.Lanes(t.Context())
		check(t, err)
		return len(lanes)
	}
	equal(t, "moves noticed in one slice", noticed(), 80)
	equal(t, "moves noticed in two", noticed(), users)
}
