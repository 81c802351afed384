package store

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

// This file names the rows and jobs for the copies of users who do not list this server.

const (
	// MoveGrace is how long the copies of a user who has moved away are kept, so that a thief's move can be undone.
	MoveGrace = 7 * 24 * time.Hour
	// RelayGrace is how long relayed copies are kept. During a move, two servers can each take the other for the user's.
	RelayGrace = 24 * time.Hour
)

const (
	// RowsMoved is the kind of list that says how far a user's move away has come. Each Count is a time.
	RowsMoved = "moved"
	// AliasList has a row for each URL at which a forward has met this store's own identity.
	AliasList = "aliases"
)

// MovedList names the list of a user's LeftRow and MoveCompleteRow.
func MovedList(name string) string { return RowsMoved + " " + name }

// LeftRow exists from when this server learns that a user has dropped it, until they list it again.
func LeftRow(name string) RowKey { return RowKey{MovedList(name), "left"} }

// MoveCompleteRow exists once a device of that user has said that it has carried everything away.
func MoveCompleteRow(name string) RowKey { return RowKey{MovedList(name), "complete"} }

// AliasRow exists if url has ever led to this server, or to a copy of it.
func AliasRow(url string) RowKey { return RowKey{AliasList, url} }

// Departure is what a user's MovedList holds. A time is 0 if its row is not there.
type Departure struct{ LeftMs, CompleteMs int64 }

// IsRecent reports whether the user left, or completed their move, within MoveGrace.
func (d Departure) IsRecent(now time.Time) bool {
	return now.Sub(time.UnixMilli(max(d.LeftMs, d.CompleteMs))) < MoveGrace
}

// ReadDeparture reads a user's MovedList afresh.
func ReadDeparture(ctx context.Context, from RowLister, name string) (d Departure, err error) {
	err = EachRowIn(ctx, from, MovedList(name), func(row Row) error {
		switch row.RowKey {
		case LeftRow(name):
			d.LeftMs = row.Count
		case MoveCompleteRow(name):
			d.CompleteMs = row.Count
		}
		return nil
	})
	if err != nil {
		return d, fmt.Errorf("reading whether %s has moved away: %w", name, err)
	}
	return d, nil
}

// Serves reports whether the messages of a user with these access servers belong on the server at self. They do
// if it is listed under its URL, a former URL or an alias. With an empty list they stay where they were handed in.
func Serves(ctx context.Context, rows Rows, self string, servers []string) (bool, error) {
	if len(servers) == 0 || wire.Lists(servers, self) {
		return true, nil
	}
	identity, err := ReadIdentity(ctx, rows)
	if err != nil {
		return false, err
	}
	keys := make([]RowKey, len(servers))
	for i, server := range servers {
		if wire.Lists(identity.URLs, server) {
			return true, nil
		}
		keys[i] = AliasRow(server)
	}
	aliases, err := rows.Rows(ctx, keys...)
	if err != nil {
		return false, fmt.Errorf("reading this server's other names: %w", err)
	}
	return slices.ContainsFunc(aliases, Row.Exists), nil
}

// PassOnJob returns the job that forwards what a user has not fetched, from the given stamp on, to their servers.
func PassOnJob(name string, from Stamp, now time.Time) Job {
	job := NewJob(NewLane(LaneMove, name), UserKey(name), now)
	job.From = from
	return job
}

// EraseMovedJob returns the job that erases the copies of a user whose move is complete now.
func EraseMovedJob(user User, now time.Time) Job {
	job := NewJob(NewLane(LaneMove, strings.ToLower(user.Login)), UserKey(user.Login), now)
	job.Erase, job.Records, job.DueMs = true, RecordsDigest(user), now.Add(MoveGrace).UnixMilli()
	return job
}

// RelayJob returns the job that erases the copies under key, which were forwarded by these two records.
// With pair false it leaves the outgoing copy alone.
func RelayJob(key Key, from, to User, pair bool, now time.Time) Job {
	job := NewJob(NewLane(LaneRelay, "copies"), key, now)
	job.Pair, job.Records, job.DueMs = pair, RecordsDigest(from, to), RelayDueMs(now)
	return job
}

// RelayDueMs returns the first full hour after RelayGrace, so that the jobs of an hour run together.
func RelayDueMs(now time.Time) int64 {
	return now.Add(RelayGrace).Truncate(time.Hour).Add(time.Hour).UnixMilli()
}

// RecordsDigest changes whenever one of the users' records does.
func RecordsDigest(users ...User) string {
	var text []byte
	for _, user := range users {
		text = fmt.Appendln(text, user.Version, user.AccessServers)
	}
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}
