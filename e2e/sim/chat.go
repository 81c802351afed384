package sim

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing/fstest"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
)

// compose returns a message whose text names it.
func (w *world) compose(from, to *user) *message {
	m := &message{name: fmt.Sprint("m", len(w.messages)+1), from: from, to: to}
	w.messages = append(w.messages, m)
	return m
}

// draft gives some messages a file, which holds the message's name.
func (w *world) draft(random *rand.Rand, m *message) client.Draft {
	draft := client.Draft{Text: m.name}
	if m.hasFile = chance(random, 0.15); m.hasFile {
		file, err := fstest.MapFS{"photo": {Data: []byte(m.name)}}.Open("photo")
		w.must(err)
		draft.Files = []fs.File{file}
	}
	return draft
}

func (w *world) send(random *rand.Rand) {
	d, peer := w.someone(random)
	w.sendFrom(random, d, peer)
}

func (w *world) sendFrom(random *rand.Rand, d *device, peer *user) *message {
	m := w.compose(d.user, peer)
	draft := w.draft(random, m)
	var sent client.Message
	what := fmt.Sprintf("sends %s to %s, with %d files", m.name, peer.login, len(draft.Files))
	m.sending = d.use(what, func(ctx context.Context, c *client.Client) (err error) {
		sent, err = c.Send(ctx, peer.nameFor(d.user), draft.Text, draft.Files...)
		return err
	})
	m.id, m.time = sent.ID, sent.Time
	w.count("messages accepted", m.sending)
	return m
}

// queue leaves a message in the outbox. The checker reads its ticket.
func (w *world) queue(random *rand.Rand) {
	d, peer := w.someone(random)
	m := w.compose(d.user, peer)
	draft := w.draft(random, m)
	var tickets []client.Ticket
	m.sending = d.use(fmt.Sprintf("queues %s for %s", m.name, peer.login), func(ctx context.Context, c *client.Client) (err error) {
		tickets, err = c.Queue(ctx, "", draft, peer.nameFor(d.user))
		return err
	})
	w.count("messages queued", m.sending)
	if m.sending.ok {
		m.ticket, m.sending.ok = tickets[0].ID, false
	}
}

// open fetches what is new. A person who knows of a new key may enter it first.
func (w *world) open(random *rand.Rand) {
	d, _ := w.someone(random)
	if chance(random, 0.7) {
		d.enterKey()
	}
	d.sync()
}

func (d *device) sync() *act {
	return d.use("syncs", func(ctx context.Context, c *client.Client) error { return c.Sync(ctx) })
}

// choose returns one of the messages that the device shows, often after it has fetched what is new.
func (w *world) choose(random *rand.Rand, d *device, peer *user, ownOnly bool) (client.Message, *message) {
	if !d.listens && chance(random, 0.6) {
		d.sync()
	}
	shown, _ := d.shown(peer)
	shown = slices.DeleteFunc(shown, func(s client.Message) bool {
		m := w.named(s.Text)
		return m == nil || m.forgery != nil || ownOnly && !s.Outgoing
	})
	if len(shown) == 0 || d.lost {
		return client.Message{}, nil
	}
	chosen := pick(random, shown...)
	return chosen, w.named(chosen.Text)
}

func (w *world) edit(random *rand.Rand) {
	d, peer := w.someone(random)
	shown, m := w.choose(random, d, peer, true)
	if m == nil {
		return
	}
	e := &edit{id: shown.ID}
	m.edits = append(m.edits, e)
	text := fmt.Sprintf("%s edit %d", m.name, len(m.edits))
	var edited client.Message
	e.act = d.use("changes "+m.name+" to "+text, func(ctx context.Context, c *client.Client) (err error) {
		edited, err = c.Edit(ctx, shown.ID, text)
		return err
	})
	e.time = edited.EditedAt
	w.count("edits", e.act)
}

func (w *world) delete(random *rand.Rand) {
	d, peer := w.someone(random)
	shown, m := w.choose(random, d, peer, false)
	if m == nil {
		return
	}
	x := &deletion{by: d.user, peer: peer, id: shown.ID}
	w.deletions = append(w.deletions, x)
	x.act = d.use("deletes "+m.name, func(ctx context.Context, c *client.Client) error { return c.Delete(ctx, shown.ID) })
	w.count("deletions", x.act)
}

func (w *world) clear(random *rand.Rand) {
	d, peer := w.someone(random)
	x := &deletion{by: d.user, peer: peer, before: map[*device]view{d: d.view()}}
	w.deletions = append(w.deletions, x)
	x.act = d.use("clears the chat with "+peer.login, func(ctx context.Context, c *client.Client) error {
		return c.Clear(ctx, peer.nameFor(d.user))
	})
	_, x.clearedAt = d.shown(peer)
	w.count("clears", x.act)
}

func (w *world) addDevice(random *rand.Rand) {
	u := pick(random, w.users...)
	if len(u.devices) < 4 {
		w.Tally["devices added"]++
		w.newDevice(random, u).sync()
	}
}

func (w *world) block(random *rand.Rand) {
	d, peer := w.someone(random)
	b := &blocking{by: d.user, peer: peer, blocked: true}
	for _, earlier := range w.blockings {
		if earlier.by == b.by && earlier.peer == b.peer {
			b.blocked = !earlier.blocked
		}
	}
	w.blockings = append(w.blockings, b)
	what, change := "blocks ", (*client.Client).Block
	if !b.blocked {
		what, change = "unblocks ", (*client.Client).Unblock
	}
	b.act = d.use(what+peer.login, func(ctx context.Context, c *client.Client) error {
		return change(c, ctx, peer.nameFor(d.user))
	})
	w.count("blocks and unblocks", b.act)
}

// count tallies an act that succeeded.
func (w *world) count(what string, a *act) {
	if a.ok {
		w.Tally[what]++
	}
}

// outage returns how long something stays down.
func outage(random *rand.Rand) time.Duration {
	return upTo(random, pick(random, time.Second, 20*time.Second, 2*time.Minute, 30*time.Minute))
}
