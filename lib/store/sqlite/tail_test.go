package sqlite

import (
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// Two handles on one file stand for a server and an admin command. Each must see the other's tail, however
// the indexing and the restarts fall, so every outcome must be that of the store in memory.
func TestTwoProcessesShareTheTail(t *testing.T) {
	path, random, model := filepath.Join(t.TempDir(), "test.db"), rand.New(rand.NewPCG(1, 1)), memory.New(0)
	stores := []*Store{open(t, path), open(t, path)}
	for step := range 600 {
		block := envelope.Block{ID: envelope.ID{From: "a", To: "b", Nonce: random.Uint32N(150)}, Type: envelope.MessageDeletedBySender}
		if random.IntN(8) > 0 {
			block.Type, block.Body, block.RevisionTimeMs = envelope.Type(1+random.IntN(2)), []byte("x"), random.Uint64N(3)
		}
		signed, err := envelope.Sign(block, make([]byte, 64))
		must(t, err)
		sub, i := store.Submission{Blocks: []*envelope.Signed{signed}, Now: time.Now()}, random.IntN(2)
		want, _ := model.Commit(t.Context(), sub)
		if got, err := stores[i].Commit(t.Context(), sub); err != nil || got.Outcome != want.Outcome {
			t.Fatalf("step %d is %s, want %s; error %v", step, got.Outcome, want.Outcome, err)
		}
		if seen, err := stores[1-i].Records(t.Context(), []store.Key{sub.Key()}); err != nil || seen[0].IsZero() {
			t.Fatalf("after step %d the other process finds no record; error %v", step, err)
		}
		switch random.IntN(40) {
		case 0:
			must(t, stores[i].write(t.Context(), (*writer).indexTail))
		case 1:
			must(t, stores[i].Close())
			stores[i] = open(t, path)
		}
	}
	must(t, stores[0].Scrub(t.Context()))
	must(t, storetest.Audit(t.Context(), stores[1]))
	wantIntact(t, stores[1])
}

func wantIntact(t *testing.T, s *Store) {
	t.Helper()
	var verdict string
	if err := s.read(t.Context(), func(c *conn) error { return c.row("PRAGMA integrity_check", nil, &verdict) }); err != nil || verdict != "ok" {
		t.Errorf("SQLite's own check says %q, %v", verdict, err)
	}
}

func TestProcessesGiveJobsDifferentIDsInOneMillisecond(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "test.db"), time.Now()
	boundary, err := envelope.Sign(envelope.Block{ID: envelope.ID{From: "a", To: "b"}, Type: envelope.ConversationDeletedByFrom}, make([]byte, 64))
	must(t, err)
	sub := store.Submission{Blocks: []*envelope.Signed{boundary}, Now: now}
	job := store.NewJob(store.NewLane(store.LaneErase, sub.Key().Conversation()), sub.Key(), now)
	for i := range 4 {
		s := open(t, path)
		if i == 2 { // A boundary's commit has such a job too.
			_, err = s.Commit(t.Context(), sub)
		} else {
			_, err = s.Enqueue(t.Context(), "", now, []store.Job{job})
		}
		must(t, err)
		if jobs, err := s.Jobs(t.Context(), job.Lane, store.Job{}, 9); err != nil || len(jobs) != i+1 {
			t.Fatalf("got %d jobs and the error %v, want %d", len(jobs), err, i+1)
		}
	}
}
