package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/shine-dm/shinedm/lib/service/files/disk"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/sqlite"
)

// What a data directory holds.
const (
	DatabaseName     = "shinedm.db"
	FilesName        = "files"
	pushSecretName   = "push-secret"
	certificatesName = "certificates"
	lockName         = "server.lock"
)

// data is an open data directory.
type data struct {
	path  string
	lock  *flock.Flock
	store *sqlite.Store
	blobs *disk.Dir
	keys  push.Keys
}

func openData(path, addressHost string) (*data, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	// Two servers would each deliver only to their own connections.
	d := &data{path: path, lock: flock.New(filepath.Join(path, lockName))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("--data: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another server is using %s; stop it, or give this one its own --data", path)
	}
	if err := d.open(); err != nil {
		return nil, errors.Join(err, d.lock.Unlock())
	}
	ctx := context.Background()
	if _, err = store.CheckHost(ctx, d.store, addressHost); err == nil {
		err = d.checkWritable(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, d.store.Close(), d.lock.Unlock())
	}
	return d, nil
}

func (d *data) open() (err error) {
	if d.keys, err = pushKeys(filepath.Join(d.path, pushSecretName)); err != nil {
		return err
	}
	if d.blobs, err = disk.Open(filepath.Join(d.path, FilesName)); err != nil {
		return err
	}
	d.store, err = sqlite.Open(context.Background(), filepath.Join(d.path, DatabaseName))
	return err
}

// OpenDatabase opens the database in a data directory for another process than its server,
// which may be running. It migrates older data only if no server is.
func OpenDatabase(ctx context.Context, dir string) (*sqlite.Store, error) {
	path := filepath.Join(dir, DatabaseName)
	db, err := sqlite.OpenUnchanged(ctx, path)
	if !errors.Is(err, sqlite.ErrOlderSchema) {
		return db, err
	}
	lock := flock.New(filepath.Join(dir, lockName))
	defer lock.Close()
	switch locked, lockErr := lock.TryLock(); {
	case lockErr != nil:
		return nil, fmt.Errorf("finding out whether a server is using %s: %w", dir, lockErr)
	case !locked:
		return nil, fmt.Errorf("%w, and a server is using it; restart that server with this release, or use the server's release for this command", err)
	}
	return sqlite.Open(ctx, path)
}

// pushKeys makes the secret on first start. An empty file is one whose writing a crash cut short.
func pushKeys(path string) (push.Keys, error) {
	secret, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(secret) == 0 {
		secret = []byte(rand.Text() + rand.Text())
		err = os.WriteFile(path, secret, 0o600)
	}
	if err != nil {
		return push.Keys{}, err
	}
	return push.KeysFromSecret(string(secret))
}

// close leaves no byte of a deleted or expired message behind.
func (d *data) close() error {
	ctx := context.Background()
	err := d.finishErasing(ctx)
	if err == nil {
		err = d.store.Scrub(ctx)
	}
	if err != nil {
		err = fmt.Errorf("no message is lost, but traces of deleted ones may remain until the next clean stop: %w", err)
	}
	return errors.Join(err, d.store.Close(), d.lock.Unlock())
}

// finishErasing does the erasures that are due, whatever backoff their lanes have.
func (d *data) finishErasing(ctx context.Context) error {
	lanes, err := d.store.Lanes(ctx)
	if err != nil {
		return err
	}
	for _, lane := range lanes {
		switch lane.Kind() {
		case store.LaneErase:
			err = d.eraseCleared(ctx, lane)
		case store.LaneExpire:
			err = d.eraseExpired(ctx, lane)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// erasedAtOnce is how many records a stop erases in one write.
const erasedAtOnce = 1000

// eraseCleared leaves the jobs in place; the next start finds them done.
func (d *data) eraseCleared(ctx context.Context, lane store.Lane) error {
	jobs, err := d.store.Jobs(ctx, lane, store.Job{}, 1)
	for done := len(jobs) == 0; err == nil && !done; {
		done, err = d.store.Erase(ctx, jobs[0].Key, erasedAtOnce)
	}
	return err
}

// eraseExpired also removes the jobs, since they say who wrote to whom and when.
func (d *data) eraseExpired(ctx context.Context, lane store.Lane) error {
	for now := time.Now(); ; {
		jobs, err := d.store.Jobs(ctx, lane, store.Job{}, erasedAtOnce)
		jobs = slices.DeleteFunc(jobs, func(job store.Job) bool { return !job.HasExpired(now) })
		if err != nil || len(jobs) == 0 {
			return err
		}
		if err := d.store.EraseCopies(ctx, store.KeysOf(jobs), store.ExpiredErasure(now)); err != nil {
			return err
		}
		if err := d.store.Finish(ctx, jobs); err != nil {
			return err
		}
	}
}
