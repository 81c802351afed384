package sqlite

import (
	"context"
	"database/sql"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

const rowColumns = "list, name, value, count, expires_ms"

func rowFields(r *store.Row) []any { return []any{&r.List, &r.Name, &r.Value, &r.Count, &r.ExpiresMs} }

func scanRow(rows *sql.Rows, r *store.Row) error { return rows.Scan(rowFields(r)...) }

// Rows implements store.Rows.
func (s *Store) Rows(ctx context.Context, keys ...store.RowKey) (rows []store.Row, err error) {
	rows = make([]store.Row, len(keys))
	for i, key := range keys {
		rows[i], err = s.rows.get(key, func() (store.Row, error) {
			return fetch(ctx, s, func(c *conn) (r store.Row, err error) {
				err = c.row("SELECT "+rowColumns+" FROM rows WHERE list = ? AND name = ?", []any{key.List, key.Name}, rowFields(&r)...)
				return r, absentIsZero(err)
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// ListRows implements store.Rows.
func (s *Store) ListRows(ctx context.Context, list, after string, limit int) ([]store.Row, error) {
	return fetch(ctx, s, func(c *conn) ([]store.Row, error) {
		return all(c, scanRow, "SELECT "+rowColumns+" FROM rows WHERE list = ? AND name > ? ORDER BY name LIMIT ?", list, after, limit)
	})
}

// PutRow implements store.Rows.
func (s *Store) PutRow(ctx context.Context, r store.Row) (old store.Row, err error) {
	defer s.rows.clear()
	err = s.write(ctx, func(w *writer) (err error) {
		if old, err = w.removeRow(r.RowKey); err != nil {
			return err
		}
		return w.exec("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", r.List, r.Name, r.Value, r.Count, r.ExpiresMs)
	})
	return old, err
}

// AddRow implements store.Rows.
func (s *Store) AddRow(ctx context.Context, r store.Row) (stored store.Row, err error) {
	defer s.rows.clear()
	// The update changes nothing. It is there so that a row which exists is returned too.
	const add = "INSERT INTO rows VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count RETURNING " + rowColumns
	err = s.write(ctx, func(w *writer) error {
		return w.row(add, []any{r.List, r.Name, r.Value, r.Count, r.ExpiresMs}, rowFields(&stored)...)
	})
	return stored, err
}

// RemoveRow implements store.Rows.
func (s *Store) RemoveRow(ctx context.Context, key store.RowKey) (old store.Row, err error) {
	defer s.rows.clear()
	err = s.write(ctx, func(w *writer) (err error) {
		old, err = w.removeRow(key)
		return err
	})
	return old, err
}

func (w *writer) removeRow(key store.RowKey) (old store.Row, err error) {
	err = w.row("DELETE FROM rows WHERE list = ? AND name = ? RETURNING "+rowColumns, []any{key.List, key.Name}, rowFields(&old)...)
	return old, absentIsZero(err)
}

// Add implements store.Rows.
func (s *Store) Add(ctx context.Context, delta store.Row) (sum int64, err error) {
	defer s.rows.forget(delta.RowKey)
	const add = "INSERT INTO rows VALUES (?1, ?2, '', ?3, ?4) ON CONFLICT DO UPDATE SET count = count + ?3, expires_ms = ?4 RETURNING count"
	err = s.write(ctx, func(w *writer) error {
		return w.row(add, []any{delta.List, delta.Name, delta.Count, delta.ExpiresMs}, &sum)
	})
	return sum, err
}

// DropExpiredRows does what DynamoDB does by itself.
func (s *Store) DropExpiredRows(ctx context.Context, now time.Time) error {
	return s.write(ctx, func(w *writer) error {
		return w.exec("DELETE FROM rows WHERE expires_ms > 0 AND expires_ms < ?", now.UnixMilli())
	})
}

// erase applies a change that only removes blocks, and gives their bytes back to those who were charged.
func (w *writer) erase(change store.Change) error {
	for payer, delta := range store.ChargesOf(change) {
		key := store.UsageRow(payer)
		if err := w.exec("UPDATE rows SET count = count + ? WHERE list = ? AND name = ?", delta, key.List, key.Name); err != nil {
			return err
		}
	}
	return w.apply(&change)
}

// EachRow implements store.Scanner.
func (s *Store) EachRow(ctx context.Context, visit func(store.Row) error) error {
	after := func(last *store.Row) []any {
		if last == nil {
			last = &store.Row{}
		}
		return []any{last.List, last.Name}
	}
	return walk(ctx, s, "SELECT "+rowColumns+" FROM rows WHERE (list, name) > (?, ?) ORDER BY list, name", scanRow, after, visit)
}
