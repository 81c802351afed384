package dynamo

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// WakeAttribute holds the lane of a job that has not been tried yet and is due soon, and is on no other
// item. template.yaml filters the table's stream by it.
const WakeAttribute = "wake"

// wakeWithin is how soon a job must be due to wake its lane. It is twice the period of the sweep that finds later ones.
const wakeWithin = 10 * time.Minute

// jobShards is how many partitions share the jobs. A lane stays in one of them.
const jobShards = 8

func shardPartition(shard uint32) string { return "job#" + strconv.Itoa(int(shard)) }

func jobPartition(lane store.Lane) string {
	return shardPartition(crc32.ChecksumIEEE([]byte(lane)) % jobShards)
}

// jobSort orders jobs by lane, time and ID. A lane's target has no space, so lanes do not interleave.
func jobSort(lane store.Lane, dueMs int64, id store.Stamp) string {
	return string(lane) + " " + sortable(dueMs) + sortable(id)
}

// endOfLane is above the lane's jobs, and below those of the next.
func endOfLane(lane store.Lane) string { return string(lane) + " ~" }

func jobKey(job store.Job) item {
	return keyOf(jobPartition(job.Lane), jobSort(job.Lane, job.DueMs, job.ID))
}

func jobItem(job store.Job) item {
	it := jobKey(job).with(item{"doc": document(job)})
	if job.Attempts == 0 && job.DueMs < time.Now().Add(wakeWithin).UnixMilli() {
		it[WakeAttribute] = text(string(job.Lane))
	}
	return it
}

// addJob returns the actions that store a job, unless its ID is taken.
func (s *Store) addJob(job store.Job) []action {
	return append(s.putPointers(job), s.put(jobItem(job), absent))
}

// DueOf returns when a job is due, given its item's "doc". One that cannot be read counts as due at once.
func DueOf(doc string) time.Time {
	var job store.Job
	_ = json.Unmarshal([]byte(doc), &job)
	return time.UnixMilli(job.DueMs)
}

func laneKey(lane store.Lane, what string) item { return keyOf("lane#"+string(lane), what) }

// Lanes implements store.Outbox. It reads one job of each lane, and skips the rest.
func (s *Store) Lanes(ctx context.Context) ([]store.Lane, error) {
	shards := make([][]store.Lane, jobShards)
	err := inParallel(ctx, shards, func(ctx context.Context, shard int, _ []store.Lane) error {
		partition := shardPartition(uint32(shard))
		for rest := whole(partition); ; {
			first, err := query(ctx, s, rest, 1, parseDocument[store.Job])
			if len(first) == 0 {
				return err
			}
			shards[shard] = append(shards[shard], first[0].Lane)
			rest = where(partition, "#sk > :sk", endOfLane(first[0].Lane))
		}
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(shards...), nil
}

// Jobs implements store.Outbox.
func (s *Store) Jobs(ctx context.Context, lane store.Lane, after store.Job, limit int) ([]store.Job, error) {
	justAfter := jobSort(lane, after.DueMs, after.ID) + "0"
	return query(ctx, s, between(jobPartition(lane), justAfter, endOfLane(lane)), limit, parseDocument[store.Job])
}

// Enqueue implements store.Outbox.
func (s *Store) Enqueue(ctx context.Context, throttle string, now time.Time, jobs []store.Job) (added bool, err error) {
	if len(jobs) == 0 {
		return false, nil
	}
	err = retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
		var actions []action
		first := s.stamps(now, len(jobs))
		for i, job := range jobs {
			job.ID = first + store.Stamp(i)
			actions = append(actions, s.addJob(job)...)
		}
		throttleAt := len(actions)
		if throttle != "" {
			actions = append(actions, s.passThrottle(throttle, now))
		}
		refused, err := s.transact(ctx, actions)
		_, throttled := refused[throttleAt]
		added = refused == nil && err == nil
		return added || throttled, err // or else an ID was taken
	})
	return added, err
}

func (s *Store) passThrottle(throttle string, now time.Time) action {
	row := keyOf("throttle#"+throttle, only).with(item{"ms": number(now.UnixMilli()), "expires": expiry(time.Now().Add(time.Hour))})
	return s.put(row, expression{
		condition: "attribute_not_exists(#pk) OR #ms <= :before",
		values:    item{":before": number(now.Add(-store.ThrottlePeriod).UnixMilli())},
	})
}

// Finish implements store.Outbox.
func (s *Store) Finish(ctx context.Context, jobs []store.Job) error {
	return inParallel(ctx, jobs, func(ctx context.Context, _ int, job store.Job) error {
		if err := s.apply(ctx, s.remove(jobKey(job), always)); err != nil {
			return err
		}
		for _, login := range job.Senders() {
			if err := onConflict(s.removePointer(ctx, login, job), nil); err != nil {
				return err
			}
		}
		return nil
	})
}

// Reschedule implements store.Outbox.
func (s *Store) Reschedule(ctx context.Context, old, next store.Job) error {
	if old.DueMs == next.DueMs {
		return onConflict(s.apply(ctx, s.put(jobItem(next), present)), nil)
	}
	// A job that is parked keeps its pointers until they are next read.
	return onConflict(s.write(ctx, append(s.addJob(next), s.remove(jobKey(old), present))...), nil)
}

// Backoff implements store.Outbox.
func (s *Store) Backoff(ctx context.Context, lane store.Lane) (store.Backoff, error) {
	found, err := s.get(ctx, laneKey(lane, "backoff"))
	if err != nil {
		return store.Backoff{}, err
	}
	return parseDocument[store.Backoff](found)
}

// SetBackoff implements store.Outbox.
func (s *Store) SetBackoff(ctx context.Context, lane store.Lane, b store.Backoff) error {
	key := laneKey(lane, "backoff")
	if b == (store.Backoff{}) {
		return s.apply(ctx, s.remove(key, always))
	}
	return s.apply(ctx, s.put(key.with(item{"doc": document(b)}), always))
}
