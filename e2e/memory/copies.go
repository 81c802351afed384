package memory

import (
	"context"

	"github.com/shine-dm/shinedm/lib/store"
)

// EraseCopies implements store.Messages.
func (s *Store) EraseCopies(_ context.Context, keys []store.Key, owner string, before store.Stamp) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if change, found := store.CopiesErasure(key, s.records[key], owner, before); found {
			s.erase(change)
		}
	}
	return nil
}
