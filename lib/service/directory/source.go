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

// Source is a directory: the place outside this server where users' records are kept and changed.
type Source interface {
	// Fetch takes a valid login or address in lower case, and returns a checked record that names it,
	// or store.ErrNotFound. It ends with ctx. Its errors are logged, so they hold no secret.
	Fetch(ctx context.Context, login string) (store.User, error)
	// Name returns the directory as wire.ServerInfo names it.
	Name() string
}

// ErrBadRecord says that a Source works, but that this user's record cannot be used.
var ErrBadRecord = errors.New("the user's record is not valid")

// Check parses a record that a Source has read, by the rules of AddUser.
// It returns store.ErrNotFound for a record that names somebody else.
func Check(login string, record wire.User) (store.User, error) {
	if !strings.EqualFold(record.Login, login) {
		return store.User{}, store.ErrNotFound
	}
	user, err := ParseUser(&record)
	if err == nil {
		err = parseHistory(&user, &record)
	}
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

// Loop is the error of a directory server that would ask this server in turn.
type Loop struct {
	Self, Directory string
}

func (l Loop) Error() string {
	if wire.SameServer(l.Self, l.Directory) {
		return fmt.Sprintf("%s names itself as its directory, which is a loop; its operator must drop that setting", l.Self)
	}
	return fmt.Sprintf("%s and %s name each other as their directory, which is a loop. Their operators must drop that setting on at least one; "+
		"servers that each keep their own users exchange messages by address (bob@b.example), with --federate-with", l.Self, l.Directory)
}

const (
	shortestPause = time.Second
	longestPause  = time.Minute
)

// health remembers a Source's failures, so that few requests have to wait for the next one.
type health struct {
	mu sync.Mutex
	// pausedUntil is the end of a wait that the Source asked for.
	pausedUntil time.Time
	// nextProbe is when a refresh may next try a Source that is down. It is zero while the Source is up.
	nextProbe time.Time
	answered  bool
}

func (h *health) hasAnswered() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.answered
}

// admits reports whether the Source may be asked now. During an outage only one refresh in
// a while is let through. A first import has nothing to fall back on, so it always tries.
func (h *health) admits(refresh bool, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case isAhead(h.pausedUntil, now), refresh && isAhead(h.nextProbe, now):
		return false
	case refresh && !h.nextProbe.IsZero():
		h.nextProbe = now.Add(retryEvery)
	}
	return true
}

// isAhead reports whether the end of a wait is still to come. One that is further off than any wait was set by a wrong clock.
func isAhead(end, now time.Time) bool { return now.Before(end) && end.Sub(now) <= longestPause }

// record takes the result of a Fetch.
func (h *health) record(err error, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch busy, isBusy := errors.AsType[Busy](err); {
	case isBusy:
		h.pausedUntil = now.Add(min(max(busy.RetryAfter, shortestPause), longestPause))
	case err == nil, errors.Is(err, store.ErrNotFound), errors.Is(err, ErrBadRecord):
		h.nextProbe, h.answered = time.Time{}, h.answered || err == nil
	default:
		h.nextProbe = now.Add(retryEvery)
	}
}
