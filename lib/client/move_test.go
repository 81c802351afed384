package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/wire"
)

// twoServers has both users on the first, which also holds the records.
func twoServers(t *testing.T) (old, next *relay, alice, bob *device) {
	old, alice, bob = twoUsers(t)
	return old, startRelay(t, server.Options{Directory: old.url}), alice, bob
}

func TestAMoveBringsMoreFilesThanOneReplyCanAskFor(t *testing.T) {
	_, next, alice, bob := twoServers(t)
	for i := range 5 {
		var files []fs.File
		for j := range envelope.MaxAttachments {
			files = append(files, fileOf("f", fmt.Append(nil, i, j)))
		}
		must(alice.Send(t.Context(), "bob", strconv.Itoa(i), files...))
	}
	check(t, bob.Sync(t.Context()))
	reports := must(bob.SetAccessServers(t.Context(), next.url))
	if len(reports) != 1 || reports[0].Messages != 5 || len(reports[0].Left) != 0 {
		t.Fatalf("got %+v", reports)
	}
	fresh := newDevice(t, bob.account)
	if got := must(fresh.Download(t.Context(), fresh.history("alice")[4].Files[11])); string(got) != "4 11" {
		t.Errorf("got %q", got)
	}
}

func TestAMoveThatIsCutShortIsFinishedByTheNextCall(t *testing.T) {
	rig.Slow(t)
	old, next, alice, bob := twoServers(t)
	texts := fill(t, old, alice, bob, 250)
	check(t, bob.Sync(t.Context())) // The old server would pass on what no device has fetched.
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	bob = openDevice(t, bob.account, bob.path, func(o *client.Options) { o.Progress = func(string, int64, int64) { interrupt() } })
	_, err := bob.SetAccessServers(ctx, next.url)
	wantError(t, err, context.Canceled)
	must(bob.SetAccessServers(t.Context(), next.url))
	newDevice(t, bob.account).wantTexts("alice", texts...)
}

// forgetDeletionBlocks leaves of each deletion only what format 1 stored.
func (d *device) forgetDeletionBlocks() {
	store := must(sqlitestore.Open(d.t.Context(), d.path))
	defer store.Close()
	check(d.t, store.Update(d.t.Context(), func(tx client.Tx) error {
		for _, key := range must(tx.Keys("deleted/", "deleted0")) {
			check(d.t, tx.Put(key, []byte("true")))
		}
		return tx.Delete("boundary/alice")
	}))
}

// Format 1 kept no block for a deletion, so the device signs its own.
func TestDeletionsOfFormat1AreRestoredToo(t *testing.T) {
	old, next, alice, bob := twoServers(t)
	cleared, deleted := incoming(alice, bob, 1000, 0, "cleared"), incoming(alice, bob, 3000, 0, "deleted")
	old.deliver(
		alice.sign(envelope.Block{ID: idAt(alice, bob, 2000), Type: envelope.ConversationDeletedByFrom}),
		alice.sign(envelope.Block{ID: deleted.ID, Type: envelope.MessageDeletedBySender}),
	)
	check(t, bob.Sync(t.Context()))
	bob.forgetDeletionBlocks()
	must(bob.SetAccessServers(t.Context(), next.url))
	for _, b := range []*envelope.Signed{cleared, deleted, incoming(alice, bob, 4000, 0, "kept")} {
		submit(t, next, wire.OpReceiveIncomingMessage, wire.Submit{IncomingBlobB64: blob(b)})
	}
	newDevice(t, bob.account).wantTexts("alice", "kept")
}

func TestAServerCannotForgeWithAPreviousKeyOfItsOwn(t *testing.T) {
	r, alice, bob := twoUsers(t)
	forger := &device{account: must(client.NewAccount("Alice", r.url))}
	r.onReply(wire.OpGetUser, func(f *wire.Frame) bool {
		var found wire.FoundUser
		if json.Unmarshal(f.Payload, &found) == nil && found.Login == "Alice" {
			found.PreviousKeys = []wire.PreviousKey{{ClientKey: wire.EncodeBase64(forger.key()), Retired: wire.Retired{UntilMs: 5000}}}
			f.Payload = must(json.Marshal(found))
		}
		return true
	})
	r.deliver(incoming(forger, bob, 1000, 0, "unproven"), incoming(alice, bob, 2000, 0, "genuine"))
	bob.wantTexts("alice", "genuine")
	if !slices.ContainsFunc(bob.warned(), func(err error) bool { return errors.Is(err, client.ErrKeyChanged) }) {
		t.Errorf("got the warnings %v", bob.warned())
	}

	// Once the user vouches for the key, it counts for its own time alone.
	check(t, bob.Trust(t.Context(), "alice", forger.key()))
	r.deliver(incoming(forger, bob, 1000, 0, "unproven"), incoming(forger, bob, 6000, 0, "too late"))
	bob.wantTexts("alice", "unproven", "genuine")
}

