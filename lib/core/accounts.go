package core

import (
	"context"
	"errors"

	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store"
)

// erasedAtOnce keeps each write short, so that a long erasure shares the store with live traffic.
const erasedAtOnce = 100

type accountStore interface {
	User(ctx context.Context, login string) (store.User, error)
	UsersAfter(ctx context.Context, host, after string, limit int) ([]store.User, error)
	ChangeUser(ctx context.Context, login string, change func(*store.User) ([]store.Job, error)) error
	Mailbox(ctx context.Context, session store.SessionID, span store.Span, limit int) ([]store.Entry, error)
	EraseCopies(ctx context.Context, keys []store.Key, plan store.ErasurePlan) error
	ListRows(ctx context.Context, list, after string, limit int) ([]store.Row, error)
	RemoveRow(ctx context.Context, key store.RowKey) (store.Row, error)
}

// Accounts is the jobs.Handler of account lanes. It makes a user's sessions, connections, forwards
// and copies agree with the record as it is now, so an undone deletion erases nothing.
type Accounts struct {
	Deps Deps
	// Self is this server's URL.
	Self string
}

// Do implements jobs.Handler. The jobs of a lane all ask for the same, so they end together.
func (a Accounts) Do(ctx context.Context, lane store.Lane, jobs []store.Job) ([]error, error) {
	login, done := lane.Target(), make([]error, len(jobs))
	user, err := a.Deps.Store.User(ctx, login)
	if errors.Is(err, store.ErrNotFound) { // The operator has suspended a directory's user who has never been here.
		return done, nil
	} else if err != nil {
		return nil, doing("reading the user", err)
	}
	nowMs := a.Deps.Now().UnixMilli()
	for _, job := range jobs { // A job that was found due counts as such, whatever this clock says.
		nowMs = max(nowMs, job.DueMs)
	}
	planner := upkeep.Planner{Store: a.Deps.Store, Find: a.Deps.Store.User, Self: a.Self, Wake: a.Deps.Wake, Now: a.Deps.Now}
	err = errors.Join(
		a.Deps.SignOut(ctx, user),
		a.disconnectIfSuspended(ctx, login),
		planner.ReplanFor(ctx, login),
		a.Deps.Custodian(a.Self).FollowRecord(ctx, user, jobs),
		EraseDeleted(ctx, a.Deps.Store, login, nowMs),
	)
	if err != nil {
		return nil, err
	}
	return done, nil
}

func (a Accounts) disconnectIfSuspended(ctx context.Context, login string) error {
	// A list is read afresh, and a single row may come from a cache.
	rows, err := a.Deps.Store.ListRows(ctx, store.SuspensionRow(login).List, "", 1)
	if err != nil || len(rows) == 0 {
		return doing("reading whether the user is suspended", err)
	}
	return a.Deps.closeConnections(ctx, login)
}

// closeConnections keeps the sessions, and sends no SessionRevoked, on which a browser would erase its key.
func (d *Deps) closeConnections(ctx context.Context, login string) error {
	listeners, err := d.Connections.Listeners(ctx, login)
	for _, l := range listeners {
		err = errors.Join(err, d.Connections.Remove(ctx, l.ConnID), d.Sockets.Close(ctx, l.ConnID))
	}
	return doing("closing a user's connections", err)
}

// EraseDeleted erases the copies of a user whose deletion is final at nowMs. It stops if the deletion is undone meanwhile.
func EraseDeleted(ctx context.Context, from accountStore, login string, nowMs int64) error {
	for rest := store.WholeMailbox; ; {
		user, err := from.User(ctx, login)
		if err != nil || !user.Deleted || nowMs < user.EraseAtMs {
			return doing("reading the user", err)
		}
		entries, err := from.Mailbox(ctx, store.SessionID{Login: login}, rest, erasedAtOnce)
		if err != nil {
			return doing("reading the mailbox", err)
		}
		if len(entries) == 0 {
			return store.RemoveListsOf(ctx, from, login)
		}
		keys := make([]store.Key, len(entries))
		for i, entry := range entries {
			keys[i], rest.From = entry.Key, entry.Stamp+1
		}
		if err := from.EraseCopies(ctx, keys, store.CopiesErasure(login, store.EndOfMailbox)); err != nil {
			return doing("erasing a deleted user's copies", err)
		}
	}
}
