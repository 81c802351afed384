package store

import (
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
)

// This file plans the erasure of blocks that carry their own expiry. The commit that stores one
// also records a job that is due at its time, so nothing has to search for them.

// expiryLanes spreads those jobs over DynamoDB's partitions, and lets several workers erase at once.
const expiryLanes = 8

// ExpiresMs returns a block's expiry as a job or a row holds it: 0 for none, and always below Parked.
func ExpiresMs(b *envelope.Signed) int64 {
	if b == nil {
		return 0
	}
	return int64(min(b.ExpiresAtMs, uint64(Parked-1)))
}

// HasExpired reports whether b, which may be nil, has reached its own expiry.
func HasExpired(b *envelope.Signed, now time.Time) bool { return reached(ExpiresMs(b), now) }

func reached(expiresMs int64, now time.Time) bool {
	return expiresMs != 0 && now.UnixMilli() >= expiresMs
}

// Unexpired returns r without the copies that have expired.
func (r Record) Unexpired(now time.Time) Record {
	if HasExpired(r.Incoming, now) {
		r.Incoming, r.ToStamp = nil, 0
	}
	if HasExpired(r.Outgoing, now) {
		r.Outgoing, r.FromStamp = nil, 0
	}
	return r
}

// Expiries returns the distinct times at which r's copies expire. Copies that came apart may have one each.
func (r Record) Expiries() (times []int64) {
	for _, ms := range [...]int64{ExpiresMs(r.Incoming), ExpiresMs(r.Outgoing)} {
		if ms != 0 && !slices.Contains(times, ms) {
			times = append(times, ms)
		}
	}
	return times
}

// ExpiredErasure plans the removal of a record's expired copies.
func ExpiredErasure(now time.Time) ErasurePlan {
	return func(key Key, old Record) (Change, bool) {
		c := Change{Key: key, Outcome: rules.Applied, Old: old, New: old.Unexpired(now)}
		if c.New.Incoming == nil {
			c.release(old.Incoming)
		}
		if c.New.Outgoing == nil {
			c.release(old.Outgoing)
		}
		c.diffMailboxes()
		return c, len(c.Removed) > 0
	}
}

// addExpiryJobs adds a job for each expiry that the record did not have before. An edit keeps
// its message's expiry, and so needs none.
func (c *Change) addExpiryJobs(stamp Stamp, now time.Time) {
	for i, ms := range c.New.Expiries() {
		if slices.Contains(c.Old.Expiries(), ms) {
			continue
		}
		shard := crc32.ChecksumIEEE([]byte(c.Key.Conversation())) % expiryLanes
		job := NewJob(NewLane(LaneExpire, strconv.Itoa(int(shard))), c.Key, now)
		job.ID, job.DueMs, job.ExpiresMs = stamp+Stamp(i), ms, ms
		c.Jobs = append(c.Jobs, job)
	}
}