func (r *relay) ops() (ops []string) {
	r.with(func() {
		for _, request := range r.requests {
			ops = append(ops, request.Op)
		}
		r.requests = nil
	})
	return ops
}

func TestAnOrdinaryLoginAsksForNothingMore(t *testing.T) {
	r, alice, bob := twoUsers(t)
	register(t, r, "carol")
	alice = alice.replaceKey()
	alice.send("bob", "one")
	bob.send("alice", "two")
	check(t, alice.Block(t.Context(), "carol"))
	for range 2 {
		check(t, alice.Sync(t.Context()))
	}
	r.ops()
	check(t, alice.Sync(t.Context()))
	want := []string{wire.OpGetServerInfo, wire.OpSessionLogin}
	if got := r.ops(); !slices.Equal(got, want) {
		t.Errorf("got the requests %v", got)
	}
}

func TestALoginAfterASendDoesNotAskAboutItsPair(t *testing.T) {
	r, alice, _ := twoUsers(t)
	check(t, alice.Sync(t.Context()))
	alice.send("bob", "hello")
	r.ops()
	check(t, alice.Sync(t.Context()))
	if got := r.ops(); slices.Contains(got, wire.OpRestoreHistory) {
		t.Errorf("got the requests %v", got)
	}
}

// The writer has not logged in since the copy was made, so nothing in its login shows the loss.
func TestAPairIsSubmittedAgainAfterAnotherDeviceRestoredHalfOfIt(t *testing.T) {
	t.Parallel()
	s, saved := rig.StartServer(t), t.TempDir()
	alice, bob := newDevice(t, must(client.NewAccount("alice", s.URL()))), newDevice(t, must(client.NewAccount("bob", s.URL())))
	check(t, errors.Join(alice.Register(t.Context()), bob.Register(t.Context())))
	laptop := newDevice(t, alice.account)
	alice.send("bob", "kept")
	for range 2 {
		check(t, errors.Join(alice.Sync(t.Context()), laptop.Sync(t.Context())))
	}
	s.Stop()
	check(t, os.CopyFS(saved, os.DirFS(s.Data)))
	s.Start()
	alice.send("bob", "lost")
	laptop.wantTexts("bob", "kept", "lost")
	s.Stop()
	check(t, errors.Join(os.RemoveAll(s.Data), os.CopyFS(s.Data, os.DirFS(saved))))
	s.Start()

	check(t, errors.Join(laptop.Sync(t.Context()), alice.Sync(t.Context())))
	bob.wantTexts("alice", "kept", "lost")
}

func TestAMoveGoesOnWhereItStoppedOverALinkThatKeepsDropping(t *testing.T) {
	rig.Slow(t)
	old, next, alice, bob := twoServers(t)
	texts := fill(t, old, alice, bob, 400)
	check(t, bob.Sync(t.Context()))
	replies := 0
	next.onReply(wire.OpRestoreHistory, func(*wire.Frame) bool {
		replies++
		return replies%2 == 1
	})
	bob = bob.reopen(func(o *client.Options) { o.RetryFor = time.Second })
	must(bob.SetAccessServers(t.Context(), next.url))
	offered := 0
	for _, request := range sent[wire.Restore](next, wire.OpRestoreHistory) {
		offered += len(request.BlobsB64)
	}
	if left := must(bob.Unfinished(t.Context())); offered > 2*len(texts)+10 || !left.Done() || len(left.Former) != 0 {
		t.Errorf("%d blocks were offered, and %+v is left", offered, left)
	}
	newDevice(t, bob.account).wantTexts("alice", texts...)
}

func TestABlockThatWaitsHoldsUpNoOtherAndIsNamed(t *testing.T) {
	old, next, alice, bob := twoServers(t)
	texts := fill(t, old, alice, bob, 3)
	check(t, bob.Sync(t.Context()))
	next.onReply(wire.OpRestoreHistory, func(f *wire.Frame) bool {
		var reply wire.Restored
		check(t, json.Unmarshal(f.Payload, &reply))
		reply.Outcomes[0] = wire.CodeQuotaExceeded
		f.Payload = must(json.Marshal(reply))
		return true
	})
	reports, err := bob.SetAccessServers(t.Context(), next.url)
	wantError(t, err, client.ErrUnfinished)
	first := must(bob.History(t.Context(), "alice", 0))[0]
	if len(reports) != 1 || reports[0].Messages != 2 || len(reports[0].Left) != 1 || reports[0].Left[0].ID != first.ID {
		t.Fatalf("got %+v", reports)
	}
	if len(sent[wire.CompleteMove](old, wire.OpCompleteMove)) != 0 {
		t.Error("the move was called complete")
	}

	next.onReply("", nil)
	if left := must(bob.Reconcile(t.Context())); len(left.Former) != 0 {
		t.Errorf("%+v is left", left)
	}
	newDevice(t, bob.account).wantTexts("alice", texts...)
}

