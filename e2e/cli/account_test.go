package cli

import (
	"crypto/ed25519"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestALaptopIsStolen(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		url := start(t).URL()
		alice, bob := signUp(t, "alice", url), signUp(t, "bob", url)
		withFile := alice.send("bob", "before", "--file", alice.file("content"))
		bob.send("alice", "from bob")
		bob.comesToHave("alice", "before", "from bob")
		laptop, phone, oldText := alice.anotherDevice(), alice.anotherDevice(), alice.recovery()

		alice.Exits(2, "add --yes", "account", "replace-key")
		alice.Says("is replaced", "account", "replace-key", "--yes")
		laptop.comesToSee("has been replaced", "chats")
		laptop.comesToSee("has been replaced", "edit", withFile, "by the thief")
		rig.Eventually(t, "the old key cannot send", func() bool { _, _, code := laptop.Try("send", "alice", "a test"); return code == 5 })
		for _, args := range [][]string{{"send", "bob", "by the thief"}, {"login"}, {"account", "replace-key", "--yes"}, {"account", "delete", "--yes"}} {
			laptop.Exits(5, "has been replaced", args...)
		}
		newPerson(t).given(oldText).Exits(5, "has been replaced", "login")

		bob.Says("notice: alice has replaced the key", "send", "alice", "followed")
		alice.send("bob", "after")

		all := []string{"before", "from bob", "followed", "after"}
		phone.given(alice.recovery()).Says("Signed in", "login")
		for _, device := range []person{alice, phone, alice.anotherDevice()} {
			device.comesToHave("bob", all...)
			device.downloads(withFile, "content")
		}
		bob.anotherDevice().comesToHave("alice", all...)
	})
}

func TestARefusedReplacementLeavesALockedHomeWorking(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	alice := newPerson(t).with("SHINEDM_PASSPHRASE=secret")
	alice.Says("Registered", "register", "alice", "--server", rig.StartServer(t).URL(), "--lock")
	alice.send("alice", "first")
	for range 3 {
		alice.Says("is replaced", "account", "replace-key", "--yes")
	}
	before := alice.recovery()
	alice.Exits(4, "the key was not replaced", "account", "replace-key", "--yes")
	if alice.recovery() != before || strings.Count(before, "retired:") != 3 {
		t.Errorf("the recovery text has changed, or lacks a retired key")
	}
	alice.comesToHave("alice", "first")
	alice.with("SHINEDM_PASSPHRASE=wrong").Exits(5, "wrong passphrase", "whoami")
}

func TestAnAccessServerClosesDown(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		records := rig.StartServer(t, rig.PrivatePeers)
		member := []string{rig.PrivatePeers, "--directory=" + records.URL()}
		closing, next, last := rig.StartServer(t, member...), start(t, member...), rig.StartServer(t, member...)
		alice, bob := signUp(t, "alice", records.URL(), "--access-server", closing.URL()), signUp(t, "bob", records.URL())
		mallory := signUp(t, "mallory", records.URL())
		alice.Says("Blocked", "block", "mallory")
		deleted, withFile := alice.send("bob", "deleted"), bob.send("alice", "a file", "--file", bob.file("content"))
		alice.comesToHave("bob", "deleted", "a file")
		behind := alice.anotherDevice()
		behind.comesToHave("bob", "deleted", "a file")
		alice.Says("Deleted", "delete", deleted)
		bob.send("alice", "not fetched yet")
		alice.anotherDevice().comesToHave("bob", "a file", "not fetched yet")

		alice.Exits(1, "share a directory", "account", "servers", rig.StartServer(t).URL())
		alice.Says("Your messages go to "+closing.URL(), "login", "--server", next.URL())
		alice.Says("has 2 messages of your history.\nYour messages now go to "+next.URL(), "account", "servers", next.URL())
		alice.Says("Your messages now go to", "account", "servers", next.URL())
		closing.Kill()

		// A device that missed the move finds the new server, and cannot bring back what that knows to be deleted.
		behind.Says("has 2 messages", "account", "restore")
		bob.send("alice", "after the move")
		fresh := alice.anotherDevice()
		fresh.comesToHave("bob", "a file", "not fetched yet", "after the move")
		fresh.downloads(withFile, "content")
		fresh.Says("mallory", "block")
		mallory.send("alice", "let me in")
		mallory.comesToSee("does not accept your messages", "history", "alice")

		// This time the server is gone before the move, and with it the files that it alone had.
		note := alice.send("alice", "a note", "--file", alice.file("lost"))
		alice.comesToHave("bob", "a file", "not fetched yet", "after the move")
		next.Front().PointAt("")
		next.Front().Cut()
		bob.send("alice", "while it was down")
		alice.hasty().Says(note+", at "+last.URL()+": no server has its file any more; its text was brought", "account", "servers", last.URL())
		fresh = alice.anotherDevice()
		fresh.comesToHave("alice", "a note")
		fresh.comesToHave("bob", "a file", "not fetched yet", "after the move", "while it was down")
		fresh.downloads(withFile, "content")
		alice.comesToHave("bob", "a file", "not fetched yet", "after the move", "while it was down")
	})
}

