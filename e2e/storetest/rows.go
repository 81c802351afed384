package storetest

import (
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

func (f *fixture) row(key store.RowKey) store.Row {
	f.Helper()
	rows, err := f.store.Rows(f.ctx, key)
	f.check(err)
	return rows[0]
}

func (f *fixture) putRow(row, wantOld store.Row) {
	f.Helper()
	old, err := f.store.PutRow(f.ctx, row)
	f.check(err)
	f.equal("the replaced row", old, wantOld)
}

func rows(f *fixture) {
	first := store.Row{RowKey: store.BlockRow("alice", "bob"), Value: "a value", Count: -3, ExpiresMs: f.now.AddDate(0, 0, 1).UnixMilli()}
	second, other := store.Row{RowKey: store.BlockRow("alice", "bob@b.example")}, store.Row{RowKey: store.BlockRow("alice2", "bob")}
	f.equal("a row that is not there", f.row(first.RowKey), store.Row{})
	for _, row := range []store.Row{second, other, {RowKey: first.RowKey}} {
		f.putRow(row, store.Row{})
	}
	f.putRow(first, store.Row{RowKey: first.RowKey})
	added := store.Row{RowKey: store.ServerRow("added"), Value: "the first"}
	for _, value := range []string{"the first", "the second"} {
		stored, err := f.store.AddRow(f.ctx, store.Row{RowKey: added.RowKey, Value: value})
		f.check(err)
		f.equal("the row after adding "+value, stored, added)
	}
	removed, err := f.store.RemoveRow(f.ctx, added.RowKey)
	f.check(err)
	f.equal("the row that was added", removed, added)

	found, err := f.store.Rows(f.ctx, second.RowKey, store.BlockRow("bob", "alice"), first.RowKey, second.RowKey)
	f.check(err)
	f.equal("rows by key", found, []store.Row{second, {}, first, second})

	for after, want := range map[string][]store.Row{"": {first}, first.Name: {second}, second.Name: nil} {
		page, err := f.store.ListRows(f.ctx, first.List, after, 1)
		f.check(err)
		f.equal("the page after "+after, page, want)
	}
	for _, want := range []store.Row{first, {}} {
		old, err := f.store.RemoveRow(f.ctx, first.RowKey)
		f.check(err)
		f.equal("the removed row", old, want)
		f.equal("a row that was removed", f.row(first.RowKey), store.Row{})
	}
	left := map[store.Row]bool{}
	f.check(f.store.EachRow(f.ctx, func(row store.Row) error {
		left[row] = true
		return nil
	}))
	f.equal("all rows", left, map[store.Row]bool{second: true, other: true})
}

func racingCounts(f *fixture) {
	const adders = 12
	delta, sums := store.DailyCounter("uploads", f.now, 5), make([]int64, adders)
	f.all(adders, func(i int) (err error) {
		sums[i], err = f.store.Add(f.ctx, delta)
		return err
	})
	distinct := map[int64]bool{}
	for _, sum := range sums {
		distinct[sum] = true
	}
	f.equal("distinct sums", len(distinct), adders)
	delta.Count *= adders
	f.equal("the counter", f.row(delta.RowKey), delta)
}

func lastUseOfAnInvitation(f *fixture) {
	invite := store.Invite{Hash: store.InviteHash("code"), UsesLeft: 3, ExpiresMs: f.now.AddDate(0, 0, 1).UnixMilli()}.Row()
	add := func(login string) error {
		return f.store.AddInvitedUser(f.ctx, store.User{Login: login, ClientKey: publicKey(1)}, invite.RowKey)
	}
	f.wantErr("an unknown invitation", add("first"), store.ErrNotFound)
	f.putRow(invite, store.Row{})
	f.check(add("first"))
	f.wantErr("a login that is taken", add("FIRST"), store.ErrConflict)

	added := 0
	for i, err := range together(8, func(i int) error { return add(fmt.Sprint("racer", i)) }) {
		_, readErr := f.store.User(f.ctx, fmt.Sprint("racer", i))
		f.equal("a racer exists only if they won", errors.Is(readErr, store.ErrNotFound), err != nil)
		if err == nil {
			added++
		} else {
			f.wantErr("a racer who lost", err, store.ErrNotFound)
		}
	}
	f.equal("winners of the last two uses", added, 2)
	f.equal("uses left", f.row(invite.RowKey).Count, int64(0))
}

func erasingGivesRoomBack(f *fixture) {
	file := f.liveFiles(1)[0]
	cleared, expired, kept := message(id("alice", "bob", 1), 0, file, file), message(id("alice", "bob", 10), 0), message(id("alice", "bob", 11), 0)
	charges := store.ChargesOf(f.commit(rules.Applied, cleared), f.commit(rules.Applied, expired), f.commit(rules.Applied, kept))
	size := func(pair []*envelope.Signed) int64 { return int64(len(pair[0].Raw) + len(pair[1].Raw)) }
	f.equal("charges", charges, store.Charges{"alice": size(cleared) + int64(file.Size) + size(expired) + size(kept)})
	f.putRow(store.Row{RowKey: store.UsageRow("alice"), Count: charges["alice"]}, store.Row{})
	f.commit(rules.Applied, message(id("bob", "alice", 2), 0))

	f.check(f.eraseAll(f.commit(rules.Applied, boundary(id("bob", "alice", 5))).Key, 10))
	f.check(f.store.EraseCopies(f.ctx, []store.Key{messageKey(expired[0].ID)}, store.CopiesErasure("", store.EndOfMailbox)))
	f.equal("the usage that is left", f.row(store.UsageRow("alice")).Count, size(kept))
	f.equal("the usage of a user for whom none is kept", f.row(store.UsageRow("bob")), store.Row{})
}

// Two users have one login, and the server is the host of one of them.
func addresses(f *fixture) {
	const own, foreign = "bob", "bob@b.example:8443"
	commit := func(want rules.Outcome, blocks []*envelope.Signed) store.Change {
		f.Helper()
		sub := f.submission(blocks)
		sub.Host = "a.example"
		change, err := f.store.Commit(f.ctx, sub)
		f.check(err)
		f.equal("outcome of "+blocks[0].Key(), change.Outcome, want)
		return change
	}
	in, out := id("Bob@B.example:8443", "bob@A.example", 10), id("bob@a.example", foreign, 20)
	received, sent := commit(rules.Applied, message(in, 0)[:1]), commit(rules.Applied, message(out, 0))
	f.equal("the key of what came", received.Key.ID, id(foreign, own, 10))
	f.equal("who pays", []store.Charges{store.ChargesOf(received), store.ChargesOf(sent)}, []store.Charges{
		{"@b.example:8443": int64(len(received.New.Incoming.Raw))}, {own: int64(2 * len(sent.New.Incoming.Raw))},
	})
	f.equal("entries of the plain user", len(f.mailbox(device(own))), 2)

	f.check(f.eraseAll(commit(rules.Applied, boundary(id(foreign, "BOB@a.example", 15))).Key, 10))
	commit(rules.ConversationDeleted, message(in, 0)[:1])
	f.equal("what lay below the boundary", f.record(received.Key), store.Record{})

	for _, login := range []string{"Bob", "Bob@b.example:8443"} {
		f.check(f.store.AddUser(f.ctx, store.User{Login: login, ClientKey: publicKey(1)}))
	}
	user, err := f.store.User(f.ctx, foreign)
	f.check(err)
	found, err := f.store.SearchUsers(f.ctx, "b", 5)
	f.check(err)
	f.equal("the foreign user, and a search", append(found, user.Login), []string{"Bob", "Bob@b.example:8443"})
}
