package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Outbox is the part of a store that a Planner uses.
type Outbox interface {
	store.JobLister
	store.RecordReader
	Enqueue(ctx context.Context, throttle string, now time.Time, jobs []store.Job) (added bool, err error)
	Reschedule(ctx context.Context, old, next store.Job) error
	Finish(ctx context.Context, jobs []store.Job) error
	store.Rows
}

// Planner plans waiting and parked forwards again, from their users' present records.
type Planner struct {
	Store Outbox
	// Find returns a user's record, given their store.LocalName.
	Find func(ctx context.Context, name string) (store.User, error)
	// Self is this server's URL.
	Self string
	// Wake, if set, is told of each lane that has a new job.
	Wake func(store.Lane)
	Now  func() time.Time
}

// ReplanFor is for a user whose access servers may have changed. Their waiting forwards go to the new servers too.
func (p Planner) ReplanFor(ctx context.Context, name string) error {
	// The jobs are read first, since the walk would otherwise meet those that it has added.
	var jobs []store.Job
	waiting := map[store.Key][]string{}
	err := store.EachJob(ctx, p.Store, store.Lane.IsForwarding, func(job store.Job) error {
		if job.Key.Kind != store.KindUser && job.Key.Involves(name) {
			jobs, waiting[job.Key] = append(jobs, job), append(waiting[job.Key], job.Lane.Peer())
		}
		return nil
	})
	find := p.remembering()
	for i := 0; i < len(jobs) && err == nil; i++ {
		if route, ok := p.route(ctx, find, jobs[i].Key); ok {
			err = p.replan(ctx, jobs[i], route, waiting[jobs[i].Key])
			waiting[jobs[i].Key] = slices.Concat(route.From, route.To)
		}
	}
	if err != nil {
		return fmt.Errorf("planning the forwards of %s again: %w", name, err)
	}
	return nil
}

// ReplanDropped redirects the forwards to servers that neither of their users lists any more. Looking the users up
// is also how this server learns of a move that nobody has told it of. It resumes each parked deletion once a day,
// and ends the forwards of blocks that have expired. Each call takes the next slice of the forwards.
func (p Planner) ReplanDropped(ctx context.Context) error {
	find := p.remembering()
	err := p.nextForwards(ctx, func(job store.Job) error {
		if job.Key.Kind == store.KindUser {
			return p.replanGreeting(ctx, find, job)
		}
		if job.HasExpired(p.Now()) {
			if ended, err := p.endIfGone(ctx, job); ended || err != nil {
				return err
			}
		}
		route, ok := p.route(ctx, find, job.Key)
		if !ok {
			return nil
		}
		if !route.Has(job.Lane.Peer()) {
			return p.replan(ctx, job, route, nil)
		}
		if p.restedADay(job) {
			return p.resumeIfDeletion(ctx, find, job)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("planning forwards again: %w", err)
	}
	return nil
}

// endIfGone ends a forward whose blocks have expired, unless a deletion has taken their place.
func (p Planner) endIfGone(ctx context.Context, job store.Job) (ended bool, err error) {
	records, err := store.Current(ctx, p.Store, []store.Key{job.Key}, p.Now())
	if err != nil || !records[0].IsZero() {
		return false, err
	}
	return true, p.Store.Finish(ctx, []store.Job{job})
}

func (p Planner) restedADay(job store.Job) bool {
	return job.DueMs == store.Parked && p.Now().Sub(time.UnixMilli(job.TriedMs)).Abs() >= day
}

// replanGreeting resumes a parked RefreshUser for a server that the user lists, since an erasure may wait for its answer.
func (p Planner) replanGreeting(ctx context.Context, find finder, job store.Job) error {
	if !p.restedADay(job) {
		return nil
	}
	if user, found := find(ctx, job.Key.From); !found || !wire.Lists(user.AccessServers, job.Lane.Peer()) {
		return nil
	}
	return p.resume(ctx, job)
}

// resumeIfDeletion leaves a deletion under a replaced key parked. It may be a thief's, and only its signer can tell.
func (p Planner) resumeIfDeletion(ctx context.Context, find finder, job store.Job) error {
	records, err := p.Store.Records(ctx, []store.Key{job.Key})
	if err != nil {
		return err
	}
	if deletion := records[0].Deletion; deletion != nil {
		if signer, _ := find(ctx, job.Key.Name(deletion.Signer())); signer.HasSigned(deletion) {
			return p.resume(ctx, job)
		}
	}
	next := job
	next.TriedMs = p.Now().UnixMilli()
	return p.Store.Reschedule(ctx, job, next)
}

// resume keeps the job's age, so an old one is parked again at its first failure.
func (p Planner) resume(ctx context.Context, job store.Job) error {
	next := job
	next.DueMs, next.Attempts = 0, 0
	if err := p.Store.Reschedule(ctx, job, next); err != nil {
		return err
	}
	if p.Wake != nil {
		p.Wake(job.Lane)
	}
	return nil
}

type finder func(ctx context.Context, name string) (store.User, bool)

// remembering returns a look-up that asks for each user once.
func (p Planner) remembering() finder {
	found := map[string]store.User{}
	return func(ctx context.Context, name string) (store.User, bool) {
		user, asked := found[name]
		if !asked {
			user, _ = p.Find(ctx, name) // The forwards of a user who cannot be found just now stay as they are.
			found[name] = user
		}
		return user, user.Login != ""
	}
}

func (p Planner) route(ctx context.Context, find finder, key store.Key) (store.Route, bool) {
	from, fromFound := find(ctx, key.From)
	to, toFound := find(ctx, key.To)
	return store.Route{From: from.AccessServers, To: to.AccessServers, Self: p.Self}, fromFound && toFound
}

// replan adds a forward of job's record to each server on the route that has none waiting. Only then does it end a job for a dropped server.
func (p Planner) replan(ctx context.Context, job store.Job, route store.Route, waiting []string) error {
	records, err := store.Current(ctx, p.Store, []store.Key{job.Key}, p.Now())
	if err != nil {
		return err
	}
	r := records[0]
	isWaiting := func(forward store.Job) bool { return wire.Lists(waiting, forward.Lane.Peer()) }
	added := slices.DeleteFunc(forwardsOf(job.Key, r, route, p.Now()), isWaiting)
	if err := enqueue(ctx, p.Store, p.Wake, p.Now(), added); err != nil {
		return err
	}
	if route.Has(job.Lane.Peer()) {
		return nil
	}
	if u, wanted := store.NewUndelivered(job, r, ""); wanted && job.DueMs == store.Parked {
		_, err = p.Store.RemoveRow(ctx, u.Row().RowKey)
	}
	return errors.Join(err, p.Store.Finish(ctx, []store.Job{job}))
}

// forwardsOf returns a record's forwards along a route. An outgoing copy alone has none, since no peer takes it.
func forwardsOf(key store.Key, r store.Record, route store.Route, now time.Time) []store.Job {
	if r.Incoming == nil && r.Deletion == nil {
		return nil
	}
	return route.Forwards(key, r.Blocks(), now)
}
