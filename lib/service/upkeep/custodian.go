package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	day = 24 * time.Hour
	// freshFor is the greatest age of a record on whose word something is erased.
	freshFor = time.Minute
)

// errNotFresh says that a user's record could not be fetched just now.
var errNotFresh = errors.New("the user's record cannot be fetched just now")

// CustodyStore is the part of a store that a Custodian uses.
type CustodyStore interface {
	Outbox
	User(ctx context.Context, login string) (store.User, error)
	UsersAfter(ctx context.Context, host, after string, limit int) ([]store.User, error)
	Sessions(ctx context.Context, login string) ([]store.Session, error)
	DeleteSession(ctx context.Context, id store.SessionID) error
	Mailbox(ctx context.Context, session store.SessionID, span store.Span, limit int) ([]store.Entry, error)
	EraseCopies(ctx context.Context, keys []store.Key, plan store.ErasurePlan) error
}

// Directory finds users. Package directory has it.
type Directory interface {
	Reload(ctx context.Context, login string, freshness directory.Freshness) (store.User, error)
}

// Custodian looks after the copies of users who do not list this server: it passes them on, and erases them once
// they are safe elsewhere. It is the jobs.Handler of the move, relay, resend and reroute lanes. When in doubt, it keeps them.
type Custodian struct {
	Store     CustodyStore
	Directory Directory
	// Self is this server's URL.
	Self string
	// Wake, if set, is told of each lane that has a new job.
	Wake func(store.Lane)
	Now  func() time.Time
}

// Do implements jobs.Handler. One call reads at most a page of a mailbox, or a batch of records.
func (c Custodian) Do(ctx context.Context, lane store.Lane, batch []store.Job) ([]error, error) {
	if lane.Kind() == store.LaneRelay {
		return c.eraseRelayed(ctx, batch)
	}
	if lane.Kind() == store.LaneReroute {
		results := make([]error, len(batch))
		for i, job := range batch {
			results[i] = laterIfUnsure(job, c.reroute(ctx, job), c.now(job))
		}
		return results, nil
	}
	// The other jobs run one at a time, so nothing is erased while it is still to be passed on.
	results := slices.Repeat([]error{jobs.ErrAgain}, len(batch))
	switch {
	case lane.Kind() == store.LaneResend:
		results[0] = c.resend(ctx, batch[0])
	case batch[0].Erase:
		results[0] = c.eraseMoved(ctx, batch[0])
	default:
		results[0] = c.passOn(ctx, batch[0])
	}
	if results[0] != nil && !jobs.Continues(results[0]) {
		return nil, results[0]
	}
	return results, nil
}

// now returns the time for a job that was found due, which counts as such whatever this clock says.
func (c Custodian) now(job store.Job) time.Time {
	return time.UnixMilli(max(c.Now().UnixMilli(), job.DueMs))
}

// later is the result of a job that has to wait.
func later(job store.Job, until time.Time) error {
	job.DueMs = until.UnixMilli()
	return jobs.Continue(job)
}

// laterIfUnsure returns the result of a job that has met err. A record that cannot be fetched holds up only that job.
func laterIfUnsure(job store.Job, err error, now time.Time) error {
	refusal, refused := errors.AsType[*wire.Error](err)
	if refused && refusal.Code == wire.CodeRateLimited {
		return later(job, now.Add(time.Minute))
	}
	if errors.Is(err, errNotFresh) {
		return later(job, now.Add(day/4))
	}
	return err
}

// fresh returns a user's record as its keeper has it now, and whether their messages belong here.
func (c Custodian) fresh(ctx context.Context, name string) (user store.User, served bool, err error) {
	user, err = c.Directory.Reload(ctx, name, directory.Recent)
	refusal, refused := errors.AsType[*wire.Error](err)
	if refused && refusal.Code != wire.CodeRateLimited || errors.Is(err, store.ErrNotFound) {
		return user, false, errNotFresh
	}
	if err != nil {
		return user, false, fmt.Errorf("looking up %s: %w", name, err)
	}
	// During an outage the directory answers with what it has stored.
	if user.FetchedMs != 0 && c.Now().Sub(time.UnixMilli(user.FetchedMs)).Abs() > freshFor {
		return user, false, errNotFresh
	}
	served, err = store.Serves(ctx, c.Store, c.Self, user.AccessServers)
	return user, served, err
}

// parties is what the present records of a key's two users say.
type parties struct {
	route  store.Route
	digest string
	// served says that the messages of one of them belong here.
	served bool
}

func (c Custodian) freshParties(ctx context.Context, key store.Key) (parties, error) {
	from, servesFrom, err := c.fresh(ctx, key.From)
	if err != nil {
		return parties{}, err
	}
	to, servesTo, err := c.fresh(ctx, key.To)
	if err != nil {
		return parties{}, err
	}
	route := store.Route{From: from.AccessServers, To: to.AccessServers, Self: c.Self}
	return parties{route: route, digest: store.RecordsDigest(from, to), served: servesFrom || servesTo}, nil
}

// unforwarded returns the keys of the wanted forwards that are waiting or parked. It reads the lanes twice,
// since a job that is resumed or redirected during a walk moves to where that walk has already been.
func (c Custodian) unforwarded(ctx context.Context, wanted func(store.Job) bool) (map[store.Key]bool, error) {
	keys := map[store.Key]bool{}
	for range 2 {
		err := store.EachJob(ctx, c.Store, store.Lane.IsForwarding, func(job store.Job) error {
			if wanted(job) {
				keys[job.Key] = true
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("reading the waiting forwards: %w", err)
		}
	}
	return keys, nil
}

func (c Custodian) enqueue(ctx context.Context, added ...store.Job) error {
	return enqueue(ctx, c.Store, c.Wake, c.Now(), added)
}

// enqueue adds any number of jobs, and wakes their lanes.
func enqueue(ctx context.Context, to Outbox, wake func(store.Lane), now time.Time, added []store.Job) error {
	for some := range slices.Chunk(added, store.MaxEnqueued) {
		if _, err := to.Enqueue(ctx, "", now, some); err != nil {
			return fmt.Errorf("adding jobs: %w", err)
		}
		for i := 0; wake != nil && i < len(some); i++ {
			wake(some[i].Lane)
		}
	}
	return nil
}
