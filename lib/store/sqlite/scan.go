package sqlite

import (
	"context"
	"database/sql"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
)

// walk visits the rows of a query page by page, and holds no connection meanwhile.
// after returns the arguments that select the rows behind last, which is nil at the start.
func walk[T any](ctx context.Context, s *Store, query string, scan func(*sql.Rows, *T) error, after func(last *T) []any, visit func(T) error) error {
	var last *T
	for {
		page, err := fetch(ctx, s, func(c *conn) ([]T, error) { return all(c, scan, query+" LIMIT 200", after(last)...) })
		if err != nil || len(page) == 0 {
			return err
		}
		for _, item := range page {
			if err := visit(item); err != nil {
				return err
			}
		}
		last = &page[len(page)-1]
	}
}

// EachUser implements store.Scanner.
func (s *Store) EachUser(ctx context.Context, visit func(store.User) error) error {
	after := func(last *store.User) []any {
		if last == nil {
			return []any{""}
		}
		return []any{strings.ToLower(last.Login)}
	}
	return walk(ctx, s, "SELECT data FROM users WHERE login > ? ORDER BY login", scanJSON, after, visit)
}

// EachRecord implements store.Scanner.
func (s *Store) EachRecord(ctx context.Context, visit func(store.Key, store.Record) error) error {
	return store.EachScanned(ctx, s, visit)
}

var recordsAfterKey = selectRecords(keyColumns+", "+recordColumns, "records_by_key", "("+keyColumns+") > (?1, ?2, ?3, ?4, ?5)", "0") +
	" ORDER BY " + keyColumns + " LIMIT 200"

// ScanRecords implements store.Scanner. It goes by key, as an edit moves a row to a new id.
func (s *Store) ScanRecords(ctx context.Context, place string) (page []store.KeyedRecord, next string, err error) {
	var after store.Key
	if place != "" {
		if after, err = store.ParseKey(place); err != nil {
			return nil, "", err
		}
	}
	page, err = fetch(ctx, s, func(c *conn) ([]store.KeyedRecord, error) {
		return all(c, scanKeyed, recordsAfterKey, appendKey(nil, after)...)
	})
	if err != nil || len(page) == 0 {
		return nil, "", err
	}
	return page, page[len(page)-1].Key.String(), nil
}

// EachFile implements store.Scanner.
func (s *Store) EachFile(ctx context.Context, visit func(store.File) error) error {
	scan := func(rows *sql.Rows, f *store.File) error {
		var hash []byte
		err := rows.Scan(append(fileFields(f), &hash)...)
		copy(f.Hash[:], hash)
		return err
	}
	after := func(last *store.File) []any {
		if last == nil {
			return []any{""} // any text sorts before any blob
		}
		return []any{last.Hash[:]}
	}
	return walk(ctx, s, "SELECT "+fileColumns+", hash FROM files WHERE hash > ? ORDER BY hash", scan, after, visit)
}
