package admin

import (
	"context"
	"errors"
	"time"

	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

// samples is how many referenced files may be missing before the files count as another server's.
const samples = 10

var errEnough = errors.New("the walk has seen enough")

// CleanUp removes the files that are older than age and that nothing references, and tells
// removed of each. With dryRun it only tells.
func (d Data) CleanUp(ctx context.Context, age time.Duration, dryRun bool, removed func(files.Info)) error {
	if err := d.checkPairing(ctx); err != nil {
		return err
	}
	return files.Catalog{Store: d.Store, Blobs: d.Blobs, Now: time.Now}.Collect(ctx, time.Now().Add(-age), dryRun, removed)
}

// checkPairing catches one server's store given with another's files, every one of which would look unreferenced.
func (d Data) checkPairing(ctx context.Context) error {
	err := d.Store.EachUser(ctx, func(store.User) error { return errEnough })
	if err == nil {
		return errors.New("nothing was removed: the store has no users, so the files may be another server's")
	} else if !errors.Is(err, errEnough) {
		return err
	}
	missing := 0
	err = d.Store.EachFile(ctx, func(row store.File) error {
		if row.Refs == 0 || row.Awaited() {
			return nil
		}
		switch _, err := d.Blobs.Stat(ctx, row.Hash); {
		case err == nil:
			missing = 0
			return errEnough
		case !errors.Is(err, store.ErrNotFound):
			return err
		}
		if missing++; missing == samples {
			return errEnough
		}
		return nil
	})
	switch {
	case err != nil && !errors.Is(err, errEnough):
		return err
	case missing > 0:
		return errors.New("nothing was removed: the files that messages list are not there, so these may be another server's; see `shinedm admin verify`")
	}
	return nil
}
