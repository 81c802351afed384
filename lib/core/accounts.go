package core

import (
	"context"
	"errors"

	"github.com/shine-dm/shinedm/lib/store"
)

// erasedAtOnce keeps each write short, so that a long erasure shares the store with live traffic.
const erasedAtOnce = 100

type accountStore interface {
	User(ctx context.Context, login string) (store.User, error)
	ChangeUser(ctx context.Context, login string, change func(*store.User) ([]store.Job, error)) error
	Mailbox(ctx context.Context, session store.SessionID, span store.Span, limit int) ([]store.Entry, error)
	EraseCopies(ctx context.Context, keys []store.Key, owner string) error
}

// Accounts is the jobs.Handler of account lanes. It makes a user's sessions and
// copies agree with the record as it is now, so an undone deletion erases nothing.
type Accounts struct{ Deps Deps }

// Do implements jobs.Handler. The jobs of a lane all ask for the same, so they end together.
func (a Accounts) Do(ctx context.Context, lane store.Lane, jobs []store.Job) ([]error, error) {
	user, err := a.Deps.Store.User(ctx, lane.Target())
	if err != nil {
		return nil, doing("reading the user", err)
	}
	nowMs := a.Deps.Now().UnixMilli()
	for _, job := range jobs { // A job that was found due counts as such, whatever this clock says.
		nowMs = max(nowMs, job.DueMs)
	}
	if err := errors.Join(a.Deps.SignOut(ctx, user), EraseDeleted(ctx, a.Deps.Store, lane.Target(), nowMs)); err != nil {
		return nil, err
	}
	return make([]error, len(jobs)), nil
}

// EraseDeleted erases the copies of a user whose deletion is final at nowMs. It stops if the deletion is undone meanwhile.
func EraseDeleted(ctx context.Context, from accountStore, login string, nowMs int64) error {
	for rest := store.WholeMailbox; ; {
		user, err := from.User(ctx, login)
		if err != nil || !user.Deleted || nowMs < user.EraseAtMs {
			return doing("reading the user", err)
		}
		entries, err := from.Mailbox(ctx, store.SessionID{Login: login}, rest, erasedAtOnce)
		if err != nil || len(entries) == 0 {
			return doing("reading the mailbox", err)
		}
		keys := make([]store.Key, len(entries))
		for i, entry := range entries {
			keys[i], rest.From = entry.Key, entry.Stamp+1
		}
		if err := from.EraseCopies(ctx, keys, login); err != nil {
			return doing("erasing a deleted user's copies", err)
		}
	}
}
