package fieldtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

var noConnection core.Caller

// host is a directory.Source that asks one of the world's servers.
type host struct {
	*world
	name string
}

func (w *world) host(name string) directory.Source { return host{w, name} }

func (h host) Name() string { return "wss://" + h.name + "/ws" }

func (h host) Fetch(_ context.Context, name string) (store.User, error) {
	s := h.servers[h.Name()]
	if s.dialled++; s.down {
		return store.User{}, errors.New("connection refused")
	}
	login, _ := envelope.SplitUser(name)
	var found wire.User
	check(h.t, json.Unmarshal(s.handle(noConnection, wire.OpGetUser, wire.Login{Login: login}).Payload, &found))
	user, err := directory.Check(login, found)
	user.Login += "@" + h.name
	return user, err
}

// twoHosts returns two independent servers that each have a user bob. The world's alice and bob become those two, by address.
func (w *world) twoHosts() (a, b *server) {
	if w.federateWith == nil {
		w.federateWith = []string{"*"}
	}
	a, b = w.start("a"), w.start("b")
	a.do(probe.User{Login: "bob", Key: w.alice.Key}.Add(a.url))
	b.do(w.bob.Add(b.url))
	w.alice.Login, w.bob.Login = "bob@a.example", "Bob@B.example"
	return a, b
}

func plain(u probe.User) probe.User { return probe.User{Login: "bob", Key: u.Key} }

func TestTwoUsersOfOneLogin(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoHosts()
		atA, atB := a.newDevice(plain(w.alice)), b.newDevice(plain(w.bob))
		m := w.withFile(100)
		a.upload(m)
		a.submit(m.Pair(), rules.Applied)
		a.work()
		atA.ack(atA.want(m.Outgoing()))
		atB.ack(atB.want(m.Incoming()))
		atA, atB = atA.again(), atB.again()
		atA.want()
		atB.want()

		b.submit(m.Delete(envelope.MessageDeletedByRecipient), rules.Applied)
		b.work()
		tombstone := m.Block(envelope.MessageDeletedByRecipient)
		equal(t, "targets", atA.want(tombstone)[0].TargetLogin+" "+atB.want(tombstone)[0].TargetLogin, "bob@a.example Bob@B.example")
		b.submit(m.Alone(), rules.Deleted)

		atB.block("BOB@a.example", true)
		refused := a.send("blocked")
		a.work()
		atA.wantUndelivered(refused.Key(envelope.MessageIncoming) + " NOT_ACCEPTED")

		// Neither can sign for the other, log in at the other's server, or change the other's record.
		forged := w.message("forged")
		forged.From.Key = w.bob.Key
		b.refuses(forged.Pair(), wire.CodeBadSignature)
		equal(t, "a foreign login", b.connect(probe.Session{}).call(wire.OpAuthChallenge, wire.Login{Login: w.alice.Login}).Error, "UNKNOWN_USER")
		update := wire.UpdateUser{Login: w.alice.Login, Version: 1, ClientKey: w.bob.Key.Text()}
		update.SignatureB64 = probe.Base64(w.alice.Key.Sign(update.SignedText()))
		equal(t, "a foreign update", b.handle(noConnection, wire.OpUpdateUser, update).Error, wire.CodeRecordElsewhere)
	})
}

func TestOtherHostsAreRefusedWithNothingDialled(t *testing.T) {
	w := newWorld(t, openSQLite)
	w.federateWith = []string{"*", "!B.example"}
	a, b := w.twoHosts()
	a.refuses(w.message("excluded").Pair(), wire.CodeHostNotAllowed)
	a.refuses(probe.Request{Op: wire.OpGetUser, Payload: probe.Object{"login": "bob@b.example:8443"}}, wire.CodeHostNotAllowed)
	w.start("c").refuses(w.message("passing through").Pair(), wire.CodeNotOurUser)
	w.federateWith = nil
	w.alice.Login, w.bob.Login = "bob@a.example", "bob@closed.example"
	w.start("closed").refuses(w.message("by default").Alone(), wire.CodeHostNotAllowed)
	equal(t, "dials", a.dialled+b.dialled, 0)
}

