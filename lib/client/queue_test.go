package client_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/sqlitestore"
	"github.com/shine-dm/shinedm/lib/wire"
)

// watchedStore counts the writes of queued messages, and can fail like a process that is killed.
type watchedStore struct {
	client.Store
	stamps atomic.Int64
	dead   atomic.Bool
}

func (s *watchedStore) Update(ctx context.Context, write func(client.Tx) error) error {
	if s.dead.Load() {
		return errors.New("the process is dead")
	}
	return s.Store.Update(ctx, func(tx client.Tx) error { return write(watchedTx{tx, s}) })
}

type watchedTx struct {
	client.Tx
	store *watchedStore
}

func (tx watchedTx) Put(key string, value []byte) error {
	if strings.HasPrefix(key, "outbox/") {
		tx.store.stamps.Add(1)
	}
	return tx.Tx.Put(key, value)
}

// runOutbox returns what stops it.
func (d *device) runOutbox() (stop func()) {
	ctx, cancel := context.WithCancel(d.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = d.RunOutbox(ctx) }) // The tests look at the tickets.
	stop = func() {
		cancel()
		running.Wait()
	}
	d.t.Cleanup(stop)
	return stop
}

// busyBot returns a device that listens and runs its outbox, and has written to Bob before.
func busyBot(t *testing.T) (r *relay, bot, bob *device, store *watchedStore) {
	r, alice, bob := twoUsers(t)
	path := filepath.Join(t.TempDir(), "bot.db")
	file := must(sqlitestore.Open(t.Context(), path))
	t.Cleanup(func() { check(t, file.Close()) })
	store = &watchedStore{Store: file}
	bot = openDevice(t, alice.account, path, func(o *client.Options) { o.Store = store })
	bot.listen().expect("caught-up")
	bot.runOutbox()
	bot.sendQueued("first")
	return r, bot, bob, store
}

func (d *device) sendQueued(text string) client.Ticket {
	d.t.Helper()
	ticket := must(d.Queue(d.t.Context(), "", client.Draft{Text: text}, "bob"))[0]
	return must(d.AwaitTicket(d.t.Context(), ticket.ID, patience))
}

func TestAQueuedMessageIsStampedAsItIsQueuedAndIsStoredOnceItsTicketSaysSent(t *testing.T) {
	_, bot, bob, store := busyBot(t)
	const count = 20
	before, texts := store.stamps.Load(), []string{"first"}
	for i := range count {
		texts = append(texts, fmt.Sprint(i))
		if got := must(bot.Message(t.Context(), bot.sendQueued(fmt.Sprint(i)).MessageID)); got.Text != fmt.Sprint(i) {
			t.Fatalf("message %d says %q", i, got.Text)
		}
	}
	// A stamp is given again if the machine has stalled for a second.
	if writes := store.stamps.Load() - before; writes >= 2*count {
		t.Errorf("%d messages were written to the outbox %d times", count, writes)
	}
	bob.wantTexts("alice", texts...)
}

func TestTheCheckpointOfAQueuedMessageFollowsByItself(t *testing.T) {
	r, bot, _, _ := busyBot(t)
	highest := func() (checkpoint uint64) {
		for _, batch := range sent[wire.Acks](r, wire.OpAckSessionDelivery) {
			checkpoint = max(checkpoint, batch.Checkpoint)
		}
		return checkpoint
	}
	for range 3 {
		before := highest()
		bot.sendQueued("next")
		eventually(t, "a higher checkpoint", func() bool { return highest() > before })
	}
}

func TestAMessageWhoseLastCommitIsLostArrivesOnce(t *testing.T) {
	r, bot, bob, store := busyBot(t)
	must(bot.Queued(t.Context())) // The first message's commit is made.
	r.onReply(wire.OpSendMessagePair, func(reply *wire.Frame) bool {
		if strings.Contains(string(reply.Payload), "|bob|") { // Any other is for a note to the user's own devices.
			store.dead.Store(true)
		}
		return true
	})
	ticket := must(bot.Queue(t.Context(), "", client.Draft{Text: "once"}, "bob"))[0]
	eventually(t, "the store to fail", store.dead.Load)

	next := openDevice(t, bot.account, bot.path)
	next.runOutbox()
	eventually(t, "the ticket to say sent", func() bool { return must(next.Ticket(t.Context(), ticket.ID)).MessageID != "" })
	bob.wantTexts("alice", "first", "once")
	next.wantTexts("bob", "first", "once")
}

// The backlog then brings the message as if it were history. It is reported when it leaves the outbox.
func TestAMessageWhoseLastCommitIsLostDuringTheFirstFetchKeepsItsPlace(t *testing.T) {
	r, alice, _ := twoUsers(t)
	path := filepath.Join(t.TempDir(), "bot.db")
	file := must(sqlitestore.Open(t.Context(), path))
	t.Cleanup(func() { check(t, file.Close()) })
	store := &watchedStore{Store: file}
	bot := openDevice(t, alice.account, path, func(o *client.Options) { o.Store = store })
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	r.onReply(wire.EventBacklogDrained, func(*wire.Frame) bool { interrupt(); return false })
	wantError(t, bot.Sync(ctx), context.Canceled)

	stop := bot.runOutbox()
	bot.sendQueued("first")
	must(bot.Queued(t.Context())) // Its commit is made.
	r.onReply(wire.OpSendMessagePair, func(reply *wire.Frame) bool {
		if strings.Contains(string(reply.Payload), "|bob|") {
			store.dead.Store(true)
		}
		return true
	})
	must(bot.Queue(t.Context(), "", client.Draft{Text: "second"}, "bob"))
	eventually(t, "the store to fail", store.dead.Load)
	stop()

	next := openDevice(t, bot.account, path)
	l := next.listen()
	l.expect("message first", "caught-up")
	next.runOutbox()
	l.expect("message second")
}
