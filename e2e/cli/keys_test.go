package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

func (p person) replaceKey() {
	p.t.Helper()
	p.Says("is replaced", "account", "replace-key", "--yes")
}

// impostor has the operator give login a key of their own, and returns the device that holds it.
func impostor(t *testing.T, s rig.Deployment, login string) person {
	t.Helper()
	operator := newPerson(t)
	s.Admin().Says("", operator.operatorsCommand(login, "--server", s.URL())...)
	operator.comesToSee("Signed in", "login")
	return operator
}

// withoutHome is a job that has only a recovery text.
func withoutHome(t *testing.T, recovery string) person {
	return newPerson(t).with("SHINEDM_RECOVERY=" + recovery)
}

func (p person) events() []form.Event {
	p.t.Helper()
	return decodeLines[form.Event](p.t, p.Says("", "listen", "--once", "--json"))
}

func TestABotGoesOnAfterAContactReplacesHerKeyTwice(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		ann, bot := signUp(t, "ann", s.URL()), signUp(t, "bot", s.URL())
		bot.send("ann", "first")
		bot.events()
		job, oldPrint := withoutHome(t, bot.recovery()), ann.whoami().Fingerprint

		ann.replaceKey()
		ann.send("bot", "second key")
		ann.replaceKey()
		ann.send("bot", "third key")

		var got []string
		for _, event := range bot.events() {
			if change := event.KeyChange; change != nil && change.Followed {
				got = append(got, change.Old+" to "+change.New)
			} else if event.Message != nil {
				got = append(got, event.Text)
			}
		}
		if want := oldPrint + " to " + ann.whoami().Fingerprint + ", second key, third key"; strings.Join(got, ", ") != want {
			t.Errorf("the bot heard %q, want %q", got, want)
		}
		bot.send("ann", "still here")
		bot.Exits(0, `(?s)first\n.*\(ann has replaced the key `+oldPrint+`.*still here\n`, "history", "ann")
		bot.Says("ann has replaced the key "+oldPrint, "contact", "ann")
		job.Exits(0, `(?s)notice: ann has replaced.*out of date.*contact: ann `+regexp.QuoteMeta(ann.whoami().PublicKey), "send", "ann", "job")
		ann.comesToHave("bot", "first", "second key", "third key", "still here", "job")
	})
}

func TestAnOperatorWhoSwapsAKeyGetsNothing(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		ann, ben := signUp(t, "ann", s.URL()), signUp(t, "ben", s.URL())
		line := "contact: ben " + ben.whoami().PublicKey
		withoutHome(t, ann.recovery()).Says("add this line to SHINEDM_RECOVERY:\n"+line, "send", "ben", "one")
		ann.send("ben", "two")
		ann.comesToHave("ben", "one", "two")
		ann.events()
		text := ann.Says(line, "whoami", "--recovery")

		operator := impostor(t, s, "ben")
		operator.Says("Cleared", "clear", "ann")
		operator.send("ann", "forged")

		advice := `the key of ben has changed(?s).*shinedm contact ben --trust`
		ann.Exits(1, advice, "send", "ben", "secret")
		ann.Exits(1, advice, "reencrypt", "ben")
		withoutHome(t, text).Exits(1, advice, "send", "ben", "secret")
		phone := newPerson(t)
		phone.given(text).Says("Signed in", "login")
		phone.Exits(1, advice, "send", "ben", "secret")
		ann.Exits(0, advice, "chats")
		ann.Exits(0, advice, "contact", "ben")
		if events := ann.events(); len(events) != 1 || events[0].KeyChange == nil || events[0].KeyChange.Followed {
			t.Errorf("the events are %+v, want only that of a held key", events)
		}
		ann.comesToHave("ben", "one", "two")
		operator.comesToHave("ann", "forged")

		// What Ben himself reads out is not that key, and a slip of the pen is told apart from that.
		ann.Exits(2, "malformed", "contact", "ben", "--trust", "3F2A 9C01")
		ann.Exits(1, "do not trust it", "contact", "ben", "--trust", ann.whoami().Fingerprint)
		ann.Exits(1, advice, "send", "ben", "secret")
	})
}

func TestAStrictHomeStaysStrict(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	url := rig.StartServer(t).URL()
	ann, bot := signUp(t, "ann", url), signUp(t, "bot", url, "--strict-keys")
	bot.send("ann", "first")
	ann.replaceKey()
	ann.send("bot", "held")

	bot.with("SHINEDM_STRICT_KEYS=0").Exits(1, "the key of ann has changed", "send", "ann", "refused")
	bot.comesToHave("ann", "first")
	bot.Says("trusted from now on", "contact", "ann", "--trust", strings.ReplaceAll(ann.whoami().Fingerprint, " ", "\u00a0"))
	bot.Says("held", "history", "ann", "--offline")

	ann.replaceKey()
	bot.Says("notice: ann has replaced", "send", "ann", "followed", "--no-strict-keys")
}

