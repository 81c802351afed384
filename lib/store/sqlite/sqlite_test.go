package sqlite

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, filepath.Join(t.TempDir(), "test.db")) })
}

func TestRefusesNewerSchema(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my data? 100% #1.db")
	s := open(t, path)
	if err := s.write(t.Context(), func(w *writer) error { return w.exec(fmt.Sprint("PRAGMA user_version = ", len(steps)+1)) }); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), path); !errors.Is(err, store.ErrNewerSchema) {
		t.Fatalf("got %v, want ErrNewerSchema", err)
	}
}

func TestEveryCommitIsSynced(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "test.db"))
	var mode string
	var synchronous int
	err := s.write(t.Context(), func(w *writer) error {
		return w.row("SELECT * FROM pragma_journal_mode, pragma_synchronous", nil, &mode, &synchronous)
	})
	if err != nil || mode != "wal" || synchronous != 2 {
		t.Fatalf("journal_mode %q, synchronous %d, error %v; want wal and 2 (FULL)", mode, synchronous, err)
	}
}

func TestWaitingLanes(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "test.db"))
	_, err := s.Enqueue(t.Context(), "", time.UnixMilli(1000), []store.Job{
		{Lane: "due", DueMs: 1000}, {Lane: "due", DueMs: store.Parked}, {Lane: "later", DueMs: 1001}, {Lane: "parked", DueMs: store.Parked},
	})
	lanes, readErr := s.WaitingLanes(t.Context())
	if err = errors.Join(err, readErr); err != nil || !slices.Equal(lanes, []store.Lane{"due", "later"}) {
		t.Errorf("got %q, %v", lanes, err)
	}
}
