package cli

import (
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
)

func TestInvitationsBlockingAndUsageFromTheCommandLine(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t, "--registration=closed", "--quota=1000000", "--anonymous-uploads=0")
		invite := decodeLines[struct{ Code, Link string }](t, s.Admin().Says("", "invite", "--uses=2", "--server", s.URL(), "--json"))[0]
		alice, late := newPerson(t), newPerson(t)
		alice.Exits(2, "--server", "register", "alice", "--invite", invite.Code)
		alice.Says("Registered alice on "+s.URL(), "register", "alice", "--invite", " <"+invite.Link+">\n")
		alice.Says("shinedm send ann TEXT", "register", "alice", "--invite", invite.Link+"&chat=ann")
		mallory := signUp(t, "Mallory", s.URL(), "--invite", invite.Code)
		late.Exits(1, "a new link", "register", "late", "--invite", invite.Link)
		late.Exits(5, "there is no account", "whoami")

		id := mallory.send("alice", "before", "--file", mallory.file(strings.Repeat("x", 300<<10)))
		mallory.comesToSee("KiB used of 977 KiB", "usage")
		alice.Exits(3, "knows no user", "block", "nobody")
		alice.Exits(1, "yourself", "block", "ALICE")
		alice.Says("Blocked", "block", "MALLORY")
		alice.anotherDevice().Exits(0, `^mallory\n$`, "block")
		mallory.Exits(1, "NOT_ACCEPTED", "send", "alice", "blocked")
		mallory.Says("Deleted", "delete", id)
		alice.Says("Unblocked", "unblock", "mallory")
		alice.Says("Nobody is blocked", "block")
		mallory.send("alice", "after")
		alice.comesToHave("mallory", "after")
	})
}

// Each server has its own user called sam. The second is the binary or the stack.
func TestPeopleOnIndependentServers(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		flags := []string{rig.PrivatePeers, "--federate-with=*"}
		here := signUp(t, "sam", rig.StartServer(t, flags...).URL())
		there := signUp(t, "sam", start(t, append(flags, "--max-file-size=1000")...).URL())
		hereName, thereName := here.whoami().Address, there.whoami().Address
		converse(here, hereName, there, strings.ToUpper(thereName))
		here.Says(thereName+" -> "+hereName, "history", there.whoami().Link)

		// One's own host means the plain login, and a namesake elsewhere is someone else.
		here.Says("to sam.", "send", hereName, "a note")
		here.comesToHave("sam", "a note")
		answer := there.send(hereName, "An answer", "--reply", there.history(hereName)[0].ID)
		here.comesToHave(thereName, "Afresh", "An answer")
		here.Says("Reacted", "react", answer, "👍")
		there.comesToSee(hereName+" reacted 👍", "history", hereName)

		// If the refusal comes soon, send itself reports it.
		stdout, _, code := here.Try("send", thereName, "Look", "--file", here.file(strings.Repeat("x", 2000)), "--json")
		id := decodeLines[struct{ ID string }](t, stdout)[0].ID
		if (code != 0) != strings.Contains(stdout, "undelivered") {
			t.Errorf("send ended with %d, and printed %s", code, stdout)
		}
		here.comesToSee("too large for the recipient's server; to send the text alone, run: shinedm edit "+id+" --drop-files", "history", thereName)
		here.Says(`"event":"undelivered"`, "listen", "--once", "--json")
		here.Says("Edited", "edit", id, "--drop-files")
		there.comesToHave(hereName, "Afresh", "An answer", "Look")
		here.comesToSee("(edited): Look\n", "history", thereName)

		there.Says("Blocked", "block", hereName)
		here.send(thereName, "Unwanted")
		here.comesToSee("(not delivered): Unwanted\n  ! the recipient does not accept your messages", "history", thereName)
		there.Says("Unblocked", "unblock", hereName)

		here.Says("is replaced", "account", "replace-key", "--yes")
		here.send(thereName, "Under a new key")
		there.comesToHave(hereName, "Afresh", "An answer", "Look", "Under a new key")
		there.anotherDevice().comesToHave(hereName, "Afresh", "An answer", "Look", "Under a new key")
	})
}

func TestWhatWaitedUnderTheOldKeyIsSignedAgain(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	flags := []string{rig.PrivatePeers, "--federate-with=*"}
	home, away := rig.StartServer(t, flags...), rig.StartServer(t, flags...)
	alice, bob := signUp(t, "alice", home.URL()), signUp(t, "bob", away.URL())
	aliceName, bobName := alice.whoami().Address, bob.whoami().Address
	deleted := alice.send(bobName, "deleted")
	bob.comesToHave(aliceName, "deleted")

	away.Stop()
	alice.send(bobName, "waiting")
	alice.Says("Deleted", "delete", deleted)
	alice.Says("is replaced", "account", "replace-key", "--yes")
	away.Start()
	home.Admin().Says("", "retry")
	rig.Eventually(t, "both have arrived", func() bool {
		alice.history(bobName)
		got := bob.history(aliceName)
		return len(got) == 1 && got[0].Text == "waiting"
	})
}
