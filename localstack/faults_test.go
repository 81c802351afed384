package localstack_test

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/localstack"
	"github.com/shine-dm/shinedm/localstack/proxy"
)

var (
	seed     = flag.Uint64("faults.seed", 1, "seed of TestFaults; it fixes the messages, but not which call meets which fault")
	messages = flag.Int("faults.messages", 30, "messages in each conversation of TestFaults")
)

// saboteur breaks a stack at random until it is healed.
type saboteur struct {
	mu       sync.Mutex
	random   *rand.Rand
	active   bool
	calls    int
	injected map[proxy.Fault]int
	repeated int
}

// perThousand is how many writes to the table, and how many other calls, meet each fault.
var perThousand = []struct {
	fault          proxy.Fault
	writes, others int
}{
	{proxy.Throttle, 60, 60}, {proxy.Conflict, 120, 0}, {proxy.ServerError, 30, 30},
	{proxy.LoseReply, 100, 50}, {proxy.KillBefore, 30, 10}, {proxy.KillAfter, 70, 10},
}

func (s *saboteur) hooks() localstack.Hooks {
	return localstack.Hooks{Inject: s.inject, Disorder: s.disorder, DropDisconnect: true}
}

func (s *saboteur) setActive(active bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = active
}

func (s *saboteur) inject(c proxy.Call) proxy.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.active {
		return ""
	}
	s.calls++
	draw := s.random.IntN(1000)
	for _, p := range perThousand {
		share := p.others
		if c.Writes() {
			share = p.writes
		}
		if draw -= share; draw < 0 {
			s.injected[p.fault]++
			return p.fault
		}
	}
	return ""
}

func (s *saboteur) disorder(n int) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	order := s.random.Perm(n)
	for range s.random.IntN(n + 1) {
		order = slices.Insert(order, s.random.IntN(len(order)+1), s.random.IntN(n))
		s.repeated++
	}
	return order
}

// conversation is a script, and what must be left of it whatever order it runs in.
type conversation struct {
	threads  []thread
	boundary probe.Message
}

// thread is the life of one message.
type thread struct {
	versions []probe.Message
	deletion envelope.Type // 0 if it stays
}

func (t thread) last() probe.Message { return t.versions[len(t.versions)-1] }

func newConversation(random *rand.Rand, a, b probe.User, files []probe.File) (c conversation) {
	start := probe.NowMs() - uint64(*messages)
	for i := range *messages {
		m := probe.NewMessage(a, b, fmt.Sprint("message ", i))
		if m.TimeMs = start + uint64(i); random.IntN(2) == 0 {
			m.From, m.To = b, a
		}
		var t thread
		for revision := range 1 + random.IntN(3) {
			m.Files = files[random.IntN(len(files)+1):]
			t.versions = append(t.versions, m)
			m = m.Edit(fmt.Sprint("message ", i, ", edit ", revision+1))
		}
		t.deletion = []envelope.Type{0, 0, 0, envelope.MessageDeletedBySender, envelope.MessageDeletedByRecipient}[random.IntN(5)]
		c.threads = append(c.threads, t)
	}
	c.boundary = probe.NewMessage(a, b, "")
	c.boundary.TimeMs = start + uint64(*messages/3)
	return c
}

// step is one request. It buries the content of the threads in ends.
type step struct {
	request probe.Request
	ends    []thread
}

func (c conversation) steps() (steps []step) {
	clearing := step{request: c.boundary.Delete(envelope.ConversationDeletedByFrom)}
	for _, t := range c.threads {
		for _, m := range t.versions {
			steps = append(steps, step{request: m.Pair()})
		}
		if t.deletion != 0 {
			steps = append(steps, step{t.versions[0].Delete(t.deletion), []thread{t}})
		}
		if t.last().TimeMs < c.boundary.TimeMs {
			clearing.ends = append(clearing.ends, t)
		}
	}
	return append(steps, clearing)
}

// left returns the blocks that belong to a user in the end.
func (c conversation) left(login string) (blocks [][]byte) {
	if login != c.boundary.From.Login && login != c.boundary.To.Login {
		return nil
	}
	for _, t := range c.threads {
		switch m := t.last(); {
		case m.TimeMs < c.boundary.TimeMs:
		case t.deletion != 0:
			blocks = append(blocks, t.versions[0].Block(t.deletion))
		case login == m.To.Login:
			blocks = append(blocks, m.Incoming())
		default:
			blocks = append(blocks, m.Outgoing())
		}
	}
	return append(blocks, c.boundary.Block(envelope.ConversationDeletedByFrom))
}

