package dynamo

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// arrivalLag covers retryTimeout several times over, and clocks that differ.
const arrivalLag = 2 * time.Minute

func mailboxPartition(login string) string { return "box#" + login }

func entryKey(login string, stamp store.Stamp) item {
	return keyOf(mailboxPartition(login), sortable(stamp))
}

// Mailbox implements store.Mailboxes.
func (s *Store) Mailbox(ctx context.Context, session store.SessionID, span store.Span, limit int) ([]store.Entry, error) {
	return s.entries(ctx, session, store.Page{Span: span, Entries: limit})
}

func (s *Store) entries(ctx context.Context, session store.SessionID, page store.Page) ([]store.Entry, error) {
	if page.Span.IsEmpty() {
		return nil, nil
	}
	within := between(mailboxPartition(session.Login), sortable(page.Span.From), sortable(page.Span.To-1))
	within.descending = page.NewestFirst
	return query(ctx, s, within, page.Entries, func(it item) (store.Entry, error) {
		stamp, stampErr := strconv.ParseInt(it.text("sk"), 16, 64)
		key, keyErr := store.ParseKey(it.text("k"))
		tag := it.text(slotName(session.Slot))
		entry := store.Entry{Stamp: store.Stamp(stamp), Key: key, Acked: tag != "" && tag == session.Tag}
		return entry, it.damaged(cmp.Or(stampErr, keyErr))
	})
}

// Backlog implements store.Mailboxes.
func (s *Store) Backlog(ctx context.Context, session store.SessionID, page store.Page) ([]store.Delivery, bool, error) {
	entries, err := s.entries(ctx, session, page)
	if err != nil {
		return nil, false, err
	}
	return store.ReadBacklog(ctx, s, session.Login, page, entries)
}

// Ack implements store.Mailboxes.
func (s *Store) Ack(ctx context.Context, session store.SessionID, stamps []store.Stamp) error {
	ack := mark(session)
	ack.condition = present.condition // an update would otherwise bring a removed entry back
	return inParallel(ctx, stamps, func(ctx context.Context, _ int, stamp store.Stamp) error {
		return onConflict(s.apply(ctx, s.update(entryKey(session.Login, stamp), ack)), nil)
	})
}

// ArrivalLag implements store.Mailboxes.
func (s *Store) ArrivalLag() time.Duration { return arrivalLag }
