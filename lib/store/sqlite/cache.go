package sqlite

import (
	"sync"
	"sync/atomic"
	"time"
)

const briefLife = 2 * time.Second

// briefCache spares a send a query. Its short life bounds both its size and how long another process's write goes unseen.
type briefCache[K comparable, V any] struct{ current atomic.Pointer[generation] }

type generation struct {
	expires time.Time
	values  sync.Map
}

// get returns the cached value, or else the one that read finds.
func (c *briefCache[K, V]) get(key K, read func() (V, error)) (V, error) {
	g := c.current.Load()
	if g == nil || time.Now().After(g.expires) {
		g = &generation{expires: time.Now().Add(briefLife)}
		c.current.Store(g)
	}
	if value, ok := g.values.Load(key); ok {
		return value.(V), nil
	}
	value, err := read()
	if err == nil {
		g.values.Store(key, value)
	}
	return value, err
}

// clear is to be called after a write. A read that is under way then fills a generation that nobody uses.
func (c *briefCache[K, V]) clear() { c.current.Store(nil) }

// forget is cheaper than clear, but a read that is under way may put the old value back.
func (c *briefCache[K, V]) forget(key K) {
	if g := c.current.Load(); g != nil {
		g.values.Delete(key)
	}
}
