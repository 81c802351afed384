package files_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/store"
)

type archive struct {
	t     *testing.T
	store *memory.Store
	blobs files.Blobs
	now   time.Time
}

func newArchive(t *testing.T) *archive {
	// Files get the real time, even where the clock is fake.
	return &archive{t: t, store: memory.New(0), blobs: openDisk(t), now: time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// catalog calls before ahead of each call of the store or the blobs. Its error fails that call.
func (a *archive) catalog(before func(call string) error) files.Catalog {
	s := stepped{a.store, a.blobs, before}
	return files.Catalog{Store: s, Blobs: s, Now: func() time.Time { return a.now }}
}

func freely(string) error { return nil }

type stepped struct {
	rows store.Files
	files.Blobs
	before func(call string) error
}

func (s stepped) File(ctx context.Context, hash envelope.Hash) (store.File, error) {
	if err := s.before("File"); err != nil {
		return store.File{}, err
	}
	return s.rows.File(ctx, hash)
}

func (s stepped) SwapFile(ctx context.Context, f store.File) error {
	if err := s.before("SwapFile"); err != nil {
		return err
	}
	return s.rows.SwapFile(ctx, f)
}

func (s stepped) Stat(ctx context.Context, hash envelope.Hash) (files.Info, error) {
	if err := s.before("Stat"); err != nil {
		return files.Info{}, err
	}
	return s.Blobs.Stat(ctx, hash)
}

func (s stepped) Delete(ctx context.Context, hash envelope.Hash) error {
	if err := s.before("Delete"); err != nil {
		return err
	}
	return s.Blobs.Delete(ctx, hash)
}

// send reports whether a message with the file was accepted.
func (a *archive) send(file probe.File, before func(string) error) bool {
	m := probe.NewMessage(probe.NewUser("alice"), probe.NewUser("bob"), "a file")
	m.Files = []probe.File{file}
	block, err := envelope.Parse(m.Incoming())
	_, adoptErr := a.catalog(before).Adopt(a.t.Context(), []envelope.Hash{file.Hash})
	err = errors.Join(err, adoptErr, before("Commit"))
	if err == nil {
		_, err = a.store.Commit(a.t.Context(), store.Submission{Blocks: []*envelope.Signed{block}, Now: a.now})
	}
	if err != nil && !errors.Is(err, store.ErrFileMissing) {
		a.t.Error(err)
	}
	return err == nil
}

func (a *archive) collect(before func(string) error) error {
	return a.catalog(before).Collect(a.t.Context(), a.now, false, func(files.Info) {})
}

func TestCollectTakesOnlyOldFilesThatNothingLists(t *testing.T) {
	a := newArchive(t)
	used, unused := put(t, a.blobs, 10), put(t, a.blobs, 20)
	a.send(used, freely)
	for _, c := range []struct {
		before       time.Time
		dryRun, kept bool
		freed        int64
	}{{time.Now().Add(-time.Hour), false, true, 0}, {a.now, true, true, 20}, {a.now, false, false, 20}} {
		var freed int64
		check(t, a.catalog(freely).Collect(t.Context(), c.before, c.dryRun, func(info files.Info) { freed += info.Size }))
		if freed != c.freed || has(t, a.blobs, unused.Hash) != c.kept || !has(t, a.blobs, used.Hash) {
			t.Errorf("%+v: freed %d", c, freed)
		}
	}
	refused := !a.send(unused, freely)
	check(t, a.blobs.Put(t.Context(), unused.Hash, 20, bytes.NewReader(unused.Bytes)))
	if !refused || !a.send(unused, freely) {
		t.Error("a removed file must be refused until it is uploaded again, and no longer")
	}
}

func TestAnAwaitedFileIsKeptOnlyAtTheSizeThatWasListed(t *testing.T) {
	for _, listed := range []uint64{10, 1, 0} {
		a, file := newArchive(t), probe.NewFile(10)
		m := probe.NewMessage(probe.NewUser("alice"), probe.NewUser("bob"), "a file")
		m.Files = []probe.File{{Hash: file.Hash, Size: listed}}
		block, err := envelope.Parse(m.Incoming())
		if err == nil {
			check(t, a.catalog(freely).Await(t.Context(), block.Attachments))
			_, err = a.store.Commit(t.Context(), store.Submission{Blocks: []*envelope.Signed{block}, WithoutFiles: true, Now: a.now})
		}
		if (listed == 0) != (err != nil) {
			t.Errorf("size %d: got %v", listed, err)
		}
		for range 2 {
			check(t, a.blobs.Put(t.Context(), file.Hash, 10, bytes.NewReader(file.Bytes)))
			check(t, a.collect(freely))
			if kept := has(t, a.blobs, file.Hash); kept != (listed == 10) {
				t.Errorf("size %d: kept is %v", listed, kept)
			}
		}
	}
}

// Each bit of a schedule says whether the sender or the clean-up takes the next step.
func TestNoOrderOfStepsLeavesAMessageWithoutItsFile(t *testing.T) {
	seen := map[string]bool{}
	for schedule := range 1 << 9 {
		synctest.Test(t, func(t *testing.T) {
			a := newArchive(t)
			file := put(t, a.blobs, 10)
			if schedule>>8 == 1 { // the file has a row already
				_, err := a.catalog(freely).Adopt(t.Context(), []envelope.Hash{file.Hash})
				check(t, err)
			}
			turns := [2]chan struct{}{make(chan struct{}, 8), make(chan struct{}, 8)}
			wait := func(who int) func(string) error { return func(string) error { <-turns[who]; return nil } }
			accepted, collected := make(chan bool, 1), make(chan error, 1)
			go func() { accepted <- a.send(file, wait(0)) }()
			go func() { collected <- a.collect(wait(1)) }()
			for step := range 8 {
				turns[schedule>>step&1] <- struct{}{}
				synctest.Wait()
			}
			close(turns[0])
			sent := <-accepted
			close(turns[1])
			check(t, <-collected)
			seen[fmt.Sprintf("accepted %t, kept %t", sent, has(t, a.blobs, file.Hash))] = true
		})
	}
	if seen["accepted true, kept false"] || !seen["accepted true, kept true"] || !seen["accepted false, kept false"] {
		t.Errorf("outcomes: %v", seen)
	}
}

func TestAFailedRemovalHoldsTheFileOnlyForItsLease(t *testing.T) {
	for name, atCall := range map[string]func(a *archive, call string) error{
		"the deletion fails": func(_ *archive, call string) error {
			return map[string]error{"Delete": errors.New("no answer")}[call]
		},
		"the clean-up is held up": func(a *archive, call string) error {
			a.now = a.now.Add(time.Minute)
			return nil
		},
	} {
		a := newArchive(t)
		file := put(t, a.blobs, 10)
		if err := a.collect(func(call string) error { return atCall(a, call) }); err == nil || a.send(file, freely) {
			t.Errorf("%s: %v, and the file must be refused", name, err)
		}
		a.now = a.now.Add(10 * time.Minute)
		if !a.send(file, freely) {
			t.Errorf("%s: the file is still refused", name)
		}
	}
}
