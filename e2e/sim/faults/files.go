package faults

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// contents is every file that there is. They are few, so that messages share them.
var contents = [][]byte{[]byte("a photo"), []byte("a long video"), []byte("a song")}

func attachmentOf(content []byte) envelope.Attachment {
	return envelope.Attachment{Hash: sha256.Sum256(content), Size: uint64(len(content))}
}

func contentOf(hash envelope.Hash) []byte {
	return contents[slices.IndexFunc(contents, func(c []byte) bool { return sha256.Sum256(c) == hash })]
}

// blobs is a server's files.Blobs.
type blobs struct {
	s      *server
	stored []files.Info
}

func (b *blobs) find(hash envelope.Hash) (files.Info, error) {
	if i := slices.IndexFunc(b.stored, func(f files.Info) bool { return f.Hash == hash }); i >= 0 {
		return b.stored[i], nil
	}
	return files.Info{}, store.ErrNotFound
}

func (b *blobs) Stat(_ context.Context, hash envelope.Hash) (files.Info, error) {
	return read(b.s, "Stat", func() (files.Info, error) { return b.find(hash) })
}

func (b *blobs) Open(ctx context.Context, hash envelope.Hash) (io.ReadCloser, error) {
	_, err := b.Stat(ctx, hash)
	return io.NopCloser(bytes.NewReader(contentOf(hash))), err
}

func (b *blobs) Put(_ context.Context, hash envelope.Hash, size int64, _ io.Reader) error {
	return update(b.s, "Put", func() error {
		if _, err := b.find(hash); err != nil {
			b.stored = append(b.stored, files.Info{Hash: hash, Size: size, Modified: b.s.clock()})
		}
		return nil
	})
}

// Delete checks at the very moment that no stored block lists the file.
func (b *blobs) Delete(_ context.Context, hash envelope.Hash) error {
	return update(b.s, "Delete", func() error {
		b.s.note("files removed")
		b.stored = slices.DeleteFunc(b.stored, func(f files.Info) bool { return f.Hash == hash })
		if err := b.s.checkFiles(); err != nil {
			b.s.failf("%w", err)
		}
		return nil
	})
}

func (b *blobs) List(_ context.Context, visit func(files.Info) error) error {
	listed, err := read(b.s, "List", func() ([]files.Info, error) { return slices.Clone(b.stored), nil })
	for i := 0; err == nil && i < len(listed); i++ {
		err = visit(listed[i])
	}
	return err
}

// Target implements core.Uploads. Devices here need no URL.
func (b *blobs) Target(ctx context.Context, file envelope.Attachment) (wire.UploadTarget, error) {
	_, err := b.Stat(ctx, file.Hash)
	if errors.Is(err, store.ErrNotFound) {
		return wire.UploadTarget{}, nil
	}
	return wire.UploadTarget{Exists: true}, err
}

// cleanUp is an operator who removes every file without references, however new, a few times in a row.
func (s *server) cleanUp() {
	if s.clocksJump && !s.lambda { // A clean-up that died under a wrong clock would hold its file for longer than a schedule lasts.
		return
	}
	s.spawn(func() {
		for range 3 {
			_ = s.catalog.Collect(background, s.clock().Add(time.Hour), false, func(files.Info) {})
			s.sleep(s.upTo(time.Second))
		}
	})
}

// upload gives s the files that it lacks. The caller may be a client or another server.
func (s *server) upload(attachments []envelope.Attachment) error {
	for _, a := range attachments {
		refusal, err := exchange(s, 0, true, func(answer func(error)) { answer(s.blobs.Put(background, a.Hash, int64(a.Size), nil)) })
		if err := errors.Join(refusal, err); err != nil {
			return err
		}
	}
	return nil
}
