package cli

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
)

// federation is a server that keeps the records, and the flags of the others that share them.
func federation(t *testing.T, flags ...string) (records *rig.Server, member []string) {
	records = rig.StartServer(t, append(flags, rig.PrivatePeers)...)
	return records, []string{rig.PrivatePeers, "--directory=" + records.URL()}
}

// writeTo has a new user send count messages, through the SDK since that is quicker.
func writeTo(t *testing.T, server, from, to string, count int) {
	t.Helper()
	account, err := client.NewAccount(from, server)
	rig.Must(t, err)
	c, err := client.New(t.Context(), account, client.Options{})
	rig.Must(t, err)
	defer c.Close()
	rig.Must(t, c.Register(t.Context()))
	for i := range count {
		_, err := c.Send(t.Context(), to, fmt.Sprint("number ", i))
		rig.Must(t, err)
	}
}

func TestAUserWith200ContactsMovesUnderTheDefaultLimits(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		old, member := federation(t, rig.NoLimits)
		next := start(t, member...)
		alice := signUp(t, "alice", old.URL())
		for i := range 200 {
			writeTo(t, old.URL(), fmt.Sprint("contact", i), "alice", 1)
		}
		alice.Says("has 200 messages", "account", "servers", next.URL())
		if chats := alice.anotherDevice().Says("", "chats"); strings.Count(chats, "number 0") != 200 {
			t.Errorf("a new device has %d of the 200 messages", strings.Count(chats, "number 0"))
		}
	})
}

func TestACutMoveSaysSoAndGoesOnWhereItStopped(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	old, member := federation(t, rig.NoLimits)
	next := rig.StartServer(t, member...)
	alice := signUp(t, "alice", old.URL())
	writeTo(t, old.URL(), "bob", "alice", 600)
	alice.Says("600 unread", "chats")

	// The new server goes away for good in the middle of a slow upload.
	front := next.Front()
	front.SetLink(rig.Link{BytesPerSecond: 100_000})
	var moving sync.WaitGroup
	moving.Go(func() {
		stdout, stderr, code := alice.hasty().Try("account", "servers", next.URL())
		if code != 4 || !strings.Contains(stdout, "still to be carried") || !strings.Contains(stderr, "not complete") {
			t.Errorf("the move ended with code %d:\n%s%s", code, stdout, stderr)
		}
	})
	rig.Eventually(t, "a part has been carried", func() bool { return front.Sent.Load() > 100_000 })
	front.PointAt("")
	front.Cut()
	moving.Wait()
	alice.hasty().Exits(4, `still to be carried: [1-5]?\d?\d\.`, "account", "servers")

	// Any command goes on with it, and outlasts another cut.
	front.SetLink(rig.Link{})
	front.PointAt(next.Address)
	front.CutAfter(100_000)
	alice.Says("", "chats")
	alice.anotherDevice().Says("600 unread", "chats")
	alice.Exits(0, `^\S+\n$`, "account", "servers")
}

func TestWhatWaitedForAKeyDuringAMoveIsCarriedAfterTrust(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		old, member := federation(t)
		next := start(t, member...)
		alice, bob := signUp(t, "alice", old.URL(), "--strict-keys"), signUp(t, "bob", old.URL())
		regretted := bob.send("alice", "regretted")
		alice.comesToHave("bob", "regretted")
		bob.replaceKey()
		bob.Says("Deleted", "delete", regretted)
		bob.send("alice", "accepted")

		alice.Exits(4, "until you trust a key", "account", "servers", next.URL())
		alice.Says("trusted from now on", "contact", "bob", "--trust", bob.whoami().Fingerprint)
		alice.Exits(0, `^\S+\n$`, "account", "servers")
		alice.anotherDevice().comesToHave("bob", "accepted")
	})
}

func TestAServerThatWasLeftShowsNothing(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		old, member := federation(t)
		next := start(t, member...)
		alice := signUp(t, "alice", old.URL())
		deleted, firstText := alice.send("alice", "deleted"), alice.recovery()
		alice.Says("Your messages now go to", "account", "servers", next.URL())
		alice.Says("Deleted", "delete", deleted)

		next.Front().PointAt("")
		next.Front().Cut()
		fresh := newPerson(t).hasty()
		fresh.given(firstText).Exits(4, "cannot reach the server "+next.URL(), "login")
		fresh.Exits(4, `^shinedm: newer messages may be missing`, "history", "alice")
	})
}

func TestAWaitingMessageArrivesAfterANewKeyAndAMove(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		records, member := federation(t)
		away, next := rig.StartServer(t, member...), start(t, member...)
		alice, bob := signUp(t, "alice", records.URL()), signUp(t, "bob", records.URL(), "--access-server", away.URL())
		away.Stop()
		alice.send("bob", "waiting")
		alice.replaceKey()
		alice.Says("Your messages now go to", "account", "servers", next.URL())
		away.Start()
		records.Admin().Says("", "retry")
		bob.comesToHave("alice", "waiting")
	})
}

func TestLoginFollowsAServerToItsNewAddress(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	old := rig.StartServer(t)
	alice := signUp(t, "alice", old.URL())
	alice.send("alice", "before")
	backup := rig.BackUp(t, old)
	moved, other := rig.StartServer(t), rig.StartServer(t)
	moved.PutBack(backup)
	old.Stop()
	old.Front().PointAt(other.Address)

	alice.Says("Signed in as alice on "+moved.URL(), "login", "--server", moved.URL())
	alice.send("alice", "after")
	alice.anotherDevice().comesToHave("alice", "before", "after")
}
