package storetest

import (
	"slices"
	"strconv"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

// backlog has an entry of every sort in alice's mailbox, before any erasure has run.
func backlog(f *fixture) {
	var want []store.Delivery
	add := func(blocks []*envelope.Signed, shown bool) store.Stamp {
		f.tick()
		for _, d := range f.commit(rules.Applied, blocks).Added {
			if d.Login != "alice" {
				continue
			}
			if !shown {
				d.Block, d.Paired = nil, false
			}
			want = append(want, d)
		}
		return want[len(want)-1].Stamp
	}
	add(message(id("Alice", "bob", 999), 0), false)
	add(receipt(id("bob", "alice", 999)), false)
	add(tombstone(id("bob", "alice", 998)), false)
	add(message(id("carol", "alice", 999), 0), true)
	add(message(id("bob", "alice", 1000), 0), true)
	add(message(id("alice", "bob", 1001), 5), true)
	add(tombstone(id("alice", "bob", 1002)), true)
	add(message(id("alice", "alice", 1), 0), true)
	add(boundary(id("bob", "alice", 1000)), true)
	acked := add(message(id("bob", "alice", 1003), 0), false)
	f.check(f.store.Ack(f.ctx, device("alice"), []store.Stamp{acked}))

	read := func(what string, page store.Page, want []store.Delivery, wantMore bool) {
		page.Bytes = 1 << 20
		got, more, err := f.store.Backlog(f.ctx, device("alice"), page)
		f.check(err)
		f.equal(what, got, want)
		f.equal("whether there is more after "+what, more, wantMore)
	}
	middle := store.Span{From: want[2].Stamp, To: acked}
	read("the backlog", store.Page{Span: store.WholeMailbox, Entries: 100}, want, false)
	read("a page of it", store.Page{Span: middle, Entries: 4}, want[2:6], true)
	slices.Reverse(want)
	read("the newest first", store.Page{Span: store.WholeMailbox, NewestFirst: true, Entries: 100}, want, false)
	read("a page of the newest", store.Page{Span: middle, NewestFirst: true, Entries: 4}, want[1:5], true)
}

// pairedCopies gives one outgoing copy no incoming one, then an older one, and then its own.
func pairedCopies(f *fixture) {
	m := id("alice", "bob", 1)
	for i, blocks := range [][]*envelope.Signed{message(m, 5)[1:], message(m, 0)[:1], message(m, 5)[:1]} {
		f.tick()
		f.equal("the new entries", len(f.commit(rules.Applied, blocks).Added), 1)
		got, _, err := f.store.Backlog(f.ctx, device("alice"), store.Page{Span: store.WholeMailbox, Entries: 9, Bytes: 1 << 20})
		f.check(err)
		if want := i == 2; len(got) != 1 || got[0].Paired != want {
			f.Errorf("after write %d the backlog is %+v; want one entry with Paired %v", i+1, got, want)
		}
	}
}

// ackedBySender commits a pair that one of alice's devices has already.
func ackedBySender(f *fixture) {
	phone := device("alice")
	laptop := store.SessionID{Login: "alice", Slot: phone.Slot + 1, Tag: "laptop"}
	_, err := f.store.Commit(f.ctx, store.Submission{Blocks: message(id("alice", "bob", 1), 0), AckedBy: phone, Now: f.now})
	f.check(err)
	for session, want := range map[store.SessionID]bool{
		phone: true, laptop: false, {Login: "bob", Slot: phone.Slot, Tag: phone.Tag}: false,
		store.Session{ID: phone, Resends: 1}.AckID(): false,
	} {
		entries, err := f.store.Mailbox(f.ctx, session, store.WholeMailbox, 9)
		if err != nil || len(entries) != 1 || entries[0].Acked != want {
			f.Errorf("%s has %+v, %v; want one entry with Acked %v", session, entries, err, want)
		}
	}
}

func closedSessions(f *fixture) {
	revoked := store.ClosedSession{Tag: "revoked"}
	want := []store.ClosedSession{revoked}
	for range 2 {
		f.check(f.store.AddClosedSession(f.ctx, "alice", revoked))
	}
	for i := range 130 {
		want = append(want, store.ClosedSession{Tag: strconv.Itoa(i), ByItself: true})
		f.check(f.store.AddClosedSession(f.ctx, "alice", want[len(want)-1]))
	}
	got, err := f.store.ClosedSessions(f.ctx, "alice")
	f.check(err)
	f.equal("alice's closed sessions", got, slices.Delete(want, 1, 3))
	got, err = f.store.ClosedSessions(f.ctx, "bob")
	f.check(err)
	f.equal("bob's closed sessions", len(got), 0)
}
