package dynamo

import (
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/store"
)

// This file finds a user's waiting forwards without reading anyone else's. Each such job has a small
// pointer under each of its Senders. A pointer may outlive its job, so a reader checks the job itself.

func waitingPartition(login string) string { return "waiting#" + login }

func pointerKey(login string, job store.Job) item {
	return keyOf(waitingPartition(login), string(job.Lane)+" "+sortable(job.ID))
}

func (s *Store) putPointers(job store.Job) (actions []action) {
	for _, login := range job.Senders() {
		pointer := item{"lane": text(string(job.Lane)), "due": number(job.DueMs), "id": number(job.ID)}
		actions = append(actions, s.put(pointerKey(login, job).with(pointer), always))
	}
	return actions
}

// removePointer returns store.ErrConflict if the job has been moved to another time since it was read.
func (s *Store) removePointer(ctx context.Context, login string, job store.Job) error {
	return s.apply(ctx, s.remove(pointerKey(login, job), expression{
		condition: "attribute_not_exists(#pk) OR #due = :due",
		values:    item{":due": number(job.DueMs)},
	}))
}

func parsePointer(it item) (store.Job, error) {
	return store.Job{Lane: store.Lane(it.text("lane")), DueMs: it.number("due"), ID: store.Stamp(it.number("id"))}, nil
}

// WaitingForwards implements store.Outbox.
func (s *Store) WaitingForwards(ctx context.Context, login string) (jobs []store.Job, err error) {
	err = retryUntilDone(ctx, func(ctx context.Context) (done bool, err error) {
		jobs, err = s.followPointers(ctx, login)
		return !errors.Is(err, store.ErrConflict), onConflict(err, nil)
	})
	return jobs, err
}

// followPointers removes those that lead nowhere. It returns store.ErrConflict if a job was moved meanwhile.
func (s *Store) followPointers(ctx context.Context, login string) (jobs []store.Job, err error) {
	pointers, err := query(ctx, s, whole(waitingPartition(login)), unlimited, parsePointer)
	if err != nil {
		return nil, err
	}
	keys := make([]item, len(pointers))
	for i, pointer := range pointers {
		keys[i] = jobKey(pointer)
	}
	found, err := s.getAll(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, pointer := range pointers {
		it := found[keys[i].address()]
		if it == nil {
			if err := s.removePointer(ctx, login, pointer); err != nil {
				return nil, err
			}
			continue
		}
		job, err := parseDocument[store.Job](it)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// pointAtOlderForwards gives pointers to the forwards that an earlier release has left waiting.
func pointAtOlderForwards(ctx context.Context, s *Store) error {
	err := store.EachJob(ctx, s, store.Lane.IsForwarding, func(job store.Job) error {
		pointers := s.putPointers(job)
		if job.Signer != "" || len(pointers) == 0 {
			return nil
		}
		// A job that has ended needs none, and one that was moved got its own.
		return onConflict(s.write(ctx, append(pointers, s.check(jobKey(job), present))...), nil)
	})
	if err != nil {
		return fmt.Errorf("listing the waiting forwards under their users: %w", err)
	}
	return nil
}
