package fieldtest

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/storetest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// interrupted is the clean-up's view of the store and the bytes. It calls before ahead of each step.
type interrupted struct {
	store.Files
	files.Blobs
	before func()
}

func (i interrupted) File(ctx context.Context, hash envelope.Hash) (store.File, error) {
	i.before()
	return i.Files.File(ctx, hash)
}

func (i interrupted) SwapFile(ctx context.Context, f store.File) error {
	i.before()
	return i.Files.SwapFile(ctx, f)
}

func (i interrupted) Delete(ctx context.Context, hash envelope.Hash) error {
	i.before()
	return i.Blobs.Delete(ctx, hash)
}

func TestAFileIsReferencedDuringTheCleanUp(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		// The clean-up reads the row, takes a lease, deletes the bytes and gives the lease back.
		for step, survives := range []bool{true, true, false, false} {
			for _, usedBefore := range []bool{false, true} {
				file := probe.NewFile(100)
				upload := func() { check(t, s.blobs.Put(t.Context(), file.Hash, int64(file.Size), bytes.NewReader(file.Bytes))) }
				m := w.message("with a file")
				m.Files = []probe.File{file}
				upload()
				if usedBefore {
					earlier := w.message("with the same file")
					earlier.Files = m.Files
					s.submit(earlier.Pair(), rules.Applied)
					s.submit(earlier.Delete(envelope.MessageDeletedBySender), rules.Applied)
				}

				var reply wire.Frame
				steps := 0
				view := interrupted{Files: s.store, Blobs: only{s.blobs, file.Hash}, before: func() {
					if steps++; steps == step+1 {
						upload() // as a client does before it sends
						reply = s.call(m.Pair())
					}
				}}
				cleanUp := files.Catalog{Store: view, Blobs: view, Now: w.now}
				check(t, cleanUp.Collect(t.Context(), w.now().Add(time.Hour), false, func(files.Info) {}))

				where := fmt.Sprintf(" before step %d, used before: %v", step+1, usedBefore)
				equal(t, "accepted"+where, reply.OK, survives)
				if !survives {
					equal(t, "refusal"+where, reply.Error, wire.CodeFileNotFound)
					upload()
					s.submit(m.Pair(), rules.Applied)
				}
				_, err := s.blobs.Stat(t.Context(), file.Hash)
				check(t, err)
			}
		}
		check(t, storetest.Audit(t.Context(), s.store))
	})
}

// only lists one file, so that the clean-up's steps can be counted.
type only struct {
	files.Blobs
	hash envelope.Hash
}

func (o only) List(ctx context.Context, visit func(files.Info) error) error {
	info, err := o.Stat(ctx, o.hash)
	if err != nil {
		return err
	}
	return visit(info)
}
