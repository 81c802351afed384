package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// File is the row of an attachment. A commit may only reference a file that is Live, unless it is
// WithoutFiles. The clean-up first takes Live away, so the two cannot both win. Rows are
// never removed: Version must outlive the bytes to expose a stale writer.
type File struct {
	Hash envelope.Hash
	Size uint64
	// Refs is the number of stored copies that list the file.
	Refs int64
	// Live says that the bytes were seen in place, and that no clean-up has begun since.
	Live bool
	// RemovingUntilMs is how long a clean-up that began may still remove the bytes.
	RemovingUntilMs int64
	// Version counts the calls of SwapFile.
	Version int64
}

// Awaited reports whether a history was restored without the file. Size is then what its blocks say.
func (f File) Awaited() bool { return !f.Live && f.Size != 0 }

// Keeps reports whether the row's references are to bytes of that size. An awaited file's blocks
// are paid for by the size that they list, so they must not keep other bytes from the clean-up.
func (f File) Keeps(size int64) bool { return f.Refs != 0 && (f.Live || f.Size == uint64(size)) }

// Why a commit may refuse an attachment.
var (
	ErrFileMissing = errors.New("the server does not have the attachment")
	ErrFileSize    = errors.New("the block gives the wrong size for the attachment")
)

// FileChange is what a write does to one file's row.
type FileChange struct {
	Hash  envelope.Hash
	Delta int64 // added to Refs; may be 0
	// Needed says that an applied copy lists the file, so the row must be Live and have Size.
	Needed bool
	// MayBeAwaited lets the row of a file that is Needed be Awaited instead of Live.
	MayBeAwaited bool
	Size         uint64
}

// CheckFiles returns an error that wraps ErrFileMissing or ErrFileSize if the
// files' rows forbid the change. row is asked only about files that are Needed.
func (c *Change) CheckFiles(row func(envelope.Hash) (File, error)) error {
	var wrongSize error
	for _, change := range c.Files {
		if !change.Needed {
			continue
		}
		switch file, err := row(change.Hash); {
		case err != nil:
			return err
		case !file.Live && (!change.MayBeAwaited || file.Size != change.Size):
			return fmt.Errorf("%w %s", ErrFileMissing, change.Hash)
		case file.Size != change.Size:
			wrongSize = fmt.Errorf("%w %s", ErrFileSize, change.Hash)
		}
	}
	return wrongSize
}

// ListedFiles returns the distinct files that blocks, which may be nil, list.
// A stored copy holds one reference to each of its own.
func ListedFiles(blocks ...*envelope.Signed) (hashes []envelope.Hash) {
	for _, b := range blocks {
		if b == nil {
			continue
		}
		for _, a := range b.Attachments {
			if !slices.Contains(hashes, a.Hash) {
				hashes = append(hashes, a.Hash)
			}
		}
	}
	return hashes
}

// file returns the one FileChange for hash, as a transaction may touch a row only once.
func (c *Change) file(hash envelope.Hash) *FileChange {
	i := slices.IndexFunc(c.Files, func(f FileChange) bool { return f.Hash == hash })
	if i < 0 {
		i = len(c.Files)
		c.Files = append(c.Files, FileChange{Hash: hash})
	}
	return &c.Files[i]
}

func (c *Change) release(b *envelope.Signed) {
	for _, hash := range ListedFiles(b) {
		c.file(hash).Delta--
	}
}

func (c *Change) allowAwaitedFiles() {
	for i, f := range c.Files {
		c.Files[i].MayBeAwaited = f.Size != 0 // A row with no size is not Awaited.
	}
}

func (c *Change) reference(b *envelope.Signed) {
	for _, hash := range ListedFiles(b) {
		c.file(hash).Delta++
	}
	for _, a := range b.Attachments {
		switch f := c.file(a.Hash); {
		case !f.Needed:
			f.Needed, f.Size = true, a.Size
		case f.Size != a.Size:
			f.Size = 0 // one of the two is wrong, and no file is empty
		}
	}
}
