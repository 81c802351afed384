package memory

import (
	"context"

	"github.com/shine-dm/shinedm/lib/store"
)

// EraseCopies implements store.Messages.
func (s *Store) EraseCopies(_ context.Context, keys []store.Key, plan store.ErasurePlan) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if change, found := plan(key, s.records[key]); found {
			s.erase(change)
		}
	}
	return nil
}
