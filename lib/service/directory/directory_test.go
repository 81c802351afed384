package directory_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// world is a cache with its store and its Source.
type world struct {
	*memory.Store
	t     *testing.T
	cache *directory.Cache

	records        map[string]store.User
	failure        error
	delay          time.Duration
	deletionFails  bool
	log            strings.Builder
	reads, fetches atomic.Int64
}

// run uses a fake clock, and fails if a goroutine is left over.
func run(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Store: memory.New(0), t: t, records: map[string]store.User{}}
		w.restart(w)
		test(w)
	})
}

func (w *world) restart(source directory.Source) {
	w.cache = directory.New(directory.Config{Store: w, Source: source, SignOut: w.signOut, Now: time.Now, Log: slog.New(slog.NewTextHandler(&w.log, nil)), Limited: true})
}

func (w *world) User(ctx context.Context, login string) (store.User, error) {
	w.reads.Add(1)
	return w.Store.User(ctx, login)
}

func (w *world) signOut(ctx context.Context, user store.User) error {
	if w.deletionFails {
		return errors.New("the store failed")
	}
	return (&core.Deps{Store: w.Store, Connections: conntable.New(), Now: time.Now}).SignOut(ctx, user)
}

func (*world) Name() string { return "wss://directory.example/ws" }

func (w *world) Fetch(ctx context.Context, login string) (store.User, error) {
	w.fetches.Add(1)
	select {
	case <-time.After(w.delay):
	case <-ctx.Done():
		return store.User{}, ctx.Err()
	}
	user, ok := w.records[login]
	if w.failure == nil && !ok {
		return user, store.ErrNotFound
	}
	return user, w.failure
}

func (w *world) publish(login string) store.User {
	user := store.User{Login: login, ClientKey: probe.NewKey().Public()}
	w.records[strings.ToLower(login)] = user
	return user
}

func (w *world) register(login string) store.User {
	user := store.User{Login: login, ClientKey: probe.NewKey().Public()}
	if err := w.AddUser(w.t.Context(), user); err != nil {
		w.t.Fatal(err)
	}
	return user
}

func (w *world) addDevice(login string) {
	if err := w.AddSession(w.t.Context(), store.Session{ID: store.SessionID{Login: login, Tag: "phone"}}); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) wantDevices(login string, want int) {
	w.t.Helper()
	if sessions, err := w.Sessions(w.t.Context(), login); err != nil || len(sessions) != want {
		w.t.Errorf("%d sessions, %v; want %d", len(sessions), err, want)
	}
}

func (w *world) finds(want store.User) {
	w.t.Helper()
	got, err := w.cache.Lookup(w.t.Context(), strings.ToUpper(want.Login))
	if err != nil || got.Login != want.Login || !got.ClientKey.Equal(want.ClientKey) {
		w.t.Errorf("Lookup = %v, %v; want %v", got, err, want)
	}
}

func (w *world) misses(login string) {
	w.t.Helper()
	if _, err := w.cache.Lookup(w.t.Context(), login); !errors.Is(err, store.ErrNotFound) {
		w.t.Errorf("Lookup(%s): %v; want not found", login, err)
	}
}

func (w *world) refuses(login string, status int, code string) {
	w.t.Helper()
	_, err := w.cache.Lookup(w.t.Context(), login)
	if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Status != status || refusal.Code != code {
		w.t.Errorf("Lookup(%s): %v; want %d %s", login, err, status, code)
	}
}

func (w *world) want(what string, counter *atomic.Int64, want int64) {
	w.t.Helper()
	if got := counter.Swap(0); got != want {
		w.t.Errorf("%d %s, want %d", got, what, want)
	}
}

func TestWithNoSourceOnlyFoundUsersAreKept(t *testing.T) {
	run(t, func(w *world) {
		w.restart(nil)
		w.misses("alice")
		w.misses("not a login")
		alice := w.register("Alice")
		w.finds(alice)
		w.want("reads", &w.reads, 2)
		time.Sleep(9 * time.Second)
		w.finds(alice)
		w.want("reads", &w.reads, 0)
		time.Sleep(time.Second)
		w.finds(alice)
		w.want("reads", &w.reads, 1)
	})
}

func TestARecordIsImportedOnceAndRefreshedAfterFiveMinutes(t *testing.T) {
	run(t, func(w *world) {
		alice := w.publish("Alice")
		w.finds(alice)
		w.reads.Store(0)
		w.finds(alice)
		w.want("reads", &w.reads, 0)

		moved := w.publish("Alice")
		time.Sleep(5*time.Minute - time.Second)
		w.restart(w) // the store remembers how old the record is
		w.finds(alice)
		w.want("fetches", &w.fetches, 1)
		time.Sleep(time.Second)
		w.finds(moved)

		delete(w.records, "alice")
		time.Sleep(5 * time.Minute)
		w.misses("alice")
	})
}

func TestNoSuchUserLastsThirtySeconds(t *testing.T) {
	run(t, func(w *world) {
		w.misses("alice")
		alice := w.publish("alice")
		time.Sleep(29 * time.Second)
		w.misses("alice")
		w.want("fetches", &w.fetches, 1)
		time.Sleep(time.Second)
		w.finds(alice)
	})
}

