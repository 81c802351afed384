package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file erases the copies of a user whose move away is complete.

// Complete records that a user's device has carried everything away, and starts store.MoveGrace. It may be repeated.
func (c Custodian) Complete(ctx context.Context, user store.User) error {
	name := strings.ToLower(user.Login)
	departure, err := store.ReadDeparture(ctx, c.Store, name)
	if err != nil || departure.CompleteMs != 0 {
		return err
	}
	if departure.LeftMs == 0 {
		if err := c.Leave(ctx, user); err != nil {
			return err
		}
	}
	// The job comes first, since it does nothing without the row.
	now := c.Now()
	if err := c.enqueue(ctx, store.EraseMovedJob(user, now)); err != nil {
		return err
	}
	if _, err := c.Store.PutRow(ctx, store.Row{RowKey: store.MoveCompleteRow(name), Count: now.UnixMilli()}); err != nil {
		return fmt.Errorf("recording the move of %s: %w", name, err)
	}
	return nil
}

// eraseMoved returns the result of a job that erases one page of a user's mailbox, if they are still gone.
func (c Custodian) eraseMoved(ctx context.Context, job store.Job) error {
	name, now := job.Lane.Target(), c.now(job)
	departure, err := store.ReadDeparture(ctx, c.Store, name)
	if err != nil || departure.CompleteMs == 0 {
		return err
	}
	if end := time.UnixMilli(departure.CompleteMs).Add(store.MoveGrace); now.Before(end) {
		return later(job, end)
	}
	user, served, err := c.fresh(ctx, name)
	if err != nil {
		return laterIfUnsure(job, err, now)
	}
	if served {
		return store.RemoveList(ctx, c.Store, store.MovedList(name))
	}
	if digest := store.RecordsDigest(user); digest != job.Records { // A server that is new on the list may be this one.
		if err := c.greet(ctx, user); err != nil {
			return err
		}
		job.Records = digest
		return later(job, now.Add(time.Hour))
	}
	return laterIfUnsure(job, c.erasePage(ctx, job, user, now), now)
}

func (c Custodian) erasePage(ctx context.Context, job store.Job, user store.User, now time.Time) error {
	// Whatever lies below this stamp has been committed, so its forwards show in the walk that follows.
	name, before := job.Lane.Target(), store.StampAt(now.Add(-store.LateSendsEnd))
	waiting, err := c.unforwarded(ctx, func(forward store.Job) bool {
		greeting := forward.Key.Kind == store.KindUser
		return forward.Key.Involves(name) && (!greeting || wire.Lists(user.AccessServers, forward.Lane.Peer()))
	})
	if err != nil {
		return err
	}
	if waiting[store.UserKey(name)] { // One of the user's servers has never answered, and may be this one.
		return later(job, now.Add(day))
	}
	if err := c.forget(ctx, name); err != nil {
		return err
	}
	page, err := c.page(ctx, name, store.Span{From: job.From, To: before})
	if err != nil {
		return err
	}
	var keys []store.Key
	for _, entry := range page {
		if waiting[entry.Key] {
			job.Spared = cmp.Or(job.Spared, entry.Stamp)
		} else {
			keys = append(keys, entry.Key)
		}
	}
	if err := c.eraseCopies(ctx, name, keys, before); err != nil {
		return err
	}
	if len(page) == mailboxPage {
		job.From = page[len(page)-1].Stamp + 1
		return jobs.Continue(job)
	}
	if job.Spared == 0 {
		return nil
	}
	job.From, job.Spared = job.Spared, 0
	return later(job, now.Add(day))
}

// forget ends a user's sessions, and removes their lists. It comes before any copy is erased,
// since a device that finds its session gone knows to bring its history again.
func (c Custodian) forget(ctx context.Context, name string) error {
	sessions, err := c.Store.Sessions(ctx, name)
	for _, session := range sessions {
		err = errors.Join(err, c.Store.DeleteSession(ctx, session.ID))
	}
	if err != nil {
		return fmt.Errorf("ending the sessions of %s: %w", name, err)
	}
	return store.RemoveListsOf(ctx, c.Store, name)
}

// eraseCopies erases a user's copies, and with them the other user's where those were kept only for this one's sake.
func (c Custodian) eraseCopies(ctx context.Context, name string, keys []store.Key, before store.Stamp) error {
	if len(keys) == 0 {
		return nil
	}
	records, err := c.Store.Records(ctx, keys)
	if err != nil {
		return fmt.Errorf("reading the copies of %s: %w", name, err)
	}
	var own, both []store.Key
	visitors := map[string]bool{name: true}
	for i, key := range keys {
		if records[i].Incoming == nil || records[i].Outgoing == nil {
			own = append(own, key)
			continue
		}
		other := key.From
		if other == name {
			other = key.To
		}
		if _, known := visitors[other]; !known {
			visitor, err := c.isVisitor(ctx, other)
			if err != nil {
				// The keys so far are erased all the same, or a page with more users than one burst of look-ups never would be.
				return errors.Join(err, c.erase(ctx, own, name, before), c.erase(ctx, both, "", before))
			}
			visitors[other] = visitor
		}
		if visitors[other] {
			both = append(both, key)
		} else {
			own = append(own, key)
		}
	}
	return errors.Join(c.erase(ctx, own, name, before), c.erase(ctx, both, "", before))
}

// isVisitor reports whether a user is known to keep nothing here: they do not list this server, have not left it,
// and have no device on it.
func (c Custodian) isVisitor(ctx context.Context, name string) (bool, error) {
	sessions, err := c.Store.Sessions(ctx, name)
	if err != nil || len(sessions) > 0 {
		return false, err
	}
	_, served, err := c.fresh(ctx, name)
	if errors.Is(err, errNotFresh) {
		return false, nil
	}
	if err != nil || served {
		return false, err
	}
	// That look-up may be the first to show that they have left. An account job is then still to record it.
	changes, err := c.Store.Jobs(ctx, store.NewLane(store.LaneAccount, name), store.Job{}, 1)
	if err != nil || len(changes) > 0 {
		return false, err
	}
	departure, err := store.ReadDeparture(ctx, c.Store, name)
	return departure == store.Departure{}, err
}

func (c Custodian) erase(ctx context.Context, keys []store.Key, owner string, before store.Stamp) error {
	for some := range slices.Chunk(keys, erasedAtOnce) {
		if err := c.Store.EraseCopies(ctx, some, store.CopiesErasure(owner, before)); err != nil {
			return fmt.Errorf("erasing the copies of a user who has moved: %w", err)
		}
	}
	return nil
}
