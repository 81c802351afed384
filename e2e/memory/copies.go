package memory

import (
	"context"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// EraseCopies implements store.Messages.
func (s *Store) EraseCopies(ctx context.Context, keys []store.Key, owner string, before store.Stamp) error {
	return s.eraseEach(ctx, keys, func(key store.Key, old store.Record) (store.Change, bool) {
		return store.CopiesErasure(key, old, owner, before)
	})
}

// EraseExpired implements store.Messages.
func (s *Store) EraseExpired(ctx context.Context, keys []store.Key, now time.Time) error {
	return s.eraseEach(ctx, keys, func(key store.Key, old store.Record) (store.Change, bool) {
		return store.ExpiredErasure(key, old, now)
	})
}

func (s *Store) eraseEach(_ context.Context, keys []store.Key, plan store.ErasurePlan) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if change, found := plan(key, s.records[key]); found {
			s.erase(change)
		}
	}
	return nil
}
