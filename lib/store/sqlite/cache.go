package sqlite

import (
	"sync"
	"sync/atomic"
	"time"
)

const briefLife = 2 * time.Second

// briefCache spares a send a query. Its short life bounds both its size and how long another process's write goes unseen.
type briefCache[K comparable, V any] struct {
	current atomic.Pointer[generation[K, V]]
}

type generation[K comparable, V any] struct {
	born   time.Time
	mu     sync.Mutex
	values map[K]V
}

// get returns the cached value, or else the one that read finds.
func (c *briefCache[K, V]) get(key K, read func() (V, error)) (V, error) {
	g := c.current.Load()
	if g == nil || time.Since(g.born) > briefLife {
		g = &generation[K, V]{born: time.Now(), values: map[K]V{}}
		c.current.Store(g)
	}
	g.mu.Lock()
	value, ok := g.values[key]
	g.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := read()
	if err != nil {
		return value, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.values[key] = value
	return value, nil
}

// clear is to be called after a write. A read that is under way then fills a generation that nobody uses.
func (c *briefCache[K, V]) clear() { c.current.Store(nil) }

// forget is cheaper than clear, but a read that is under way may put the old value back.
func (c *briefCache[K, V]) forget(key K) {
	if g := c.current.Load(); g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.values, key)
	}
}
