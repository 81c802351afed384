package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

func compareJobs(a, b store.Job) int {
	return cmp.Or(cmp.Compare(a.DueMs, b.DueMs), cmp.Compare(a.ID, b.ID))
}

func (s *Store) addJob(job store.Job) {
	i, _ := slices.BinarySearchFunc(s.jobs[job.Lane], job, compareJobs)
	s.jobs[job.Lane] = slices.Insert(s.jobs[job.Lane], i, job)
}

func (s *Store) removeJob(job store.Job) (found bool) {
	i, found := slices.BinarySearchFunc(s.jobs[job.Lane], job, compareJobs)
	if found {
		s.jobs[job.Lane] = slices.Delete(s.jobs[job.Lane], i, i+1)
	}
	if len(s.jobs[job.Lane]) == 0 {
		delete(s.jobs, job.Lane)
	}
	return found
}

// Lanes implements store.Outbox.
func (s *Store) Lanes(context.Context) ([]store.Lane, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.jobs)), nil
}

// Jobs implements store.Outbox.
func (s *Store) Jobs(_ context.Context, lane store.Lane, after store.Job, limit int) ([]store.Job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, found := slices.BinarySearchFunc(s.jobs[lane], after, compareJobs)
	if found {
		first++
	}
	rest := s.jobs[lane][first:]
	return slices.Clone(rest[:min(limit, len(rest))]), nil
}

// WaitingForwards implements store.Outbox.
func (s *Store) WaitingForwards(_ context.Context, login string) (waiting []store.Job, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, lane := range slices.Sorted(maps.Keys(s.jobs)) {
		for _, job := range s.jobs[lane] {
			if slices.Contains(job.Senders(), login) {
				waiting = append(waiting, job)
			}
		}
	}
	return waiting, nil
}

// Enqueue implements store.Outbox.
func (s *Store) Enqueue(_ context.Context, throttle string, now time.Time, jobs []store.Job) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if throttle != "" {
		if last, seen := s.throttles[throttle]; seen && now.Sub(last) < store.ThrottlePeriod {
			return false, nil
		}
		s.throttles[throttle] = now
	}
	for _, job := range jobs {
		job.ID = s.newStamp(now)
		s.addJob(job)
	}
	return true, nil
}

// Finish implements store.Outbox.
func (s *Store) Finish(_ context.Context, jobs []store.Job) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, job := range jobs {
		s.removeJob(job)
	}
	return nil
}

// Reschedule implements store.Outbox.
func (s *Store) Reschedule(_ context.Context, old, next store.Job) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.removeJob(old) {
		s.addJob(next)
	}
	return nil
}

// Backoff implements store.Outbox.
func (s *Store) Backoff(_ context.Context, lane store.Lane) (store.Backoff, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backoffs[lane], nil
}

// SetBackoff implements store.Outbox.
func (s *Store) SetBackoff(_ context.Context, lane store.Lane, b store.Backoff) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backoffs[lane] = b
	if b == (store.Backoff{}) {
		delete(s.backoffs, lane)
	}
	return nil
}
