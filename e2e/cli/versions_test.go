package cli

import (
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
)

func releasedPerson(t *testing.T, login, server string) person {
	p := newPerson(t, rig.ReleasedBinary(t))
	p.Says("Registered", "register", login, "--server", server)
	return p
}

func TestAReleasedClientOnANewServer(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		url := start(t).URL()
		old, bob := releasedPerson(t, "old", url), signUp(t, "bob", url)
		converse(old, "old", bob, "bob")

		// It passes over a note, and shows a reply's marker as text.
		id := old.send("bob", "Tea?")
		bob.Says("Reacted", "react", id, "👍")
		bob.send("old", "Please", "--reply", id)
		old.Exits(0, `: Tea\?\n.*: Please\n +<<reply:[^\n]*\n$`, "history", "bob")

		// Its home opens with the new binary, which fetches the note that it dropped.
		old.Binary = rig.Binary(t)
		old.Exits(0, `: Tea\?\n +\* bob reacted 👍\n.*reply to `+id+`\): Please\n$`, "history", "bob")
	})
}

func TestANewClientOnAReleasedServer(t *testing.T) {
	t.Parallel()
	url := rig.StartReleased(t).URL()
	alice, old := signUp(t, "alice", url), releasedPerson(t, "old", url)
	converse(alice, "alice", old, "old")
	alice.Says("Reacted", "react", alice.history("old")[0].ID, "👍")
	alice.anotherDevice().Says("alice reacted 👍", "history", "old")
	alice.anotherDevice().Exits(0, `^$`, "listen", "--once", "--from-now")

	before := alice.recovery()
	for _, args := range [][]string{
		{"block", "old"}, {"usage"}, {"send", "bob@b.example", "hello"},
		{"account", "replace-key", "--yes"}, {"account", "servers", url}, {"account", "restore"}, {"account", "delete", "--yes"},
	} {
		alice.Exits(1, "the server is too old", args...)
	}
	if alice.recovery() != before {
		t.Error("a command that failed changed the key file")
	}
	alice.Says("Logged out", "logout", "--yes")
}
