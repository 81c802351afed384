package dynamo

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

var (
	alice = store.SessionID{Login: "alice", Slot: 3, Tag: "a"}
	bob   = store.SessionID{Login: "bob", Tag: "b"}
)

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func logIn(t *testing.T, c *Connections, id string, session store.SessionID) {
	t.Helper()
	must(t, c.SetChallenge(t.Context(), id, store.Challenge{Nonce: "n"}))
	must(t, c.LogIn(t.Context(), id, "n", session, store.CatchUp{BusyUntilMs: 5}))
}

func listeners(t *testing.T, c *Connections) []store.Listener {
	t.Helper()
	found, err := c.Listeners(t.Context(), "alice", "bob")
	must(t, err)
	return found
}

func TestConnectionLifeCycle(t *testing.T) {
	ctx, c := t.Context(), open(t).Connections(time.Now)
	must(t, c.Add(ctx, "one=", "192.0.2.1", ""))
	equal(t, "a login with no challenge", c.LogIn(ctx, "one=", "", alice, store.CatchUp{}), store.ErrConflict)
	logIn(t, c, "one=", alice)
	equal(t, "a spent challenge", c.LogIn(ctx, "one=", "n", bob, store.CatchUp{}), store.ErrConflict)
	equal(t, "listeners", listeners(t, c), []store.Listener{{ConnID: "one=", Session: alice}})

	logIn(t, c, "one=", bob)
	equal(t, "listeners after another login", listeners(t, c), []store.Listener{{ConnID: "one=", Session: bob}})
	busy, drained := store.CatchUp{BusyUntilMs: 5}, store.CatchUp{Drained: true}
	for range 2 { // The second call is a retry whose first answer was lost.
		must(t, c.SwapCatchUp(ctx, "one=", bob, busy, drained))
	}
	equal(t, "a swap by an earlier login", c.SwapCatchUp(ctx, "one=", alice, drained, store.CatchUp{SentBelow: 9}), store.ErrConflict)
	equal(t, "a swap by a replaced drain", c.SwapCatchUp(ctx, "one=", bob, busy, store.CatchUp{SentBelow: 9}), store.ErrConflict)
	conn, err := c.Conn(ctx, "one=")
	must(t, err)
	equal(t, "the connection", conn, store.Conn{Address: "192.0.2.1", Session: bob, CatchUp: store.CatchUp{Drained: true}})

	for range 2 {
		must(t, c.Remove(ctx, "one="))
	}
	equal(t, "listeners left", len(listeners(t, c)), 0)
	equal(t, "SetChallenge", c.SetChallenge(ctx, "one=", store.Challenge{Nonce: "n"}), store.ErrGone)
	equal(t, "LogIn", c.LogIn(ctx, "one=", "n", bob, store.CatchUp{}), store.ErrGone)
	equal(t, "SwapCatchUp", c.SwapCatchUp(ctx, "one=", bob, drained, store.CatchUp{}), store.ErrGone)
	row, err := c.store.get(ctx, connectionKey("one="))
	must(t, err)
	equal(t, "what late writes leave of the row", slices.Sorted(maps.Keys(row)), []string{"expires", "pk", "session", "sk"})

	// A login that was under way adds its listener after the connection has ended.
	late := listenerKey("bob", "one=").with(item{"session": document(bob), "expires": expiry(time.Now().Add(time.Hour))})
	must(t, c.store.apply(ctx, c.store.put(late, always)))
	must(t, c.Remove(ctx, "one="))
	equal(t, "listeners after a late login", len(listeners(t, c)), 0)
}

func TestAChallengeWorksOnce(t *testing.T) {
	ctx, c := t.Context(), open(t).Connections(time.Now)
	must(t, c.Add(ctx, "one", "", ""))
	must(t, c.SetChallenge(ctx, "one", store.Challenge{Nonce: "n"}))
	var group sync.WaitGroup
	winners := make(chan store.SessionID, 16)
	for i := range cap(winners) {
		group.Go(func() {
			session := []store.SessionID{alice, bob}[i%2]
			if err := c.LogIn(ctx, "one", "n", session, store.CatchUp{}); err == nil {
				winners <- session
			} else if !errors.Is(err, store.ErrConflict) {
				t.Error(err)
			}
		})
	}
	group.Wait()
	equal(t, "logins", len(winners), 1)
	equal(t, "listeners", listeners(t, c), []store.Listener{{ConnID: "one", Session: <-winners}})
}

func TestAConnectionEndsWithoutDisconnect(t *testing.T) {
	now := time.Now()
	c := open(t).Connections(func() time.Time { return now })
	must(t, c.Add(t.Context(), "one", "", ""))
	logIn(t, c, "one", alice)

	now = now.Add(2 * time.Hour)
	equal(t, "listeners at API Gateway's limit", len(listeners(t, c)), 1)
	now = now.Add(10 * time.Minute)
	equal(t, "listeners after it", len(listeners(t, c)), 0)
	_, err := c.Conn(t.Context(), "one")
	equal(t, "Conn", err, store.ErrGone)
}

func TestLease(t *testing.T) {
	s, start := open(t), time.Now()
	lease := func(owner string, after time.Duration, want bool) {
		t.Helper()
		held, err := s.Lease(t.Context(), "peer a", owner, start.Add(after), time.Minute)
		must(t, err)
		equal(t, owner+" holds the lane", held, want)
	}
	lease("first", 0, true)
	lease("second", time.Second, false)
	lease("first", 30*time.Second, true)
	lease("second", time.Minute, false)
	lease("second", 90*time.Second, true)
	must(t, s.Release(t.Context(), "peer a", "first"))
	lease("third", 91*time.Second, false)
	must(t, s.Release(t.Context(), "peer a", "second"))
	lease("third", 91*time.Second, true)
}
