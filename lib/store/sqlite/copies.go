package sqlite

import (
	"context"

	"github.com/shine-dm/shinedm/lib/store"
)

// EraseCopies implements store.Messages.
func (s *Store) EraseCopies(ctx context.Context, keys []store.Key, plan store.ErasurePlan) error {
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
