package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// mailboxPage merges a mailbox's two indexes. Each row is a stamp, whether it is
// acknowledged, and the given columns, of a record "r" for the user or from the user.
func mailboxPage(toColumns, fromColumns, order string) string {
	side := func(end, columns string) string {
		return selectRecords(
			fmt.Sprintf("%[1]s_stamp AS stamp, EXISTS (SELECT 1 FROM acks WHERE stamp = %[1]s_stamp AND slot = ?2 AND tag = ?3), %[2]s", end, columns),
			"mailbox_"+end, fmt.Sprintf("%[1]s_login = ?1 AND %[1]s_stamp >= ?4 AND %[1]s_stamp < ?5", end), "?4")
	}
	return side("to", toColumns) + " UNION ALL " + side("from", fromColumns) + " ORDER BY stamp " + order + " LIMIT ?6 + 0"
}

func backlogPage(order string) string {
	boundary := fmt.Sprintf("(SELECT deletion FROM records WHERE indexed AND (%s) = (min(r.from_login, r.to_login), max(r.from_login, r.to_login), 0, 0, %d))",
		keyColumns, store.KindBoundary)
	return mailboxPage("coalesce(deletion, incoming), NULL, "+boundary, "coalesce(deletion, outgoing), incoming, "+boundary, order)
}

var (
	mailboxQuery     = mailboxPage(keyColumns, keyColumns, "ASC")
	oldestFirstQuery = backlogPage("ASC")
	newestFirstQuery = backlogPage("DESC")
)

func pageArgs(session store.SessionID, span store.Span, limit int) []any {
	return []any{session.Login, session.Slot, session.Tag, max(span.From, 1), span.To, limit}
}

// Mailbox implements store.Mailboxes.
func (s *Store) Mailbox(ctx context.Context, session store.SessionID, span store.Span, limit int) ([]store.Entry, error) {
	scan := func(rows *sql.Rows, e *store.Entry) error {
		return rows.Scan(append([]any{(*int64)(&e.Stamp), &e.Acked}, keyFields(&e.Key)...)...)
	}
	return fetch(ctx, s, func(c *conn) ([]store.Entry, error) {
		return all(c, scan, mailboxQuery, pageArgs(session, span, limit)...)
	})
}

var errPageFull = errors.New("the page is full")

// Backlog implements store.Mailboxes.
func (s *Store) Backlog(ctx context.Context, session store.SessionID, page store.Page) (found []store.Delivery, more bool, err error) {
	query, size := oldestFirstQuery, 0
	if page.NewestFirst {
		query = newestFirstQuery
	}
	err = s.read(ctx, func(c *conn) error {
		return c.each(query, pageArgs(session, page.Span, page.Entries), func(rows *sql.Rows) error {
			d, err := scanDelivery(rows, session.Login)
			found, size = append(found, d), size+len(store.Raw(d.Block))
			if err == nil && (size >= page.Bytes || len(found) == page.Entries) {
				return errPageFull
			}
			return err
		})
	})
	if errors.Is(err, errPageFull) {
		return found, true, nil
	}
	return found, false, err
}

func scanDelivery(rows *sql.Rows, login string) (d store.Delivery, err error) {
	var acked bool
	var raw, rawIncoming, rawBoundary []byte
	d.Login = login
	if err = rows.Scan((*int64)(&d.Stamp), &acked, &raw, &rawIncoming, &rawBoundary); err != nil || acked {
		return d, err
	}
	if d.Block, err = envelope.Parse(raw); err != nil {
		return d, err
	}
	if rawIncoming != nil {
		incoming, err := envelope.Parse(rawIncoming)
		if err != nil {
			return d, err
		}
		d.Paired = store.Record{Incoming: incoming, Outgoing: d.Block}.Paired()
	}
	if rawBoundary == nil {
		return d, nil
	}
	boundary, err := envelope.Parse(rawBoundary)
	if err == nil && d.Block.TimeMs < boundary.TimeMs {
		d.Block, d.Paired = nil, false
	}
	return d, err
}

// An entry's stamp is its record's id, or one less, unless one copy was replaced later. Such a record is indexed.
const ackStatement = `
REPLACE INTO acks SELECT ?2, ?3, ?4
WHERE EXISTS (SELECT 1 FROM records NOT INDEXED WHERE id BETWEEN ?2 AND ?2 + 1 AND
               (to_login = ?1 AND to_stamp = ?2 OR from_login = ?1 AND from_stamp = ?2))
   OR EXISTS (SELECT 1 FROM records WHERE indexed AND to_login = ?1 AND to_stamp = ?2)
   OR EXISTS (SELECT 1 FROM records WHERE indexed AND from_login = ?1 AND from_stamp = ?2)`

// Ack implements store.Mailboxes.
func (s *Store) Ack(ctx context.Context, session store.SessionID, stamps []store.Stamp) error {
	return s.write(ctx, func(w *writer) error {
		for _, stamp := range stamps {
			if err := w.exec(ackStatement, session.Login, int64(stamp), int64(session.Slot), session.Tag); err != nil {
				return err
			}
		}
		return nil
	})
}

// ArrivalLag implements store.Mailboxes: one writer gives the stamps, in order.
func (*Store) ArrivalLag() time.Duration { return 0 }
