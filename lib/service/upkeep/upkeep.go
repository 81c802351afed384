// Package upkeep is the work that a server does on a schedule: it erases what has expired, removes
// unused files, recounts usage, and looks after the forwards and copies of users who have moved.
package upkeep

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

// Limits are the operator's bounds on what is stored. A zero is no bound.
type Limits struct {
	// Quota is the bytes of one signer, and HostQuota those of all the users of one foreign host.
	Quota, HostQuota int64
	// Retention is how long types 1 to 4 are kept.
	Retention time.Duration
	// CollectAfter is how long a file that no message lists is kept.
	CollectAfter time.Duration
}

// QuotaOf returns the quota of a store.PayerOf.
func (l Limits) QuotaOf(payer string) int64 {
	if strings.HasPrefix(payer, "@") {
		return l.HostQuota
	}
	return l.Quota
}

// Counts reports whether anybody's usage is counted.
func (l Limits) Counts() bool { return l.Quota > 0 || l.HostQuota > 0 }

// Expired reports whether a message or receipt with this time is past the retention.
func (l Limits) Expired(timeMs uint64, now time.Time) bool {
	return l.Retention > 0 && timeMs < uint64(max(now.Add(-l.Retention).UnixMilli(), 0))
}

// Period returns how often Sweep should run: daily, or four times within a shorter limit.
func (l Limits) Period() time.Duration {
	period := 24 * time.Hour
	for _, age := range []time.Duration{l.Retention, l.CollectAfter} {
		if age > 0 {
			period = min(period, max(age/4, time.Second))
		}
	}
	return period
}

// Store is the part of a store that a Sweeper uses.
type Store interface {
	store.Files
	store.Rows
	store.RecordScanner
	UsersAfter(ctx context.Context, host, after string, limit int) ([]store.User, error)
	EraseCopies(ctx context.Context, keys []store.Key, plan store.ErasurePlan) error
}

// Sweeper applies Limits to all that is stored. It is safe beside live traffic.
type Sweeper struct {
	Limits
	Store Store
	Blobs files.Blobs
	Now   func() time.Time
	Log   *slog.Logger
}
