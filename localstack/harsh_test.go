package localstack_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/lambda"
	"github.com/shine-dm/shinedm/localstack/proxy"
)

// These are the ways in which AWS is harsher than an emulator.

// sdk registers a user who has the Go SDK.
func (r *stack) sdk(login string) *client.Client {
	c, _ := rig.RegisterSDK(r.t, login, r.URL(), client.Options{RetryFor: patience})
	return c
}

func TestAThrottledClientWaitsAndKeepsItsConnection(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	var invocations tape[lambda.Invocation]
	r := newStack(t, localstack.Options{
		Parameters: map[string]string{"ThrottleRate": "2", "ThrottleBurst": "4"},
		Hooks:      localstack.Hooks{OnInvocation: invocations.add},
	})
	connects := func() int {
		return len(invocations.where(func(i lambda.Invocation) bool { return i.Function == "ConnectFunction" }))
	}
	alice := r.sdk("alice")
	_, err := alice.Send(r.ctx, "alice", "the first")
	r.check(err)

	before := connects()
	rig.Load(t, 12, 12, func(i int) error {
		_, err := alice.Send(r.ctx, "alice", fmt.Sprint("note ", i))
		return err
	})
	if stored := len(rig.Blocks(t, r.store)); stored != 2*13 || connects() != before {
		t.Errorf("%d blocks are stored, after %d more connections", stored, connects()-before)
	}

	// The throttle is real: a client that does not know its frame fails on it.
	conn := rig.Dial(t, r.URL()).Conn
	for err == nil {
		_, err = conn.Do(r.ctx, probe.Request{Op: "Ping"})
	}
	if !strings.Contains(err.Error(), "Too Many Requests") {
		t.Errorf("a flood of Pings ended with: %v", err)
	}
}

func TestABurstOfForwardsToOneConversationCommitsInTurn(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	const count = 40
	var calls tape[proxy.Call]
	front := rig.StartRelay(t) // It is dead until all the forwards wait.
	r := newStack(t, localstack.Options{Parameters: map[string]string{"PublicUrl": front.URL()}, Hooks: localstack.Hooks{OnCall: calls.add}})
	peer := rig.StartServer(t, rig.PrivatePeers)
	there := rig.Dial(t, peer.URL())
	alice, bob := there.Register("alice"), there.Register("bob", front.URL())
	r.do(alice.Add())
	r.do(bob.Add(front.URL()))
	there.Flood(count, func(int) probe.Request { return probe.NewMessage(alice, bob, "one of many").Pair() })

	front.PointAt(strings.TrimPrefix(r.HTTPURL(), "http://"))
	peer.Admin().Says("Resumed", "retry")
	r.await("all have arrived", func() bool { return len(rig.Blocks(t, r.store)) == count })
	if conflicts := len(calls.where(func(c proxy.Call) bool { return c.Conflicted })); conflicts > count/10 {
		t.Errorf("%d forwards met %d conflicts, each of which is billed", count, conflicts)
	}
}

func TestAnUploadThatMeetsAnotherIsTriedAgain(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	var puts atomic.Int32
	r := newStack(t, localstack.Options{Hooks: localstack.Hooks{Inject: func(c proxy.Call) proxy.Fault {
		if c.Operation == "PutObject" && puts.Add(1)%2 == 1 {
			return proxy.Conflict
		}
		return ""
	}}})
	file := probe.NewFile(1000)
	r.check(r.http.Upload(r.ctx, file))
	if answer, err := r.http.Download(r.ctx, file.Hash); answer.Status != http.StatusOK {
		t.Errorf("the file is answered %d, %v", answer.Status, err)
	}

	// The SDK's upload is presigned, so it meets S3's answer itself.
	menu, err := fstest.MapFS{"menu.txt": {Data: []byte("Soup, then pie.")}}.Open("menu.txt")
	r.check(err)
	_, err = r.sdk("alice").Send(r.ctx, "alice", "a file", menu)
	r.check(err)
	if puts.Load() != 4 {
		t.Errorf("two uploads took %d PUTs, want 4", puts.Load())
	}
}
