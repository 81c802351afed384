package storetest

import (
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
				d.Block = nil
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

	got, err := f.store.Backlog(f.ctx, device("alice"), store.WholeMailbox, 100)
	f.check(err)
	f.equal("the backlog", got, want)
	got, err = f.store.Backlog(f.ctx, device("alice"), store.Span{From: want[2].Stamp, To: acked}, 4)
	f.check(err)
	f.equal("a page of it", got, want[2:6])
}