func TestAServerThatLostItsDataIsRestored(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	records := rig.StartServer(t, rig.PrivatePeers)
	access := rig.StartServer(t, rig.PrivatePeers, "--directory="+records.URL())
	alice := signUp(t, "alice", records.URL(), "--access-server", access.URL())
	alice.send("alice", "cleared")
	alice.Says("Cleared", "clear", "alice")
	long := strings.Repeat("long ", 3000) + "end"
	for _, text := range []string{long, long, "short"} {
		alice.send("alice", text)
	}
	alice.comesToHave("alice", long, long, "short")
	access.Stop()
	rig.Must(t, os.RemoveAll(access.Data))
	access.Start()
	alice.Says("has 3 messages", "account", "restore")
	alice.anotherDevice().Exits(0, `^[^\n]*was cleared up to here\)\n(.*long end\n){2}.*short\n$`, "history", "alice")
}

func TestAUserLeaves(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		url := start(t).URL()
		alice, bob := signUp(t, "alice", url), signUp(t, "bob", url)
		first := alice.send("bob", "hello")
		alice.send("bob", "goodbye")
		phone := alice.anotherDevice()

		alice.Exits(2, "add --yes", "account", "delete")
		alice.Says("is deleted", "account", "delete", "--yes")
		alice.Says("is deleted", "account", "delete", "--yes")
		phone.comesToSee("has been deleted", "chats")
		phone.Exits(5, "has been deleted", "login")
		alice.Says("goodbye", "history", "bob", "--offline")
		alice.Says("Logged out", "logout", "--yes")
		if left, err := os.ReadDir(alice.home()); err != nil || len(left) > 0 {
			t.Errorf("the home still has %v, %v", left, err)
		}
		alice.Exits(1, "already taken", "register", "alice", "--server", url)

		bob.comesToSee("has been deleted", "contact", "alice")
		bob.comesToHave("alice", "hello", "goodbye")
		bob.Says("goodbye", "history", "alice")
		bob.Says(" 0 unread", "chats")
		bob.comesToSee("USER_DELETED", "send", "alice", "wait")
		bob.Says("Deleted", "delete", first)
		bob.anotherDevice().Says("goodbye", "history", "alice")
	})
}

func TestARecordOnSolanaIsChangedThere(t *testing.T) {
	t.Parallel()
	node := rig.StartChain(t)
	url := rig.StartServer(t, node.Federated()...).URL()
	account, err := client.NewAccount("alice", url)
	rig.Must(t, err)
	record := wire.User{Login: "alice", ClientKey: wire.EncodeBase64(account.Key.Public().(ed25519.PublicKey)), AccessServers: []string{url}}
	rig.Must(t, node.Own.AddUser(rig.Soon(t), record))
	alice := newPerson(t)
	alice.given(account.Recovery()).Says("Signed in", "login")
	for _, args := range [][]string{{"replace-key", "--yes"}, {"servers", rig.StartServer(t, node.Federated()...).URL()}, {"delete", "--yes"}} {
		alice.Exits(1, "changed on chain", append([]string{"account"}, args...)...)
	}
	if alice.recovery() != account.Recovery() {
		t.Error("the key file has changed")
	}
}

func TestAJobThatLogsOutEvictsNoDevice(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	bot := signUp(t, "bot", rig.StartServer(t, rig.NoLimits).URL())
	before := bot.Says("this device", "devices", "--json=false")
	job := newPerson(t).given(bot.recovery())
	for range 33 {
		job.Says("Signed in", "login")
		job.Says("Logged out", "logout", "--yes")
	}
	bot.Exits(0, `^`+strings.Fields(before)[0]+`.*this device.*\n$`, "devices")
}

func TestHistoryDoesNotCallAChatEmptyWhenTheServerLimitsTheRate(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t)
	alice := signUp(t, "alice", s.URL())
	limiting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }))
	defer limiting.Close()
	s.Front().PointAt(limiting.Listener.Addr().String())
	alice.hasty().Exits(4, `^shinedm: newer messages may be missing.*429`, "history", "bob")
}

func TestRegisteringThroughAProxyThatTheServerDoesNotKnowOf(t *testing.T) {
	t.Parallel()
	s := rig.NewServer(t, rig.Binary(t))
	s.Command = s.Command[:len(s.Command)-1] // It loses --public-url.
	s.Start()
	alice := newPerson(t)
	alice.Exits(1, "--public-url", "register", "alice", "--server", s.URL())
	alice.Says("Registered", "register", "alice", "--server", s.Direct())
}
