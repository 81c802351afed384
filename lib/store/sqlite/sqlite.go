// Package sqlite is the store of the single binary: one file in WAL mode, synced
// before a write returns. Other processes, such as the operator's commands, may
// use the file at the same time.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"

	driver "modernc.org/sqlite"

	"github.com/shine-dm/shinedm/lib/store"
)

const readers = 4

var pragmas = []string{
	"busy_timeout(15000)",
	"journal_mode(WAL)",
	"synchronous(FULL)",
	"fullfsync(ON)", // macOS's plain fsync stops at the drive's cache
	"secure_delete(ON)",
	"wal_autocheckpoint(8000)", // pages; a page that many commits wrote is copied once
	"journal_size_limit(67108864)",
	"cache_size(-4000)", // KiB; a reader drops its cache at every write anyway
}

// Store is a store.Store.
type Store struct {
	db     *sql.DB
	idle   chan *conn // readers
	writer *writer

	subscribers briefCache[string, []store.SessionID]
	rows        briefCache[store.RowKey, store.Row]
}

var _ store.Store = (*Store)(nil)

// Open opens the database at path. It creates one if there is none, and migrates one that is
// older, so the caller must make sure that no older release is using it.
func Open(ctx context.Context, path string) (*Store, error) {
	return connect(ctx, path, func(c *conn) error { return c.migrate(path, steps) })
}

// OpenUnchanged is Open that returns ErrOlderSchema where Open would change the schema.
func OpenUnchanged(ctx context.Context, path string) (*Store, error) {
	return connect(ctx, path, (*conn).requireCurrent)
}

// connect opens the database, and runs prepare before any other use of it.
func connect(ctx context.Context, path string, prepare func(*conn) error) (*Store, error) {
	if err := createPrivate(path); err != nil {
		return nil, err
	}
	// As durable as fsync, without waiting for the file's times. Where it is missing, fsync stays.
	_, _ = driver.Fdatasync(true)
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?"+url.Values{"_pragma": pragmas}.Encode())
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, idle: make(chan *conn, readers+1)}
	if err := s.openConnections(ctx, prepare); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), s.closeIdle(len(s.idle)))
	}
	s.writer = startWriter(<-s.idle)
	return s, nil
}

// LimitLog has the write-ahead log copied into the database, and used again, whenever it has about this many bytes.
func (s *Store) LimitLog(ctx context.Context, bytes int64) error {
	const pageSize = 4096
	return s.write(ctx, func(w *writer) error {
		return w.exec(fmt.Sprintf("PRAGMA wal_autocheckpoint(%d)", bytes/pageSize))
	})
}

// createPrivate keeps a new database, and so its WAL, from other users. It never
// opens one that exists: closing it would drop the locks that this process holds on it.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func (s *Store) openConnections(ctx context.Context, prepare func(*conn) error) error {
	for range cap(s.idle) {
		c, err := s.db.Conn(ctx)
		if err != nil {
			return err
		}
		s.idle <- &conn{raw: c, prepared: map[string]*sql.Stmt{}}
	}
	return s.read(ctx, prepare)
}

// Size returns the bytes that the database's content takes, without its free pages and its log.
func (s *Store) Size(ctx context.Context) (int64, error) {
	return fetch(ctx, s, func(c *conn) (size int64, err error) {
		err = c.row("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size", nil, &size)
		return size, err
	})
}

// Close waits for the calls that are under way. Later ones fail.
func (s *Store) Close() error {
	if !s.writer.stop() {
		return nil
	}
	s.idle <- s.writer.conn
	return s.closeIdle(readers + 1)
}

func (s *Store) closeIdle(n int) (err error) {
	for range n {
		err = errors.Join(err, (<-s.idle).close())
	}
	close(s.idle)
	return errors.Join(err, s.db.Close())
}

var errClosed = errors.New("the database is closed")

// read lends run a connection that sees every finished write.
func (s *Store) read(ctx context.Context, run func(*conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c, open := <-s.idle:
		if !open {
			return errClosed
		}
		defer func() { s.idle <- c }()
		return run(c)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fetch is read for a function with a result.
func fetch[T any](ctx context.Context, s *Store, run func(*conn) (T, error)) (result T, err error) {
	err = s.read(ctx, func(c *conn) error {
		result, err = run(c)
		return err
	})
	return result, err
}
