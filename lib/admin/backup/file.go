package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

const dataLineSize = 48 << 10

type file struct {
	Hash envelope.Hash `json:"hash"`
	Size int64         `json:"size"`
	// Awaited says that the server never had the file, so it is no loss if no data follow.
	Awaited bool `json:"awaited,omitempty"`
}

// fileData is the next bytes of the last file.
type fileData []byte

func (*file) validate() error     { return nil }
func (*fileData) validate() error { return nil }

// file goes on past a file that is lost: that must not cost the backup of everything else.
func (e *exporter) file(ctx context.Context, a envelope.Attachment) error {
	if e.written[a.Hash] {
		return nil
	}
	e.written[a.Hash] = true
	row, err := e.Store.File(ctx, a.Hash)
	if err != nil {
		return err
	}
	if err := e.write("file", &file{Hash: a.Hash, Size: int64(a.Size), Awaited: row.Awaited()}); err != nil {
		return err
	}
	body, err := e.Blobs.Open(ctx, a.Hash)
	if err == nil {
		defer body.Close()
		err = files.CopyChecked(dataLines{e}, body, a.Hash, int64(a.Size))
	}
	if !admin.IsLost(err) {
		e.summary.Files++
		return err
	}
	if !row.Awaited() {
		e.summary.LostFiles++
	}
	return nil
}

// dataLines writes a stream as data lines.
type dataLines struct{ *exporter }

func (d dataLines) Write(p []byte) (int, error) {
	for chunk := range slices.Chunk(p, dataLineSize) {
		if err := d.write("data", new(fileData(chunk))); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// fileBytes reads the data lines at a reader's offset as one stream.
type fileBytes struct {
	lines *reader
	rest  []byte
}

func (f *fileBytes) Read(p []byte) (int, error) {
	for len(f.rest) == 0 {
		l, err := f.lines.next()
		if err != nil {
			return 0, err
		}
		if data, ok := l.(*fileData); ok {
			f.rest = *data
		} else if l != nil {
			return 0, io.EOF
		}
	}
	n := copy(p, f.rest)
	f.rest = f.rest[n:]
	return n, nil
}

// placedFile is where a file lies in the export.
type placedFile struct {
	file
	offset int64
	once   sync.Once
	err    error // of restoring it
}

// mendFiles restores those files that a stored copy lists, in case the store has lost their bytes.
// That copy may be a newer version than the export's.
func (im *importer) mendFiles(ctx context.Context, hashes []envelope.Hash) error {
	var referenced []envelope.Hash
	for _, hash := range hashes {
		row, err := im.Store.File(ctx, hash)
		if err != nil {
			return err
		}
		if row.Refs > 0 {
			referenced = append(referenced, hash)
		}
	}
	return im.restoreFiles(ctx, referenced)
}

func (im *importer) restoreFiles(ctx context.Context, hashes []envelope.Hash) error {
	for _, hash := range hashes {
		f := im.files[hash]
		if f == nil {
			return fmt.Errorf("the export lacks file %s", hash)
		}
		if f.once.Do(func() { f.err = im.restoreFile(ctx, hash, f) }); f.err != nil {
			return fmt.Errorf("file %s: %w", hash, f.err)
		}
	}
	return nil
}

func (im *importer) restoreFile(ctx context.Context, hash envelope.Hash, f *placedFile) error {
	_, err := im.Blobs.Stat(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		if err = im.Blobs.Put(ctx, hash, f.Size, &fileBytes{lines: im.export.readFrom(f.offset)}); err == nil {
			im.count(&im.summary.Files)
		}
	}
	catalog := files.Catalog{Store: im.Store, Blobs: im.Blobs, Now: im.now}
	switch {
	case admin.IsLost(err) && f.Awaited:
		return catalog.Await(ctx, []envelope.Attachment{{Hash: hash, Size: uint64(f.Size)}})
	case admin.IsLost(err):
		im.count(&im.summary.LostFiles)
		return im.admitLost(ctx, hash, f.Size)
	case err == nil:
		_, err = catalog.Adopt(ctx, []envelope.Hash{hash})
	}
	return err
}

// admitLost lets a message in without its file, as it was on the exporting server. The
// alternative is to lose its text as well. Verify names the file, and an upload mends it.
func (im *importer) admitLost(ctx context.Context, hash envelope.Hash, size int64) error {
	row, err := im.Store.File(ctx, hash)
	if err != nil || row.Live || row.Refs != 0 {
		return err
	}
	return im.Store.SwapFile(ctx, store.File{Hash: hash, Size: uint64(size), Live: true, Version: row.Version})
}