// twoHosts returns alice on a server of start's, and bob on one that the test can stop.
func twoHosts(t *testing.T, start rig.Starter) (home rig.Deployment, away *rig.Server, alice, bob person) {
	flags := []string{rig.PrivatePeers, "--federate-with=*"}
	home, away = start(t, flags...), rig.StartServer(t, flags...)
	return home, away, signUp(t, "alice", home.URL()), signUp(t, "bob", away.URL())
}

func TestWhatAThiefLeftWaitingIsNotSignedAgain(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		home, away, alice, bob := twoHosts(t, start)
		aliceName, bobName := alice.whoami().Address, bob.whoami().Address
		alice.send(bobName, "before")
		bob.comesToHave(aliceName, "before")
		thief := alice.anotherDevice()

		away.Stop()
		thief.Says("Cleared", "clear", bobName)
		thief.send(bobName, "by the thief")
		alice.replaceKey()
		away.Start()
		home.Admin().Says("", "retry")

		alice.comesToSee("the deletion of the whole conversation", "unsent")
		alice.comesToSee("by the thief", "unsent")
		alice.Says("run: shinedm unsent", "chats")
		for _, unsent := range decodeLines[form.Unsent](t, alice.Says("", "unsent", "--json")) {
			alice.Says("Dropped", "unsent", "--drop", unsent.ID)
		}
		alice.Says("Nothing is unsent", "unsent")
		alice.send(bobName, "after")
		bob.comesToHave(aliceName, "before", "after")
	})
}

func TestAStolenLaptopComesBackAndSendsNothingUnasked(t *testing.T) {
	rig.Slow(t)
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		alice, bob := signUp(t, "alice", s.URL()), signUp(t, "bob", s.URL())
		laptop := alice.anotherDevice()
		laptop.send("bob", "before")

		s.Front().Stall()
		bridge := laptop.startBridge()
		bridge.ask(202, "queued", "POST /send/bob", "her own")
		bridge.ask(202, "queued", "POST /send/bob", "by the thief")
		bridge.kill()
		s.Front().Cut()
		s.Front().Resume()
		alice.replaceKey()

		laptop.given(alice.recovery()).Says("Signed in", "login")
		bridge = laptop.startBridge()
		bridge.comesToSay(`"kind":"queued"`, "GET /status")
		bridge.ask(200, "sent", "POST /send/bob", "after")
		bob.comesToHave("alice", "before", "after")

		for _, unsent := range decodeLines[form.Unsent](t, laptop.Says("", "unsent", "--json")) {
			if unsent.Text == "her own" {
				laptop.Says("Sent", "unsent", "--send", unsent.ID)
			} else {
				laptop.Says("Dropped", "unsent", "--drop", unsent.ID)
			}
		}
		laptop.Exits(3, "", "unsent", "--send", "12345678")
		bob.comesToHave("alice", "before", "after", "her own")
	})
}

func TestARecoveryTextThatIsNotTheAccountsIsExplained(t *testing.T) {
	t.Parallel()
	alice := signUp(t, "alice", rig.StartServer(t).URL())
	alice.send("alice", "before")
	account, err := client.ParseRecovery(alice.recovery())
	rig.Must(t, err)
	never, err := account.WithNewKey()
	rig.Must(t, err)

	// Signing in starts no change of key, on a new device or on one that has the present key.
	newPerson(t).given(never.Recovery()).Exits(5, "from before it", "login")
	alice.given(never.Recovery()).Exits(5, "from before it", "login")
	withoutHome(t, never.Recovery()).Exits(5, "", "send", "alice", "refused")
	alice.comesToHave("alice", "before")

	alice.replaceKey()
	bareKey := regexp.MustCompile(`key: (\S+)`).FindStringSubmatch(alice.recovery())[1]
	phone := newPerson(t)
	phone.given(bareKey).Says("the whole recovery text", "login", "alice", "--server", account.Server)
	phone.given(strings.ReplaceAll(alice.recovery(), "\n", "\u00a0")).Says("Signed in", "login")
	phone.comesToHave("alice", "before")
}

func TestReplaceKeyNamesAServerThatStillHasTheOldKey(t *testing.T) {
	t.Parallel()
	records := rig.StartServer(t, rig.PrivatePeers)
	access := rig.StartServer(t, rig.PrivatePeers, "--directory="+records.URL())
	alice := signUp(t, "alice", records.URL(), "--access-server", access.URL())
	alice.send("alice", "before")
	thief := alice.anotherDevice()

	access.Stop()
	alice.hasty().Exits(4, `(?s)is replaced.*`+regexp.QuoteMeta(access.URL()), "account", "replace-key", "--yes")
	access.Start()
	alice.Says("has 1 message", "account", "restore")
	thief.Exits(5, "has been replaced", "send", "alice", "by the thief")
}
