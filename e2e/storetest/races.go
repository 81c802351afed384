package storetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

// script is the requests of one writer, in order.
type script [][]*envelope.Signed

// randomScripts makes edits, tombstones and boundaries for 12 messages of one
// conversation. The last 6 lie above every boundary, and the last 3 are never deleted.
func randomScripts(seed uint64, writers, steps int, files []envelope.Attachment) []script {
	random := rand.New(rand.NewPCG(seed, 0))
	nth := func(n int) envelope.ID {
		if n%2 == 0 {
			return id("alice", "bob", 1000+n)
		}
		return id("bob", "alice", 1000+n)
	}
	scripts := make([]script, writers)
	for w := range scripts {
		for step := range steps {
			// Versions drift upwards, so that late requests are applied too.
			n, revision := random.IntN(12), step+random.IntN(4)
			var listed []envelope.Attachment
			if len(files) > 0 {
				listed = files[(n+revision)%len(files):]
				listed = listed[:min(2, len(listed))]
			}
			blocks := reencrypted(message(nth(n), revision, listed...), random.IntN(2))
			switch roll := random.IntN(20); {
			case roll == 0:
				blocks = boundary(nth(random.IntN(1 + 7*step/steps)))
			case roll == 1 && step > 0:
				blocks = deletion(nth(random.IntN(9)), envelope.MessageDeletedBySender+envelope.Type(random.IntN(2)))
			case roll < 6:
				blocks = blocks[:1]
			}
			scripts[w] = append(scripts[w], blocks)
		}
	}
	return scripts
}

// race runs the scripts at once. Whoever moves the boundary erases below it, as its job would.
func (f *fixture) race(scripts []script) {
	f.Helper()
	applied := make([][]store.Change, len(scripts))
	f.all(len(scripts), func(w int) error {
		for _, blocks := range scripts[w] {
			change, err := f.store.Commit(f.ctx, f.submission(blocks, f.job(peerLane(0), blocks[0].ID)))
			if err == nil && change.Outcome == rules.Applied {
				applied[w] = append(applied[w], change)
				if change.Key.Kind == store.KindBoundary {
					err = f.eraseAll(change.Key, 2)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	changes := slices.Concat(applied...)
	f.equal("forwards", len(f.jobs(peerLane(0))), len(changes))
	replaced := map[string]bool{}
	for _, c := range changes {
		version := fmt.Sprint(c.Key, c.Old.ToStamp, c.Old.FromStamp)
		if replaced[version] {
			f.Fatalf("two commits replaced %s", version)
		}
		replaced[version] = true
	}

	got := map[string]envelope.Version{}
	f.check(f.store.EachRecord(f.ctx, func(key store.Key, r store.Record) error {
		for _, d := range r.Deliveries(key) {
			got[place(d.Block)] = d.Block.Version
		}
		return nil
	}))
	f.equal("final state", got, judgeInTurn(slices.Concat(scripts...)))
}

// place names where a block is kept, leaving out what the order of arrival decides: who deleted.
func place(b *envelope.Signed) string {
	switch {
	case b.Type.IsBoundary():
		return fmt.Sprint("boundary at ", b.TimeMs)
	case b.Type.IsTombstone():
		return "tombstone of " + b.BaseKey()
	}
	return b.Key()
}

// judgeInTurn returns what rules.Judge leaves of one conversation's requests. Their order does not matter.
func judgeInTurn(requests script) map[string]envelope.Version {
	var boundaryMs *uint64
	held := map[string]*envelope.Signed{}
	for _, b := range slices.Concat(requests...) {
		state := rules.State{BoundaryMs: boundaryMs, Deleted: held["tombstone of "+b.BaseKey()] != nil}
		if old := held[b.Key()]; old != nil {
			state.Stored = &old.Version
		}
		if rules.Judge(state, &b.Block) != rules.Applied {
			continue
		}
		for name, old := range held {
			if b.Type.IsBoundary() && old.TimeMs < b.TimeMs || b.Type.IsTombstone() && old.Type.IsMessage() && old.ID == b.ID {
				delete(held, name)
			}
		}
		if held[place(b)] = b; b.Type.IsBoundary() {
			boundaryMs = &b.TimeMs
		}
	}
	versions := map[string]envelope.Version{}
	for name, b := range held {
		versions[name] = b.Version
	}
	return versions
}

func racingWriters(f *fixture) { f.race(randomScripts(1, 32, 8, nil)) }

// racingReferences leaves the recount to the audit that ends every case.
func racingReferences(f *fixture) { f.race(randomScripts(2, 12, 16, f.liveFiles(5))) }

func hundredStrangers(f *fixture) {
	const strangers = 100
	push := store.NewLane(store.LanePush, "bob")
	f.all(strangers, func(i int) error {
		m := id(fmt.Sprint("stranger", i), "bob", 1000)
		_, err := f.store.Commit(f.ctx, f.submission(message(m, 0), f.job(push, m)))
		return err
	})
	f.equal("entries", len(f.mailbox(device("bob"))), strangers)
	f.equal("pushes", len(f.jobs(push)), strangers)
}

func racingErasures(f *fixture) {
	files := f.liveFiles(2)
	for i := range 30 {
		f.commit(rules.Applied, message(id("alice", "bob", 1000+i), 0, files...))
	}
	key := f.commit(rules.Applied, boundary(id("alice", "bob", 1028))).Key
	f.all(4, func(int) error { return f.eraseAll(key, 5) })
	f.check(f.eraseAll(key, 5))
	f.equal("entries", len(f.mailbox(device("bob"))), 3)
	f.equal("references", f.file(files[0]).Refs, int64(4))
}

func commitRacesCleanUp(f *fixture) {
	for i, file := range f.liveFiles(20) {
		errs := together(2, func(side int) error {
			if side == i%2 {
				return f.store.SwapFile(f.ctx, store.File{Hash: file.Hash, Size: file.Size, Version: 1})
			}
			_, err := f.store.Commit(f.ctx, f.submission(message(id("alice", "bob", i), 0, file)))
			return err
		})
		cleanUp, commit := errs[i%2], errs[1-i%2]
		cleanUpWon := cleanUp == nil && errors.Is(commit, store.ErrFileMissing)
		commitWon := commit == nil && errors.Is(cleanUp, store.ErrConflict)
		if !cleanUpWon && !commitWon {
			f.Fatalf("exactly one must win; the clean-up got %v and the commit %v", cleanUp, commit)
		}
	}
}