func TestAHostIsLimitedAsAWhole(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		w.config.Limits.HostQuota = 1000
		a, b := w.twoHosts()
		minted := func() probe.Message {
			u, m := probe.NewUser("sock"), w.message(string(bytes.Repeat([]byte("x"), 400)))
			a.do(u.Add(a.url))
			m.From = probe.User{Login: u.Login + "@a.example", Key: u.Key}
			return m
		}
		b.submit(minted().Alone(), rules.Applied)
		b.submit(minted().Alone(), rules.Applied)
		b.refuses(minted().Alone(), wire.CodeQuotaExceeded)
		peers, err := b.operator().Peers(t.Context())
		check(t, err)
		equal(t, "the operator's view", fmt.Sprint(len(peers), peers[0].Host, peers[0].Users, peers[0].Bytes > 1000), "1a.example3 true")

		_, err = b.store.Add(t.Context(), store.Row{RowKey: store.RowKey{List: store.HostList, Name: "a.example"}, Count: directory.MaxRecordsOfAHost - 3})
		check(t, err)
		b.refuses(minted().Alone(), wire.CodeRateLimited)
	})
}

func TestAnExportCarriesAddressesAndModeration(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoHosts()
		atA := a.newDevice(plain(w.alice))
		b.newDevice(plain(w.bob)).block(w.alice.Login, true)
		m := a.send("undelivered")
		a.work()
		atA.ack(atA.take())
		atA.block("carol", true)
		invite, err := a.operator().Invite(t.Context(), 2, w.now().Add(day), "", store.InviteNote{})
		check(t, err)
		_, err = a.operator().Suspend(t.Context(), w.bob.Login, w.now())
		check(t, err)
		var export bytes.Buffer
		_, err = backup.Export(t.Context(), a.operator(), &export, w.now())
		check(t, err)

		w.config.RegistrationOpen = false
		moved := w.start("a")
		for range 2 {
			_, err = backup.Import(t.Context(), moved.operator(), bytes.NewReader(export.Bytes()), w.now)
			check(t, err)
		}
		faults, err := moved.operator().Verify(t.Context(), true)
		check(t, err)
		equal(t, "faults", fmt.Sprint(faults), "[]")
		atA = moved.connect(atA.session).again()
		atA.want()
		atA.wantUndelivered(m.Key(envelope.MessageIncoming) + " NOT_ACCEPTED")
		equal(t, "the block list", fmt.Sprint(ask[wire.Logins](atA, wire.OpListBlocked, wire.Empty{}).Logins), "[carol]")
		moved.do(probe.NewUser("dave").Add().With(probe.Object{"invite": invite.Code}))
		reply := w.message("from a suspended user")
		reply.From, reply.To = w.bob, w.alice
		moved.refuses(reply.Alone(), wire.CodeUserSuspended)

		_, err = store.CheckHost(t.Context(), moved.store, "renamed.example")
		equal(t, "a start under another host fails", err != nil, true)
	})
}

func TestDeletingWhatCameFromAHostThatIsExcluded(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoHosts()
		m := a.send("regretted")
		a.work()
		restart := func(hosts ...string) {
			w.federateWith, w.open = hosts, func(testing.TB, func() time.Time) backend { return b.backend }
			b = w.start("b")
		}
		restart("*", "!a.example")
		a.dialled = 0
		b.refuses(m.Delete(envelope.MessageDeletedBySender), wire.CodeHostNotAllowed)
		b.submit(m.Delete(envelope.MessageDeletedByRecipient), rules.Applied)
		tombstone := m.Block(envelope.MessageDeletedByRecipient)
		b.wantStored(tombstone)
		w.pass(2 * day)
		check(t, b.planner.ReplanDropped(t.Context()))
		b.work()
		equal(t, "dials of the excluded host", a.dialled, 0)

		restart("*")
		check(t, b.planner.ReplanDropped(t.Context()))
		b.work()
		a.wantStored(tombstone)
	})
}

func TestDeletingWhileTheOtherHostHasNeverAnswered(t *testing.T) {
	w := newWorld(t, openSQLite)
	a, b := w.twoHosts()
	m := w.message("from before a move")
	a.down = true
	b.refuses(m.Delete(envelope.MessageDeletedBySender), wire.CodeDirectoryUnavailable)
	b.submit(m.Delete(envelope.MessageDeletedByRecipient), rules.Applied)
	a.down = false
	b.work()
	a.wantStored(m.Block(envelope.MessageDeletedByRecipient))
}
