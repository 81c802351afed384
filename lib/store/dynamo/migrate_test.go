package dynamo

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestNewerSchemaIsRefused(t *testing.T) {
	s := open(t)
	must(t, s.apply(t.Context(), s.put(schemaKey.with(item{"version": number(schemaVersion() + 1)}), always)))

	if _, err := Open(t.Context(), s.unchecked, *s.table); !errors.Is(err, store.ErrNewerSchema) {
		t.Errorf("Open: %v", err)
	}
	lazy := New(s.unchecked, *s.table)
	for range 2 {
		if _, err := lazy.User(t.Context(), "alice"); !errors.Is(err, store.ErrNewerSchema) {
			t.Errorf("a read: %v", err)
		}
	}
}

func TestStepsWaitForTheDeploymentAndRunUntilTheySucceed(t *testing.T) {
	s, began, before := open(t), time.Now(), schemaVersion()
	runs, released := 0, steps
	t.Cleanup(func() { steps = released })
	steps = append(steps[:len(steps):len(steps)], func(context.Context, *Store) error {
		if runs++; runs == 1 {
			return errors.New("interrupted")
		}
		return nil
	})
	for _, c := range []struct {
		after   time.Duration
		fails   bool
		version int64
		runs    int
	}{
		{0, false, 1, 0},
		{deploymentTime - time.Second, false, 1, 0},
		{deploymentTime, true, before, 1},
		{deploymentTime, false, before + 1, 2},
		{2 * deploymentTime, false, before + 1, 2},
	} {
		migrateErr := s.Migrate(t.Context(), began.Add(c.after))
		_, version, err := s.readSchema(t.Context())
		must(t, err)
		if (migrateErr != nil) != c.fails || version != c.version || runs != c.runs {
			t.Fatalf("got version %d, %d runs and error %v; want %+v", version, runs, migrateErr, c)
		}
	}
}

// Functions of the earlier release add forwards with no pointer, and finish forwards without removing theirs.
func TestPointersAreMendedAfterAnEarlierRelease(t *testing.T) {
	s, ctx := open(t), t.Context()
	key := store.KeyOf(envelope.ID{From: "alice", To: "bob@b.example", TimeMs: 1}, envelope.MessageIncoming)
	older := store.Job{Lane: store.NewLane(store.LanePeer, "wss://b.example/ws"), ID: 1, Key: key}
	finished := older
	finished.ID = 2
	must(t, s.write(ctx, append(s.putPointers(finished), s.put(jobItem(older), absent))...))

	must(t, s.Migrate(ctx, time.Now()))
	must(t, s.Migrate(ctx, time.Now().Add(deploymentTime+time.Minute)))
	waiting, err := s.WaitingForwards(ctx, "alice")
	must(t, err)
	equal(t, "alice's forwards", waiting, []store.Job{older})
	pointer, err := s.get(ctx, pointerKey("alice", finished))
	must(t, err)
	equal(t, "the pointer that led nowhere", pointer, item(nil))
}
