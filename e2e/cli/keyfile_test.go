package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
)

// operatorsCommand runs new-key, and returns the arguments of the admin command that it prints.
func (p person) operatorsCommand(args ...string) []string {
	p.t.Helper()
	output := p.Says("Then run here: shinedm login", append([]string{"account", "new-key"}, args...)...)
	_, command, _ := strings.Cut(output, "shinedm admin ")
	return strings.Fields(command)
}

func TestCommandsAtOnceOnOneHomeLoseNoKey(t *testing.T) {
	t.Parallel()
	url := rig.StartServer(t).URL()
	alice := signUp(t, "alice", url)
	alice.send("alice", "before")

	listener := rig.StartProcess(t, alice.Env, "Listening", alice.Binary, "listen")
	var all sync.WaitGroup
	for _, args := range [][]string{
		{"account", "replace-key", "--yes"}, {"account", "replace-key", "--yes"}, {"passphrase", "--remove"},
		{"account", "new-key"}, {"register", "alice", "--server", url},
	} {
		all.Go(func() {
			if _, stderr, code := alice.Try(args...); code != 0 {
				t.Errorf("%q ended with code %d: %s", args, code, stderr)
			}
		})
	}
	// These may start with a key that is replaced under them, and fail. They must do no harm.
	all.Go(func() { alice.Try("login") })
	all.Go(func() { alice.Try("account", "servers", url) })
	all.Wait()
	rig.Eventually(t, "listen has ended", func() bool { return strings.Contains(listener.Log.String(), "has been replaced") })

	if text := alice.recovery(); strings.Count(text, "retired:") != 2 {
		t.Errorf("the recovery text has %d retired keys, want 2", strings.Count(text, "retired:"))
	}
	alice.send("alice", "after")
	alice.anotherDevice().comesToHave("alice", "before", "after")
}

// interruptReplacing leaves the key file as replace-key has saved it when it first turns to the server.
func (p person) interruptReplacing() (account, next client.Account) {
	account, err := client.ParseRecovery(p.recovery())
	rig.Must(p.t, err)
	next, err = account.WithNewKey()
	rig.Must(p.t, err)
	saved, err := json.Marshal(map[string]any{
		"format": 3, "login": account.Login, "server": account.Server,
		"key": append(account.Key.Seed(), next.Key.Seed()...), "spare": 1, "replacing": true,
	})
	rig.Must(p.t, err)
	rig.Must(p.t, os.WriteFile(filepath.Join(p.home(), "key.json"), saved, 0o600))
	return account, next
}

func TestAReplacementThatWasCutShortIsFinishedByTheNextCommand(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	s := rig.StartServer(t)
	alice := signUp(t, "alice", s.URL())
	alice.send("alice", "before")
	laptop := alice.anotherDevice()
	_, next := alice.interruptReplacing()

	// While the server is away, nothing can lose the new key.
	s.Stop()
	alice.Exits(1, "only this home has the new one", "logout", "--yes")
	text := alice.hasty().Exits(4, "keep the earlier one too", "whoami", "--recovery")
	if !strings.HasPrefix(text, next.Recovery()) {
		t.Error("the recovery text does not hold both keys")
	}
	alice.Says("before", "history", "alice", "--offline")
	s.Start()

	alice.Says("is now finished", "send", "alice", "after")
	alice.comesToHave("alice", "before", "after")
	laptop.Exits(5, "has been replaced", "chats")
}

// The kills fall after more and more of the command's traffic, from its first request to its last.
func TestAReplacementMayBeKilledAnywhere(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	s := rig.StartServer(t, rig.NoLimits)
	for i := range int64(10) {
		login := "user" + string(rune('a'+i))
		user := signUp(t, login, s.URL())
		user.send(login, "before")
		killAt := s.Front().Sent.Load() + 1 + i*300
		command := exec.Command(user.Binary, "account", "replace-key", "--yes")
		command.Env = user.Env
		rig.Must(t, command.Start())
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_ = command.Wait() // It may or may not have been killed.
		}()
		for running := true; running; {
			select {
			case <-ended:
				running = false
			case <-time.After(200 * time.Microsecond):
				if s.Front().Sent.Load() >= killAt {
					_ = command.Process.Kill()
				}
			}
		}
		user.send(login, "after")
		user.anotherDevice().comesToHave(login, "before", "after")
	}
}

func TestAUserWithNoKeyLeftGetsHerAccountBack(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		signUp(t, "Alice", s.URL())
		bob := signUp(t, "bob", s.URL())
		bob.send("alice", "to the lost key")

		alice := newPerson(t)
		alice.Exits(2, "new-key LOGIN --server URL", "account", "new-key")
		alice.Exits(3, "alcie", "account", "new-key", "alcie", "--server", s.URL())
		command := alice.operatorsCommand("alice", "--server", s.URL())
		alice.Exits(5, "another key", "login")
		alice.operatorsCommand() // A second run does not spoil the key that the operator already has.
		s.Admin().Says("", command...)
		alice.comesToSee("Signed in as Alice", "login")

		bob.Says("trusted from now on", "contact", "alice", "--trust", alice.whoami().Fingerprint)
		bob.Says("Re-encrypted 1 message", "reencrypt", "alice")
		alice.send("bob", "I am back")
		alice.comesToHave("bob", "to the lost key", "I am back")
		bob.comesToHave("alice", "to the lost key", "I am back")
	})
}

func TestTheOperatorGivesBackAnAccountThatAThiefTook(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		s := start(t)
		alice := signUp(t, "alice", s.URL())
		alice.send("alice", "before")
		thief := alice.anotherDevice()
		thief.Says("is replaced", "account", "replace-key", "--yes")
		thief.Says("is deleted", "account", "delete", "--yes")

		stranger, err := client.NewAccount("alice", s.URL())
		rig.Must(t, err)
		alice.given(stranger.Recovery()).Exits(1, "already holds the key", "login")
		alice.Exits(1, "already holds the key", "account", "new-key", "bob")
		s.Admin().Says("", append(alice.operatorsCommand(), "--drop-keys=1")...)
		alice.comesToSee("has the new key now", "login")
		alice.send("alice", "after")
		alice.comesToHave("alice", "before", "after")
		alice.anotherDevice().comesToHave("alice", "before", "after")
		thief.comesToSee("another key", "chats")
	})
}