func TestADirectoryNeverReplacesALocalUser(t *testing.T) {
	run(t, func(w *world) {
		w.misses("alice")
		local := w.register("alice")
		w.addDevice("alice")
		w.finds(local)

		w.publish("ALICE")
		time.Sleep(time.Hour)
		w.finds(local)
		w.wantDevices("alice", 1)
		if !strings.Contains(w.log.String(), "admin user set-key") {
			w.t.Errorf("the operator is not told: %s", &w.log)
		}

		w.records["alice"] = local // The user enters the directory, whose record then counts.
		time.Sleep(time.Hour)
		w.finds(local)
		time.Sleep(time.Hour)
		w.finds(w.publish("alice"))
	})
}

func TestANewKeyEndsTheSessionsAndIsRemembered(t *testing.T) {
	run(t, func(w *world) {
		first := w.publish("alice")
		w.finds(first)
		w.addDevice("alice")
		time.Sleep(time.Hour)
		w.deletionFails = true
		second := w.publish("alice")
		w.finds(second)
		if jobs, _ := w.Jobs(w.t.Context(), store.NewLane(store.LaneAccount, "alice"), store.Job{}, 9); len(jobs) != 1 {
			w.t.Errorf("jobs that would end the session later: %v", jobs)
		}

		w.deletionFails = false
		time.Sleep(time.Hour)
		w.finds(w.publish("alice"))
		w.wantDevices("alice", 0)
		got, _ := w.cache.Lookup(w.t.Context(), "alice")
		if keys := got.PreviousKeys; len(keys) != 2 || !keys[0].Key.Equal(second.ClientKey) || !keys[1].Key.Equal(first.ClientKey) ||
			keys[0].UntilMs != time.Now().Add(5*time.Minute).UnixMilli() {
			w.t.Errorf("previous keys: %v", keys)
		}
	})
}

func TestFreshnessAndVersions(t *testing.T) {
	run(t, func(w *world) {
		publish := func(version int64) {
			user := w.publish("alice")
			user.Version = version
			w.records["alice"] = user
		}
		want := func(freshness directory.Freshness, version int64) {
			w.t.Helper()
			if got, err := w.cache.Reload(w.t.Context(), "alice", freshness); err != nil || got.Version != version {
				w.t.Errorf("version %d, %v; want %d", got.Version, err, version)
			}
		}
		publish(1)
		want(directory.Usual, 1)
		publish(2)
		want(directory.Recent, 1)
		time.Sleep(10 * time.Second)
		want(directory.Usual, 1)
		want(directory.Recent, 2)
		publish(3)
		want(directory.Latest, 3)
		publish(2)
		want(directory.Latest, 3)

		w.failure = errors.New("down")
		time.Sleep(time.Minute)
		want(directory.Recent, 3)
		if _, err := w.cache.Reload(w.t.Context(), "alice", directory.Latest); err == nil {
			w.t.Error("a forced look-up passed though the directory is down")
		}
	})
}

func TestDuringAnOutageKnownUsersAreServedAndFewRequestsWait(t *testing.T) {
	run(t, func(w *world) {
		alice, bob, local := w.publish("alice"), w.publish("bob"), w.register("local")
		w.finds(alice)
		w.finds(bob)
		time.Sleep(time.Hour)
		w.delay = time.Hour
		for range 2 {
			start := time.Now()
			for _, user := range []store.User{alice, bob, local, alice} {
				w.finds(user)
			}
			if waited := time.Since(start); waited != 3*time.Second {
				w.t.Errorf("waited %v in all, want one deadline", waited)
			}
			time.Sleep(15 * time.Second)
		}
		w.refuses("carol", 503, wire.CodeDirectoryUnavailable)

		w.delay = 0
		w.finds(w.publish("carol"))
		w.finds(w.publish("bob"))
	})
}

func TestOneBadRecordIsNoOutage(t *testing.T) {
	run(t, func(w *world) {
		w.finds(w.publish("alice"))
		time.Sleep(time.Hour)
		w.failure = directory.ErrBadRecord
		w.refuses("bob", 503, wire.CodeDirectoryUnavailable)
		w.failure = nil
		w.finds(w.publish("alice"))
	})
}

func TestABusySourceIsLeftAlone(t *testing.T) {
	run(t, func(w *world) {
		alice := w.publish("alice")
		w.failure = fmt.Errorf("wrapped: %w", directory.Busy{RetryAfter: 5 * time.Second})
		w.refuses("alice", 503, wire.CodeDirectoryUnavailable)
		w.failure = nil
		time.Sleep(4 * time.Second)
		w.refuses("alice", 503, wire.CodeDirectoryUnavailable)
		w.want("fetches", &w.fetches, 1)
		time.Sleep(time.Second)
		w.finds(alice)
	})
}

func TestLookupsShareAFetchThatOutlivesItsFirstCaller(t *testing.T) {
	run(t, func(w *world) {
		alice := w.publish("alice")
		w.delay = time.Second
		ctx, leave := context.WithCancel(w.t.Context())
		var callers sync.WaitGroup
		callers.Go(func() { _, _ = w.cache.Lookup(ctx, "alice") })
		synctest.Wait()
		for range 200 {
			callers.Go(func() { w.finds(alice) })
		}
		synctest.Wait()
		leave()
		callers.Wait()
		w.want("fetches", &w.fetches, 1)
	})
}

func TestAFloodOfLoginsIsLimitedAndStopsNoRefresh(t *testing.T) {
	run(t, func(w *world) {
		w.finds(w.publish("alice"))
		time.Sleep(time.Hour)
		for i := range 1000 {
			w.misses(fmt.Sprint("nobody", i))
		}
		w.refuses("bob", 429, wire.CodeRateLimited)
		w.finds(w.publish("alice"))
		time.Sleep(time.Second)
		w.finds(w.publish("bob"))
	})
}
