package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client/form"
)

// person is one device of someone who uses the command line.
type person struct {
	rig.Command
	t *testing.T
}

func newPerson(t *testing.T) person {
	p := person{rig.CLI(t), t}
	p.Env = append(p.Env, "SHINEDM_RETRY_FOR=20s")
	return p
}

func signUp(t *testing.T, login, server string, flags ...string) person {
	t.Helper()
	p := newPerson(t)
	p.Says("Registered", append([]string{"register", login, "--server", server}, flags...)...)
	return p
}

func (p person) with(env ...string) person {
	p.Env = slices.Concat(p.Env, env)
	return p
}

// hasty does not wait for a server that is gone.
func (p person) hasty() person { return p.with("SHINEDM_RETRY_FOR=0s") }

func (p person) home() string {
	i := slices.IndexFunc(p.Env, func(v string) bool { return strings.HasPrefix(v, "SHINEDM_HOME=") })
	return strings.TrimPrefix(p.Env[i], "SHINEDM_HOME=")
}

func (p person) recovery() string { return p.Says("key:", "whoami", "--recovery") }

func (p person) given(stdin string) person {
	p.Stdin = []byte(stdin)
	return p
}

func (p person) anotherDevice() person {
	p.t.Helper()
	other := newPerson(p.t)
	other.given(p.recovery()).Says("Signed in", "login")
	return other
}

func decodeLines[T any](t *testing.T, output string) (values []T) {
	t.Helper()
	for line := range strings.Lines(output) {
		var value T
		rig.Must(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

func (p person) whoami() (me struct{ Address, Link, Fingerprint, PublicKey string }) {
	p.t.Helper()
	rig.Must(p.t, json.Unmarshal([]byte(p.Says("", "whoami", "--json")), &me))
	return me
}

// send returns the message's id.
func (p person) send(args ...string) string {
	p.t.Helper()
	return decodeLines[form.Message](p.t, p.Says("", append([]string{"send", "--json"}, args...)...))[0].ID
}

func (p person) file(content string) string {
	path := filepath.Join(p.t.TempDir(), "file.txt")
	rig.Must(p.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (p person) history(peer string) []form.Message {
	p.t.Helper()
	return decodeLines[form.Message](p.t, p.Says("", "history", peer, "--json", "--keep-unread"))
}

// comesToHave waits until the conversation holds just these texts.
func (p person) comesToHave(peer string, want ...string) {
	p.t.Helper()
	var got []string
	defer func() {
		if p.t.Failed() {
			p.t.Logf("the conversation with %s has %q, want %q", peer, got, want)
		}
	}()
	rig.Eventually(p.t, "the conversation is as it should be", func() bool {
		got = nil
		for _, m := range p.history(peer) {
			got = append(got, m.Text)
		}
		return slices.Equal(got, want)
	})
}

// comesToSee waits until a command prints text, on either stream.
func (p person) comesToSee(text string, args ...string) {
	p.t.Helper()
	rig.Eventually(p.t, "shinedm "+strings.Join(args, " ")+" prints "+text, func() bool {
		stdout, stderr, _ := p.Try(args...)
		return strings.Contains(stdout+stderr, text)
	})
}

func (p person) downloads(id, want string) {
	p.t.Helper()
	got, err := os.ReadFile(strings.TrimSpace(p.Says("", "download", id, "--dir", p.t.TempDir())))
	if err != nil || string(got) != want {
		p.t.Errorf("downloaded %q, %v, want %q", got, err, want)
	}
}

// converse has two people use all that a conversation offers. Each knows the other by the given name.
func converse(alice person, aliceName string, bob person, bobName string) {
	alice.t.Helper()
	first := alice.send(bobName, "Dinner at eight?")
	withFile := alice.send(bobName, "The menu", "--file", alice.file("Soup"))
	bob.comesToHave(aliceName, "Dinner at eight?", "The menu")
	bob.downloads(withFile, "Soup")
	bob.Says("The menu", "history", aliceName)
	alice.comesToSee("(read): The menu", "history", bobName)
	alice.Says("Edited", "edit", first, "Dinner at nine?")
	bob.comesToHave(aliceName, "Dinner at nine?", "The menu")
	bob.Says("Deleted", "delete", withFile)
	bob.send(aliceName, "Yes")
	alice.comesToHave(bobName, "Dinner at nine?", "Yes")
	alice.Says("Cleared", "clear", bobName)
	bob.comesToHave(aliceName)
	bob.send(aliceName, "Afresh")
	alice.comesToHave(bobName, "Afresh")
}
