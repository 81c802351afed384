package localstack_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/lambda"
	"github.com/shine-dm/shinedm/localstack/proxy"
)

// seed stores n messages without the functions, which is quicker, and returns the recipient's copies.
func (r *stack) seed(from, to probe.User, n int) (incoming [][]byte) {
	data := rig.DataOver(r.t, r.store, r.t.TempDir())
	for i := range n {
		m := probe.NewMessage(from, to, fmt.Sprint("message ", i))
		data.Commit(m.Incoming(), m.Outgoing())
		incoming = append(incoming, m.Incoming())
	}
	return incoming
}

func by(function, operation string) func(proxy.Call) bool {
	return func(c proxy.Call) bool { return c.Function == function && c.Operation == operation }
}

func TestALongBacklogGoesOnThroughSQS(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	var calls tape[proxy.Call]
	r := newStack(t, localstack.Options{Hooks: localstack.Hooks{OnCall: calls.add}})
	alice, bob := r.user("alice"), r.user("bob")
	sent := r.seed(alice, bob, 1050) // one invocation sends at most 1,000

	rig.LogIn(t, r.URL(), bob).HoldsExactly(sent...)
	if len(calls.where(by("WsFunction", "SendMessage"))) != 1 || len(calls.where(by("DeliverFunction", "PostToConnection"))) < 50 {
		t.Error("ws did not hand the rest of the backlog to deliver")
	}
}

func TestALongErasureGoesOnThroughSQS(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	var calls tape[proxy.Call]
	var invocations tape[lambda.Invocation]
	var delays atomic.Int32
	erases := by("DeliverFunction", "TransactWriteItems")
	r := newStack(t, localstack.Options{Hooks: localstack.Hooks{
		OnCall: calls.add, OnInvocation: invocations.add,
		// An invocation starts no round after 15 seconds. A slow table gets it there without 100,000 messages.
		Inject: func(c proxy.Call) proxy.Fault {
			if erases(c) && delays.Add(1) <= 4 {
				time.Sleep(3800 * time.Millisecond)
			}
			return ""
		},
	}})
	alice, bob := r.user("alice"), r.user("bob")
	r.seed(alice, bob, 250)
	clearing := probe.NewMessage(alice, bob, "")
	clearing.TimeMs++
	boundary := clearing.Block(envelope.ConversationDeletedByFrom)
	r.do(clearing.Delete(envelope.ConversationDeletedByFrom))

	rig.LogIn(t, r.URL(), bob).HoldsExactly(boundary)
	r.await("the erasure is done", func() bool { return r.outboxIsEmpty() && !r.Functions()["DeliverFunction"].Busy() })
	rig.SameBlocks(t, "the table", rig.Blocks(t, r.store), [][]byte{boundary})
	r.check(storetest.Audit(r.ctx, r.store))

	erasers := invocations.where(func(i lambda.Invocation) bool {
		return slices.ContainsFunc(calls.where(erases), func(c proxy.Call) bool { return c.During(i) })
	})
	if len(erasers) < 2 || len(calls.where(by("DeliverFunction", "SendMessage"))) == 0 {
		t.Errorf("%d invocations erased, and deliver had to hand the rest to itself", len(erasers))
	}
}

