// Package files serves attachments: the HTTP routes, and the catalog that decides when a
// file may be referenced or removed. Its subpackages keep the bytes.
package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// DefaultMaxSize lets a file of 100 MiB through together with its GCM tag.
const DefaultMaxSize = 100<<20 + 16

// Why Blobs.Put may refuse a file.
var (
	ErrHashMismatch = errors.New("the bytes do not have the hash that was given")
	ErrSizeMismatch = errors.New("the bytes do not have the size that was given")
	ErrFull         = errors.New("there is no room left for files")
)

// Info describes a stored file.
type Info struct {
	Hash     envelope.Hash
	Size     int64
	Modified time.Time // when it was stored
}

// Blobs keeps bytes under their SHA-256. Nothing wrong or partial is ever readable.
// Stat and Open return store.ErrNotFound for a file that is not there.
type Blobs interface {
	Stat(ctx context.Context, hash envelope.Hash) (Info, error)
	Open(ctx context.Context, hash envelope.Hash) (io.ReadCloser, error)
	// Put stores what body holds, durably, if that has the given hash and size.
	// A file that is already there is left as it is.
	Put(ctx context.Context, hash envelope.Hash, size int64, body io.Reader) error
	// Delete makes one attempt, so that none is still under way once it has returned nil.
	// A file that is not there is no error.
	Delete(ctx context.Context, hash envelope.Hash) error
	// List visits every file, in any order. visit may delete; its first error ends the walk.
	List(ctx context.Context, visit func(Info) error) error
}

// OrderedLister is Blobs that are too slow to list in one go.
type OrderedLister interface {
	// ListAfter is List for the files whose hash, as text, comes after the given one. It visits them in that order.
	ListAfter(ctx context.Context, after string, visit func(Info) error) error
}

// Presigner lets clients move bytes to and from the storage itself.
type Presigner interface {
	// PresignPut returns a request that the storage accepts only with this hash and size.
	PresignPut(ctx context.Context, hash envelope.Hash, size int64) (wire.UploadTarget, error)
	PresignGet(ctx context.Context, hash envelope.Hash) (url string, err error)
}

// CopyChecked copies body to w, and fails unless it had the given hash and size.
// It reads at most one byte more than size.
func CopyChecked(w io.Writer, body io.Reader, hash envelope.Hash, size int64) error {
	digest := sha256.New()
	switch n, err := io.Copy(io.MultiWriter(w, digest), io.LimitReader(body, size+1)); {
	case err != nil:
		return err
	case n != size:
		return ErrSizeMismatch
	case envelope.Hash(digest.Sum(nil)) != hash:
		return ErrHashMismatch
	}
	return nil
}
