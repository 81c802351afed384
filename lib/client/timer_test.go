package client_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// These tests set long timers and move a device's clock, so that none of them waits or can be late.

// timedChat returns two users whose timer of an hour is in force.
func timedChat(t *testing.T) (r *relay, alice, bob *device) {
	r, alice, bob = twoUsers(t)
	bob.send("alice", "lasting")
	check(t, alice.SetTimer(t.Context(), "bob", time.Hour))
	bob.wantTimer("alice", "1h0m0s by alice")
	alice.wantTimer("bob", "1h0m0s by alice")
	return r, alice, bob
}

// wantTimer catches up first.
func (d *device) wantTimer(peer, want string) {
	d.t.Helper()
	check(d.t, d.Sync(d.t.Context()))
	timer := must(d.Timer(d.t.Context(), peer))
	got := fmt.Sprint(timer.Age, " by ", timer.By)
	if timer.Waiting {
		got += ", waiting"
	}
	if got != want {
		d.t.Fatalf("%s has the timer %q with %s, want %q", d.account.Login, got, peer, want)
	}
}

// later returns another process on the device's store, which has not connected, and whose clock is that much ahead.
func (d *device) later(by time.Duration) *device {
	other := openDevice(d.t, d.account, d.path)
	other.SkewClock(by)
	return other
}

// storedBlocks returns the blocks in a device's store, and all of its keys and other values as text.
func (d *device) storedBlocks() (blocks []*envelope.Signed, rest map[string]string) {
	store := must(sqlitestore.Open(d.t.Context(), d.path))
	defer store.Close()
	rest = map[string]string{}
	check(d.t, store.View(d.t.Context(), func(tx client.Tx) error {
		for _, key := range must(tx.Keys("", "\x7f")) {
			value := must(tx.Get(key))
			if b, err := envelope.Parse(value); err == nil {
				blocks = append(blocks, b)
			}
			rest[key] = string(value)
		}
		return nil
	}))
	return blocks, rest
}