func TestAPushReachesADeviceWhoseDisconnectNeverCame(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	var calls tape[proxy.Call]
	phone := pushtest.Start(t).Subscribe()
	r := newStack(t, localstack.Options{
		Parameters: map[string]string{"AllowPrivatePeers": "true"},
		Hooks:      localstack.Hooks{OnCall: calls.add, DropDisconnect: true},
	})
	alice, bob := r.user("alice"), r.user("bob")
	conn := rig.LogIn(t, r.URL(), bob)
	conn.HoldsExactly()
	conn.Do(subscription(phone))

	seen := probe.NewMessage(alice, bob, "while connected")
	r.do(seen.Pair())
	event, err := conn.Arrival(r.ctx, seen.Incoming())
	r.check(err)
	conn.Do(probe.Ack(event))
	r.await("the first message's push is dealt with", r.outboxIsEmpty)
	conn.Close()
	r.await("a post finds the connection gone", func() bool {
		receipt := probe.NewMessage(alice, bob, "receipts are not pushed")
		receipt.Receipt = true
		return r.do(receipt.Pair()).Number("deliveredWsSessions") == 0
	})
	if len(calls.where(func(c proxy.Call) bool { return c.Function == "DisconnectFunction" })) > 0 {
		t.Error("$disconnect was delivered")
	}

	m := probe.NewMessage(alice, bob, "while away")
	r.do(m.Pair())
	r.await("the push is sent", r.outboxIsEmpty)
	if notices := phone.Notices(); len(notices) != 1 || notices[0].MessageKey != m.Key(envelope.MessageIncoming) {
		t.Errorf("the phone got %+v", notices)
	}
	if key := r.do(probe.Request{Op: "GetServerInfo"}).Text("vapidPublicKey"); phone.Sender().PublicKey != key {
		t.Errorf("the push was signed with %q, and the server announces %q", phone.Sender().PublicKey, key)
	}
}

func TestARequestPushesByItselfAndLeavesAConnectedDeviceToTheLane(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	var calls tape[proxy.Call]
	r := newStack(t, localstack.Options{
		Parameters: map[string]string{"AllowPrivatePeers": "true"},
		Hooks:      localstack.Hooks{OnCall: calls.add},
	})
	alice, bob, service := r.user("alice"), r.user("bob"), pushtest.Start(t)
	absent, silent := service.Subscribe(), service.Subscribe()
	phone, laptop := rig.LogIn(t, r.URL(), bob), rig.LogIn(t, r.URL(), bob)
	phone.Do(subscription(absent))
	laptop.Do(subscription(silent))
	phone.Close()
	r.await("the phone has left", func() bool { return len(calls.where(by("DisconnectFunction", "DeleteItem"))) > 0 })

	rig.Dial(t, r.URL()).Apply(probe.NewMessage(alice, bob, "never acknowledged").Pair())
	r.await("the laptop is pushed to after all", func() bool { return len(silent.Notices()) > 0 && r.outboxIsEmpty() })
	if len(absent.Notices()) != 1 || len(silent.Notices()) != 1 {
		t.Errorf("the phone got %d pushes and the laptop %d, want one each", len(absent.Notices()), len(silent.Notices()))
	}
	r.await("the request has removed its job", func() bool { return len(calls.where(by("WsFunction", "DeleteItem"))) > 0 })
}

func subscription(d *pushtest.Device) probe.Request {
	token := d.Token()
	return probe.Request{Op: "UpsertPushToken", Payload: probe.Object{"endpoint": token.Endpoint, "p256dhKey": token.P256dhKey, "authKey": token.AuthKey}}
}

func TestAnEventLostWithItsFunctionComesByAPing(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	var armed atomic.Bool
	r := newStack(t, localstack.Options{Hooks: localstack.Hooks{Inject: func(c proxy.Call) proxy.Fault {
		if by("RpcFunction", "TransactWriteItems")(c) && armed.Swap(false) {
			return proxy.KillAfter
		}
		return ""
	}}})
	alice, bob := r.user("alice"), r.user("bob")
	conn := rig.LogIn(t, r.URL(), bob)
	conn.HoldsExactly()

	armed.Store(true)
	m := probe.NewMessage(alice, bob, "committed, and then silence")
	if _, err := r.http.Call(r.ctx, m.Pair()); err == nil {
		t.Fatal("the function answered after it was killed")
	}
	if outcome := r.do(m.Pair()).Text("outcome"); outcome != "duplicate" {
		t.Fatalf("the sender's retry was %s", outcome)
	}

	time.Sleep(30 * time.Second) // the protocol's bound
	conn.Do(probe.Request{Op: "Ping"})
	conn.Receives(m.Incoming())
}
