// Package disk keeps attachments in a directory, each named by its hash in hex:
// base64 would let two hashes share a name on a file system that ignores case.
package disk

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

const (
	partialDir = "partial" // uploads under way
	// lockFile is held, shared, by every upload of every process.
	lockFile = "partial.lock"
)

// Dir is a files.Blobs. Several processes may use one directory at once.
type Dir struct{ path string }

// Open creates the directory if need be, and removes the uploads that a crash left unfinished.
func Open(path string) (*Dir, error) {
	d := &Dir{path}
	if err := os.MkdirAll(filepath.Join(path, partialDir), 0o700); err != nil {
		return nil, err
	}
	if err := errors.Join(syncDir(filepath.Dir(filepath.Clean(path))), d.sweep()); err != nil {
		return nil, err
	}
	return d, nil
}

// sweep does nothing while an upload is under way, as beside a running server.
func (d *Dir) sweep() error {
	lock := flock.New(filepath.Join(d.path, lockFile))
	defer lock.Close()
	if alone, err := lock.TryLock(); !alone {
		return err
	}
	left, err := os.ReadDir(filepath.Join(d.path, partialDir))
	for _, entry := range left {
		err = errors.Join(err, os.Remove(filepath.Join(d.path, partialDir, entry.Name())))
	}
	return err
}

func (d *Dir) name(hash envelope.Hash) string {
	return filepath.Join(d.path, hex.EncodeToString(hash[:]))
}

// Stat implements files.Blobs.
func (d *Dir) Stat(_ context.Context, hash envelope.Hash) (files.Info, error) {
	info, err := os.Stat(d.name(hash))
	if err != nil {
		return files.Info{}, notFound(err)
	}
	return files.Info{Hash: hash, Size: info.Size(), Modified: info.ModTime()}, nil
}

// Open implements files.Blobs. What it returns can seek.
func (d *Dir) Open(_ context.Context, hash envelope.Hash) (io.ReadCloser, error) {
	file, err := os.Open(d.name(hash))
	if err != nil {
		return nil, notFound(err)
	}
	return file, nil
}

func notFound(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return store.ErrNotFound
	}
	return err
}

// Put implements files.Blobs.
func (d *Dir) Put(_ context.Context, hash envelope.Hash, size int64, body io.Reader) error {
	err := d.put(hash, size, body)
	if isFull(err) {
		return fmt.Errorf("%w: %w", files.ErrFull, err)
	}
	return err
}

func (d *Dir) put(hash envelope.Hash, size int64, body io.Reader) error {
	lock := flock.New(filepath.Join(d.path, lockFile))
	defer lock.Close()
	if err := lock.RLock(); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Join(d.path, partialDir), "")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if err := files.CopyChecked(partial, body, hash, size); err != nil {
		return err
	}
	if err := errors.Join(partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if _, err := os.Stat(d.name(hash)); err != nil {
		if err := os.Rename(partial.Name(), d.name(hash)); err != nil {
			return err
		}
	}
	return syncDir(d.path)
}

// CheckWritable makes and removes an empty file.
func (d *Dir) CheckWritable() error {
	probe, err := os.CreateTemp(d.path, "probe-")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// Delete implements files.Blobs.
func (d *Dir) Delete(ctx context.Context, hash envelope.Hash) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.Remove(d.name(hash)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// List implements files.Blobs.
func (d *Dir) List(ctx context.Context, visit func(files.Info) error) error {
	dir, err := os.Open(d.path)
	if err != nil {
		return err
	}
	defer dir.Close()
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := d.visit(ctx, name, visit); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// visit passes over what is no attachment, or is gone by now.
func (d *Dir) visit(ctx context.Context, name string, visit func(files.Info) error) error {
	raw, err := hex.DecodeString(name)
	if err != nil || len(raw) != len(envelope.Hash{}) {
		return nil
	}
	info, err := d.Stat(ctx, envelope.Hash(raw))
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return visit(info)
}
