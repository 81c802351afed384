package storetest

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

// outcomes takes a conversation through every rule. At each step the returned plan
// must say what was there and what is there now.
func outcomes(f *fixture) {
	m, unseen, self := id("Alice", "bob", 2000), id("bob", "alice", 2000), id("alice", "alice", 2000)
	for i, step := range []struct {
		blocks []*envelope.Signed
		want   rules.Outcome
	}{
		{message(m, 0), rules.Applied},
		{message(id("ALICE", "BOB", 2000), 0), rules.Duplicate},
		{receipt(m), rules.Applied},
		{receipt(m), rules.Duplicate},
		{message(m, 10), rules.Applied},
		{message(m, 9), rules.Stale},
		{reencrypted(message(m, 10), 5), rules.Applied},
		{reencrypted(message(m, 9), 100), rules.Stale},
		{message(m, 10), rules.Stale},
		{message(m, 11), rules.Applied},
		{tombstone(m), rules.Applied},
		{deletion(m, envelope.MessageDeletedByRecipient), rules.Duplicate},
		{message(m, 12), rules.Deleted},
		{receipt(m), rules.Duplicate},
		{tombstone(unseen), rules.Applied},
		{message(unseen, 0), rules.Deleted},
		{boundary(id("bob", "alice", 0)), rules.Applied},
		{boundary(id("bob", "alice", 1000)), rules.Applied},
		{deletion(id("alice", "bob", 1000), envelope.ConversationDeletedByTo), rules.Duplicate},
		{boundary(id("alice", "bob", 999)), rules.ConversationDeleted},
		{message(id("alice", "bob", 999), 0), rules.ConversationDeleted},
		{receipt(id("bob", "alice", 999)), rules.ConversationDeleted},
		{tombstone(id("bob", "alice", 999)), rules.ConversationDeleted},
		{message(id("alice", "bob", 1000), 0), rules.Applied},
		{boundary(id("alice", "bob", 3000)), rules.Applied},
		{message(id("alice", "bob", 1000), 1), rules.ConversationDeleted},
		{message(m, 12), rules.ConversationDeleted},
		{message(self, 0), rules.Applied},
		{message(self, 1), rules.Applied},
		{tombstone(self), rules.Applied},
		{boundary(self), rules.Applied},
	} {
		key := store.KeyOf(step.blocks[0].ID, step.blocks[0].Type)
		before := f.record(key)
		bound := f.record(key.Boundary()).Deletion
		f.Logf("step %d", i)
		change := f.commit(step.want, step.blocks)
		f.equal("key of the plan", change.Key, key)
		switch step.want {
		case rules.Applied:
			f.equal("old record of the plan", change.Old, before)
			f.equal("stored record", f.record(key), change.New)
			f.equal("first block delivered", change.Added[0].Block.Raw, step.blocks[0].Raw)
		case rules.ConversationDeleted:
			f.equal("boundary of the plan", change.Boundary, bound)
			f.equal("record after a refusal", f.record(key), before)
		case rules.Deleted, rules.Duplicate, rules.Stale:
			f.equal("old record of the plan", change.Old, before)
			f.equal("record after a refusal", f.record(key), before)
		}
		f.check(Audit(f.ctx, f.store))
	}
}

func halfPairs(f *fixture) {
	m := id("alice", "bob", 1000)
	original, edit := message(m, 0), message(m, 5)
	first := f.commit(rules.Applied, edit[:1])
	f.equal("the sender's mailbox", f.mailbox(device("alice")), []store.Entry{})

	f.commit(rules.Applied, original)
	got := f.record(messageKey(m))
	f.equal("copies", []*envelope.Signed{got.Incoming, got.Outgoing}, []*envelope.Signed{edit[0], original[1]})
	f.commit(rules.Duplicate, original)

	f.commit(rules.Applied, edit)
	got = f.record(messageKey(m))
	f.equal("copies", []*envelope.Signed{got.Incoming, got.Outgoing}, edit)
	f.equal("stamp of the copy that did not change", got.ToStamp, first.New.ToStamp)
}

