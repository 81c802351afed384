// Package rig starts servers for tests, and talks to them. Everything listens on loopback and
// stops with the test, and whatever goes wrong ends the test.
//
//   - InProcess is the cheapest server. StartServer runs the compiled binary, which can be
//     killed and restarted. StartStack runs the Lambda stack.
//   - OnBoth runs one test on the binary and on the stack. BackUp and PutBack take either back in time.
//   - A Relay stands in front of each, and makes the link slow, stalled or broken.
//   - Client speaks the protocol, Command runs shinedm, and Data fills a store with no server.
package rig

import (
	"bytes"
	"context"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long anything may take that should take a moment.
const Patience = 2 * time.Minute

// Slow leaves a test or subtest out of the quick tier (make test).
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow")
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Soon returns the context for one step.
func Soon(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until done reports true. what completes the sentence "waited until".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v until %s", Patience, what)
		}
	}
}

// Log is a buffer that is safe for concurrent use.
type Log struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.String()
}

// Take returns what was written since it was last called.
func (l *Log) Take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.buffer.Reset()
	return l.buffer.String()
}

func (l *Log) failOnRace(t testing.TB, who string) {
	if _, report, raced := strings.Cut(l.String(), "WARNING: DATA RACE"); raced {
		t.Errorf("%s has a data race:%.8000s", who, report)
	}
}

// showIfFailed adds the end of the log to the output of a test that has failed.
func (l *Log) showIfFailed(t testing.TB, whose string) {
	const shown = 8 << 10
	if text := l.String(); t.Failed() && text != "" {
		t.Logf("the end of the log of %s:\n%s", whose, text[max(0, len(text)-shown):])
	}
}
