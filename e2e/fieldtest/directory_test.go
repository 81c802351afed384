package fieldtest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// chain is a directory.Source.
type chain map[string]store.User

func (chain) Name() string { return wire.DirectorySolana }

// outage is the login whose presence in a chain makes it fail.
const outage = "(down)"

func (c chain) Fetch(_ context.Context, login string) (store.User, error) {
	if _, down := c[outage]; down {
		return store.User{}, errors.New("connection refused")
	}
	return c[login], nil
}

func (c chain) publish(u probe.User, home *server) {
	c[u.Login] = store.User{Login: u.Login, ClientKey: u.Key.Public(), AccessServers: []string{home.url}}
}

// A peer's refusal is not final while it rests on a record that the peer has yet to refresh.
func TestAPeerHasAnOlderRecordOfAUser(t *testing.T) {
	for name, change := range map[string]func(w *world, users chain, a, b *server){
		"a new key": func(w *world, users chain, a, b *server) {
			users.publish(w.bob, b)
			b.do(probe.Request{Op: wire.OpGetUser, Payload: probe.Object{"login": "alice"}})
			w.alice.Key = probe.NewKey()
			users.publish(w.alice, a)
		},
		"a new access server": func(w *world, users chain, a, b *server) {
			users.publish(w.bob, a)
			b.do(probe.Request{Op: wire.OpGetUser, Payload: probe.Object{"login": "bob"}})
			users.publish(w.bob, b)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, func(t *testing.T, w *world) {
				users := chain{}
				w.chain = users
				a, b := w.start("a"), w.start("b")
				users.publish(w.alice, a)
				change(w, users, a, b)

				m := a.send("accepted")
				a.workUntil(b.lane(), w.now().Add(time.Hour))
				if jobs := a.jobs(b.lane()); len(jobs) > 0 {
					t.Fatalf("the forward is stuck: %s", jobs[0].LastError)
				}
				b.wantStored(m.Incoming())
			})
		})
	}
}

func TestADeviceOfAReplacedKeyHearsNoMore(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		users := chain{}
		w.chain = users
		s := w.start("home")
		users.publish(w.alice, s)
		users.publish(w.bob, s)
		old := s.newDevice(w.bob)

		w.bob.Key = probe.NewKey()
		users.publish(w.bob, s)
		w.nowMs.Add((6 * time.Minute).Milliseconds())
		m := s.send("for the new key")

		old.want()
		equal(t, "the old device is connected", s.sockets.find(old.id) != nil, false)
		s.newDevice(w.bob).want(m.Incoming())
	})
}
