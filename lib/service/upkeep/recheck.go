package upkeep

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// A slice of a recheck reads and looks up at most this many users. The look-ups fit one burst of the directory's.
	usersInASlice   = 1000
	lookupsInASlice = 80
	// longestRecheck is how long a round may take before that is reported.
	longestRecheck = 7 * day
)

// RecheckStore is the part of a store that a Rechecker uses.
type RecheckStore interface {
	store.Rows
	UsersAfter(ctx context.Context, host, after string, limit int) ([]store.User, error)
}

// Rechecker looks this server's users up in their directory once a day. That is how it learns
// that one has left, if nobody told it or it was down. It is for a server that has a directory.
type Rechecker struct {
	Store RecheckStore
	// Find fetches a user's record, and so starts the work that a change calls for.
	Find func(ctx context.Context, name string) (store.User, error)
	// Self is this server's URL.
	Self string
	Now  func() time.Time
}

// Recheck does the next slice of a round, or starts a round if the last began a day ago.
func (r Rechecker) Recheck(ctx context.Context) error {
	rows, err := r.Store.Rows(ctx, store.RecheckRow)
	if err != nil {
		return fmt.Errorf("reading how far the recheck of users has come: %w", err)
	}
	place, now := rows[0], r.Now()
	if place.Value == "" {
		if now.Sub(time.UnixMilli(place.Count)).Abs() < day {
			return nil
		}
		place = store.Row{RowKey: store.RecheckRow, Count: now.UnixMilli()}
	}
	if place.Value, err = r.slice(ctx, place.Value); err != nil {
		return fmt.Errorf("rechecking users: %w", err)
	}
	if _, err := r.Store.PutRow(ctx, place); err != nil {
		return fmt.Errorf("storing how far the recheck of users has come: %w", err)
	}
	if began := time.UnixMilli(place.Count); place.Value != "" && now.Sub(began) > longestRecheck {
		return fmt.Errorf("the recheck of users has fallen behind: this round began on %s", began.UTC().Format(time.DateOnly))
	}
	return nil
}

// slice returns the last login that it dealt with, or "" at the end of the users.
func (r Rechecker) slice(ctx context.Context, after string) (last string, err error) {
	users, err := r.Store.UsersAfter(ctx, "", after, usersInASlice)
	if err != nil {
		return "", err
	}
	lookups := 0
	for _, user := range users {
		last = strings.ToLower(user.Login)
		if user.Deleted || r.Now().Sub(time.UnixMilli(user.FetchedMs)).Abs() < day/2 {
			continue
		}
		served, err := store.Serves(ctx, r.Store, r.Self, user.AccessServers)
		if err != nil {
			return "", err
		}
		if !served {
			continue
		}
		_, _ = r.Find(ctx, last) // The directory logs a failure, and the next round asks again.
		if lookups++; lookups == lookupsInASlice {
			return last, nil
		}
	}
	if len(users) < usersInASlice {
		return "", nil
	}
	return last, nil
}
