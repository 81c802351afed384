package storetest

import (
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

func expiring(pair []*envelope.Signed, at time.Time) []*envelope.Signed {
	b := pair[0].Block
	b.ExpiresAtMs = uint64(at.UnixMilli())
	return pairOf(b)
}

func expiryJobs(f *fixture) {
	at, m := f.now.Add(time.Hour), id("alice", "bob", 10)
	f.equal("jobs of a message with no timer", len(f.commit(rules.Applied, message(id("alice", "bob", 1), 0)).Jobs), 0)
	lane := f.commit(rules.Applied, expiring(message(m, 0), at)).Jobs[0].Lane
	f.commit(rules.Duplicate, expiring(message(m, 0), at))
	f.commit(rules.Applied, expiring(message(m, 1), at))
	f.commit(rules.Applied, expiring(message(m, 2), at.Add(time.Second))[:1])
	forever := expiring(receipt(m), at)[0].Block
	forever.ExpiresAtMs = 1<<64 - 1
	f.commit(rules.Applied, pairOf(forever))

	var due []int64
	for _, job := range f.jobs(lane) {
		due = append(due, job.DueMs)
	}
	f.equal("the lane", lane.Kind(), store.LaneExpire)
	f.equal("one job for each time", due, []int64{at.UnixMilli(), at.UnixMilli() + 1000, store.Parked - 1})
}

func eraseExpired(f *fixture) {
	at, file := f.now.Add(time.Hour), f.liveFiles(1)[0]
	photo := f.commit(rules.Applied, expiring(message(id("alice", "bob", 10), 0, file), at))
	note := f.commit(rules.Applied, expiring(receipt(id("alice", "alice", 20)), at))
	lasting := f.commit(rules.Applied, message(id("alice", "bob", 30), 0, file))
	apart := id("alice", "bob", 40)
	mixed := f.commit(rules.Applied, []*envelope.Signed{expiring(message(apart, 0), at)[0], message(apart, 0)[1]})
	f.putRow(store.Row{RowKey: store.UsageRow("alice"), Count: store.ChargesOf(photo, note, lasting, mixed)["alice"]}, store.Row{})
	f.commit(rules.Applied, expiring(message(id("alice", "bob", 50), 0), at))
	deleted := f.commit(rules.Applied, tombstone(id("alice", "bob", 50)))
	keys := []store.Key{photo.Key, photo.Key, note.Key, lasting.Key, mixed.Key, deleted.Key, messageKey(id("a", "b", 1))}
	half := store.Record{Outgoing: mixed.New.Outgoing, FromStamp: mixed.New.FromStamp}
	after := []store.Record{{}, {}, {}, lasting.New, half, deleted.New, {}}

	f.check(f.store.EraseCopies(f.ctx, keys, store.ExpiredErasure(at.Add(-time.Millisecond))))
	f.equal("a millisecond early", f.record(photo.Key), photo.New)
	current, err := store.Current(f.ctx, f.store, keys, at)
	f.check(err)
	f.equal("what is current before the erasure", current, after)

	f.all(4, func(int) error { return f.store.EraseCopies(f.ctx, keys, store.ExpiredErasure(at)) })
	stored, err := f.store.Records(f.ctx, keys)
	f.check(err)
	f.equal("what is stored after it", stored, after)
	f.equal("references", f.file(file).Refs, int64(2))
	f.equal("bob's entries", len(f.mailbox(device("bob"))), 2)
	f.equal("usage", f.row(store.UsageRow("alice")).Count, store.ChargesOf(lasting)["alice"]+int64(len(half.Outgoing.Raw)))
}
