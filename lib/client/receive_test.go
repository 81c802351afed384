package client_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestAnOriginalAfterItsEdit(t *testing.T) {
	r, alice, bob := twoUsers(t)
	r.deliver(incoming(alice, bob, 1000, 2000, "the edit"))
	bob.wantTexts("alice", "the edit")
	r.deliver(incoming(alice, bob, 1000, 0, "the original"))
	bob.wantTexts("alice", "the edit")

	acks := r.acks()
	if len(acks) != 2 || *acks[0].RevisionTimeMs != 2000 || *acks[1].RevisionTimeMs != 0 || *acks[1].ReencryptedAtMs != 0 {
		t.Errorf("want an ack of each version, got %+v", acks)
	}
	bob.listen().expect("message the edit", "caught-up")
}

func TestEveryOrderOfArrivalEndsAlike(t *testing.T) {
	r, alice, bob := twoUsers(t)
	blocks := []*envelope.Signed{
		incoming(alice, bob, 999, 0, "below the boundary"),
		bob.sign(envelope.Block{ID: idAt(alice, bob, 1000), Type: envelope.ConversationDeletedByTo}),
		alice.sign(envelope.Block{ID: idAt(alice, bob, 500), Type: envelope.ConversationDeletedByFrom}),
		incoming(alice, bob, 1000, 0, "on the boundary"),
		incoming(alice, bob, 2000, 0, "first"), incoming(alice, bob, 2000, 1, "second"), incoming(alice, bob, 2000, 2, "third"),
		incoming(alice, bob, 3000, 0, "deleted"), incoming(alice, bob, 3000, 9000, "deleted, and edited later"),
		bob.sign(envelope.Block{ID: idAt(alice, bob, 3000), Type: envelope.MessageDeletedByRecipient}),
		incoming(alice, bob, 4000, 0, "emptied in the old way"),
		alice.sign(envelope.Block{Format: envelope.Format10, ID: idAt(alice, bob, 4000), Type: envelope.MessageIncoming, Version: envelope.Version{RevisionTimeMs: 1}}),
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 8 {
		fresh := newDevice(t, bob.account)
		random.Shuffle(len(blocks), func(i, j int) { blocks[i], blocks[j] = blocks[j], blocks[i] })
		for part := range slices.Chunk(blocks, 3) {
			r.deliver(part...)
			check(t, fresh.Sync(t.Context()))
		}
		r.deliver(blocks...)
		fresh.wantTexts("alice", "on the boundary", "third")
	}
}

func TestForgedAndMisdirectedBlocksAreRejectedAndAcknowledged(t *testing.T) {
	r, alice, bob := twoUsers(t)
	carol := register(t, r, "carol")
	genuine := incoming(alice, bob, 1000, 0, "genuine")
	r.deliver(
		genuine,
		carol.sign(incoming(alice, bob, 2000, 0, "forged").Block),
		carol.sign(envelope.Block{ID: genuine.ID, Type: envelope.MessageDeletedBySender}),
		alice.sign(envelope.Block{ID: idAt(alice, bob, 5000), Type: envelope.ConversationDeletedByTo}),
		incoming(alice, carol, 3000, 0, "for carol"),
		&envelope.Signed{Block: incoming(alice, bob, 4000, 0, "cut short").Block, Raw: genuine.Raw[:50]},
	)
	bob.wantTexts("alice", "genuine")
	if len(r.acks()) != 6 || len(bob.warned()) != 5 {
		t.Errorf("got %d acks and the warnings %v", len(r.acks()), bob.warned())
	}
}

func TestAnUnreadableBodyIsKeptAndNamed(t *testing.T) {
	r, alice, bob := twoUsers(t)
	for i, body := range []string{"RSA9 something else", "HPK1" + strings.Repeat("x", 60), "HPK1"} {
		r.deliver(alice.sign(envelope.Block{ID: idAt(alice, bob, uint64(i)), Type: envelope.MessageIncoming, Body: []byte(body)}))
	}
	history := bob.history("alice")
	for i, want := range []error{e2ee.ErrUnsupported, e2ee.ErrDecrypt, e2ee.ErrDamaged} {
		wantError(t, history[i].Err, want)
	}
}

func TestAMessageWaitsForItsSignersKey(t *testing.T) {
	r, alice, bob := twoUsers(t)
	alice.send("bob", "hello")
	r.onReply(wire.OpGetUser, func(f *wire.Frame) bool {
		if bytes.Contains(f.Payload, []byte("Alice")) {
			f.Status, f.Error = 503, wire.CodeDirectoryUnavailable
		}
		return true
	})
	bob.wantTexts("alice")
	if len(r.acks()) != 0 || len(bob.warned()) != 1 {
		t.Fatalf("got the acks %v and the warnings %v", r.acks(), bob.warned())
	}
	l := bob.listen()
	l.expect("caught-up")
	r.with(func() { r.tamper = nil })
	l.expect("message hello")
}

func TestTrustTakesWhatTheOldKeySignedAndThenNoMore(t *testing.T) {
	r, alice, bob := twoUsers(t)
	ctx := t.Context()
	bob = newDevice(t, bob.account, func(o *client.Options) { o.RetryFor = time.Millisecond })
	deleted := alice.send("bob", "deleted")
	bob.wantTexts("alice", "deleted")
	check(t, alice.Delete(ctx, deleted.ID))
	alice.send("bob", "pending")

	renewed := &device{account: must(client.NewAccount("Alice", r.url))}
	r.onReply(wire.OpGetUser, func(f *wire.Frame) bool {
		f.Payload = bytes.ReplaceAll(f.Payload, []byte(wire.EncodeBase64(alice.key())), []byte(wire.EncodeBase64(renewed.key())))
		return true
	})
	r.setDown(true)
	if err := bob.Trust(ctx, "alice", renewed.key()); !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("trusting without a server gave %v", err)
	}
	r.setDown(false)
	check(t, bob.Trust(ctx, "alice", renewed.key()))
	r.deliver(incoming(alice, bob, 1000, 0, "backdated by a thief"), incoming(renewed, bob, 2000, 0, "under the new key"))
	bob.wantTexts("alice", "under the new key", "pending")
}

