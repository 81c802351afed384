package sqlite

import (
	"context"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

const fileColumns = "size, ref_count, live, removing_until_ms, version"

func fileFields(f *store.File) []any {
	return []any{&f.Size, &f.Refs, &f.Live, &f.RemovingUntilMs, &f.Version}
}

// File implements store.Files.
func (s *Store) File(ctx context.Context, hash envelope.Hash) (store.File, error) {
	return fetch(ctx, s, func(c *conn) (store.File, error) { return c.file(hash) })
}

func (c *conn) file(hash envelope.Hash) (store.File, error) {
	f := store.File{Hash: hash}
	err := c.row("SELECT "+fileColumns+" FROM files WHERE hash = ?", []any{hash[:]}, fileFields(&f)...)
	return f, absentIsZero(err)
}

// SwapFile implements store.Files.
func (s *Store) SwapFile(ctx context.Context, f store.File) error {
	return s.write(ctx, func(w *writer) error {
		stored, err := w.file(f.Hash)
		if err != nil {
			return err
		}
		if stored.Version != f.Version || stored.Refs != f.Refs {
			return store.ErrConflict
		}
		return w.exec("REPLACE INTO files (hash, "+fileColumns+") VALUES (?, ?, ?, ?, ?, ?)", f.Hash[:], f.Size, f.Refs, f.Live, f.RemovingUntilMs, f.Version+1)
	})
}
