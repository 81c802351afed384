package store

import (
	"context"
	"time"
)

// Page says which part of a mailbox one call of Backlog reads.
type Page struct {
	Span        Span
	NewestFirst bool
	// Entries is the most entries to read.
	Entries int
	// Bytes lets a store stop early, once the blocks that it has read are this large.
	Bytes int
}

// ReadBacklog is Backlog for a store that keeps blocks apart from mailboxes. entries are those
// of login's mailbox that page selects. It does not stop early, since a smaller read would cost no less.
func ReadBacklog(ctx context.Context, from RecordReader, login string, page Page, entries []Entry) (found []Delivery, more bool, err error) {
	found, more = make([]Delivery, len(entries)), len(entries) == page.Entries
	var keys []Key
	var pending []*Delivery
	for i, e := range entries {
		if found[i] = (Delivery{Login: login, Stamp: e.Stamp}); !e.Acked {
			keys, pending = append(keys, e.Key), append(pending, &found[i])
		}
	}
	if len(keys) == 0 {
		return found, more, nil
	}
	records, err := Current(ctx, from, keys, time.Time{}) // Stores have no clock. The drain leaves out what has expired.
	if err != nil {
		return nil, false, err
	}
	for i, record := range records {
		for _, d := range record.Deliveries(keys[i]) {
			// Another stamp means that the block was replaced meanwhile, by one with an event of its own.
			if d.Login == login && d.Stamp == pending[i].Stamp {
				*pending[i] = d
			}
		}
	}
	return found, more, nil
}