// records reads more keys and bytes than one request to a database may carry.
func records(f *fixture) {
	stored := map[store.Key]store.Record{}
	var keys []store.Key
	add := func(blocks []*envelope.Signed) {
		change := f.commit(rules.Applied, blocks)
		f.equal("stored block", change.New.Deliveries(change.Key)[0].Block.Raw, blocks[0].Raw)
		stored[change.Key] = change.New
		keys = append(keys, change.Key)
	}
	for i := range 40 {
		add(pairOf(envelope.Block{ID: id("alice", "bob", 1000+i), Type: envelope.MessageIncoming, Body: bytes.Repeat([]byte{byte(i)}, envelope.MaxBodySize)}))
	}
	longest := string(bytes.Repeat([]byte("Z"), envelope.MaxLoginLength))
	add(message(envelope.ID{From: longest, To: "0", Nonce: math.MaxUint32}, 0))
	add(pairOf(envelope.Block{Format: envelope.Format10, ID: id("bob", "alice", 1000), Type: envelope.MessageIncoming, Version: envelope.Version{RevisionTimeMs: 1}}))
	add(pairOf(envelope.Block{Format: envelope.FormatLegacy, ID: id("bob", "alice", 1000), Type: envelope.ReceiptIncoming, Body: []byte{0}}))
	add(boundary(id("alice", "bob", 1020)))
	for i := range 200 {
		keys = append(keys, messageKey(id("alice", "carol", i)), keys[i])
	}
	slices.Reverse(keys)

	got, err := f.store.Records(f.ctx, keys)
	f.check(err)
	current, err := store.Current(f.ctx, f.store, keys, time.Now())
	f.check(err)
	f.equal("number of records", len(got), len(keys))
	for i, key := range keys {
		want := stored[key]
		f.equal("record "+key.String(), got[i], want)
		if key.Conversation() == "alice|bob" && key.Kind != store.KindBoundary && key.TimeMs < 1020 {
			want = store.Record{}
		}
		f.equal("current record "+key.String(), current[i], want)
	}
	got, err = f.store.Records(f.ctx, nil)
	f.check(err)
	f.equal("records of no keys", got, []store.Record{})
}

func erase(f *fixture) {
	file := f.liveFiles(1)[0]
	var doomed, kept []store.Key
	for _, blocks := range [][]*envelope.Signed{
		message(id("alice", "bob", 0), 0), message(id("alice", "bob", 9), 5000, file), message(id("bob", "alice", 99), 0, file)[:1],
		receipt(id("bob", "alice", 500)), tombstone(id("alice", "bob", 600)), message(id("bob", "alice", 600), 0),
		message(envelope.ID{From: "bob", To: "alice", TimeMs: 999, Nonce: math.MaxUint32}, 0),
	} {
		doomed = append(doomed, f.commit(rules.Applied, blocks).Key)
	}
	for _, blocks := range [][]*envelope.Signed{
		message(envelope.ID{From: "alice", To: "bob", TimeMs: 1000}, 0, file), message(id("bob", "alice", 10000), 0),
		message(id("alice", "bob2", 5), 0), message(id("alic", "bob", 5), 0), message(id("alice", "alice", 5), 0),
	} {
		kept = append(kept, f.commit(rules.Applied, blocks).Key)
	}
	count := func(keys []store.Key) int {
		records, err := f.store.Records(f.ctx, keys)
		f.check(err)
		return len(slices.DeleteFunc(records, store.Record.IsZero))
	}
	step := func(wantDone bool, wantLeft int) {
		f.Helper()
		done, err := f.store.Erase(f.ctx, doomed[0].Boundary(), 3)
		f.check(err)
		f.equal("done", done, wantDone)
		f.equal("records left below the boundary", count(doomed), wantLeft)
		f.equal("other records", count(kept), len(kept))
		f.check(Audit(f.ctx, f.store))
	}
	step(true, 7) // with no boundary, nothing lies below one
	kept = append(kept, f.commit(rules.Applied, boundary(id("bob", "alice", 1000))).Key)
	step(false, 4)
	step(false, 1)
	step(true, 0)
	step(true, 0)
	f.equal("references", f.file(file).Refs, int64(2))
	f.commit(rules.ConversationDeleted, message(id("alice", "bob", 600), 0))
}

