package sqlite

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

func (s *Store) eraseEach(ctx context.Context, keys []store.Key, plan store.ErasurePlan) error {
	defer s.rows.clear()
	return s.write(ctx, func(w *writer) error {
		for _, key := range keys {
			stored, err := w.records(key)
			if err != nil {
				return err
			}
			if change, found := plan(key, stored[0]); found {
				if err := w.erase(change); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
