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

// Catalog keeps files' rows in step with their bytes, so that no message is ever accepted
// without its file. A submission needs a Live row. Collect takes that away before it touches
// the bytes, and Adopt gives it only if the row did not change while it looked at them.
type Catalog struct {
	Store store.Files
	Blobs Blobs
	Now   func() time.Time
}

// Adopt implements core.Files.
func (c Catalog) Adopt(ctx context.Context, hashes []envelope.Hash) (all bool, err error) {
	all = true
	for _, hash := range hashes {
		live, err := c.adopt(ctx, hash)
		for errors.Is(err, store.ErrConflict) && ctx.Err() == nil { // each conflict is another's progress
			live, err = c.adopt(ctx, hash)
		}
		if err != nil {
			return false, fmt.Errorf("admitting file %s: %w", hash, err)
		}
		all = all && live
	}
	return all, nil
}

func (c Catalog) adopt(ctx context.Context, hash envelope.Hash) (live bool, err error) {
	row, err := c.Store.File(ctx, hash)
	if err != nil || row.Live || c.beingRemoved(row) {
		return row.Live, err
	}
	info, err := c.Blobs.Stat(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil || row.Refs != 0 && !row.Keeps(info.Size) {
		return false, err
	}
	return true, c.Store.SwapFile(ctx, store.File{Hash: hash, Size: uint64(info.Size), Refs: row.Refs, Live: true, Version: row.Version})
}

// Await implements core.Files.
func (c Catalog) Await(ctx context.Context, attachments []envelope.Attachment) error {
	for _, file := range attachments {
		err := c.await(ctx, file)
		for errors.Is(err, store.ErrConflict) && ctx.Err() == nil {
			err = c.await(ctx, file)
		}
		if err != nil {
			return fmt.Errorf("noting that file %s is awaited: %w", file.Hash, err)
		}
	}
	return nil
}

func (c Catalog) await(ctx context.Context, file envelope.Attachment) error {
	row, err := c.Store.File(ctx, file.Hash)
	if err != nil || row.Live || row.Refs != 0 || row.Size == file.Size {
		return err
	}
	row.Size = file.Size
	return c.Store.SwapFile(ctx, row)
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
		if err != nil || row.Keeps(info.Size) || c.beingRemoved(row) {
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
	row.Live, row.RemovingUntilMs = false, start.Add(removalLease).UnixMilli()
	if row.Refs == 0 { // Otherwise it is still awaited.
		row.Size = 0
	}
	if err := c.Store.SwapFile(ctx, row); err != nil {
		return err
	}
	// By the wall clock, as timers stand still while a machine sleeps.
	if c.Now().UnixMilli() > start.Add(removalTimeout).UnixMilli() {
		return errors.New("the clean-up was held up for too long; run it again")
	}
	if err := c.Blobs.Delete(ctx, row.Hash); err != nil {
		return err
	}
	row.RemovingUntilMs, row.Version = 0, row.Version+1
	return c.Store.SwapFile(ctx, row)
}
