package rig

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Env is the whole environment of a process that a test starts.
// None of the developer's settings, proxies or AWS profiles is in reach of it.
func Env(t testing.TB, more ...string) []string {
	return append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true", "GORACE=atexit_sleep_ms=0",
	}, more...)
}

// Command runs shinedm. It is a value, so a copy may be changed for one call.
type Command struct {
	Binary string
	Args   []string // come before those of each call
	Env    []string
	Stdin  []byte
	t      testing.TB
}

// CLI returns shinedm with a home of its own, so that it acts as one device.
func CLI(t testing.TB) Command {
	return Command{t: t, Binary: Binary(t), Env: Env(t, "SHINEDM_HOME="+filepath.Join(t.TempDir(), "home"))}
}

// Admin returns `shinedm admin` with these variables.
func Admin(t testing.TB, env ...string) Command {
	return Command{t: t, Binary: Binary(t), Args: []string{"admin"}, Env: Env(t, env...)}
}

// Try runs the command, and returns its output and its exit code.
func (c Command) Try(args ...string) (stdout, stderr string, code int) {
	c.t.Helper()
	var out, complaints bytes.Buffer
	cmd := exec.CommandContext(Soon(c.t), c.Binary, slices.Concat(c.Args, args)...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Env, bytes.NewReader(c.Stdin), &out, &complaints
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		Must(c.t, err)
	}
	if strings.Contains(complaints.String(), "WARNING: DATA RACE") {
		c.t.Fatalf("shinedm %q has a data race:\n%.8000s", args, &complaints)
	}
	return out.String(), complaints.String(), cmd.ProcessState.ExitCode()
}

// Says requires the command to succeed and to print want on either stream. It returns the standard output.
func (c Command) Says(want string, args ...string) string {
	c.t.Helper()
	return c.Exits(0, regexp.QuoteMeta(want), args...)
}

// Fails requires the command to fail, and to print want on either stream.
func (c Command) Fails(want string, args ...string) {
	c.t.Helper()
	if stdout, stderr, code := c.Try(args...); code == 0 || !strings.Contains(stdout+stderr, want) {
		c.t.Fatalf("shinedm %q ended with code %d, want a failure with %q:\n%.2000s%s", args, code, want, stdout, stderr)
	}
}

// Exits requires this exit code, and that the standard output followed by
// the standard error matches pattern. It returns the standard output.
func (c Command) Exits(want int, pattern string, args ...string) string {
	c.t.Helper()
	stdout, stderr, code := c.Try(args...)
	if code != want || !regexp.MustCompile(pattern).MatchString(stdout+stderr) {
		c.t.Fatalf("shinedm %q ended with code %d, want %d and %s:\n%.8000s%s", args, code, want, pattern, stdout, stderr)
	}
	return stdout
}