// fullDisk fails every write at its commit while it is full.
type fullDisk struct {
	client.Store
	full atomic.Bool
}

var errDiskFull = errors.New("the disk is full")

func (d *fullDisk) Update(ctx context.Context, write func(client.Tx) error) error {
	return d.Store.Update(ctx, func(tx client.Tx) error {
		if err := write(tx); err != nil || !d.full.Load() {
			return err
		}
		return errDiskFull
	})
}

func TestNothingIsAcknowledgedThatWasNotStored(t *testing.T) {
	r, alice, bob := twoUsers(t)
	disk := &fullDisk{}
	bob = newDevice(t, bob.account, func(o *client.Options) { disk.Store, o.Store = o.Store, disk })
	alice.send("bob", "one")
	bob.wantTexts("alice", "one")

	alice.send("bob", "two")
	disk.full.Store(true)
	wantError(t, bob.Sync(t.Context()), errDiskFull)
	if acks := r.acks(); len(acks) != 1 {
		t.Fatalf("got the acks %v", acks)
	}
	disk.full.Store(false)
	bob.wantTexts("alice", "one", "two")
}

func TestALongBacklogIsAcknowledgedInBatches(t *testing.T) {
	r, alice, bob := twoUsers(t)
	const count = 600
	for i := range count {
		r.deliver(incoming(alice, bob, uint64(i), 0, strconv.Itoa(i)))
	}
	check(t, bob.Sync(t.Context()))
	batches := sent[wire.Acks](r, wire.OpAckSessionDelivery)
	if len(r.acks()) != count || len(batches) > count/2 || slices.ContainsFunc(batches, func(b wire.Acks) bool { return len(b.Acks) > wire.MaxAcks }) {
		t.Errorf("got %d acks in %d batches", len(r.acks()), len(batches))
	}
	last := must(bob.History(t.Context(), "alice", 2))
	if chats := must(bob.Chats(t.Context())); chats[0].Unread != count || last[0].Text != "598" || last[1].Text != "599" {
		t.Errorf("got the chats %+v, ending in %+v", chats, last)
	}
}

func TestDeletedContentLeavesTheDisk(t *testing.T) {
	r, alice, bob := twoUsers(t)
	onDisk := func(b *envelope.Signed) (found bool) {
		for _, name := range must(filepath.Glob(bob.path + "*")) {
			content := must(os.ReadFile(name))
			found = found || bytes.Contains(content, b.Body[4:36]) || bytes.Contains(content, b.Body[len(b.Body)-16:])
		}
		return found
	}
	long := strings.Repeat("long ", 2000)
	cleared, edited, deleted := incoming(alice, bob, 1, 0, long), incoming(alice, bob, 20, 0, "short"), incoming(alice, bob, 30, 0, long)
	r.deliver(cleared, edited, deleted)
	check(t, bob.Sync(t.Context()))
	if !onDisk(cleared) || !onDisk(edited) || !onDisk(deleted) {
		t.Fatal("the test cannot see what is stored")
	}
	r.deliver(
		alice.sign(envelope.Block{ID: idAt(alice, bob, 10), Type: envelope.ConversationDeletedByFrom}),
		incoming(alice, bob, 20, 1, "a new and longer text"),
		alice.sign(envelope.Block{ID: deleted.ID, Type: envelope.MessageDeletedBySender}),
	)
	bob.wantTexts("alice", "a new and longer text")
	if onDisk(cleared) || onDisk(edited) || onDisk(deleted) {
		t.Errorf("still there: cleared %t, edited %t, deleted %t", onDisk(cleared), onDisk(edited), onDisk(deleted))
	}
}

