// Package directory finds users: in memory, then in the store, then at a Source
// such as Solana or a foreign host, whose records it imports. The sources are its subpackages.
package directory

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// memoryLife is how long a record is served without reading the store, where
	// another instance or an operator's command may have changed it.
	memoryLife = 10 * time.Second
	cacheSize  = 50_000
)

// Freshness says how long ago the Source may have given a record.
type Freshness time.Duration

// The degrees of freshness. With Usual and Recent, an older record is served while the Source is down.
const (
	Usual  = Freshness(5 * time.Minute)
	Recent = Freshness(10 * time.Second)
	// Latest always asks the Source, and fails if that gives no answer.
	Latest = Freshness(0)
)

// Store is the part of a store that a Cache uses.
type Store interface {
	User(ctx context.Context, login string) (store.User, error)
	AddUser(ctx context.Context, u store.User) error
	ChangeUser(ctx context.Context, login string, change func(*store.User) ([]store.Job, error)) error
	Add(ctx context.Context, delta store.Row) (int64, error)
}

// Config is what a Cache needs.
type Config struct {
	Store Store
	// Source is nil on a server that knows only those who registered there.
	Source Source
	Hosts  Hosts
	// Foreign returns the Source of a host that Hosts allows.
	Foreign func(host string) Source
	// SignOut, if set, ends the sessions of a user whom the Source has given a new key or deleted.
	// If it fails, the job that was stored with the record does so a little later.
	SignOut func(ctx context.Context, user store.User) error
	Now     func() time.Time
	Log     *slog.Logger
	// Limited bounds the rate at which the Source is asked.
	Limited bool
}

// Cache is a core.Directory. It is safe for concurrent use, and starts no goroutine.
type Cache struct {
	config Config

	mu    sync.Mutex // It makes comparing an entry of users and replacing it one step.
	users *lru.Cache[string, cached]

	// misses holds the logins for which the Source had no usable record. It is apart
	// from users, so that made-up logins cannot push real ones out.
	misses  *lru.Cache[string, miss]
	flights singleflight.Group
	own     *origin // nil without a Source
	origins *lru.Cache[string, *origin]
	// fetches has an allowance for each origin and purpose, and forced has one for each login.
	fetches, forced *limit.Keyed
	// newHosts has one allowance, for all hosts that have never answered.
	newHosts *limit.Keyed
}

// cached is a record in memory.
type cached struct {
	user   store.User
	readAt time.Time
	life   time.Duration
}

// New returns an empty cache.
func New(config Config) *Cache {
	c := &Cache{config: config}
	c.users, _ = lru.New[string, cached](cacheSize) // It fails only for a size below 1.
	c.misses, _ = lru.New[string, miss](cacheSize)
	c.origins, _ = lru.New[string, *origin](maxOrigins)
	if config.Source != nil {
		c.own = &origin{source: config.Source}
	}
	if config.Limited {
		c.fetches, c.forced = limit.New(fetchesPerSecond, fetchBurst), limit.New(forcedPerSecond, forcedBurst)
		c.newHosts = limit.New(fetchesPerSecond, newHostBurst)
	}
	return c
}

// Name implements core.Directory.
func (c *Cache) Name() string {
	if c.config.Source == nil {
		return ""
	}
	return c.config.Source.Name()
}

// Lookup implements core.Directory. The result's slices are shared and must not be changed.
func (c *Cache) Lookup(ctx context.Context, login string) (store.User, error) {
	if hit, ok := c.users.Get(store.LocalName(c.config.Hosts.Own, login)); ok && envelope.ValidUser(login) && within(hit.life, hit.readAt, c.config.Now()) {
		return hit.user, nil
	}
	return c.Reload(ctx, login, Usual)
}

// Reload implements core.Directory.
func (c *Cache) Reload(ctx context.Context, login string, freshness Freshness) (store.User, error) {
	if !envelope.ValidUser(login) {
		return store.User{}, store.ErrNotFound
	}
	login, now := store.LocalName(c.config.Hosts.Own, login), c.config.Now()
	from, err := c.originOf(login)
	if err != nil {
		return store.User{}, err
	}
	user, err := c.config.Store.User(ctx, login)
	switch {
	case errors.Is(err, store.ErrNotFound) && from != nil:
		user, err = c.ask(ctx, query{origin: from, login: login, freshness: freshness}, now)
	case err != nil:
		err = fmt.Errorf("reading the record of %s: %w", login, err)
	case from != nil && !isFresh(user, freshness, now):
		user, err = c.refresh(ctx, user, query{origin: from, login: login, freshness: freshness, stored: true}, now)
	}
	if err != nil {
		if errors.Is(err, store.ErrNotFound) {
			c.users.Remove(login)
		}
		return store.User{}, err
	}
	c.remember(login, user, now)
	return user, nil
}

// refresh returns the Source's record of a stored user, or the stored one where that must do.
func (c *Cache) refresh(ctx context.Context, stored store.User, q query, now time.Time) (store.User, error) {
	user, err := c.ask(ctx, q, now)
	registeredHere, limited := stored.FetchedMs == 0, errors.Is(err, errLimited)
	switch {
	case registeredHere && (errors.Is(err, store.ErrNotFound) || errors.Is(err, errLocalAccount) || isOutage(err) || limited):
		return stored, nil
	case isOutage(err) && q.freshness != Latest:
		return stored, nil
	case errors.Is(err, store.ErrNotFound) && q.origin.host != "":
		// A host that forgets a user must not stop the other side from deleting their messages.
		return stored, nil
	case errors.Is(err, store.ErrNotFound) && c.Name() == wire.DirectorySolana && isFresh(stored, Usual, now):
		// A Solana node that is behind has not seen a new account yet.
		return stored, nil
	case limited && q.freshness == Usual: // Otherwise a flood of look-ups would let a replaced key delete.
		return stored, nil
	}
	return user, err
}

// remember keeps a record that was read at readAt, unless a later read has finished first.
func (c *Cache) remember(login string, user store.User, readAt time.Time) {
	entry := cached{user: user, readAt: readAt, life: memoryLife}
	if isFresh(user, Usual, readAt) {
		entry.life = min(memoryLife, time.UnixMilli(user.FetchedMs).Add(time.Duration(Usual)).Sub(readAt))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := c.users.Peek(login); !ok || !old.readAt.After(readAt) || !within(old.life, old.readAt, c.config.Now()) {
		c.users.Add(login, entry)
	}
}

func isFresh(u store.User, freshness Freshness, now time.Time) bool {
	return freshness != Latest && within(time.Duration(freshness), time.UnixMilli(u.FetchedMs), now)
}

// within reports whether less than span has passed since then. A time in the future counts only if it is
// as near, since clocks differ a little, but one that was wrong for a moment must not keep a record for a day.
func within(span time.Duration, then, now time.Time) bool { return now.Sub(then).Abs() < span }
