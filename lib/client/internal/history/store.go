package history

import (
	"context"
	"slices"
	"sync"
)

// Store is ordered keys and values, in transactions. Package client's Store states the contract.
type Store interface {
	View(ctx context.Context, read func(KV) error) error
	Update(ctx context.Context, write func(KV) error) error
}

// KV is one transaction of a Store.
type KV interface {
	Get(key string) ([]byte, error)
	Put(key string, value []byte) error
	Delete(key string) error
	Keys(from, to string) ([]string, error)
	FirstKeys(from, to string, limit int) ([]string, error)
	LastKeys(from, to string, limit int) ([]string, error)
}

// memoryStore is its own KV.
type memoryStore struct {
	mu     sync.Mutex
	keys   []string // sorted
	values map[string][]byte
	before map[string][]byte // what the running Update has replaced
}

// NewMemoryStore returns a Store that lasts as long as the process.
func NewMemoryStore() Store { return &memoryStore{values: map[string][]byte{}} }

func (m *memoryStore) View(ctx context.Context, read func(KV) error) error {
	return m.Update(ctx, read)
}

func (m *memoryStore) Update(_ context.Context, write func(KV) error) error {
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
