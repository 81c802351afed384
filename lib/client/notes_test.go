package client_test

import (
	"slices"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
)

func TestEveryDeviceAgreesOnWhatIsRead(t *testing.T) {
	rig.Slow(t)
	r, alice, bob := twoUsers(t)
	ctx := t.Context()
	readAll := func(count, wantPairs int) {
		t.Helper()
		var last client.Message
		for range count {
			last = alice.send("bob", "text")
		}
		check(t, bob.Sync(ctx))
		before := r.pairs()
		check(t, bob.MarkRead(ctx, last.ID))
		check(t, bob.MarkRead(ctx, last.ID))
		if pairs := r.pairs() - before; pairs != wantPairs {
			t.Errorf("reading %d sent %d pairs, want %d", count, pairs, wantPairs)
		}
		for peer, d := range map[string]*device{"alice": newDevice(t, bob.account), "bob": newDevice(t, alice.account)} {
			if slices.ContainsFunc(d.history(peer), func(m client.Message) bool { return !m.Read }) || must(d.Chat(ctx, peer)).Unread != 0 {
				t.Errorf("a device of %s has unread messages", d.account.Login)
			}
		}
	}
	readAll(3, 1)
	readAll(501, 2)
}

func TestOfTwoReactionsTheLaterWinsInAnyOrder(t *testing.T) {
	_, alice, bob := twoUsers(t)
	ctx := t.Context()
	m := alice.send("bob", "hello")
	check(t, bob.Sync(ctx))
	for _, emoji := range []string{"👎", "", "👍"} {
		check(t, bob.React(ctx, m.ID, emoji))
	}
	check(t, alice.React(ctx, m.ID, "🙂"))
	want := []client.Reaction{{From: "Alice", Emoji: "🙂"}, {From: "bob", Emoji: "👍"}}
	for _, got := range []client.Message{bob.history("alice")[0], newDevice(t, alice.account).history("bob")[0]} {
		if !slices.Equal(got.Reactions, want) {
			t.Errorf("got %v", got.Reactions)
		}
	}
}
