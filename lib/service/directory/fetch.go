package directory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// absentFor is how long the Source's "no such user" is remembered.
	absentFor = 30 * time.Second
	// retryEvery is how often the Source is asked for a record that could not be refreshed.
	retryEvery = 15 * time.Second

	fetchTimeout = 3 * time.Second
	saveTimeout  = 10 * time.Second

	fetchesPerSecond = 10
	fetchBurst       = 1000 // A user who moves here brings all their contacts at once.
	newHostBurst     = 200
	forcedPerSecond  = 1
	forcedBurst      = 10
)

var (
	errUnavailable = wire.Refuse(wire.CodeDirectoryUnavailable, "the user directory cannot be read just now; try again later")
	errLimited     = wire.RateLimited(time.Second, "too many look-ups in the user directory; try again in a moment")
)

func isOutage(err error) bool {
	refusal, ok := errors.AsType[*wire.Error](err)
	return ok && refusal.Code == wire.CodeDirectoryUnavailable
}

// query is a reason to ask the Source for a record.
type query struct {
	origin    *origin
	login     string // a store.LocalName
	freshness Freshness
	stored    bool // whether the store has a record already
}

// purpose names the allowance that q draws on. With only one, a flood of made-up
// logins or of forced look-ups could keep a replaced key alive.
func (q query) purpose() string {
	switch {
	case q.freshness == Latest:
		return "forced"
	case !q.stored:
		return "import"
	case q.freshness == Recent:
		return "recheck"
	}
	return "refresh"
}

// miss is an answer of the Source that gave no record. It stands for a while.
type miss struct {
	err  error
	at   time.Time
	life time.Duration
}

// ask fetches a record, saves it, and returns what the store then holds.
func (c *Cache) ask(ctx context.Context, q query, now time.Time) (store.User, error) {
	forced := q.freshness == Latest
	if m, ok := c.misses.Get(q.login); ok && !forced && within(m.life, m.at, now) {
		return store.User{}, m.err
	}
	if !q.origin.health.admits(q.stored && !forced, now) {
		return store.User{}, q.origin.unavailable()
	}
	if forced {
		// It joins no other fetch, which may have begun before the change that the caller knows of.
		if !c.forced.Allow(q.login, now, 1) {
			return store.User{}, errLimited
		}
		return c.fetchAndSave(ctx, q, now)
	}
	// Those who ask at once share one fetch, so one caller's leaving must not end it.
	shared := context.WithoutCancel(ctx)
	user, err, _ := c.flights.Do(q.purpose()+" "+q.login, func() (any, error) { return c.fetchAndSave(shared, q, now) })
	return user.(store.User), err
}

func (c *Cache) fetchAndSave(ctx context.Context, q query, now time.Time) (store.User, error) {
	if !c.fetches.Allow(q.origin.host+" "+q.purpose(), now, 1) {
		return store.User{}, errLimited
	}
	// Anyone can make up hosts, so those that have never answered share one more allowance.
	if q.origin.host != "" && !q.stored && !q.origin.health.hasAnswered() && !c.newHosts.Allow("", now, 1) {
		return store.User{}, errLimited
	}
	fetched, err := c.fetch(ctx, q, now)
	if err != nil {
		return store.User{}, err
	}
	user, signOut, err := c.save(ctx, q, fetched)
	if errors.Is(err, errLocalAccount) {
		c.misses.Add(q.login, miss{errLocalAccount, now, time.Duration(Usual)})
		c.config.Log.Error("the directory has another account under the login of a user who registered here, and the local one is kept; "+
			"check the directory's address, or give the login to the directory's user with `shinedm admin user set-key LOGIN KEY`",
			"login", q.login, "key", wire.EncodeBase64(fetched.ClientKey))
	}
	if err != nil {
		return store.User{}, fmt.Errorf("saving the directory's record of %s: %w", q.login, err)
	}
	if signOut {
		c.signOut(ctx, q.login, user)
	}
	c.misses.Remove(q.login)
	return user, nil
}

func (c *Cache) fetch(ctx context.Context, q query, now time.Time) (store.User, error) {
	bounded, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	user, err := q.origin.source.Fetch(bounded, q.login)
	if err != nil && ctx.Err() != nil { // The caller has left, which says nothing about the Source.
		return store.User{}, ctx.Err()
	}
	q.origin.health.record(err, c.config.Now())
	switch loop, isLoop := errors.AsType[Loop](err); {
	case err == nil:
		user.FetchedMs = now.UnixMilli()
		return user, nil
	case errors.Is(err, store.ErrNotFound):
		c.misses.Add(q.login, miss{store.ErrNotFound, now, absentFor})
		return store.User{}, store.ErrNotFound
	case isLoop:
		c.config.Log.Error(loop.Error())
		return store.User{}, wire.Refuse(wire.CodeDirectoryUnavailable, "%v", loop)
	case errors.Is(err, ErrBadRecord) && q.stored:
		c.misses.Add(q.login, miss{q.origin.unavailable(), now, retryEvery})
	}
	c.config.Log.Warn("the directory gave no answer", "login", q.login, "error", err)
	return store.User{}, q.origin.unavailable()
}

// save merges a fetched record into the store. The same write records the work that a
// change calls for, such as ending the sessions of a replaced key.
func (c *Cache) save(ctx context.Context, q query, fetched store.User) (saved store.User, signOut bool, err error) {
	login := q.login
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	change := func(u *store.User) ([]store.Job, error) {
		old, now := *u, c.config.Now()
		if err := merge(u, fetched, now); err != nil {
			return nil, err
		}
		saved, signOut = *u, u.Epoch != old.Epoch
		return store.AccountJobs(old, *u, now), nil
	}
	err = c.config.Store.ChangeUser(ctx, login, change)
	if errors.Is(err, store.ErrNotFound) {
		// A user who is new here has no sessions and no copies, so there is no work.
		if err := c.add(ctx, q.origin.host, fetched); !errors.Is(err, store.ErrConflict) {
			return fetched, false, err
		}
		err = c.config.Store.ChangeUser(ctx, login, change)
	}
	return saved, signOut, err
}

func (c *Cache) signOut(ctx context.Context, login string, user store.User) {
	if c.config.SignOut == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	c.config.Log.Info("the directory says that a user has a new key or is deleted, which ends their sessions", "login", login)
	if err := c.config.SignOut(ctx, user); err != nil {
		c.config.Log.Warn("the sessions will be ended later", "login", login, "error", err)
	}
}

// add stores the record of a user who is new here.
func (c *Cache) add(ctx context.Context, host string, user store.User) error {
	if host == "" {
		return c.config.Store.AddUser(ctx, user)
	}
	if err := c.countRecord(ctx, host, 1); err != nil {
		return err
	}
	err := c.config.Store.AddUser(ctx, user)
	if err != nil {
		err = errors.Join(err, c.countRecord(ctx, host, -1))
	}
	return err
}
