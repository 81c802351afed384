package storetest

import (
	"fmt"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func swapFile(f *fixture) {
	a := attachment(0)
	f.equal("a file with no row", f.file(a), store.File{Hash: a.Hash})
	f.wantErr("a version of a file with no row", f.store.SwapFile(f.ctx, store.File{Hash: a.Hash, Version: 1}), store.ErrConflict)

	f.oneWins(8, func(int) error {
		return f.store.SwapFile(f.ctx, store.File{Hash: a.Hash, Size: a.Size, Live: true})
	})
	live := store.File{Hash: a.Hash, Size: a.Size, Live: true, Version: 1}
	f.equal("a new row", f.file(a), live)

	m := id("alice", "bob", 1000)
	f.commit(rules.Applied, message(m, 0, a))
	f.wantErr("a row read before it was referenced", f.store.SwapFile(f.ctx, live), store.ErrConflict)
	f.commit(rules.Applied, tombstone(m))
	f.equal("a row whose references are gone", f.file(a), live)

	removing := store.File{Hash: a.Hash, Size: a.Size, RemovingUntilMs: f.now.UnixMilli(), Version: 1}
	f.oneWins(8, func(int) error { return f.store.SwapFile(f.ctx, removing) })
	removing.Version++
	f.equal("a row that is being removed", f.file(a), removing)

	live.Version = 2
	f.check(f.store.SwapFile(f.ctx, live))
	live.Version++
	f.equal("a row that is live again", f.file(a), live)
}

func fileRefusals(f *fixture) {
	files := f.liveFiles(2)
	good, removed, unknown := files[0], files[1], attachment(9)
	f.check(f.store.SwapFile(f.ctx, store.File{Hash: removed.Hash, Size: removed.Size, Version: 1}))
	wrongSize := envelope.Attachment{Hash: good.Hash, Size: good.Size + 1}
	old, fresh := id("alice", "bob", 1000), id("alice", "bob", 1001)
	stored := f.commit(rules.Applied, message(old, 5, good)).New

	for _, m := range []envelope.ID{old, fresh} {
		for _, c := range []struct {
			blocks []*envelope.Signed
			want   error
		}{
			{message(m, 6, good, unknown), store.ErrFileMissing},
			{message(m, 6, removed), store.ErrFileMissing},
			{message(m, 6, wrongSize), store.ErrFileSize},
			{message(m, 6, good, wrongSize), store.ErrFileSize},
			{message(m, 6, wrongSize, unknown), store.ErrFileMissing},
			{[]*envelope.Signed{message(m, 6, good)[0], message(m, 6, unknown)[1]}, store.ErrFileMissing},
		} {
			_, err := f.store.Commit(f.ctx, f.submission(c.blocks, f.job(peerLane(0), m)))
			f.wantErr("commit", err, c.want)
		}
	}
	f.equal("the old record", f.record(messageKey(old)), stored)
	f.equal("the refused record", f.record(messageKey(fresh)), store.Record{})
	f.equal("jobs", f.jobs(peerLane(0)), []store.Job{})
	f.equal("the unknown file", f.file(unknown), store.File{Hash: unknown.Hash})

	// Only a copy that would be applied needs its files.
	f.commit(rules.Duplicate, message(old, 5, unknown))
	f.commit(rules.Stale, message(old, 4, unknown))
	f.commit(rules.Applied, message(fresh, 0)[:1])
	f.commit(rules.Applied, []*envelope.Signed{message(fresh, 0, unknown)[0], message(fresh, 0, good)[1]})
	f.commit(rules.Applied, tombstone(old))
	f.commit(rules.Deleted, message(old, 6, unknown))
	f.commit(rules.Applied, boundary(id("alice", "bob", 500)))
	f.commit(rules.ConversationDeleted, message(id("alice", "bob", 499), 0, unknown))
}

func awaitedFile(f *fixture) {
	live, awaited, removed := f.liveFiles(1)[0], attachment(8), attachment(9)
	f.check(f.store.SwapFile(f.ctx, store.File{Hash: awaited.Hash, Size: awaited.Size}))
	f.check(f.store.SwapFile(f.ctx, store.File{Hash: removed.Hash}))
	m := id("alice", "bob", 1000)
	commit := func(withoutFiles bool, files ...envelope.Attachment) error {
		sub := f.submission(message(m, 0, files...)[:1])
		sub.WithoutFiles = withoutFiles
		_, err := f.store.Commit(f.ctx, sub)
		return err
	}
	f.wantErr("an ordinary commit", commit(false, awaited), store.ErrFileMissing)
	f.wantErr("another size", commit(true, envelope.Attachment{Hash: awaited.Hash, Size: 1}), store.ErrFileMissing)
	f.wantErr("a row that awaits nothing", commit(true, removed), store.ErrFileMissing)
	f.wantErr("no size", commit(true, envelope.Attachment{Hash: removed.Hash}), store.ErrFileMissing)
	f.wantErr("a live file's wrong size", commit(true, envelope.Attachment{Hash: live.Hash, Size: 1}), store.ErrFileSize)
	f.check(commit(true, live, awaited))
	row := f.file(awaited)
	f.equal("the awaited file", row, store.File{Hash: awaited.Hash, Size: awaited.Size, Refs: 1, Version: 1})
	f.check(Audit(f.ctx, f.store))

	row.Live = true
	f.check(f.store.SwapFile(f.ctx, row))
	f.commit(rules.Applied, message(m, 0, live, awaited))
	f.equal("references once it has come", f.file(awaited).Refs, int64(2))
}

func fileReferences(f *fixture) {
	files := f.liveFiles(2)
	a, b := files[0], files[1]
	first, second := id("alice", "bob", 1000), id("carol", "alice", 1000)
	for i, step := range []struct {
		blocks []*envelope.Signed
		refs   [2]int64
	}{
		{message(first, 0, a)[:1], [2]int64{1, 0}},
		{message(first, 0, a), [2]int64{2, 0}},
		{message(second, 0, a, b, a), [2]int64{4, 2}},
		{reencrypted(message(first, 0, a), 1), [2]int64{4, 2}},
		{message(first, 1, b)[:1], [2]int64{3, 3}},
		{message(first, 1, b), [2]int64{2, 4}},
		{tombstone(second), [2]int64{0, 2}},
		{message(first, 2), [2]int64{0, 0}},
	} {
		f.commit(rules.Applied, step.blocks)
		f.equal(fmt.Sprint("references after step ", i), [2]int64{f.file(a).Refs, f.file(b).Refs}, step.refs)
	}
}

// largestCommit swaps 12 files for 12 others, and then does so with other files in
// each copy, while both users have all the access servers that they may.
func largestCommit(f *fixture) {
	const n = envelope.MaxAttachments
	files := f.liveFiles(4 * n)
	m := id("alice", "bob", 1000)
	var jobs []store.Job
	for i := range 2 * wire.MaxAccessServers {
		job := f.job(peerLane(i), m)
		job.Signer = m.From
		jobs = append(jobs, job)
	}
	for revision, dozens := range [][2]int{{0, 0}, {1, 1}, {2, 3}, {0, 1}} {
		incoming, outgoing := files[dozens[0]*n:][:n], files[dozens[1]*n:][:n]
		f.commit(rules.Applied, []*envelope.Signed{message(m, revision, incoming...)[0], message(m, revision, outgoing...)[1]}, jobs...)
		f.equal("forwards", len(f.jobs(jobs[len(jobs)-1].Lane)), revision+1)
		f.check(Audit(f.ctx, f.store))
	}
}