func mailboxPages(f *fixture) {
	var want []store.Entry
	for i := range 25 {
		f.tick()
		m := id("alice", "bob", 2000-i)
		if i%2 == 1 {
			m = id("bob", "carol", 2000-i)
		}
		for _, d := range f.commit(rules.Applied, message(m, 0)).Added {
			if d.Login == "bob" {
				want = append(want, store.Entry{Stamp: d.Stamp, Key: messageKey(m)})
			}
		}
	}
	f.commit(rules.Applied, message(id("alice", "bob2", 1), 0))
	page := func(span store.Span, limit int, want []store.Entry) {
		f.Helper()
		got, err := f.store.Mailbox(f.ctx, device("bob"), span, limit)
		f.check(err)
		f.equal("page", got, want)
	}
	for _, limit := range []int{1, 7, 25, 100} {
		rest := store.WholeMailbox
		for chunk := range slices.Chunk(want, limit) {
			page(rest, limit, chunk)
			rest.From = chunk[len(chunk)-1].Stamp + 1
		}
		page(rest, limit, nil)
	}
	page(store.Span{From: want[3].Stamp, To: want[9].Stamp}, 100, want[3:9])
	page(store.Span{From: want[3].Stamp, To: want[3].Stamp + 1}, 100, want[3:4])
	page(store.Span{From: want[3].Stamp, To: want[3].Stamp}, 100, nil)
	page(store.Span{To: want[0].Stamp}, 100, nil)
	f.equal("an unknown user's mailbox", f.mailbox(device("dave")), []store.Entry{})
}

func acks(f *fixture) {
	phone, laptop := device("bob"), store.SessionID{Login: "bob", Slot: store.MaxSessions - 1, Tag: "first"}
	wantAcked := func(session store.SessionID, want ...store.Stamp) {
		f.Helper()
		var got []store.Stamp
		for _, e := range f.mailbox(session) {
			if e.Acked {
				got = append(got, e.Stamp)
			}
		}
		f.equal("acknowledged by "+session.String(), got, want)
	}
	var stamps []store.Stamp
	for i := range 110 {
		f.tick()
		stamps = append(stamps, f.commit(rules.Applied, message(id("alice", "bob", 1000+i), 0)).New.ToStamp)
	}
	f.check(f.store.Ack(f.ctx, phone, nil))
	f.check(f.store.Ack(f.ctx, phone, []store.Stamp{stamps[1], stamps[0], stamps[1], 12345}))
	f.check(f.store.Ack(f.ctx, laptop, stamps))
	wantAcked(phone, stamps[:2]...)
	wantAcked(laptop, stamps...)
	wantAcked(device("alice"))
	wantAcked(store.SessionID{Login: "bob", Slot: phone.Slot, Tag: "next"})

	// A new version is pending again, and a late ack of the old entry brings nothing back.
	f.commit(rules.Applied, message(id("alice", "bob", 1000), 1))
	f.commit(rules.Applied, tombstone(id("alice", "bob", 1001)))
	f.check(f.store.Ack(f.ctx, phone, stamps[:3]))
	wantAcked(phone, stamps[2])
	wantAcked(laptop, stamps[2:]...)

	// Every device acknowledges one entry at once, beside an edit of another that they also acknowledge.
	slot := func(i int) store.SessionID { return store.SessionID{Login: "bob", Slot: i, Tag: "racer"} }
	f.all(9, func(i int) error {
		if i == 8 {
			_, err := f.store.Commit(f.ctx, f.submission(message(id("alice", "bob", 1005), 1)))
			return err
		}
		return f.store.Ack(f.ctx, slot(i), stamps[4:6])
	})
	for i := range 8 {
		wantAcked(slot(i), stamps[4])
	}
}

func stamps(f *fixture) {
	m := id("alice", "bob", 1000)
	f.now = f.now.Add(-24 * time.Hour)
	began := time.Now()
	first := f.commit(rules.Applied, message(m, 0)).New
	if late := first.ToStamp.Time().Sub(f.now); late < 0 || late > time.Since(began) {
		f.Fatalf("the stamp is %v after the submission's time", late)
	}

	// Versions of one millisecond must differ in their stamps, or an old ack would cover a new one.
	seen := []store.Stamp{first.ToStamp}
	for revision := range 10 {
		seen = append(seen, f.commit(rules.Applied, message(m, revision+1)).New.ToStamp)
	}
	f.equal("distinct stamps", len(slices.Compact(slices.Sorted(slices.Values(seen)))), len(seen))

	if f.store.ArrivalLag() == 0 {
		f.now = f.now.Add(-time.Hour)
		seen = append(seen, f.commit(rules.Applied, tombstone(m)).New.ToStamp)
		f.equal("stamps rise though the clock falls", slices.IsSorted(seen), true)
	}
}
