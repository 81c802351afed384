package client_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/shine-dm/shinedm/lib/client"
)

// plainStore hides its transactions' paging, as a Store written for the release does.
type plainStore struct{ client.Store }

func (p plainStore) View(ctx context.Context, read func(client.Tx) error) error {
	return p.Store.View(ctx, func(tx client.Tx) error { return read(struct{ client.Tx }{tx}) })
}

func (p plainStore) Update(ctx context.Context, write func(client.Tx) error) error {
	return p.Store.Update(ctx, func(tx client.Tx) error { return write(struct{ client.Tx }{tx}) })
}

func TestPagesOfHistory(t *testing.T) {
	r, alice, bob := twoUsers(t)
	fill(t, r, alice, bob, 7)
	for _, d := range []*device{bob, newDevice(t, bob.account, func(o *client.Options) { o.Store = plainStore{o.Store} })} {
		all := d.history("alice")
		for want, page := range map[string]client.Page{
			"456": {Limit: 3}, "123": {Before: all[4].ID, Limit: 3}, "0": {Before: all[1].ShortID(), Limit: 3},
			"34": {After: all[2].ID, Limit: 2}, "56": {Since: all[5].Time}, "23": {After: all[1].ID, Before: all[4].ID}, "": {After: all[6].ID},
		} {
			got := ""
			for _, m := range must(d.HistoryPage(t.Context(), "ALICE", page)) {
				got += m.Text
			}
			if got != want {
				t.Errorf("%+v gave %q, want %q", page, got, want)
			}
		}
	}
}

// meteredStore counts the keys and values that are read.
type meteredStore struct {
	client.Store
	read atomic.Int64
}

type meteredTx struct {
	client.PagedTx
	read *atomic.Int64
}

func (m *meteredStore) View(ctx context.Context, read func(client.Tx) error) error {
	return m.Store.View(ctx, func(tx client.Tx) error { return read(meteredTx{tx.(client.PagedTx), &m.read}) })
}

func (m *meteredStore) Update(ctx context.Context, write func(client.Tx) error) error {
	return m.Store.Update(ctx, func(tx client.Tx) error { return write(meteredTx{tx.(client.PagedTx), &m.read}) })
}

func (m meteredTx) Get(key string) ([]byte, error) {
	m.read.Add(1)
	return m.PagedTx.Get(key)
}

func (m meteredTx) Keys(from, to string) ([]string, error) {
	keys, err := m.PagedTx.Keys(from, to)
	m.read.Add(int64(len(keys)))
	return keys, err
}

func TestEverydayCallsReadNoMoreOfALongHistory(t *testing.T) {
	r, alice, bob := twoUsers(t)
	store := &meteredStore{}
	bob = newDevice(t, bob.account, func(o *client.Options) { store.Store, o.Store = o.Store, store })
	cost := func() int64 {
		history := bob.history("alice")
		check(t, bob.MarkRead(t.Context(), history[len(history)-1].ID))
		m := alice.send("bob", "one more")
		check(t, bob.Sync(t.Context()))
		store.read.Store(0)
		must(bob.History(t.Context(), "alice", 1))
		must(bob.Chats(t.Context()))
		check(t, bob.MarkRead(t.Context(), m.ID))
		return store.read.Load()
	}
	alice.send("bob", "first")
	short := cost()
	fill(t, r, alice, bob, 200)
	if long := cost(); long != short {
		t.Errorf("%d reads with a short history, and %d with a long one", short, long)
	}
}
