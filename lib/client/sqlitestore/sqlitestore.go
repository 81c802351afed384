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
	"sync"

	_ "modernc.org/sqlite" // the driver

	"github.com/shine-dm/shinedm/lib/client"
)

// schemaVersion is the table's. The Client keeps a version of its own for what is in it.
const schemaVersion = 1

var pragmas = []string{
	"busy_timeout(60000)",
	"secure_delete(ON)", // It zeroes what is deleted.
	// This journal is emptied at each commit. A write-ahead log would keep old pages, and so deleted messages, around.
	"journal_mode(TRUNCATE)",
	"synchronous(EXTRA)",
	"cache_size(-8000)", // KiB; a commit that outgrows the cache syncs its journal again and again
}

// Store implements client.Store.
type Store struct {
	db *sql.DB

	// mu is held for a transaction. A sql.Tx would start a goroutine for each query.
	mu   sync.Mutex
	conn *sql.Conn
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
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	address.RawQuery = url.Values{"_pragma": pragmas}.Encode()
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	s := &Store{db: db}
	if err := s.connect(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) connect(ctx context.Context) (err error) {
	if s.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	if err := s.transact(ctx, "BEGIN IMMEDIATE", s.createSchema); err != nil {
		return err
	}
	for i, statement := range statements {
		if s.prepared[i], err = s.conn.PrepareContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) createSchema() error {
	var version int
	err := s.conn.QueryRowContext(context.Background(), "PRAGMA user_version").Scan(&version)
	if err != nil || version == schemaVersion {
		return err
	}
	if version > schemaVersion {
		return fmt.Errorf("it has format %d and this version knows only %d; upgrade shinedm", version, schemaVersion)
	}
	const create = "CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT; PRAGMA user_version = %d"
	return s.exec(fmt.Sprintf(create, schemaVersion))
}

// Close waits for the transaction that is under way, and closes the file.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, statement := range s.prepared {
		if statement != nil {
			_ = statement.Close() // What matters is closing the file.
		}
	}
	if s.conn != nil {
		_ = s.conn.Close() // It only hands the connection back, and fails if Close was called before.
	}
	return s.db.Close()
}

// View implements client.Store.
func (s *Store) View(ctx context.Context, read func(client.Tx) error) error {
	return s.transact(ctx, "BEGIN", func() error { return read(newTx(s)) })
}

// Update implements client.Store.
func (s *Store) Update(ctx context.Context, write func(client.Tx) error) error {
	return s.transact(ctx, "BEGIN IMMEDIATE", func() error {
		t := newTx(s)
		if err := write(t); err != nil {
			return err
		}
		return t.flush()
	})
}

// transact lets a transaction that has begun run to its end: they are short.
func (s *Store) transact(ctx context.Context, begin string, run func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.exec(begin); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			_ = s.exec("ROLLBACK") // It fails only if SQLite has already done it.
		}
	}()
	if err := run(); err != nil {
		return err
	}
	err := s.exec("COMMIT")
	committed = err == nil
	return err
}

func (s *Store) exec(statement string) error {
	_, err := s.conn.ExecContext(context.Background(), statement)
	return err
}
