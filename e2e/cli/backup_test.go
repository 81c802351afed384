package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
)

// view is all that a device shows of its conversations with peers, and its block list.
func (p person) view(peers ...string) string {
	p.t.Helper()
	p.Says("", "chats")
	var lines []string
	for _, peer := range peers {
		lines = append(lines, p.Says("", "history", peer, "--json", "--offline"))
	}
	return strings.Join(append(lines, p.Says("", "block")), "")
}

func (p person) deviceID() string {
	p.t.Helper()
	return regexp.MustCompile(`(?m)^(\S+) .*this device`).FindStringSubmatch(p.Says("", "devices"))[1]
}

func TestFivePeopleAndYesterdaysBackup(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		names := []string{"ann", "ben", "cat", "dan", "eve"}
		var people []person
		for _, name := range names {
			people = append(people, signUp(t, name, s.URL()))
		}
		ann, ben, cat, dan, eve := people[0], people[1], people[2], people[3], people[4]
		regretted, edited := ann.send("ben", "regretted"), ben.send("ann", "at eight")
		withFile := cat.send("dan", "a file", "--file", cat.file("content"))
		dan.send("eve", "to be cleared")
		stolen := ann.anotherDevice()
		backup := rig.BackUp(t, s)

		ann.Says("Deleted", "delete", regretted)
		ben.Says("Edited", "edit", edited, "at nine")
		dan.Says("Reacted", "react", withFile, "👍")
		eve.Says("Cleared", "clear", "dan")
		ann.replaceKey()
		for i, p := range people {
			p.send(names[(i+1)%5], "today, from "+names[i])
		}
		cat.Says("today, from ben", "history", "ben")
		cat.Says("Blocked", "block", "eve")
		var before []string
		for _, p := range people {
			before = append(before, p.view(names...))
		}

		s.PutBack(backup)
		for _, p := range slices.Backward(people) { // Those who need Ann's new key come before she has put it back.
			p.Says("", "chats")
		}
		for i, p := range people {
			if got := p.anotherDevice().view(names...); got != before[i] {
				t.Errorf("a new device of %s shows\n%s\nand the old one showed\n%s", names[i], got, before[i])
			}
		}
		dan.anotherDevice().downloads(withFile, "content")
		stolen.Exits(5, "has been replaced", "send", "ben", "by the thief")
		eve.Exits(1, "NOT_ACCEPTED", "send", "cat", "blocked")
	})
}

func TestWhatCameAfterTheBackupIsPutBack(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		ann, ben := signUp(t, "ann", s.URL()), signUp(t, "ben", s.URL())
		ben.send("ann", "before")
		tablet := ann.anotherDevice()
		tabletID := tablet.deviceID()
		backup := rig.BackUp(t, s)

		ann.send("ben", "never fetched")
		ann.Says("Signed out", "devices", "--revoke", tabletID)
		late, later := signUp(t, "late", s.URL()), signUp(t, "later", s.URL())
		late.send("ben", "from a new account")
		late.Says("", "chats")
		laterText := later.recovery()
		s.PutBack(backup)

		ann.Says("", "chats")
		ben.comesToHave("ann", "before", "never fetched")
		tablet.Exits(5, "signed out", "chats")

		advice := regexp.QuoteMeta("shinedm register late --server " + s.URL())
		for _, args := range [][]string{{"login"}, {"account", "restore"}, {"send", "ben", "lost"}} {
			late.hasty().Exits(3, advice, args...)
		}
		late.Says("Registered", "register", "late", "--server", s.URL())
		late.Says("", "chats")
		ben.comesToHave("late", "from a new account")

		fresh := newPerson(t)
		fresh.given(laterText).Exits(3, "--file RECOVERY_FILE", "login")
		fresh.Says("Registered", "register", "later", "--server", s.URL(), "--file", fresh.file(laterText))
		later.send("ben", "the same key")
	})
}

func TestAKeyIsShutOutAfterItsDirectoryWentBackTwoChanges(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		records := start(t, rig.PrivatePeers)
		access := rig.StartServer(t, rig.PrivatePeers, "--directory="+records.URL())
		ann := signUp(t, "ann", records.URL(), "--access-server", access.URL())
		ann.send("ann", "before")
		backup := rig.BackUp(t, records)
		ann.replaceKey()
		ann.replaceKey()
		thief := ann.anotherDevice()

		records.PutBack(backup)
		ann.replaceKey()
		thief.Exits(5, "has been replaced", "send", "ann", "by the thief")
		ann.send("ann", "after")
		ann.anotherDevice().comesToHave("ann", "before", "after")
	})
}

func TestTheBridgeWaitsWhileItsServerIsEmpty(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t)
	bot, bob := signUp(t, "bot", s.URL()), signUp(t, "bob", s.URL())
	backup := rig.BackUp(t, s)
	bridge := bot.startBridge()
	bridge.comesToSay(`"connected":true`, "GET /status")

	s.Stop()
	bridge.ask(202, "queued", "POST /send/bob", "alert")
	rig.Must(t, os.RemoveAll(s.Data))
	s.Start()
	bridge.comesToSay("knows no user bot", "GET /status")
	s.PutBack(backup)
	bob.comesToHave("bot", "alert")
}

func TestAnAccountIsNotDeletedWhileItsMessagesWait(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		home, away, alice, bob := twoHosts(t, start)
		carol := signUp(t, "carol", home.URL())
		aliceName, bobName := alice.whoami().Address, bob.whoami().Address
		alice.send(bobName, "hello")
		carol.send(bobName, "hello")
		bob.comesToHave(aliceName, "hello")

		away.Stop()
		alice.send(bobName, "goodbye")
		carol.send(bobName, "never mind")
		alice.Exits(4, "--force", "account", "delete", "--yes")
		carol.Says("is deleted", "account", "delete", "--yes", "--force")
		away.Start()
		home.Admin().Says("", "retry")
		bob.comesToHave(aliceName, "hello", "goodbye")
		alice.comesToSee("is deleted", "account", "delete", "--yes")
	})
}

func TestASuspendedUserCanDelete(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		ann, ben := signUp(t, "ann", s.URL()), signUp(t, "ben", s.URL())
		first := ann.send("ben", "first")
		ann.send("ben", "second")
		s.Admin().Says("", "user", "suspend", "ann")
		ann.comesToSee("USER_SUSPENDED", "chats")
		ann.Says("Deleted", "delete", first)
		ben.comesToHave("ann", "second")
		ann.Says("Cleared", "clear", "ben")
		ben.comesToHave("ann")
	})
}
