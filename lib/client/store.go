package client

import (
	"context"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
)

// Store keeps one device's state as ordered keys and values, whose layout is the
// Client's own and carries a version. Messages are stored as they travel, encrypted.
type Store interface {
	// View runs read on one consistent state.
	View(ctx context.Context, read func(Tx) error) error
	// Update runs write alone. If write returns nil, all its changes are durable when Update
	// returns nil, and what it replaced or deleted is erased. Otherwise nothing changes.
	Update(ctx context.Context, write func(Tx) error) error
}

// Tx is a transaction of a Store. Keys are ASCII, and values are never empty.
// Neither side changes a value after handing it over.
type Tx interface {
	// Get returns nil if there is no such key.
	Get(key string) ([]byte, error)
	Put(key string, value []byte) error
	// Delete does nothing if there is no such key.
	Delete(key string) error
	// Keys returns every key with from <= key < to, in byte order.
	Keys(from, to string) ([]string, error)
}

// PagedTx is a Tx that can read the two ends of a range. It is optional: with it, a page of
// history and the list of chats cost the same however long the history is.
type PagedTx interface {
	Tx
	// FirstKeys returns the first limit keys that Keys would.
	FirstKeys(from, to string, limit int) ([]string, error)
	// LastKeys returns the last limit keys that Keys would, still in byte order.
	LastKeys(from, to string, limit int) ([]string, error)
}

// pagedStore gives paging to the transactions of a Store that has none of its own.
type pagedStore struct{ Store }

func (s pagedStore) View(ctx context.Context, read func(history.KV) error) error {
	return s.Store.View(ctx, func(tx Tx) error { return read(paged(tx)) })
}

func (s pagedStore) Update(ctx context.Context, write func(history.KV) error) error {
	return s.Store.Update(ctx, func(tx Tx) error { return write(paged(tx)) })
}

// paged returns tx as a PagedTx. One that has no paging of its own reads the whole range.
func paged(tx Tx) PagedTx {
	if own, ok := tx.(PagedTx); ok {
		return own
	}
	return wholeRanges{tx}
}

type wholeRanges struct{ Tx }

func (w wholeRanges) FirstKeys(from, to string, limit int) ([]string, error) {
	keys, err := w.Keys(from, to)
	return keys[:min(limit, len(keys))], err
}

func (w wholeRanges) LastKeys(from, to string, limit int) ([]string, error) {
	keys, err := w.Keys(from, to)
	return keys[max(0, len(keys)-limit):], err
}
