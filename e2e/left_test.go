package e2e

import (
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// commitAt stores blocks behind a server's back, as if they had come at that time and made these jobs.
func commitAt(t *testing.T, data store.Store, at time.Time, jobs []store.Job, blocks ...[]byte) {
	t.Helper()
	sub := store.Submission{Now: at, Jobs: jobs}
	for _, raw := range blocks {
		b, err := envelope.Parse(raw)
		rig.Must(t, err)
		sub.Blocks = append(sub.Blocks, b)
	}
	_, err := data.Commit(rig.Soon(t), sub)
	rig.Must(t, err)
}

// The rules are tested on a fake clock, in package fieldtest. This shows that each deployment runs their jobs.
func TestAServerThatWasLeftPassesOnAndErases(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		node := rig.StartChain(t)
		old, next := start(t, node.Federated()...), rig.StartServer(t, node.Federated()...)
		alice, bob := node.Register(t, "alice", next.URL()), node.Register(t, "bob", old.URL())
		data, longAgo := old.OpenStore(), time.Now().Add(-8*24*time.Hour)
		unfetched, relayed := probe.NewMessage(alice, bob, "never fetched"), probe.NewMessage(alice, alice, "relayed")
		commitAt(t, data, longAgo, nil, unfetched.Incoming())
		record := store.User{AccessServers: []string{next.URL()}}
		key := store.KeyOf(envelope.ID{From: alice.Login, To: alice.Login, TimeMs: relayed.TimeMs, Nonce: relayed.Nonce}, 1)
		commitAt(t, data, longAgo, []store.Job{store.RelayJob(key, record, record, false, longAgo)}, relayed.Incoming())
		rig.Eventually(t, "the relayed copy is erased", func() bool { return len(rig.Records(t, data)) == 1 })

		rig.Dial(t, old.URL()).Do(probe.Request{Op: "GetUser", Payload: probe.Object{"login": alice.Login}})
		device := rig.LogIn(t, old.URL(), bob)
		node.Move(t, bob, next.URL())
		device.Do(probe.Request{Op: "CompleteMove", Payload: probe.Object{"identities": []string{"another"}}})
		rig.LogIn(t, next.URL(), bob).Receives(unfetched.Incoming())
		rig.Eventually(t, "no work is due", func() bool { return len(rig.Jobs(t, data)) == 0 })

		// A week passes.
		ctx := rig.Soon(t)
		_, err := data.PutRow(ctx, store.Row{RowKey: store.MoveCompleteRow(bob.Login), Count: longAgo.UnixMilli()})
		rig.Must(t, err)
		moved, err := data.User(ctx, bob.Login)
		rig.Must(t, err)
		_, err = data.Enqueue(ctx, "", time.Now(), []store.Job{store.EraseMovedJob(moved, longAgo)})
		rig.Must(t, err)
		rig.Eventually(t, "his copies are erased", func() bool { return len(rig.Records(t, data)) == 0 })
	})
}
