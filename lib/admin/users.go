package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// User is one line of the operator's list. Scripts read its JSON form, so its names are fixed.
type User struct {
	Login string `json:"login"`
	// LastLoginMs is the latest among the user's present devices, or 0.
	LastLoginMs int64 `json:"lastLoginMs"`
	Devices     int   `json:"devices"`
	// Bytes is what the user is charged for.
	Bytes     int64 `json:"bytes"`
	Suspended bool  `json:"suspended"`
	Deleted   bool  `json:"deleted"`
	// Invitation is the one with which the user registered, if any.
	Invitation store.Joined `json:"invitation,omitzero"`
}

// Users lists the users by login. Those of other hosts are left out, unless they are suspended. It reads every record once.
func (d Data) Users(ctx context.Context) ([]User, error) {
	charges, err := d.charges(ctx)
	if err != nil {
		return nil, err
	}
	byName := map[string]User{}
	err = d.Store.EachUser(ctx, func(stored store.User) error {
		name := strings.ToLower(stored.Login)
		if store.IsForeign(name) {
			return nil
		}
		sessions, err := d.Store.Sessions(ctx, name)
		user := User{Login: stored.Login, Devices: len(sessions), Bytes: charges[name], Deleted: stored.Deleted, Invitation: stored.Joined}
		for _, session := range sessions {
			user.LastLoginMs = max(user.LastLoginMs, session.LastAuthMs)
		}
		byName[name] = user
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the users: %w", err)
	}
	err = d.Store.EachRow(ctx, func(row store.Row) error {
		if kind, name := row.Owner(); kind == store.RowsSuspended {
			user := byName[name]
			user.Login, user.Suspended = cmp.Or(user.Login, name), true
			byName[name] = user
		}
		return nil
	})
	users := []User{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		users = append(users, byName[name])
	}
	return users, err
}

// HasUsers reports whether anybody has registered here, or on Solana with an invitation from here.
func (d Data) HasUsers(ctx context.Context) (bool, error) {
	errFound := errors.New("found a user")
	err := d.Store.EachUser(ctx, func(u store.User) error {
		if u.FetchedMs == 0 || u.Joined.ID != "" {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// charges counts what each payer has stored, and the files that are held for them.
func (d Data) charges(ctx context.Context) (store.Charges, error) {
	charges := store.Charges{}
	err := d.Store.EachRecord(ctx, func(key store.Key, r store.Record) error {
		charges.Add(key, r, 1)
		return nil
	})
	if err == nil {
		err = d.Store.EachRow(ctx, func(row store.Row) error {
			if kind, payer := row.Owner(); kind == store.RowsHolds {
				charges[payer] += row.Count
			}
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("counting the stored bytes: %w", err)
	}
	return charges, nil
}

// nameOf turns a typed login or address into the name under which the user is kept.
func (d Data) nameOf(ctx context.Context, typed string) (string, error) {
	host, err := store.StoredHost(ctx, d.Store)
	if err != nil {
		return "", err
	}
	user, err := wire.TypedUser(typed, host)
	return strings.ToLower(user), err
}

// Suspend stops a user's logins and messages. known is false if the server has no record of
// them, which is no error: a directory's user can be suspended before their first visit.
func (d Data) Suspend(ctx context.Context, typed string, now time.Time) (known bool, err error) {
	name, err := d.nameOf(ctx, typed)
	if err != nil {
		return false, err
	}
	if _, err := d.Store.PutRow(ctx, store.Row{RowKey: store.SuspensionRow(name)}); err != nil {
		return false, fmt.Errorf("storing the suspension: %w", err)
	}
	// The second job closes a login that was let in by a server which had not yet seen the suspension.
	first, second := store.AccountJob(name, now), store.AccountJob(name, now)
	second.DueMs = now.Add(4 * time.Second).UnixMilli()
	if _, err := d.Store.Enqueue(ctx, "", now, []store.Job{first, second}); err != nil {
		return false, fmt.Errorf("asking the server to close the user's connections: %w", err)
	}
	if _, err = d.Store.User(ctx, name); errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return true, err
}

// Resume ends a suspension, and reports whether there was one.
func (d Data) Resume(ctx context.Context, typed string) (bool, error) {
	name, err := d.nameOf(ctx, typed)
	if err != nil {
		return false, err
	}
	old, err := d.Store.RemoveRow(ctx, store.SuspensionRow(name))
	return old.Exists(), err
}

// Remove deletes an account on this server, and erases its copies at once.
func (d Data) Remove(ctx context.Context, typed string, now time.Time) error {
	name, err := d.changeUser(ctx, typed, now, func(u *store.User) error {
		u.SetDeleted(true, now)
		u.Removed, u.EraseAtMs = true, now.UnixMilli()
		return nil
	})
	if err != nil {
		return err
	}
	return core.EraseDeleted(ctx, d.Store, name, now.UnixMilli())
}

// changeUser also records the work that a change calls for, here and on the user's other servers.
func (d Data) changeUser(ctx context.Context, typed string, now time.Time, change func(*store.User) error) (name string, err error) {
	if name, err = d.nameOf(ctx, typed); err != nil {
		return "", err
	}
	err = d.Store.ChangeUser(ctx, name, func(u *store.User) ([]store.Job, error) {
		old := *u
		if err := change(u); err != nil {
			return nil, err
		}
		jobs := store.AccountJobs(old, *u, now)
		if u.FetchedMs == 0 {
			// The time gets past what other servers have cached, also after this one was put back from a backup.
			u.Version, u.LastUpdate = max(now.UnixMilli(), u.Version+1), nil
			jobs = append(jobs, store.RefreshJobs(old, *u, "", now)...) // The server skips the one for itself.
		}
		return jobs, nil
	})
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("this server has no user %s; `shinedm admin user list` shows who is here", name)
	}
	return name, err
}
