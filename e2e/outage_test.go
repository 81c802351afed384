package e2e

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
)

func TestForwardsOutlastAnOutageAndACrash(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		node := rig.StartChain(t)
		sender, peer := start(t, node.Federated()...), rig.NewServer(t, rig.Binary(t), node.Federated()...)
		alice, bob := node.Register(t, "alice", sender.URL()), node.Register(t, "bob", peer.URL())
		c, message := rig.Dial(t, sender.URL()), func(body string) probe.Message { return probe.NewMessage(alice, bob, body) }

		boundary := message("")
		cleared, edited, deleted, withFile := message("cleared"), message("first draft"), message("deleted"), message("see the file")
		cleared.TimeMs = boundary.TimeMs - 1
		lostFile := probe.NewFile(1000)
		deleted.Files, withFile.Files = []probe.File{lostFile}, []probe.File{probe.NewFile(1000)}
		for _, f := range []probe.File{lostFile, withFile.Files[0]} {
			rig.Must(t, probe.HTTPOf(sender.URL()).Upload(rig.Soon(t), f))
		}
		for _, m := range []probe.Message{cleared, edited, deleted, withFile} {
			if reply := c.Submit(m.Pair(), "applied"); reply.Number("forwardedServers") != 1 {
				t.Fatalf("the reply is %v, want one server to forward to", reply)
			}
		}
		rig.Eventually(t, "the peer has been tried", func() bool { return peer.Front().Dials.Load() > 0 })
		edited = edited.Edit("second draft")
		c.Apply(edited.Pair(), deleted.Delete(5), boundary.Delete(7))

		// The stack's functions are killed in package localstack.
		if process, ok := sender.(*rig.Server); ok {
			process.Kill()
			process.Start()
		}

		// Bob listens before the peer can be reached, so he sees all that it is ever sent.
		peer.StartUnreachable()
		device := rig.LogIn(t, peer.Direct(), bob)
		device.HoldsExactly()
		peer.Front().PointAt(peer.Address)
		want := [][]byte{edited.Incoming(), withFile.Incoming(), deleted.Block(5), boundary.Block(7)}
		device.Receives(want...)
		data := sender.OpenStore()
		rig.Eventually(t, "no work is left", func() bool { return len(rig.Jobs(t, data)) == 0 })
		rig.LogIn(t, peer.URL(), bob).HoldsExactly(want...)

		device.Do(probe.Request{Op: "Ping"})
		device.Close()
		if extra, err := device.Next(rig.Soon(t), nil); err == nil {
			t.Errorf("the peer was also sent %v", extra.Payload)
		}
		answer, err := probe.HTTPOf(peer.URL()).Download(rig.Soon(t), lostFile.Hash)
		rig.Must(t, err)
		if answer.Status != 404 {
			t.Errorf("the peer answers %d for the file of a deleted message", answer.Status)
		}
	})
}

// startHangingPeer returns the URL of a peer that takes requests and never answers, and how many it has had.
func startHangingPeer(t *testing.T) (string, *atomic.Int64) {
	var requests atomic.Int64
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = socket.CloseNow() }()
		for err == nil {
			if _, _, err = socket.Read(r.Context()); err == nil {
				requests.Add(1)
			}
		}
	}))
	t.Cleanup(peer.Close)
	return "ws" + strings.TrimPrefix(peer.URL, "http") + "/ws", &requests
}

var stuckOnLambda = flag.Int("stuck", 100, "how many forwards hang on the Lambda stack, whose emulator is slow; the binary always has 1,000")

func TestAHangingPeerHoldsNoOneUp(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		node := rig.StartChain(t)
		hanging, requests := startHangingPeer(t)
		sender, healthy := start(t, node.Federated()...), rig.StartServer(t, node.Federated()...)
		alice, bob, carol := node.Register(t, "alice", sender.URL()), node.Register(t, "bob", hanging), node.Register(t, "carol", hanging, healthy.URL())

		stuck := 1000
		if _, onLambda := sender.(*rig.Stack); onLambda {
			stuck = *stuckOnLambda
		}
		c := rig.Dial(t, sender.URL())
		c.Flood(stuck, func(int) probe.Request { return probe.NewMessage(alice, bob, "stuck").Alone() })
		rig.Eventually(t, "the hanging peer has a request", func() bool { return requests.Load() > 0 })
		device := rig.LogIn(t, healthy.URL(), carol)
		for range 3 {
			m := probe.NewMessage(alice, carol, "not stuck")
			c.Apply(m.Pair())
			device.Receives(m.Incoming())
		}

		waiting := 0
		for _, job := range rig.Jobs(t, sender.OpenStore()) {
			if job.Lane.Target() == hanging && job.Key.To == bob.Login {
				waiting++
			}
		}
		if waiting != stuck {
			t.Errorf("%d of the %d earlier forwards still wait for the hanging peer", waiting, stuck)
		}
	})
}