func TestTextSurvivesAMoveFromADeadServerAndItsFileFollowsIfThatComesBack(t *testing.T) {
	t.Parallel()
	ctx, directory := t.Context(), startRelay(t, server.Options{})
	old, next := startRelay(t, server.Options{Directory: directory.url}), startRelay(t, server.Options{Directory: directory.url})
	alice := register(t, directory, "alice", old.url)
	register(t, directory, "bob", old.url)
	m := must(alice.Send(ctx, "bob", "text", files("photo")...))
	old.setDown(true)
	reports := must(alice.SetAccessServers(ctx, next.url))
	if left := reports[0].Left; len(left) != 1 || left[0].ID != m.ID || left[0].Code != wire.CodeFileNotFound || !left[0].TextKept {
		t.Fatalf("got %+v", reports)
	}
	if got := newDevice(t, alice.account).history("bob"); len(got) != 1 || got[0].Text != "text" || len(got[0].Files) != 0 {
		t.Fatalf("got %+v", got)
	}

	old.setDown(false)
	if left := must(alice.Reconcile(ctx)); len(left.Left)+len(left.Former) != 0 {
		t.Fatalf("%+v is left", left)
	}
	old.setDown(true)
	fresh := newDevice(t, alice.account)
	if got := must(fresh.Download(ctx, fresh.history("bob")[0].Files[0])); string(got) != "photo" {
		t.Errorf("got %q", got)
	}
}

func TestAnAccessServerCannotHaveItsOwnListSigned(t *testing.T) {
	old, next, _, bob := twoServers(t)
	must(bob.SetAccessServers(t.Context(), next.url))
	next.lieAbout("bob", func(u *wire.User) {
		u.AccessServers, u.Version = append(u.AccessServers, "ws://127.0.0.1:1/ws"), u.Version+1000
	})
	updates := len(sent[wire.UpdateUser](old, wire.OpUpdateUser))
	for range 2 {
		_, _ = bob.Reconcile(t.Context())
	}
	if len(sent[wire.UpdateUser](old, wire.OpUpdateUser)) != updates {
		t.Error("the device signed a list that only an access server had shown it")
	}
}

func TestADeviceThatMissedAMoveHearsOfWhatTheFormerServerCouldNotPassOn(t *testing.T) {
	t.Parallel()
	ctx, directory := t.Context(), startRelay(t, server.Options{})
	old := startRelay(t, server.Options{Directory: directory.url})
	alice, bob := register(t, directory, "alice", old.url), register(t, directory, "bob")
	stale := newDevice(t, alice.account)
	check(t, stale.Sync(ctx))
	must(alice.SetAccessServers(ctx, directory.url))
	check(t, bob.Block(ctx, "alice"))
	stale.send("bob", "refused")
	if got := stale.history("bob"); len(got) != 1 || got[0].Undelivered == nil || got[0].Undelivered.Code != wire.CodeNotAccepted {
		t.Errorf("got %+v", got)
	}
}

func TestAnotherDeviceFinishesAMoveThatWasCutShort(t *testing.T) {
	t.Parallel()
	ctx, directory := t.Context(), startRelay(t, server.Options{})
	old, next := startRelay(t, server.Options{Directory: directory.url}), startRelay(t, server.Options{Directory: directory.url})
	phone, bob := register(t, directory, "alice", old.url), register(t, directory, "bob", old.url)
	laptop, tablet := newDevice(t, phone.account), newDevice(t, phone.account)
	check(t, errors.Join(phone.Sync(ctx), laptop.Sync(ctx)))
	bob.send("alice", "fetched by the tablet") // So the old server does not pass it on.
	check(t, tablet.Sync(ctx))
	old.setDown(true)
	must(laptop.SetAccessServers(ctx, next.url))

	if left := must(phone.Reconcile(ctx)); len(left.Former) != 1 {
		t.Fatalf("got %+v", left)
	}
	old.setDown(false)
	if left := must(phone.Reconcile(ctx)); len(left.Former) != 0 {
		t.Fatalf("got %+v", left)
	}
	newDevice(t, phone.account).wantTexts("bob", "fetched by the tablet")
}
