package e2e

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// person is a user with a device on each of their access servers.
type person struct {
	probe.User
	servers []rig.Deployment
	devices []rig.Client
}

func newPerson(t *testing.T, node rig.Chain, servers ...rig.Deployment) *person {
	p := &person{servers: servers}
	var urls []string
	for _, h := range servers {
		urls = append(urls, h.URL())
	}
	p.User = node.Register(t, "user", urls...)
	for _, url := range urls {
		p.devices = append(p.devices, rig.LogIn(t, url, p.User))
	}
	return p
}

// comesToHold waits until the blocks have reached every device, and requires each server to hold no others.
func (p *person) comesToHold(t *testing.T, blocks ...[]byte) {
	t.Helper()
	for _, h := range p.servers {
		device := rig.Dial(t, h.URL())
		session := device.NewSession(p.User)
		device.Receives(blocks...)
		device.Close()
		device = rig.Dial(t, h.URL())
		rig.Must(t, device.Resume(rig.Soon(t), session))
		device.HoldsExactly(blocks...)
		device.Close()
	}
}

// crossing is one conversation between users whose first access servers differ.
type crossing struct {
	from, to *person
	// out is where from's blocks are handed in, and back is where to's are.
	out, back                                     rig.Client
	edited, large, bySender, byRecipient, receipt probe.Message
	file                                          probe.File
}

func (c *crossing) message(body string) probe.Message {
	return probe.NewMessage(c.from.User, c.to.User, body)
}

func (c *crossing) send(t *testing.T, entry rig.Deployment) {
	c.edited, c.bySender, c.byRecipient = c.message("first draft"), c.message("oops"), c.message("unwanted")
	c.large = c.message(strings.Repeat("x", envelope.MaxBodySize))
	c.receipt = probe.NewMessage(c.to.User, c.from.User, "read")
	c.receipt.Receipt = true
	c.file = probe.NewFile(200_000)
	c.large.Files = []probe.File{c.file}
	rig.Must(t, probe.HTTPOf(entry.URL()).Upload(rig.Soon(t), c.file))
	c.out.Apply(c.edited.Pair(), c.large.Pair(), c.bySender.Pair(), c.byRecipient.Pair())
	c.back.Apply(c.receipt.Pair())
}

func (c *crossing) checkSent(t *testing.T) {
	for _, device := range c.to.devices {
		device.Receives(c.edited.Incoming(), c.large.Incoming(), c.bySender.Incoming(), c.byRecipient.Incoming(), c.receipt.Outgoing())
	}
	for _, device := range c.from.devices {
		device.Receives(c.edited.Outgoing(), c.large.Outgoing(), c.bySender.Outgoing(), c.byRecipient.Outgoing(), c.receipt.Incoming())
	}
	for _, h := range slices.Concat(c.from.servers, c.to.servers) {
		answer, err := probe.HTTPOf(h.URL()).Download(rig.Soon(t), c.file.Hash)
		rig.Must(t, err)
		if !bytes.Equal(answer.Body, c.file.Bytes) {
			t.Errorf("%s has the message, but answers %d for its file", h.URL(), answer.Status)
		}
	}
}

func (c *crossing) change() {
	c.edited = c.edited.Edit("second draft")
	c.out.Apply(c.edited.Pair(), c.bySender.Delete(5))
	c.back.Apply(c.byRecipient.Delete(6))
}

func (c *crossing) checkChanged(t *testing.T) {
	c.to.comesToHold(t, c.edited.Incoming(), c.large.Incoming(), c.bySender.Block(5), c.byRecipient.Block(6), c.receipt.Outgoing())
	c.from.comesToHold(t, c.edited.Outgoing(), c.large.Outgoing(), c.bySender.Block(5), c.byRecipient.Block(6), c.receipt.Incoming())
}

