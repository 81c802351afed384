package admin_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var alice, bob = probe.NewUser("Alice"), probe.NewUser("bob")

func send(h *rig.Data, attachments ...probe.File) (probe.Message, store.Key) {
	m := probe.NewMessage(alice, bob, "text")
	m.Files = attachments
	return m, h.Commit(m.Incoming(), m.Outgoing()).Key
}

func TestStats(t *testing.T) {
	h := rig.NewData(t)
	h.Device(alice, 0)
	h.Device(bob, 0)
	h.Device(bob, 1)
	_, key := send(h, h.Upload(10))
	deleted, _ := send(h, h.Upload(200))
	h.Commit(deleted.Block(envelope.MessageDeletedBySender))
	h.Commit(probe.Message{From: bob, To: alice, TimeMs: 5, Receipt: true, Body: "read"}.Incoming())
	h.Commit(probe.Message{From: bob, To: alice}.Block(envelope.ConversationDeletedByFrom))
	for range 250 {
		h.Enqueue(store.Job{Lane: store.NewLane(store.LanePeer, "wss://a.example/ws"), Key: key, DueMs: store.Parked})
	}
	want := admin.Stats{
		Users: 2, Sessions: 3, PushSubscriptions: 1, Messages: 1, Receipts: 1, Tombstones: 1, Boundaries: 1,
		Files: 2, FileBytes: 210, UnreferencedFiles: 1, UnreferencedBytes: 200, PendingJobs: 1, ParkedJobs: 250,
	}
	if got, err := h.Stats(t.Context()); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPeersAndRetry(t *testing.T) {
	h := rig.NewData(t)
	_, key := send(h)
	down, refusing := store.NewLane(store.LanePeer, "wss://down.example/ws"), store.NewLane(store.LanePeer, "wss://refusing.example/ws")
	h.Enqueue(store.Job{Lane: down, Key: key, CreatedMs: 20})
	h.Enqueue(store.Job{Lane: down, Key: key, CreatedMs: 10, DueMs: store.Parked})
	h.Enqueue(store.Job{Lane: refusing, Key: key, CreatedMs: 30, DueMs: store.Parked, LastError: "refused"})
	h.Enqueue(store.Job{Lane: store.NewLane(store.LanePush, "bob"), Key: key, DueMs: store.Parked})
	h.Must(h.Store.SetBackoff(t.Context(), down, store.Backoff{Failures: 3, UntilMs: 99, LastError: "no route"}))
	wantPeers := func(want ...admin.Peer) {
		t.Helper()
		if got, err := h.Peers(t.Context()); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	untouched := admin.Peer{URL: refusing.Target(), Parked: 1, OldestMs: 30, LastError: "refused"}
	wantPeers(admin.Peer{URL: down.Target(), Pending: 1, Parked: 1, OldestMs: 10, NextTryMs: 99, LastError: "no route"}, untouched)

	if _, err := h.Retry(t.Context(), "other.example", time.Now()); err == nil {
		t.Error("an unknown peer was retried")
	}
	if n, err := h.Retry(t.Context(), " Down.Example ", time.Now()); n != 1 || err != nil {
		t.Errorf("resumed %d, %v", n, err)
	}
	wantPeers(admin.Peer{URL: down.Target(), Pending: 2, OldestMs: 20}, untouched)
	if n, err := h.Retry(t.Context(), "", time.Now()); n != 2 || err != nil {
		t.Errorf("resumed %d, %v", n, err)
	}
}

// skewed is a store whose file rows or mailboxes are wrong.
type skewed struct {
	store.Store
	row         func(*store.File)
	lostMailbox string
}

func (s skewed) EachFile(ctx context.Context, visit func(store.File) error) error {
	return s.Store.EachFile(ctx, func(f store.File) error { s.row(&f); return visit(f) })
}

func (s skewed) Mailbox(ctx context.Context, id store.SessionID, span store.Span, limit int) ([]store.Entry, error) {
	if id.Login == s.lostMailbox {
		return nil, nil
	}
	return s.Store.Mailbox(ctx, id, span, limit)
}

func TestVerifyNamesEachFault(t *testing.T) {
	h := rig.NewData(t)
	missing, damaged, miscounted := h.Upload(10), h.Upload(20), h.Upload(30)
	send(h, missing, damaged, miscounted, miscounted)
	h.Upload(40)
	h.WantFaults()

	h.Must(h.Blobs.Delete(t.Context(), missing.Hash))
	h.Damage(damaged)
	h.Store = skewed{h.Store, func(f *store.File) {
		if f.Hash == miscounted.Hash {
			f.Refs, f.Live = 0, false
		}
	}, bob.Login}
	h.WantFaults(
		fmt.Sprintf("file %s is missing", missing.Hash),
		fmt.Sprintf("file %s is damaged", damaged.Hash),
		fmt.Sprintf("file %s: its reference count is off by -2", miscounted.Hash),
		fmt.Sprintf("file %s: a message lists it, but the store does not count it as present", miscounted.Hash),
		fmt.Sprintf("the mailbox of %s lacks 1 of its blocks", bob.Login),
	)
}

func TestAMessageDuringVerifyIsNoFault(t *testing.T) {
	h := rig.NewData(t)
	file := h.Upload(10)
	uncounted := int64(2)
	send(h, file)
	h.Store = skewed{Store: h.Store, row: func(f *store.File) { f.Refs, uncounted = f.Refs+uncounted, 0 }}
	h.WantFaults()
}

func TestCleanUpRefusesAnotherServersFiles(t *testing.T) {
	ours, theirs := rig.NewData(t), rig.NewData(t)
	theirs.Device(bob, 0)
	send(theirs, theirs.Upload(10))
	unused := theirs.Upload(20)
	var removed []envelope.Hash
	cleanUp := func(s store.Store) error {
		return admin.Data{Store: s, Blobs: theirs.Blobs}.CleanUp(t.Context(), -time.Hour, false, func(f files.Info) { removed = append(removed, f.Hash) })
	}
	if err := cleanUp(ours.Store); err == nil || !strings.Contains(err.Error(), "no users") {
		t.Errorf("with an empty store: %v", err)
	}
	ours.Device(bob, 0)
	send(ours, ours.Upload(10))
	if err := cleanUp(ours.Store); err == nil || !strings.Contains(err.Error(), "not there") {
		t.Errorf("with another store: %v", err)
	}
	if err := cleanUp(theirs.Store); err != nil || !slices.Equal(removed, []envelope.Hash{unused.Hash}) {
		t.Errorf("removed %v, %v", removed, err)
	}
}
