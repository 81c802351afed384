package client_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 2 * time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// device is a Client on a file of its own, with what it has warned of.
type device struct {
	*client.Client
	t       testing.TB
	account client.Account
	path    string

	mu       sync.Mutex
	warnings []error
}

func openDevice(t testing.TB, account client.Account, path string, adjust ...func(*client.Options)) *device {
	t.Helper()
	d := &device{t: t, account: account, path: path}
	store, err := sqlitestore.Open(t.Context(), path)
	check(t, err)
	options := client.Options{Store: store, Warn: func(err error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.warnings = append(d.warnings, err)
	}}
	for _, change := range adjust {
		change(&options)
	}
	d.Client, err = client.New(t.Context(), account, options)
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(d.Close(), store.Close())) })
	return d
}

func newDevice(t testing.TB, account client.Account, adjust ...func(*client.Options)) *device {
	t.Helper()
	return openDevice(t, account, filepath.Join(t.TempDir(), "history.db"), adjust...)
}

func register(t testing.TB, r *relay, login string, accessServers ...string) *device {
	t.Helper()
	d := newDevice(t, must(client.NewAccount(login, r.url)))
	check(t, d.Register(t.Context(), accessServers...))
	return d
}

func twoUsers(t *testing.T) (r *relay, alice, bob *device) {
	t.Helper()
	t.Parallel()
	r = startRelay(t, server.Options{})
	return r, register(t, r, "Alice"), register(t, r, "bob")
}

func (d *device) key() ed25519.PublicKey { return d.account.Key.Public().(ed25519.PublicKey) }

func (d *device) warned() []error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.warnings)
}

func (d *device) send(to, text string) client.Message {
	d.t.Helper()
	m, err := d.Send(d.t.Context(), to, text)
	check(d.t, err)
	return m
}

// history catches up first.
func (d *device) history(peer string) []client.Message {
	d.t.Helper()
	check(d.t, d.Sync(d.t.Context()))
	return must(d.History(d.t.Context(), peer, 0))
}

func (d *device) wantTexts(peer string, want ...string) {
	d.t.Helper()
	var got []string
	for _, m := range d.history(peer) {
		got = append(got, m.Text)
	}
	if !slices.Equal(got, want) {
		d.t.Fatalf("%s has %q with %s, want %q", d.account.Login, got, peer, want)
	}
}

// listener is a running Listen. Its events are spelt "kind" or "kind text".
type listener struct {
	t      testing.TB
	events chan string
	stop   func() error
}

func (d *device) listen() *listener {
	ctx, cancel := context.WithCancel(d.t.Context())
	l := &listener{t: d.t, events: make(chan string, 10_000)}
	var err error
	go func() {
		defer close(l.events)
		err = d.Listen(ctx, func(e client.Event) error {
			if e.Message.Text != "" {
				e.Kind += client.EventKind(" " + e.Message.Text)
			}
			l.events <- string(e.Kind)
			return nil
		})
	}()
	l.stop = func() error {
		cancel()
		for range l.events {
		}
		return err
	}
	d.t.Cleanup(func() { _ = l.stop() })
	return l
}

// expect takes the next events. "" stands for Listen's end.
func (l *listener) expect(events ...string) {
	l.t.Helper()
	for _, want := range events {
		select {
		case got := <-l.events:
			if got != want {
				l.t.Fatalf("got the event %q, want %q (Listen: %v)", got, want, l.stop())
			}
		case <-time.After(patience):
			l.t.Fatalf("no event %q", want)
		}
	}
}

// incoming makes the recipient's copy of a message by hand.
func incoming(from, to *device, timeMs, revisionTimeMs uint64, text string) *envelope.Signed {
	b := envelope.Block{ID: idAt(from, to, timeMs), Type: envelope.MessageIncoming}
	b.RevisionTimeMs = revisionTimeMs
	b.Body = must(e2ee.Seal(to.key(), b.Key(), revisionTimeMs, text))
	return from.sign(b)
}

func idAt(from, to *device, timeMs uint64) envelope.ID {
	return envelope.ID{From: from.account.Login, To: to.account.Login, TimeMs: timeMs}
}

func (d *device) sign(b envelope.Block) *envelope.Signed {
	return must(envelope.Sign(b, d.account.Key))
}

func fromNow(d time.Duration) uint64 { return uint64(time.Now().Add(d).UnixMilli()) }