// pairsBetween returns the recipients' copies that one user has submitted for another.
func (r *relay) pairsBetween(from, to string) (blocks []*envelope.Signed) {
	for _, pair := range sent[wire.Submit](r, wire.OpSendMessagePair) {
		b := must(envelope.Parse(must(wire.DecodeBase64(pair.IncomingBlobB64))))
		if strings.EqualFold(b.From, from) && strings.EqualFold(b.To, to) {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

func TestAnExpiredMessageLeavesNothingOnADeviceThatWasClosed(t *testing.T) {
	_, alice, bob := timedChat(t)
	ctx := t.Context()
	brief := alice.send("bob", "brief")
	if got := brief.ExpiresAt.Sub(brief.Time); got != time.Hour {
		t.Fatalf("the message lasts %s", got)
	}
	if edited := must(alice.Edit(ctx, brief.ID, "brief, edited")); !edited.ExpiresAt.Equal(brief.ExpiresAt) {
		t.Fatalf("the edit expires at %s, and the message at %s", edited.ExpiresAt, brief.ExpiresAt)
	}
	bob.wantTexts("alice", "lasting", "brief, edited")
	check(t, bob.React(ctx, brief.ID, "👍"))
	check(t, bob.MarkRead(ctx, brief.ID))
	alice.wantTexts("bob", "lasting", "brief, edited")
	alice.send("bob", "unread")
	bob.wantTexts("alice", "lasting", "brief, edited", "unread")

	for peer, d := range map[string]*device{"bob": alice, "alice": bob} {
		if got := must(d.later(59*time.Minute).History(ctx, peer, 0)); len(got) != 3 {
			t.Fatalf("before their time there are %d messages with %s", len(got), peer)
		}
		before, _ := d.storedBlocks()
		expiring := slices.DeleteFunc(before, func(b *envelope.Signed) bool { return b.ExpiresAtMs == 0 })
		if len(expiring) != 4 {
			t.Fatalf("%d blocks expire, want two messages and two notes", len(expiring))
		}
		d = d.later(2 * time.Hour)
		chat := must(d.Chat(ctx, peer))
		if chat.Last.Text != "lasting" || peer == "alice" && chat.Unread != 0 || len(must(d.Search(ctx, "brief", ""))) != 0 {
			t.Errorf("the chat with %s is %+v", peer, chat)
		}
		d.wantNoTraceOf(expiring)
		events, _, err := d.Events(ctx, 0, 100, 0)
		check(t, err)
		var got []string
		for _, e := range events {
			if e.Kind != client.EventTimer {
				got = append(got, string(e.Kind)+" "+e.Message.Text)
			}
		}
		if want := []string{"message lasting", "expired ", "expired "}; !slices.Equal(got, want) {
			t.Errorf("the events are %q, want %q", got, want)
		}
	}
}

// wantNoTraceOf looks at the file's bytes, and at every key and value but the events, which hold only ids.
func (d *device) wantNoTraceOf(blocks []*envelope.Signed) {
	d.t.Helper()
	file := must(os.ReadFile(d.path))
	_, stored := d.storedBlocks()
	for _, b := range blocks {
		if bytes.Contains(file, b.Body[4:36]) {
			d.t.Errorf("the file still has the body of %s", b.Key())
		}
		place := fmt.Sprintf("%020d/%010d", b.TimeMs, b.Nonce)
		for key, value := range stored {
			if !strings.HasPrefix(key, "event/") && strings.Contains(key+value, place) {
				d.t.Errorf("%s still names %s", key, b.Key())
			}
		}
	}
}

func TestAClockThatIsAheadOfTheServersErasesNothingEarly(t *testing.T) {
	_, alice, bob := timedChat(t)
	ctx := t.Context()
	alice.send("bob", "brief")
	wrong := newDevice(t, bob.account)
	wrong.SkewClock(3 * time.Hour)
	wrong.wantTexts("alice", "lasting", "brief")
	for by, want := range []int{2, 1} { // What it has measured outlasts the process.
		if got := must(wrong.later(3*time.Hour+time.Duration(by)*2*time.Hour).History(ctx, "alice", 0)); len(got) != want {
			t.Errorf("%d hours on it has %d messages, want %d", 2*by, len(got), want)
		}
	}

	// A clock can be too wrong to be corrected.
	const ahead = 400 * 24 * time.Hour
	broken := newDevice(t, bob.account)
	broken.SkewClock(ahead)
	must(broken.Contact(ctx, "alice"))
	if got := broken.later(ahead).ExpiredThrough(ctx); got.After(time.Now().Add(time.Minute)) {
		t.Errorf("it takes %s to have come", got)
	}
}

func TestATimerWaitsForAnAnswerThatAStrangerDoesNotGet(t *testing.T) {
	r, alice, bob := twoUsers(t)
	ctx := t.Context()
	for _, bad := range []time.Duration{-time.Hour, time.Second, client.MaxTimer + time.Second} {
		wantError(t, alice.SetTimer(ctx, "bob", bad), client.ErrBadDraft)
	}
	check(t, alice.SetTimer(ctx, "bob", time.Hour))
	if m := alice.send("bob", "hello"); !m.ExpiresAt.IsZero() {
		t.Error("a message expires while the timer is waiting")
	}
	bob.wantTimer("alice", "1h0m0s by alice")
	alice.wantTimer("bob", "1h0m0s by alice, waiting")
	if got := r.pairsBetween("bob", "alice"); len(got) != 0 {
		t.Fatal("a request was answered")
	}
	if m := bob.send("alice", "hello to you"); m.ExpiresAt.IsZero() {
		t.Error("the answer does not expire")
	}
	alice.wantTimer("bob", "1h0m0s by alice")

	check(t, bob.Block(ctx, "alice"))
	r.deliver(noteTo(alice, bob, fmt.Sprintf(`{"timer":{"ms":7200000,"timeMs":%d,"by":"bob"}}`, fromNow(time.Second))))
	bob.wantTimer("alice", "2h0m0s by alice") // Alice cannot put it down to Bob.
	if got := r.pairsBetween("bob", "alice"); len(got) != 2 {
		t.Errorf("Bob has sent %d pairs, want one message and one answer", len(got))
	}
}

// noteTo makes the recipient's copy of a note by hand, dated a few seconds ahead.
func noteTo(from, to *device, note string) *envelope.Signed {
	b := envelope.Block{ID: idAt(from, to, fromNow(2*time.Second)), Type: envelope.ReceiptIncoming}
	b.Body = must(e2ee.Seal(to.key(), b.Key(), 0, note))
	return from.sign(b)
}

func TestATimerThatIsOutOfRangeOrFromTheFutureIsIgnored(t *testing.T) {
	r, alice, bob := timedChat(t)
	for _, timer := range []string{
		fmt.Sprintf(`{"ms":4999,"timeMs":%d,"by":"alice"}`, fromNow(time.Second)),
		fmt.Sprintf(`{"ms":31536000001,"timeMs":%d,"by":"alice"}`, fromNow(time.Second)),
		fmt.Sprintf(`{"ms":5000,"timeMs":%d,"by":"carol"}`, fromNow(time.Second)),
		fmt.Sprintf(`{"ms":5000,"timeMs":%d,"by":"alice"}`, fromNow(time.Hour)),
	} {
		r.deliver(noteTo(alice, bob, `{"timer":`+timer+`}`))
		bob.wantTimer("alice", "1h0m0s by alice")
	}
}

func TestATimerOutlivesAClear(t *testing.T) {
	r, alice, bob := timedChat(t)
	ctx := t.Context()
	check(t, bob.SetTimer(ctx, "alice", 2*time.Hour))
	bob.send("alice", "so that the boundary is after the note")
	check(t, bob.Clear(ctx, "alice"))
	alice.wantTimer("bob", "2h0m0s by bob")
	bob.wantTimer("alice", "2h0m0s by bob")

	alice.send("bob", "and after the answer")
	check(t, alice.Clear(ctx, "bob"))
	before := len(r.pairsBetween("alice", "bob")) + len(r.pairsBetween("bob", "alice"))
	newDevice(t, alice.account).wantTimer("bob", "2h0m0s by bob")
	newDevice(t, bob.account).wantTimer("alice", "2h0m0s by bob")
	if after := len(r.pairsBetween("alice", "bob")) + len(r.pairsBetween("bob", "alice")); after != before {
		t.Errorf("new devices wrote %d notes about a timer that both sides had", after-before)
	}
}

func TestANoteAboutALastingMessageLasts(t *testing.T) {
	_, alice, bob := timedChat(t)
	ctx := t.Context()
	lasting, brief := alice.history("bob")[0], bob.send("alice", "brief")
	alice.wantTexts("bob", "lasting", "brief")
	check(t, alice.React(ctx, lasting.ID, "👍"))
	check(t, alice.MarkRead(ctx, brief.ID))
	fresh := newDevice(t, bob.account)
	fresh.wantTexts("alice", "lasting", "brief")
	got := must(fresh.later(2*time.Hour).History(ctx, "alice", 0))
	if len(got) != 1 || !got[0].Read || len(got[0].Reactions) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAQueuedMessageExpiresInTheOutbox(t *testing.T) {
	r, alice, _ := timedChat(t)
	ctx := t.Context()
	file := must(fstest.MapFS{"a.txt": {Data: []byte("content")}}.Open("a.txt"))
	ticket := must(alice.Queue(ctx, "", client.Draft{Text: "too late", Files: []fs.File{file}}, "bob"))[0]
	late := alice.later(2 * time.Hour)
	wantError(t, must(late.Ticket(ctx, ticket.ID)).Err, client.ErrExpired)
	_, stored := late.storedBlocks()
	for key := range stored {
		if strings.HasPrefix(key, "outbox") {
			t.Errorf("the store still has %s", key)
		}
	}

	// One that leaves in time counts from when it was queued.
	queuedAt := time.Now().Add(-30 * time.Minute)
	ticket = must(alice.later(-30*time.Minute).Queue(ctx, "", client.Draft{Text: "in time"}, "bob"))[0]
	// This one has expired by the server's clock alone.
	overdue := must(alice.later(-2*time.Hour).Queue(ctx, "", client.Draft{Text: "overdue"}, "bob"))[0]
	behind := alice.later(-2 * time.Hour)
	stop := behind.runOutbox()
	eventually(t, "the outbox to be empty", func() bool { return must(behind.Queued(ctx)) == 0 })
	stop()
	wantError(t, must(behind.Ticket(ctx, overdue.ID)).Err, client.ErrExpired)
	m := must(behind.Message(ctx, must(behind.Ticket(ctx, ticket.ID)).MessageID))
	if lasts := m.ExpiresAt.Sub(queuedAt); lasts < 59*time.Minute || lasts > 70*time.Minute {
		t.Errorf("it expires %s after it was queued", lasts)
	}
	if got := slices.DeleteFunc(r.pairsBetween("alice", "bob"), func(b *envelope.Signed) bool { return !b.Type.IsMessage() }); len(got) != 1 {
		t.Errorf("%d messages were submitted, want 1", len(got))
	}
}

func TestAnExpiredBlockIsNeitherCarriedNorReported(t *testing.T) {
	r, alice, bob := timedChat(t)
	ctx := t.Context()
	b := incoming(alice, bob, fromNow(-2*time.Hour), 0, "over").Block
	b.ExpiresAtMs = fromNow(-time.Hour)
	expired := alice.sign(b)
	r.deliver(expired)
	bob.wantTexts("alice", "lasting")

	// A device whose own clock is behind keeps it, but gives it to no server.
	behind := newDevice(t, bob.account)
	behind.SkewClock(-90 * time.Minute)
	r.deliver(expired)
	behind.wantTexts("alice", "over", "lasting")
	if reports := must(behind.Restore(ctx)); len(reports[0].Left) != 0 || !must(behind.Unfinished(ctx)).Done() {
		t.Errorf("it reports %+v", reports)
	}
	for _, request := range sent[wire.Restore](r, wire.OpRestoreHistory) {
		if slices.Contains(request.BlobsB64, wire.EncodeBase64(expired.Raw)) {
			t.Error("the expired block was sent")
		}
	}
}

func TestANicknameReachesTheOtherDevices(t *testing.T) {
	_, alice, _ := twoUsers(t)
	ctx := t.Context()
	wantError(t, alice.SetNickname(ctx, "nobody", "x"), client.ErrNotFound)
	for _, bad := range []string{strings.Repeat("я", 65), "two\nlines", "\xff"} {
		wantError(t, alice.SetNickname(ctx, "bob", bad), client.ErrBadDraft)
	}
	other := newDevice(t, alice.account)
	for _, nickname := range []string{strings.Repeat("я", 64), ""} {
		check(t, alice.SetNickname(ctx, "BOB", " "+nickname))
		check(t, other.Sync(ctx))
		if got := must(other.Chat(ctx, "bob")).Nickname; got != nickname {
			t.Errorf("got %q, want %q", got, nickname)
		}
	}
}

func TestAnUpgradeReadsTheTimersThatAnOlderVersionPassedOver(t *testing.T) {
	_, _, bob := timedChat(t)
	ctx := t.Context()
	store := must(sqlitestore.Open(ctx, bob.path))
	defer store.Close()
	check(t, store.Update(ctx, func(tx client.Tx) error {
		for _, prefix := range []string{"fact/timer", "timerNotes/"} {
			for _, key := range must(tx.Keys(prefix, prefix+"\x7f")) {
				check(t, tx.Delete(key))
			}
		}
		return tx.Put("format", []byte("2"))
	}))
	if got := must(bob.later(0).Timer(ctx, "alice")); got.Age != time.Hour || got.Waiting {
		t.Errorf("got %+v", got)
	}
}

func TestAServerThatCannotReadATimedMessageIsNamedAsTheCause(t *testing.T) {
	r, alice, _ := timedChat(t)
	r.onReply(wire.OpSendMessagePair, func(reply *wire.Frame) bool {
		reply.Status, reply.Error = 400, wire.CodeBadBlock
		return true
	})
	_, err := alice.Send(t.Context(), "bob", "brief")
	for _, cause := range []string{fmt.Sprint(err), client.Undelivered{Code: wire.CodeBadBlock}.Cause()} {
		if !strings.Contains(cause, "too old for messages that disappear") {
			t.Errorf("the cause is %q", cause)
		}
	}
}
