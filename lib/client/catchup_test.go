package client_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

// fill has the server store count messages, whose texts are their numbers, and returns those.
func fill(t *testing.T, r *relay, from, to *device, count int) (texts []string) {
	start := fromNow(-time.Hour)
	for i := range count {
		texts = append(texts, strconv.Itoa(i))
		submit(t, r, wire.OpReceiveIncomingMessage, wire.Submit{IncomingBlobB64: blob(incoming(from, to, start+uint64(i), 0, texts[i]))})
	}
	return texts
}

// countArrivals counts the blocks that clients are sent from now on. It leaves out
// users' notes to themselves, whose echo may come just as the sync that wrote them ends.
func (r *relay) countArrivals() *atomic.Int64 {
	var count atomic.Int64
	r.onReply(wire.EventMessageArrived, func(f *wire.Frame) bool {
		var arrived wire.Arrived
		if json.Unmarshal(f.Payload, &arrived) != nil || !strings.EqualFold(arrived.FromLogin, arrived.ToLogin) {
			count.Add(1)
		}
		return true
	})
	return &count
}

func copyOf(t *testing.T, d *device) *device {
	path := filepath.Join(t.TempDir(), "copy.db")
	check(t, os.WriteFile(path, must(os.ReadFile(d.path)), 0o600))
	return openDevice(t, d.account, path)
}

func TestASecondSyncFetchesNothingEvenIfAcksWereRefused(t *testing.T) {
	r, alice, bob := twoUsers(t)
	fill(t, r, alice, bob, 350)
	replies := 0
	r.onReply(wire.OpAckSessionDelivery, func(f *wire.Frame) bool {
		if replies++; replies%2 == 1 {
			f.Status = http.StatusServiceUnavailable
		}
		return true
	})
	check(t, bob.Sync(t.Context()))
	arrivals := r.countArrivals()
	check(t, bob.Sync(t.Context()))
	if arrivals.Load() != 0 || len(r.acks()) <= 350 {
		t.Errorf("%d came again, after %d acks", arrivals.Load(), len(r.acks()))
	}
}

func TestARestoredOrClonedStoreIsPutRight(t *testing.T) {
	r, alice, bob := twoUsers(t)
	deleted := alice.send("bob", "deleted")
	bob.wantTexts("alice", "deleted")
	backup := copyOf(t, bob)
	alice.send("bob", "later")
	check(t, alice.Delete(t.Context(), deleted.ID))
	bob.wantTexts("alice", "later")

	backup.send("alice", "sent before it logs in")
	backup.wantTexts("alice", "later", "sent before it logs in")
	bob.wantTexts("alice", "later", "sent before it logs in")
	bob.wantTexts("alice", "later", "sent before it logs in")
	if resends := len(sent[wire.Empty](r, wire.OpResendHistory)); resends != 2 {
		t.Errorf("the history was asked for %d times", resends)
	}
}

func TestANewDeviceGetsTheNewestFirstAndListensInOrder(t *testing.T) {
	r, alice, bob := twoUsers(t)
	texts := fill(t, r, alice, bob, 300)
	arrivals := 0
	r.onReply(wire.EventMessageArrived, func(*wire.Frame) bool { arrivals++; return arrivals <= 100 })
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	bob = newDevice(t, bob.account, func(o *client.Options) { o.Fetched = func(int) { interrupt() } })
	wantError(t, bob.Sync(ctx), context.Canceled)
	if part := must(bob.History(t.Context(), "alice", 0)); len(part) > 100 || part[len(part)-1].Text != "299" {
		t.Fatalf("the first %d messages end in %q", len(part), part[len(part)-1].Text)
	}

	r.with(func() { r.tamper = nil })
	l := bob.listen()
	for _, text := range texts {
		l.expect("message " + text)
	}
	l.expect("caught-up")
	alice.send("bob", "live")
	l.expect("message live")
}
