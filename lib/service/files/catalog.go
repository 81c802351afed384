package files

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// A removal must end within removalTimeout. The rest of its lease allows for
// clocks that differ, and for a request that arrives after its sender gave up.
const (
	removalLease   = 10 * time.Minute
	removalTimeout = 30 * time.Second
)

// Catalog keeps files' rows in step with their bytes, so that no message is ever stored
// without its file. A commit needs a Live row. Collect takes that away before it touches
// the bytes, and Adopt gives it only if the row did not change while it looked at them.
type Catalog struct {
	Store store.Files
	Blobs Blobs
	Now   func() time.Time
}

// Adopt implements core.Files.
func (c Catalog) Adopt(ctx context.Context, hashes []envelope.Hash) error {
	for _, hash := range hashes {
		err := c.adopt(ctx, hash)
		for errors.Is(err, store.ErrConflict) && ctx.Err() == nil { // each conflict is another's progress
			err = c.adopt(ctx, hash)
		}
		if err != nil {
			return fmt.Errorf("admitting file %s: %w", hash, err)
		}
	}
	return nil
}

func (c Catalog) adopt(ctx context.Context, hash envelope.Hash) error {
	row, err := c.Store.File(ctx, hash)
	if err != nil || row.Live || c.beingRemoved(row) {
		return err
	}
	info, err := c.Blobs.Stat(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return c.Store.SwapFile(ctx, store.File{Hash: hash, Size: uint64(info.Size), Live: true, Version: row.Version})
}

func (c Catalog) beingRemoved(row store.File) bool { return c.Now().UnixMilli() < row.RemovingUntilMs }

// Collect removes the files that were stored before the given time and that nothing
// references, and tells removed of each. With dryRun it only tells. It is safe beside live traffic.
func (c Catalog) Collect(ctx context.Context, before time.Time, dryRun bool, removed func(Info)) error {
	return c.Blobs.List(ctx, func(info Info) error {
		if !info.Modified.Before(before) {
			return nil
		}
		row, err := c.Store.File(ctx, info.Hash)
		if err != nil || row.Refs != 0 || c.beingRemoved(row) {
			return err
		}
		if !dryRun {
			err = c.remove(ctx, row)
		}
		switch {
		case errors.Is(err, store.ErrConflict): // a message has just claimed it
		case err != nil:
			return fmt.Errorf("removing file %s: %w", info.Hash, err)
		default:
			removed(info)
		}
		return nil
	})
}

// remove leaves the lease to run out if it fails, since the deletion may still take effect.
func (c Catalog) remove(ctx context.Context, row store.File) error {
	start := c.Now()
	ctx, cancel := context.WithTimeout(ctx, removalTimeout)
	defer cancel()
	leased := store.File{Hash: row.Hash, RemovingUntilMs: start.Add(removalLease).UnixMilli(), Version: row.Version}
	if err := c.Store.SwapFile(ctx, leased); err != nil {
		return err
	}
	// By the wall clock, as timers stand still while a machine sleeps.
	if c.Now().UnixMilli() > start.Add(removalTimeout).UnixMilli() {
		return errors.New("the clean-up was held up for too long; run it again")
	}
	if err := c.Blobs.Delete(ctx, row.Hash); err != nil {
		return err
	}
	return c.Store.SwapFile(ctx, store.File{Hash: row.Hash, Version: row.Version + 1})
}