// TestFaults has alice write with bob, who is always away, and with carol, who uses another server.
func TestFaults(t *testing.T) {
	rig.Slow(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	faults := &saboteur{random: rand.New(rand.NewPCG(*seed, 1)), injected: map[proxy.Fault]int{}}
	phone := pushtest.Start(t).Subscribe()
	peer := rig.InProcess(t, server.Options{AllowPrivatePeers: true}).URL()
	r := newStack(t, localstack.Options{Parameters: map[string]string{"AllowPrivatePeers": "true"}, Hooks: faults.hooks()})
	r.hurryQueues()

	alice, bob, carol := probe.NewUser("alice"), probe.NewUser("bob"), probe.NewUser("carol")
	for _, add := range []probe.Request{alice.Add(), bob.Add(), carol.Add(peer)} {
		r.do(add)
		rig.Dial(t, peer).Do(add)
	}
	conn := rig.LogIn(t, r.URL(), bob)
	conn.Do(subscription(phone))
	conn.Close()
	files := []probe.File{probe.NewFile(100), probe.NewFile(200)}
	for _, f := range files {
		r.check(r.http.Upload(r.ctx, f))
	}
	withBob, withCarol := newConversation(random, alice, bob, files), newConversation(random, carol, alice, files)
	steps := slices.Concat(withBob.steps(), withCarol.steps())
	random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })

	w := &world{stack: r}
	devices := []*device{w.newDevice(alice), w.newDevice(alice), w.newDevice(bob), w.newDevice(carol)}
	faults.setActive(true)
	w.play(steps, devices)
	faults.setActive(false)
	r.await("the background work is done", func() bool {
		r.check(r.RunSchedules(r.ctx)) // without this, a wake-up that was lost waits five minutes
		return r.outboxIsEmpty()
	})

	var all [][]byte
	for _, d := range devices {
		login := d.session.User.Login
		left := slices.Concat(withBob.left(login), withCarol.left(login))
		all = append(all, left...)
		r.check(d.visit(r.ctx, 0))
		for _, block := range left {
			if !slices.Contains(d.received.all(), string(block)) {
				t.Errorf("a device of %s was never sent %s", login, rig.Describe(block))
			}
		}
		rig.LogIn(t, r.URL(), d.session.User).HoldsExactly(left...)
	}
	slices.SortFunc(all, bytes.Compare) // The table has one copy of what several devices share.
	rig.SameBlocks(t, "the table", rig.Blocks(t, r.store), slices.CompactFunc(all, bytes.Equal))
	r.check(storetest.Audit(r.ctx, r.store))
	rig.LogIn(t, peer, carol).HoldsExactly(withCarol.left(carol.Login)...)
	expectPushes(t, phone, withBob, bob)

	faults.mu.Lock()
	defer faults.mu.Unlock()
	t.Logf("%d requests accepted; faults in %d calls: %v; %d records repeated", w.accepted.Load(), faults.calls, faults.injected, faults.repeated)
	if len(faults.injected) < len(perThousand) || faults.repeated == 0 {
		t.Error("some kind of fault never happened")
	}
}

func expectPushes(t *testing.T, phone *pushtest.Device, c conversation, owner probe.User) {
	pushed := map[string]bool{}
	for _, notice := range phone.Notices() {
		pushed[notice.MessageKey] = true
	}
	for _, thread := range c.threads {
		m := thread.last()
		if key := m.Key(envelope.MessageIncoming); m.To.Login == owner.Login && thread.deletion == 0 && m.TimeMs >= c.boundary.TimeMs && !pushed[key] {
			t.Errorf("%s was never pushed", key)
		}
	}
}

// hurryQueues brings a message back after two seconds, which also repeats any that takes longer.
func (r *stack) hurryQueues() {
	for _, id := range []string{"FederateQueue", "DeliverQueue"} {
		_, err := sqs.NewFromConfig(r.Config()).SetQueueAttributes(r.ctx, &sqs.SetQueueAttributesInput{
			QueueUrl: new(r.Resources().QueueURL(id)), Attributes: map[string]string{"VisibilityTimeout": "2"},
		})
		r.check(err)
	}
}
