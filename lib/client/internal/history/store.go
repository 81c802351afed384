package history

import (
	"context"
	"math"
	"slices"
	"sort"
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
	keys   sortedKeys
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
	return m.FirstKeys(from, to, math.MaxInt)
}

func (m *memoryStore) FirstKeys(from, to string, limit int) (keys []string, err error) {
	for _, run := range m.keys.around(from, to) {
		if run = between(run, from, to); len(run) >= limit-len(keys) {
			return append(keys, run[:limit-len(keys)]...), nil
		}
		keys = append(keys, run...)
	}
	return keys, nil
}

func (m *memoryStore) LastKeys(from, to string, limit int) ([]string, error) {
	var runs [][]string
	for _, run := range slices.Backward(m.keys.around(from, to)) {
		run = between(run, from, to)
		runs = append(runs, run[max(0, len(run)-limit):])
		if limit -= len(run); limit <= 0 {
			break
		}
	}
	slices.Reverse(runs)
	return slices.Concat(runs...), nil
}

// set removes key if value is nil.
func (m *memoryStore) set(key string, value []byte) {
	_, found := m.values[key]
	switch {
	case value != nil:
		m.values[key] = value
		if !found {
			m.keys.add(key)
		}
	case found:
		delete(m.values, key)
		m.keys.remove(key)
	}
}

// longestRun bounds how many keys must move to make room for a new one.
const longestRun = 256

// sortedKeys is a sorted list, cut into runs of which none is empty.
type sortedKeys [][]string

// runOf returns the run in which key is or belongs. There must be one.
func (s sortedKeys) runOf(key string) int {
	return sort.Search(len(s)-1, func(i int) bool { return s[i+1][0] > key })
}

// around returns the runs that may have keys of a range.
func (s sortedKeys) around(from, to string) sortedKeys {
	if len(s) == 0 || from >= to {
		return nil
	}
	return s[s.runOf(from) : s.runOf(to)+1]
}

func between(run []string, from, to string) []string {
	start, _ := slices.BinarySearch(run, from)
	end, _ := slices.BinarySearch(run, to)
	return run[start:end]
}

func (s *sortedKeys) add(key string) {
	if len(*s) == 0 {
		*s = sortedKeys{{key}}
		return
	}
	i := s.runOf(key)
	at, _ := slices.BinarySearch((*s)[i], key)
	run := slices.Insert((*s)[i], at, key)
	if len(run) <= longestRun {
		(*s)[i] = run
		return
	}
	*s = slices.Replace(*s, i, i+1, slices.Clone(run[:longestRun/2]), slices.Clone(run[longestRun/2:]))
}

func (s *sortedKeys) remove(key string) {
	i := s.runOf(key)
	at, _ := slices.BinarySearch((*s)[i], key)
	if (*s)[i] = slices.Delete((*s)[i], at, at+1); len((*s)[i]) == 0 {
		*s = slices.Delete(*s, i, i+1)
	}
}
