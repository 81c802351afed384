package dynamo

import (
	"cmp"
	"context"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	// maxActions is the most that one transaction may hold.
	maxActions = 100
	// erasedAtOnce keeps a transaction's bytes well within the 1,000 write units that a partition takes in a second.
	erasedAtOnce = 128 << 10
)

// Erase implements store.Messages.
func (s *Store) Erase(ctx context.Context, key store.Key, limit int) (done bool, err error) {
	boundary, err := s.record(ctx, key)
	if err != nil {
		return false, err
	}
	if boundary.Deletion == nil {
		return true, nil
	}
	below := where(conversationPartition(key), "#sk < :sk", sortable(boundary.Deletion.TimeMs))
	err = retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
		// One more than is wanted tells whether any will be left.
		found, err := query(ctx, s, below, min(limit, unlimited-1)+1, parseKeyed)
		if err != nil {
			return false, err
		}
		done = len(found) <= limit
		var rest []store.Change
		for _, r := range found[:min(len(found), limit)] {
			rest = append(rest, store.Erasure(r.Key, r.Record))
		}
		erased, err := s.erase(ctx, rest)
		limit -= erased
		return err == nil, onConflict(err, nil) // After a conflict another eraser was quicker, so look again.
	})
	return done && err == nil, err
}

// EraseCopies implements store.Messages.
func (s *Store) EraseCopies(ctx context.Context, keys []store.Key, plan store.ErasurePlan) error {
	return retryUntilDone(ctx, func(ctx context.Context) (bool, error) {
		records, err := s.Records(ctx, keys)
		if err != nil {
			return false, err
		}
		var rest []store.Change
		planned := map[store.Key]bool{} // A transaction may name an item only once.
		for i, key := range keys {
			if change, found := plan(key, records[i]); found && !planned[key] {
				rest, planned[key] = append(rest, change), true
			}
		}
		_, err = s.erase(ctx, rest)
		return err == nil, onConflict(err, nil)
	})
}

// erase makes changes that only remove blocks, several to a transaction, and returns how many it made.
func (s *Store) erase(ctx context.Context, changes []store.Change) (erased int, err error) {
	for erased < len(changes) && err == nil {
		actions, n := s.erasure(changes[erased:])
		if err = s.write(ctx, actions...); err == nil {
			erased += n
		}
	}
	return erased, cmp.Or(s.refund(ctx, changes[:erased]), err)
}

// erasure returns a transaction that makes the first n changes, as many as are sure to fit. They only remove blocks.
func (s *Store) erasure(changes []store.Change) (actions []action, n int) {
	released, size := map[envelope.Hash]int64{}, 0
	for _, change := range changes {
		if len(actions)+len(released)+1+len(change.Removed)+len(change.Files) > maxActions || size > erasedAtOnce {
			break
		}
		if change.New.IsZero() {
			actions = append(actions, s.remove(recordKey(change.Key), unchanged(change.Old)))
		} else {
			actions = append(actions, s.put(recordItem(change.Key, change.New), unchanged(change.Old)))
		}
		for _, d := range change.Removed {
			actions = append(actions, s.remove(entryKey(d.Login, d.Stamp), always))
		}
		for _, file := range change.Files {
			released[file.Hash] += file.Delta
		}
		size += len(store.Raw(change.Old.Incoming)) + len(store.Raw(change.Old.Outgoing))
		n++
	}
	for hash, delta := range released {
		actions = append(actions, s.changeFile(store.FileChange{Hash: hash, Delta: delta}))
	}
	return actions, n
}
