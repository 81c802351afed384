package main

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/localstack"
)

func TestMain(m *testing.M) { testscript.Main(leakChecked{m}, map[string]func(){"shinedm": main}) }

type leakChecked struct{ *testing.M }

func (m leakChecked) Run() (code int) {
	goleak.VerifyTestMain(m.M, goleak.Cleanup(func(result int) { code = result }))
	return code
}

func startServer(t *testing.T, options server.Options) (address string) {
	return rig.InProcess(t, options).Addr().String()
}

func TestTranscripts(t *testing.T) {
	slow := []string{"account", "large-file", "passphrase", "daily", "bots"}
	for _, name := range append(slow, "messages", "listen", "files", "errors", "timer") {
		t.Run(name, func(t *testing.T) {
			if slices.Contains(slow, name) {
				rig.Slow(t)
			}
			runTranscript(t, name, startServer(t, server.Options{Data: t.TempDir()}))
		})
	}
}

func TestTranscriptsOnTheStack(t *testing.T) {
	rig.Slow(t)
	for _, name := range []string{"messages", "listen", "large-file"} {
		t.Run(name, func(t *testing.T) {
			url := rig.LocalStack(t, localstack.Options{}).URL()
			runTranscript(t, name, strings.TrimSuffix(strings.TrimPrefix(url, "ws://"), "/ws"))
		})
	}
}

// runTranscript gives a script the addresses $SERVER, $DOWN and $CLOSED,
// which takes no new users and keeps its data in $CLOSED_DATA.
func runTranscript(t *testing.T, name, address string) {
	closedData := t.TempDir()
	closed := startServer(t, server.Options{Data: closedData, Registration: "closed"})
	down := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(down.Close)
	testscript.Run(t, testscript.Params{
		Files: []string{filepath.Join("testdata", "client", name+".txtar")},
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "SERVER="+address, "CLOSED="+closed, "CLOSED_DATA="+closedData,
				"DOWN="+down.URL, "TZ=UTC", "GORACE=atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"as": as, "capture": capture, "exits": exits, "shows": shows, "await": await,
			"write": write, "random": random, "same": same, "mode": mode,
		},
	})
}

// as NAME switches to the device whose home is the folder NAME.
func as(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv("SHINEDM_HOME", ts.MkAbs(args[0]))
}

// capture VARIABLE PATTERN takes the pattern's group from the last command's output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// exits CODE COMMAND... runs a command that must fail with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

var (
	anyTime = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?`)
	anyID   = regexp.MustCompile(`\b[0-9a-f]{8}\b`)
)

// shows FILE compares the last command's output with FILE, where times and ids are spelt TIME and ID.
func shows(ts *testscript.TestScript, _ bool, args []string) {
	got := anyID.ReplaceAllString(anyTime.ReplaceAllString(ts.ReadFile("stdout"), "TIME"), "ID")
	if want := ts.ReadFile(args[0]); got != want {
		ts.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

// await FILE TEXT waits until a command in the background has written TEXT to FILE.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		content, _ := os.ReadFile(ts.MkAbs(args[0]))
		if strings.Contains(string(content), args[1]) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("%s has only: %s", args[0], content)
		}
	}
}

// write FILE TEXT [COUNT] writes TEXT, with Go's escapes, COUNT times.
func write(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	count, err := strconv.Atoi(append(args, "1")[2])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Repeat(text, count)), 0o600))
}

// random FILE SIZE writes that many seeded random bytes.
func random(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.ParseInt(args[1], 10, 64)
	ts.Check(err)
	file, err := os.Create(ts.MkAbs(args[0]))
	ts.Check(err)
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
	ts.Check(errors.Join(err, file.Close()))
}

// same FILE FILE is cmp for files that are too large to show.
func same(ts *testscript.TestScript, _ bool, args []string) {
	a, errA := os.ReadFile(ts.MkAbs(args[0]))
	b, errB := os.ReadFile(ts.MkAbs(args[1]))
	ts.Check(errors.Join(errA, errB))
	if !bytes.Equal(a, b) {
		ts.Fatalf("%s and %s differ", args[0], args[1])
	}
}

// mode FILE MODE checks permissions, spelt as ls spells them.
func mode(ts *testscript.TestScript, _ bool, args []string) {
	info, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	if info.Mode().String() != args[1] {
		ts.Fatalf("%s has the mode %s", args[0], info.Mode())
	}
}
