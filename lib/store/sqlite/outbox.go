package sqlite

import (
	"context"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// lanesQuery hops from lane to lane, and reads none of the jobs between.
const lanesQuery = `
WITH RECURSIVE lanes (name) AS (
    SELECT min(lane) FROM jobs
    UNION ALL
    SELECT (SELECT min(lane) FROM jobs WHERE lane > name) FROM lanes WHERE name IS NOT NULL
)
SELECT name FROM lanes WHERE name IS NOT NULL`

// Lanes implements store.Outbox.
func (s *Store) Lanes(ctx context.Context) ([]store.Lane, error) {
	return fetch(ctx, s, func(c *conn) ([]store.Lane, error) { return all(c, scanValue[store.Lane], lanesQuery) })
}

// WaitingLanes returns the lanes that have a job which is not parked.
func (s *Store) WaitingLanes(ctx context.Context) ([]store.Lane, error) {
	const query = lanesQuery + " AND (SELECT min(due_ms) FROM jobs WHERE lane = name) < ?"
	return fetch(ctx, s, func(c *conn) ([]store.Lane, error) { return all(c, scanValue[store.Lane], query, store.Parked) })
}

// Jobs implements store.Outbox.
func (s *Store) Jobs(ctx context.Context, lane store.Lane, after store.Job, limit int) ([]store.Job, error) {
	return fetch(ctx, s, func(c *conn) ([]store.Job, error) {
		return all(c, scanJSON[store.Job], "SELECT data FROM jobs WHERE lane = ? AND (due_ms, id) > (?, ?) ORDER BY due_ms, id LIMIT ? + 0", lane, after.DueMs, after.ID, limit)
	})
}

const waitingForwardsQuery = `
SELECT data FROM jobs INDEXED BY jobs_by_sender WHERE sender = ?1
UNION ALL
SELECT data FROM jobs INDEXED BY jobs_by_other_sender WHERE other_sender = ?1 AND sender <> ?1`

// WaitingForwards implements store.Outbox.
func (s *Store) WaitingForwards(ctx context.Context, login string) ([]store.Job, error) {
	jobs, err := fetch(ctx, s, func(c *conn) ([]store.Job, error) { return all(c, scanJSON[store.Job], waitingForwardsQuery, login) })
	return slices.DeleteFunc(jobs, func(job store.Job) bool { return !slices.Contains(job.Senders(), login) }), err
}

// Enqueue implements store.Outbox.
func (s *Store) Enqueue(ctx context.Context, throttle string, now time.Time, jobs []store.Job) (added bool, err error) {
	err = s.write(ctx, func(w *writer) (err error) {
		if added, err = w.passThrottle(throttle, now); err != nil || !added {
			return err
		}
		for _, job := range jobs {
			if err := w.addNewJob(job, now); err != nil {
				return err
			}
		}
		return nil
	})
	return added && err == nil, err
}

// addNewJob gives a job a stamp as its id. Another process, such as an admin command, must not give that out again.
func (w *writer) addNewJob(job store.Job, now time.Time) error {
	job.ID = w.stamps(now, 1)
	if err := w.retire(int64(job.ID)); err != nil {
		return err
	}
	return w.addJobs(job)
}

func (w *writer) passThrottle(name string, now time.Time) (bool, error) {
	if name == "" {
		return true, nil
	}
	if err := w.exec("DELETE FROM throttles WHERE until_ms <= ?", now.UnixMilli()); err != nil {
		return false, err
	}
	return w.changes("INSERT OR IGNORE INTO throttles VALUES (?, ?)", name, now.Add(store.ThrottlePeriod).UnixMilli())
}

func (w *writer) addJobs(jobs ...store.Job) error {
	for _, job := range jobs {
		var senders [2]any
		for i, login := range job.Senders() {
			senders[i] = login
		}
		err := w.exec("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)", job.Lane, job.DueMs, job.ID, toJSON(job), senders[0], senders[1])
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) removeJob(job store.Job) (found bool, err error) {
	return w.changes("DELETE FROM jobs WHERE lane = ? AND due_ms = ? AND id = ?", job.Lane, job.DueMs, job.ID)
}

// Finish implements store.Outbox.
func (s *Store) Finish(ctx context.Context, jobs []store.Job) error {
	return s.write(ctx, func(w *writer) error {
		for _, job := range jobs {
			if _, err := w.removeJob(job); err != nil {
				return err
			}
		}
		return nil
	})
}

// Reschedule implements store.Outbox.
func (s *Store) Reschedule(ctx context.Context, old, next store.Job) error {
	return s.write(ctx, func(w *writer) error {
		if found, err := w.removeJob(old); err != nil || !found {
			return err
		}
		return w.addJobs(next)
	})
}

// Backoff implements store.Outbox.
func (s *Store) Backoff(ctx context.Context, lane store.Lane) (store.Backoff, error) {
	return fetch(ctx, s, func(c *conn) (b store.Backoff, err error) {
		err = c.row("SELECT data FROM backoffs WHERE lane = ?", []any{lane}, fromJSON{&b})
		return b, absentIsZero(err)
	})
}

// SetBackoff implements store.Outbox.
func (s *Store) SetBackoff(ctx context.Context, lane store.Lane, b store.Backoff) error {
	return s.write(ctx, func(w *writer) error {
		if b == (store.Backoff{}) {
			return w.exec("DELETE FROM backoffs WHERE lane = ?", lane)
		}
		return w.exec("REPLACE INTO backoffs VALUES (?, ?)", lane, toJSON(b))
	})
}

// CountJobs returns how many jobs are parked, or how many are not.
func (s *Store) CountJobs(ctx context.Context, parked bool) (int, error) {
	return fetch(ctx, s, func(c *conn) (count int, err error) {
		err = c.row("SELECT count(*) FROM jobs WHERE (due_ms = ?) = ?", []any{store.Parked, parked}, &count)
		return count, err
	})
}
