package dynamo

import (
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
		for rest := found[:min(len(found), limit)]; len(rest) > 0; {
			actions, n := s.erasure(rest)
			if err := s.write(ctx, actions...); err != nil {
				return false, onConflict(err, nil) // another eraser was quicker: look again
			}
			rest, limit = rest[n:], limit-n
		}
		return true, nil
	})
	return done && err == nil, err
}

// erasure returns a transaction that erases the first n records, as many as are sure to fit.
func (s *Store) erasure(records []keyed) (actions []action, n int) {
	released, size := map[envelope.Hash]int64{}, 0
	for _, r := range records {
		change := store.Erasure(r.key, r.record)
		if len(actions)+len(released)+1+len(change.Removed)+len(change.Files) > maxActions || size > erasedAtOnce {
			break
		}
		actions = append(actions, s.remove(recordKey(r.key), unchanged(r.record)))
		for _, d := range change.Removed {
			actions = append(actions, s.remove(entryKey(d.Login, d.Stamp), always))
		}
		for _, file := range change.Files {
			released[file.Hash] += file.Delta
		}
		size += len(store.Raw(r.record.Incoming)) + len(store.Raw(r.record.Outgoing))
		n++
	}
	for hash, delta := range released {
		actions = append(actions, s.changeFile(store.FileChange{Hash: hash, Delta: delta}))
	}
	return actions, n
}
