package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shine-dm/shinedm/e2e/rig"
)

// atTerminal runs a shell line on a terminal of its own. dialogue has prompts, each followed by what is then typed.
func (p person) atTerminal(line string, dialogue ...string) (output string, code int) {
	t := p.t
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	rig.Must(t, err)
	defer keyboard.Close()
	rig.Must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	rig.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	rig.Must(t, err)

	cmd := exec.CommandContext(rig.Soon(t), "sh", "-c", strings.ReplaceAll(line, "shinedm", `"$0"`), p.Binary)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = p.Env, terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	rig.Must(t, cmd.Start())
	terminal.Close()
	screen, closed := &rig.Log{}, make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = io.Copy(screen, keyboard) // It ends with an error when the program does.
	}()
	for i := 0; i < len(dialogue); i += 2 {
		rig.Eventually(t, "it asks "+dialogue[i], func() bool { return strings.Contains(screen.String(), dialogue[i]) })
		_, err := keyboard.WriteString(dialogue[i+1])
		rig.Must(t, err)
	}
	_ = cmd.Wait()
	<-closed
	return screen.String(), cmd.ProcessState.ExitCode()
}

func TestOnATerminalAChangedKeyIsAskedAbout(t *testing.T) {
	t.Parallel()
	s := rig.StartServer(t)
	alice, bob := signUp(t, "alice", s.URL()), signUp(t, "bob", s.URL())
	bob.send("alice", "before")
	expect := func(p person, wantCode int, want, line string, dialogue ...string) {
		t.Helper()
		if output, code := p.atTerminal(line, dialogue...); code != wantCode || !strings.Contains(output, want) {
			t.Fatalf("%s ended with %d, want %d and %q:\n%s", line, code, wantCode, want, output)
		}
	}
	expect(alice, 1, "nothing was changed", "shinedm account replace-key", "[y/N]", "\n")
	expect(alice, 0, "is replaced", "shinedm account replace-key", "[y/N]", " Yes \n")

	// The operator's key is not one that the old key has signed for.
	s.Admin().Says("", alice.operatorsCommand()...)
	alice.comesToSee("Signed in", "login")
	expect(bob, 1, alice.whoami().Fingerprint, "shinedm send alice declined", "[y/N]", "n\n")
	expect(bob, 1, "has changed", "shinedm send alice strict --strict-keys")
	expect(bob, 0, "Sent", "echo y | shinedm send alice --no-strict-keys", "[y/N]", "y\n")
	expect(bob, 0, "Sent", "shinedm send alice trusted --strict-keys")

	// A pasted recovery text is read to its end, past the key.
	pasted := newPerson(t)
	expect(pasted, 0, "Signed in", "shinedm login", "Paste", alice.recovery()+"\n")
	pasted.comesToHave("bob", "before", "y", "trusted")
	expect(pasted, 0, "Logged out", "shinedm logout", "kept elsewhere", "y\n")
}
