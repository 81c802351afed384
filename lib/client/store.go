package client

import (
	"context"
	"slices"
	"sync"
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

// memoryStore is the Store of a Client that was given none. It is its own Tx.
type memoryStore struct {
	mu     sync.Mutex
	keys   []string // sorted
	values map[string][]byte
	before map[string][]byte // what the running Update has replaced
}

func newMemoryStore() *memoryStore { return &memoryStore{values: map[string][]byte{}} }

func (m *memoryStore) View(ctx context.Context, read func(Tx) error) error {
	return m.Update(ctx, read)
}

func (m *memoryStore) Update(_ context.Context, write func(Tx) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.before = map[string][]byte{}
	err := write(m)
	if err != nil {
		for key, value := range m.before {
			m.set(key, value)
		}
	}
	m.before = nil
	return err
}

func (m *memoryStore) Get(key string) ([]byte, error) { return m.values[key], nil }
func (m *memoryStore) Delete(key string) error        { return m.Put(key, nil) }

func (m *memoryStore) Put(key string, value []byte) error {
	if _, saved := m.before[key]; !saved {
		m.before[key] = m.values[key]
	}
	m.set(key, value)
	return nil
}

func (m *memoryStore) Keys(from, to string) ([]string, error) {
	return slices.Clone(m.between(from, to)), nil
}

func (m *memoryStore) FirstKeys(from, to string, limit int) ([]string, error) {
	keys := m.between(from, to)
	return slices.Clone(keys[:min(limit, len(keys))]), nil
}

func (m *memoryStore) LastKeys(from, to string, limit int) ([]string, error) {
	keys := m.between(from, to)
	return slices.Clone(keys[max(0, len(keys)-limit):]), nil
}

func (m *memoryStore) between(from, to string) []string {
	start, _ := slices.BinarySearch(m.keys, from)
	end, _ := slices.BinarySearch(m.keys, to)
	return m.keys[start:max(start, end)]
}

// set removes key if value is nil.
func (m *memoryStore) set(key string, value []byte) {
	i, found := slices.BinarySearch(m.keys, key)
	switch {
	case value != nil:
		m.values[key] = value
		if !found {
			m.keys = slices.Insert(m.keys, i, key)
		}
	case found:
		delete(m.values, key)
		m.keys = slices.Delete(m.keys, i, i+1)
	}
}
