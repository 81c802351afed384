// Package admin is what the operator's commands do to a server's data: the same in
// both deployments, and safe while the server runs. Exports are in package backup.
package admin

import (
	"context"
	"errors"
	"time"

	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

const pageSize = 100

// Data is all that a server keeps: its store and its files.
type Data struct {
	Store store.Store
	Blobs files.Blobs
}

// IsLost reports whether err says that a file's bytes are missing or wrong.
func IsLost(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, files.ErrHashMismatch) || errors.Is(err, files.ErrSizeMismatch)
}

// EachCurrent is Store.EachRecord without what only waits to be erased; see [store.Current].
func (d Data) EachCurrent(ctx context.Context, now time.Time, visit func(store.Key, store.Record) error) error {
	var keys []store.Key
	flush := func() error {
		records, err := store.Current(ctx, d.Store, keys, now)
		for i := 0; err == nil && i < len(records); i++ {
			if !records[i].IsZero() {
				err = visit(keys[i], records[i])
			}
		}
		keys = keys[:0]
		return err
	}
	err := d.Store.EachRecord(ctx, func(key store.Key, _ store.Record) error {
		if keys = append(keys, key); len(keys) < pageSize {
			return nil
		}
		return flush()
	})
	if err != nil || len(keys) == 0 {
		return err
	}
	return flush()
}

// EachMailboxPage walks a mailbox as one session sees it. visit may change the page.
func (d Data) EachMailboxPage(ctx context.Context, session store.SessionID, visit func([]store.Entry) error) error {
	for rest := store.WholeMailbox; ; {
		page, err := d.Store.Mailbox(ctx, session, rest, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		rest.From = page[len(page)-1].Stamp + 1
		if err := visit(page); err != nil || len(page) < pageSize {
			return err
		}
	}
}