func TestListenReportsEachChange(t *testing.T) {
	_, alice, bob := twoUsers(t)
	ctx := t.Context()
	l := bob.listen()
	l.expect("caught-up")
	m := alice.send("bob", "one")
	l.expect("message one")
	must(alice.Edit(ctx, m.ShortID(), "two"))
	l.expect("edited two")
	must(alice.Reencrypt(ctx, "bob"))
	check(t, alice.Delete(ctx, m.ID))
	l.expect("deleted")
	mine := bob.send("alice", "three")
	l.expect("message three")
	check(t, alice.Sync(ctx))
	check(t, alice.MarkRead(ctx, mine.ID))
	l.expect("read three")
	check(t, alice.Clear(ctx, "bob"))
	l.expect("cleared")
	wantError(t, l.stop(), context.Canceled)
}

func TestListenShowsWhatAnotherProcessFetched(t *testing.T) {
	r, alice, bob := twoUsers(t)
	other := openDevice(t, bob.account, bob.path)
	alice.send("bob", "before")
	gone := alice.send("bob", "fetched, then deleted")
	check(t, other.Sync(t.Context()))
	check(t, other.Delete(t.Context(), gone.ID))
	l := bob.listen()
	l.expect("message before", "deleted", "caught-up")

	// This one comes over the other process's connection alone.
	r.deliver(incoming(alice, bob, 1000, 0, "meanwhile"))
	check(t, other.Sync(t.Context()))
	l.expect("message meanwhile")
	wantError(t, l.stop(), context.Canceled)
	other.listen().expect("caught-up")
}

func TestAnEventWhoseHandlerFailedComesAgain(t *testing.T) {
	_, alice, bob := twoUsers(t)
	alice.send("bob", "one")
	alice.send("bob", "two")
	check(t, bob.Sync(t.Context()))
	failure := errors.New("not now")
	wantError(t, bob.Listen(t.Context(), func(e client.Event) error {
		if e.Message.Text == "two" {
			return failure
		}
		return nil
	}), failure)
	bob.listen().expect("message two", "caught-up")
}

func TestReceiptsReachTheSenderAndTheReadersOtherDevices(t *testing.T) {
	r, alice, bob := twoUsers(t)
	first, second := alice.send("bob", "one"), alice.send("bob", "two")
	check(t, bob.Sync(t.Context()))
	check(t, bob.MarkRead(t.Context(), first.ID))

	// Nobody but its recipient can mark a message as read, and no body is too odd to be passed over.
	carol := register(t, r, "carol")
	id, _, _ := envelope.ParseMessageKey(second.ID + "|1")
	body := binary.BigEndian.AppendUint64([]byte("\x03bob\x05Alice"), id.TimeMs)
	body = append(binary.BigEndian.AppendUint32(body, id.Nonce), 0, 1)
	var timeMs uint64
	receipt := func(from *device, body []byte) *envelope.Signed {
		timeMs++
		return from.sign(envelope.Block{Format: envelope.FormatLegacy, ID: idAt(from, alice, timeMs), Type: envelope.ReceiptIncoming, Body: body})
	}
	r.deliver(receipt(carol, body), receipt(bob, body[:5]), receipt(bob, []byte{255}))
	if h := alice.history("bob"); !h[0].Read || h[1].Read {
		t.Errorf("alice has %+v", h)
	}
	r.deliver(receipt(bob, body))
	if h := alice.history("bob"); !h[1].Read {
		t.Errorf("alice has %+v", h)
	}

	laptop := newDevice(t, bob.account)
	check(t, laptop.Sync(t.Context()))
	if chats := must(laptop.Chats(t.Context())); len(chats) != 1 || chats[0].Unread != 1 || chats[0].Peer != "Alice" {
		t.Errorf("the other device has %+v", chats)
	}
}

func TestAHandlerCanSkipAnEventOrPutItOff(t *testing.T) {
	_, alice, bob := twoUsers(t)
	alice.send("bob", "hopeless")
	regretted := alice.send("bob", "regretted")
	alice.send("bob", "fine")
	var got []string
	done := errors.New("done")
	wantError(t, bob.Listen(t.Context(), func(e client.Event) error {
		switch got = append(got, e.Message.Text); e.Message.Text {
		case "hopeless":
			_, err := bob.Send(t.Context(), "nobody", "hello")
			return client.SkipIfFinal(err)
		case "regretted":
			return errors.Join(client.ErrLater, bob.Delete(t.Context(), regretted.ID))
		}
		return done
	}), done)
	if !slices.Equal(got, []string{"hopeless", "regretted", "fine"}) || len(bob.warned()) != 2 {
		t.Errorf("got %q and the warnings %v", got, bob.warned())
	}
	if err := client.SkipIfFinal(client.ErrUnreachable); errors.Is(err, client.ErrSkip) {
		t.Error("an outage would skip events")
	}
}
