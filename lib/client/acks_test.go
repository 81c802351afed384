package client_test

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/wire"
)

// twoBilledUsers is twoUsers on a server that asks for few pings, as the stack does. Bob has
// pinned alice's key and told his other devices, so that he writes nothing while a test counts.
func twoBilledUsers(t *testing.T) (r *relay, alice, bob *device) {
	r, alice, bob = twoUsers(t)
	alice.send("bob", "hello")
	l := bob.listen()
	l.expect("message hello", "caught-up")
	wantError(t, l.stop(), context.Canceled)
	check(t, bob.Sync(t.Context()))
	check(t, bob.Sync(t.Context()))
	r.with(func() { r.requests = nil })
	r.onReply(wire.OpGetServerInfo, func(f *wire.Frame) bool {
		f.Payload = bytes.Replace(f.Payload, []byte(`"pingIntervalMs":30000`), []byte(`"pingIntervalMs":500000`), 1)
		return true
	})
	return r, alice, bob
}

func TestAnAckWithNoReplyIsRepeatedIfItMayHaveFailed(t *testing.T) {
	for name, trouble := range map[string]wire.Frame{
		"throttled": {Message: "Too Many Requests"},
		"refused":   {Op: wire.OpAckSessionDelivery, RequestID: "told", Status: http.StatusInternalServerError},
	} {
		t.Run(name, func(t *testing.T) {
			r, alice, bob := twoBilledUsers(t)
			l := bob.listen()
			l.expect("caught-up")
			for i, text := range []string{"one", "two"} {
				alice.send("bob", text)
				l.expect("message " + text)
				eventually(t, "its ack", func() bool { return len(r.acks()) > i })
			}
			r.onReply(wire.EventMessageArrived, func(f *wire.Frame) bool { *f = trouble; return true })
			alice.send("bob", "its event makes way for the trouble")
			eventually(t, "the ack again", func() bool { return len(r.acks()) > 2 })
			batches := sent[wire.Acks](r, wire.OpAckSessionDelivery)
			if first, again := batches[1], batches[2]; first.Reply == nil || again.Reply != nil || again.Acks[0].MessageKey != first.Acks[0].MessageKey {
				t.Errorf("%+v was followed by %+v", first, again)
			}
		})
	}
}

func TestAServerThatBillsRequestsGetsTheFirstCheckpointAndTheLast(t *testing.T) {
	r, alice, bob := twoBilledUsers(t)
	l := bob.listen()
	l.expect("caught-up")
	for i, text := range []string{"one", "two", "three"} {
		alice.send("bob", text)
		l.expect("message " + text)
		eventually(t, "its ack", func() bool { return len(r.acks()) > i })
	}
	wantError(t, l.stop(), context.Canceled)
	var carried []bool
	for _, batch := range sent[wire.Acks](r, wire.OpAckSessionDelivery) {
		carried = append(carried, batch.Checkpoint > 0)
		if answered := batch.Reply == nil; answered != (batch.Checkpoint > 0) {
			t.Errorf("just the requests with a checkpoint should want a reply: %+v", batch)
		}
	}
	if !slices.Equal(carried, []bool{true, false, false, true}) {
		t.Errorf("the requests that carried a checkpoint: %v", carried)
	}
}

func TestADeviceOfAServerThatBillsRequestsIsNotSentItsOwnMessages(t *testing.T) {
	r, alice, bob := twoBilledUsers(t)
	check(t, alice.Sync(t.Context()))
	l := alice.listen()
	l.expect("message hello", "caught-up")
	backup := copyOf(t, alice)
	arrivals := r.countArrivals()
	alice.send("bob", "mine")
	bob.send("alice", "theirs")
	l.expect("message mine", "message theirs")
	if arrivals.Load() != 1 {
		t.Errorf("it was sent %d blocks", arrivals.Load())
	}
	wantError(t, l.stop(), context.Canceled)
	backup.wantTexts("bob", "hello", "mine", "theirs")
}

func TestADeviceGoesWithoutEchoesOnceItSendsInABurst(t *testing.T) {
	r, alice, _ := twoUsers(t)
	alice.listen().expect("caught-up")
	eventually(t, "a pair that asks for no echo", func() bool {
		alice.send("bob", "mine")
		pairs := sent[wire.Submit](r, wire.OpSendMessagePair)
		echo := pairs[len(pairs)-1].Echo
		return echo != nil && !*echo
	})
}

func TestAMessageSentWithoutEchoIsFoundAgainIfItsAnswerIsLost(t *testing.T) {
	r, alice, _ := twoBilledUsers(t)
	alice = newDevice(t, alice.account, func(o *client.Options) { o.RetryFor = time.Nanosecond })
	alice.listen().expect("message hello", "caught-up")
	r.onReply(wire.OpSendMessagePair, func(f *wire.Frame) bool { f.Status = 500; return true })
	if _, err := alice.Send(t.Context(), "bob", "arrived"); err == nil {
		t.Fatal("the answer was not lost")
	}
	// The listener may be the one that fetches it, while a Sync finds nothing left to ask for.
	eventually(t, "the message", func() bool { return len(alice.history("bob")) > 1 })
	alice.wantTexts("bob", "hello", "arrived")
}
