package memory

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

type entry struct {
	stamp store.Stamp
	key   store.Key
	acks  map[int]string // the Tag of the session that acknowledged it, by slot
}

// Commit implements store.Messages.
func (s *Store) Commit(_ context.Context, sub store.Submission) (store.Change, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := sub.Key()
	change := store.Plan(sub, s.records[key], s.records[key.Boundary()].Deletion, s.newStamp(sub.Now))
	if change.Outcome != rules.Applied {
		return change, nil
	}
	if err := change.CheckFiles(func(hash envelope.Hash) (store.File, error) { return s.file(hash), nil }); err != nil {
		return store.Change{}, err
	}
	s.write(change)
	return change, nil
}

func (s *Store) write(change store.Change) {
	s.records[change.Key] = change.New
	if change.New.IsZero() {
		delete(s.records, change.Key)
	}
	for _, d := range change.Removed {
		if i, found := s.seek(d.Login, d.Stamp); found {
			s.mailboxes[d.Login] = slices.Delete(s.mailboxes[d.Login], i, i+1)
		}
	}
	for _, d := range change.Added {
		i, _ := s.seek(d.Login, d.Stamp)
		added := entry{stamp: d.Stamp, key: change.Key}
		if d.Login == change.AckedBy.Login {
			added.acks = map[int]string{change.AckedBy.Slot: change.AckedBy.Tag}
		}
		s.mailboxes[d.Login] = slices.Insert(s.mailboxes[d.Login], i, added)
	}
	for _, f := range change.Files {
		row := s.file(f.Hash)
		row.Refs += f.Delta
		s.files[f.Hash] = row
	}
	for _, job := range change.Jobs {
		s.addJob(job)
	}
}

// seek returns where stamp is, or would be, in a user's mailbox.
func (s *Store) seek(login string, stamp store.Stamp) (int, bool) {
	return slices.BinarySearchFunc(s.mailboxes[login], stamp, func(e entry, stamp store.Stamp) int { return cmp.Compare(e.stamp, stamp) })
}

// Records implements store.Messages.
func (s *Store) Records(_ context.Context, keys []store.Key) ([]store.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		records[i] = s.records[key]
	}
	return records, nil
}

// Erase implements store.Messages.
func (s *Store) Erase(_ context.Context, boundary store.Key, limit int) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	block := s.records[boundary].Deletion
	if block == nil {
		return true, nil
	}
	var below []store.Key
	for key := range s.records {
		if key != boundary && key.Boundary() == boundary && key.TimeMs < block.TimeMs {
			below = append(below, key)
		}
	}
	slices.SortFunc(below, compareKeys)
	for _, key := range below[:min(limit, len(below))] {
		s.erase(store.Erasure(key, s.records[key]))
	}
	return len(below) <= limit, nil
}

func compareKeys(a, b store.Key) int {
	return cmp.Or(cmp.Compare(a.TimeMs, b.TimeMs), cmp.Compare(a.Nonce, b.Nonce),
		cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To), cmp.Compare(a.Kind, b.Kind))
}

// Mailbox implements store.Mailboxes.
func (s *Store) Mailbox(_ context.Context, session store.SessionID, span store.Span, limit int) ([]store.Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var page []store.Entry
	first, _ := s.seek(session.Login, span.From)
	for _, e := range s.mailboxes[session.Login][first:] {
		if e.stamp >= span.To || len(page) == limit {
			break
		}
		tag, marked := e.acks[session.Slot]
		page = append(page, store.Entry{Stamp: e.stamp, Key: e.key, Acked: marked && tag == session.Tag})
	}
	return page, nil
}

// Backlog implements store.Mailboxes.
func (s *Store) Backlog(ctx context.Context, session store.SessionID, page store.Page) ([]store.Delivery, bool, error) {
	entries, err := PageEntries(ctx, s, session, page)
	if err != nil {
		return nil, false, err
	}
	return store.ReadBacklog(ctx, s, session.Login, page, entries)
}

// PageEntries returns the entries of a page from any store. It reads the whole span to find the newest.
func PageEntries(ctx context.Context, from store.Mailboxes, session store.SessionID, page store.Page) ([]store.Entry, error) {
	if !page.NewestFirst {
		return from.Mailbox(ctx, session, page.Span, page.Entries)
	}
	entries, err := from.Mailbox(ctx, session, page.Span, math.MaxInt32)
	slices.Reverse(entries)
	return entries[:min(len(entries), page.Entries)], err
}

// Ack implements store.Mailboxes.
func (s *Store) Ack(_ context.Context, session store.SessionID, stamps []store.Stamp) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stamp := range stamps {
		i, found := s.seek(session.Login, stamp)
		if !found {
			continue
		}
		e := &s.mailboxes[session.Login][i]
		if e.acks == nil {
			e.acks = map[int]string{}
		}
		e.acks[session.Slot] = session.Tag
	}
	return nil
}

// ArrivalLag implements store.Mailboxes.
func (s *Store) ArrivalLag() time.Duration { return s.arrivalLag }