func TestThreeServersFederate(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	node := rig.StartChain(t)
	servers := []rig.Deployment{rig.StartServer(t, node.Federated()...), rig.StartServer(t, node.Federated()...), rig.StartStack(t, node.Federated()...)}
	var stores []store.Store
	for _, h := range servers {
		stores = append(stores, h.OpenStore())
	}

	// From each server to each other. Half of the couples also share the third server; the
	// others hand their messages to it, though it serves neither of them.
	var crossings []*crossing
	for x := range servers {
		for step := 1; step <= 2; step++ {
			first, second, third := servers[x], servers[(x+step)%3], servers[(x+2*step)%3]
			shared := &crossing{from: newPerson(t, node, first, third), to: newPerson(t, node, second, third)}
			shared.out, shared.back = shared.from.devices[0], shared.to.devices[0]
			shared.send(t, first)
			apart := &crossing{from: newPerson(t, node, first), to: newPerson(t, node, second), out: rig.Dial(t, third.URL())}
			apart.back = apart.to.devices[0]
			apart.send(t, third)
			crossings = append(crossings, shared, apart)
		}
	}
	each := func(do func(*crossing)) {
		for _, c := range crossings {
			do(c)
		}
	}
	each(func(c *crossing) { c.checkSent(t) })
	each((*crossing).change)
	each(func(c *crossing) { c.checkChanged(t) })

	each(func(c *crossing) {
		held := rig.Records(t, stores[slices.Index(servers, c.to.servers[0])])
		for key, record := range held {
			if key.From == c.from.Login && record.Outgoing != nil {
				t.Errorf("the recipient's server holds the outgoing copy of %s", key)
			}
		}
	})

	for _, kind := range []envelope.Type{7, 8} {
		boundaries := map[*crossing]probe.Message{}
		each(func(c *crossing) {
			boundaries[c] = c.message("")
			map[envelope.Type]rig.Client{7: c.out, 8: c.back}[kind].Apply(boundaries[c].Delete(kind))
		})
		each(func(c *crossing) {
			for _, device := range slices.Concat(c.from.devices, c.to.devices) {
				device.Receives(boundaries[c].Block(kind))
			}
		})
	}

	awaitQuiet(t, servers, stores)
	for i, s := range stores {
		rig.Must(t, storetest.Audit(rig.Soon(t), s))
		held := rig.Records(t, s)
		each(func(c *crossing) {
			if !slices.Contains(slices.Concat(c.from.servers, c.to.servers), servers[i]) {
				return
			}
			var left []store.Key
			for key := range held {
				if key.From == c.from.Login || key.To == c.from.Login {
					left = append(left, key)
				}
			}
			if len(left) != 1 || held[left[0]].Deletion == nil || held[left[0]].Deletion.Type != 8 {
				t.Errorf("%s holds %v of a deleted conversation, want its last boundary alone", servers[i].URL(), left)
			}
		})
	}
}

// awaitQuiet waits until no server has work left, and none is sent anything for longer than a first retry takes.
func awaitQuiet(t *testing.T, servers []rig.Deployment, stores []store.Store) {
	t.Helper()
	for _, h := range servers {
		if h.Front().Sent.Load() == 0 {
			t.Fatalf("the traffic of %s is not being counted", h.URL())
		}
	}
	measure := func() (requests int64, work int) {
		for i, h := range servers {
			requests, work = requests+h.Front().Sent.Load(), work+len(rig.Jobs(t, stores[i]))
		}
		return requests, work
	}
	rig.Eventually(t, "the traffic stops", func() bool {
		before, work := measure()
		if work > 0 {
			time.Sleep(200 * time.Millisecond)
			return false
		}
		time.Sleep(3 * time.Second)
		after, work := measure()
		return work == 0 && after == before
	})
}

func TestALaggingServerIsRepaired(t *testing.T) {
	rig.OnBoth(t, func(t *testing.T, start rig.Starter) {
		node := rig.StartChain(t)
		ahead, lagging := start(t, node.Federated()...), rig.StartServer(t, node.Federated()...)
		alice, bob := node.Register(t, "alice", lagging.URL()), node.Register(t, "bob", ahead.URL())
		now := probe.NewMessage(alice, bob, "")
		cleared, deleted, edited := now, probe.NewMessage(alice, bob, "deleted"), probe.NewMessage(alice, bob, "old")
		cleared.TimeMs, cleared.Body = now.TimeMs-1, "cleared"

		c, edit, data := rig.Dial(t, ahead.URL()), edited.Edit("new"), ahead.OpenStore()
		for _, blocks := range [][][]byte{{now.Block(8)}, {deleted.Block(6)}, {edit.Incoming(), edit.Outgoing()}} {
			commitAt(t, data, time.Now(), nil, blocks...) // These are not forwarded.
		}
		device := rig.LogIn(t, lagging.URL(), alice)
		device.Apply(deleted.Pair(), edited.Pair(), cleared.Pair())
		device.Receives(now.Block(8), deleted.Block(6), edit.Outgoing())
		rig.LogIn(t, lagging.URL(), alice).HoldsExactly(now.Block(8), deleted.Block(6), edit.Outgoing())

		// A source that serves neither user is never dialled.
		stranger := rig.StartRelay(t)
		other := probe.NewMessage(alice, bob, "deleted too")
		c.Apply(other.Delete(5))
		c.Submit(other.Pair().With(probe.Object{"sourceServer": stranger.URL()}), "deleted")
		rig.Eventually(t, "no work is left", func() bool { return len(rig.Jobs(t, data)) == 0 })
		if n := stranger.Dials.Load(); n > 0 {
			t.Errorf("a stranger named as sourceServer was dialled %d times", n)
		}
	})
}
