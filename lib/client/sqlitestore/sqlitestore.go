// Package sqlitestore is a client.Store in one SQLite file, which several processes
// may use at once. It needs no cgo. It is a package of its own so that a program
// which keeps its state elsewhere does not link SQLite.
package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the driver

	"github.com/shine-dm/shinedm/lib/client"
)

// schemaVersion is the table's. The Client keeps a version of its own for what is in it.
const schemaVersion = 1

// secure_delete zeroes what is deleted. The journal is of the kind that is removed at each
// commit, because a write-ahead log would keep old pages, and so deleted messages, around.
const settings = "_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=secure_delete(1)&_pragma=synchronous(extra)"

// Store implements client.Store.
type Store struct {
	db *sql.DB
	// prepared has each of statements, because parsing one costs more than running it.
	prepared [len(statements)]*sql.Stmt
}

const (
	getValue = iota
	putValue
	putValues
	deleteValue
	firstKeys
	lastKeys
)

var statements = [...]string{
	getValue: "SELECT value FROM state WHERE key = ?",
	putValue: "INSERT INTO state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
	putValues: "INSERT INTO state VALUES (?, ?)" + strings.Repeat(", (?, ?)", rowsPerPut-1) +
		" ON CONFLICT DO UPDATE SET value = excluded.value",
	deleteValue: "DELETE FROM state WHERE key = ?",
	// The cast keeps SQLite from planning the query anew for each limit.
	firstKeys: "SELECT key FROM state WHERE key >= ? AND key < ? ORDER BY key LIMIT CAST(? AS INTEGER)",
	lastKeys:  "SELECT key FROM state WHERE key >= ? AND key < ? ORDER BY key DESC LIMIT CAST(? AS INTEGER)",
}

// Open opens the file at path, and creates it with mode 0600 if it is not there.
func Open(ctx context.Context, path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// Only a new file is opened here: closing an existing one would drop this process's SQLite locks on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		file.Close()
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	s := &Store{db: db}
	err = s.transact(ctx, false, createSchema)
	for i := 0; i < len(statements) && err == nil; i++ {
		s.prepared[i], err = db.PrepareContext(ctx, statements[i])
	}
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return s, nil
}

func createSchema(t *sql.Tx) error {
	var version int
	switch err := t.QueryRow("PRAGMA user_version").Scan(&version); {
	case err != nil || version == schemaVersion:
		return err
	case version > schemaVersion:
		return fmt.Errorf("it has format %d and this version knows only %d; upgrade shinedm", version, schemaVersion)
	}
	_, err := t.Exec(fmt.Sprintf("CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT; PRAGMA user_version = %d", schemaVersion))
	return err
}

// Close closes the file.
func (s *Store) Close() error { return s.db.Close() }

// View implements client.Store.
func (s *Store) View(ctx context.Context, read func(client.Tx) error) error {
	return s.transact(ctx, true, func(t *sql.Tx) error { return read(&tx{store: s, sql: t}) })
}

// Update implements client.Store.
func (s *Store) Update(ctx context.Context, write func(client.Tx) error) error {
	return s.transact(ctx, false, func(begun *sql.Tx) error {
		t := &tx{store: s, sql: begun}
		if err := write(t); err != nil {
			return err
		}
		return t.flush()
	})
}

// transact lets a transaction that has begun run to its end: they are short.
func (s *Store) transact(ctx context.Context, readOnly bool, use func(*sql.Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t, err := s.db.BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{ReadOnly: readOnly})
	if err != nil {
		return err
	}
	defer func() { _ = t.Rollback() }()
	if err := use(t); err != nil {
		return err
	}
	return t.Commit()
}
