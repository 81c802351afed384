package directory

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Source is where the truth about users is kept.
type Source interface {
	// Fetch takes a valid login in lower case, and returns a checked record that names it,
	// or store.ErrNotFound. It ends with ctx. Its errors are logged, so they hold no secret.
	Fetch(ctx context.Context, login string) (store.User, error)
}

// ErrBadRecord says that a Source works, but that this user's record cannot be used.
var ErrBadRecord = errors.New("the user's record is not valid")

// Check holds a record that a Source has read to the rules of AddUser.
// One that names somebody else is no record of login's.
func Check(login string, record wire.User) (store.User, error) {
	if !strings.EqualFold(record.Login, login) {
		return store.User{}, store.ErrNotFound
	}
	user, err := ParseUser(&record)
	if err != nil {
		return store.User{}, fmt.Errorf("%w: %w", ErrBadRecord, err)
	}
	return user, nil
}

// Busy is the error of a Source that was told to slow down.
type Busy struct {
	RetryAfter time.Duration // 0 if it was not told for how long
}

func (Busy) Error() string { return "too many requests (429)" }

const (
	shortestPause = time.Second
	longestPause  = time.Minute
)

// health remembers a Source's failures, so that few requests have to wait for the next one.
type health struct {
	mu          sync.Mutex
	pausedUntil time.Time // the Source asked for quiet
	nextProbe   time.Time // zero while the Source is up
}

// admits reports whether the Source may be asked now. During an outage only one refresh in
// a while is let through. A first import has nothing to fall back on, so it always tries.
func (h *health) admits(refresh bool, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case now.Before(h.pausedUntil), refresh && now.Before(h.nextProbe):
		return false
	case refresh && !h.nextProbe.IsZero():
		h.nextProbe = now.Add(staleFor)
	}
	return true
}

// record takes the result of a Fetch.
func (h *health) record(err error, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch busy, isBusy := errors.AsType[Busy](err); {
	case isBusy:
		h.pausedUntil = now.Add(min(max(busy.RetryAfter, shortestPause), longestPause))
	case err == nil, errors.Is(err, store.ErrNotFound), errors.Is(err, ErrBadRecord):
		h.nextProbe = time.Time{}
	default:
		h.nextProbe = now.Add(staleFor)
	}
}
