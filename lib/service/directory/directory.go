// Package directory finds users: in memory, then in the store, then at a Source
// such as Solana, whose records it imports. The sources are its subpackages.
package directory

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	freshFor  = 5 * time.Minute  // a record from the Source
	absentFor = 30 * time.Second // the Source's "no such user"
	staleFor  = 15 * time.Second // a record that could not be refreshed

	fetchTimeout = 3 * time.Second
	saveTimeout  = 10 * time.Second

	fetchesPerSecond = 10
	fetchBurst       = 100

	cacheSize = 50_000
)

var (
	errUnavailable = wire.Refuse(http.StatusServiceUnavailable, wire.CodeDirectoryUnavailable, "the user directory cannot be read just now; try again later")
	errLimited     = wire.Refuse(http.StatusTooManyRequests, wire.CodeRateLimited, "too many look-ups in the user directory; try again in a moment")
)

// Store is the part of a store that a Cache uses.
type Store interface {
	User(ctx context.Context, login string) (store.User, error)
	AddUser(ctx context.Context, u store.User) error
	PutUser(ctx context.Context, u store.User) error
}

// Config is what a Cache needs.
type Config struct {
	Store Store
	// Source is nil on a server that knows only those who registered there.
	Source Source
	// SignOut ends the sessions of a user to whom the Source gives another key.
	SignOut func(ctx context.Context, login string) error
	Now     func() time.Time
	Log     *slog.Logger
	// Limited bounds the rate at which the Source is asked.
	Limited bool
}

// Cache is a core.Directory. It is safe for concurrent use, and starts no goroutine.
type Cache struct {
	config Config
	users  *lru.Cache[string, cached]
	// absent holds until when the Source need not be asked again. It is apart
	// from users, so that made-up logins cannot push real ones out.
	absent  *lru.Cache[string, time.Time]
	flights singleflight.Group
	fetches *limit.Keyed
	health  health
}

type cached struct {
	user  store.User
	until time.Time
}

// New returns an empty cache.
func New(config Config) *Cache {
	c := &Cache{config: config}
	c.users, _ = lru.New[string, cached](cacheSize) // fails only for a size below 1
	c.absent, _ = lru.New[string, time.Time](cacheSize)
	if config.Limited {
		c.fetches = limit.New(fetchesPerSecond, fetchBurst)
	}
	return c
}

// Lookup implements core.Directory. The result's slices are shared and must not be changed.
func (c *Cache) Lookup(ctx context.Context, login string) (store.User, error) {
	if !envelope.ValidLogin(login) {
		return store.User{}, store.ErrNotFound
	}
	login = strings.ToLower(login)
	if hit, ok := c.users.Get(login); ok && (c.config.Source == nil || c.config.Now().Before(hit.until)) {
		return hit.user, nil
	}
	// A miss always reads the store: the user may just have registered, through any instance.
	var stored *store.User
	switch user, err := c.config.Store.User(ctx, login); {
	case err == nil:
		stored = &user
	case !errors.Is(err, store.ErrNotFound):
		return store.User{}, err
	}
	found, err := c.resolve(ctx, login, stored)
	if err != nil {
		return store.User{}, err
	}
	c.users.Add(login, found)
	return found.user, nil
}

// resolve weighs the stored user, which may be nil, against the Source.
func (c *Cache) resolve(ctx context.Context, login string, stored *store.User) (cached, error) {
	now := c.config.Now()
	switch {
	case stored != nil && (c.config.Source == nil || now.Before(freshUntil(*stored))):
		return cached{*stored, freshUntil(*stored)}, nil
	case c.config.Source == nil:
		return cached{}, store.ErrNotFound
	}
	user, err := c.ask(ctx, login, stored != nil, now)
	switch {
	case err == nil:
		return cached{user, freshUntil(user)}, nil
	case stored == nil:
		return cached{}, err
	case errors.Is(err, store.ErrNotFound) && stored.FetchedMs == 0: // registered here
		until, _ := c.absent.Peek(login)
		return cached{*stored, until}, nil
	case errors.Is(err, errUnavailable), errors.Is(err, errLimited):
		return cached{*stored, c.config.Now().Add(staleFor)}, nil
	}
	return cached{}, err
}

func freshUntil(u store.User) time.Time { return time.UnixMilli(u.FetchedMs).Add(freshFor) }

// ask imports login's record. Those who ask at once share one fetch.
func (c *Cache) ask(ctx context.Context, login string, refresh bool, now time.Time) (store.User, error) {
	if until, ok := c.absent.Get(login); ok && now.Before(until) {
		return store.User{}, store.ErrNotFound
	}
	if !c.health.admits(refresh, now) {
		return store.User{}, errUnavailable
	}
	// Refreshes have their own allowance, or a flood of made-up logins could keep a replaced key alive.
	allowance := "import"
	if refresh {
		allowance = "refresh"
	}
	shared := context.WithoutCancel(ctx) // one caller's leaving must not fail the others
	user, err, _ := c.flights.Do(login, func() (any, error) {
		if !c.fetches.Allow(allowance, now, 1) {
			return store.User{}, errLimited
		}
		user, err := c.fetch(shared, login, now)
		if err == nil {
			err = c.save(shared, login, user)
		}
		return user, err
	})
	return user.(store.User), err
}

func (c *Cache) fetch(ctx context.Context, login string, now time.Time) (store.User, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	user, err := c.config.Source.Fetch(ctx, login)
	c.health.record(err, c.config.Now())
	switch {
	case errors.Is(err, store.ErrNotFound):
		c.absent.Add(login, now.Add(absentFor))
		return store.User{}, store.ErrNotFound
	case err != nil:
		c.config.Log.Warn("the directory gave no answer", "login", login, "error", err)
		return store.User{}, errUnavailable
	}
	user.FetchedMs = now.UnixMilli()
	return user, nil
}

// save puts the Source's record in place of what is stored. Devices of another key
// go first: once the record is replaced, nothing would tell them from the user's own.
func (c *Cache) save(ctx context.Context, login string, user store.User) error {
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	old, err := c.config.Store.User(ctx, login)
	if errors.Is(err, store.ErrNotFound) {
		if err := c.config.Store.AddUser(ctx, user); !errors.Is(err, store.ErrConflict) {
			return err
		}
		old, err = c.config.Store.User(ctx, login)
	}
	if err != nil {
		return err
	}
	if !old.ClientKey.Equal(user.ClientKey) {
		if err := c.config.SignOut(ctx, login); err != nil {
			return err
		}
		c.config.Log.Info("the directory has a new key for a user, whose sessions were ended", "login", login)
	}
	return c.config.Store.PutUser(ctx, user)
}
