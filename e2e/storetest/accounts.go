package storetest

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

func jobsOfAUserChange(f *fixture) {
	old := store.User{Login: "Alice", ClientKey: publicKey(1), AccessServers: []string{"wss://a.example/ws", "wss://self.example/ws"}}
	f.check(f.store.AddUser(f.ctx, old))
	var want store.User
	change := func(failure error) func(*store.User) ([]store.Job, error) {
		return func(u *store.User) ([]store.Job, error) {
			u.ReplaceKey(publicKey(2), f.now, store.PreviousKey{Key: publicKey(3), UntilMs: 5, NextSignature: []byte("next")})
			u.SetDeleted(true, f.now)
			u.Version, u.LastUpdate, u.PreviousKeys[0].Signature = 1, []byte("hash"), []byte("signature")
			want = *u
			return append(store.AccountJobs(old, *u, f.now), store.RefreshJobs(old, *u, "wss://self.example/ws", f.now)...), failure
		}
	}
	declined := errors.New("declined")
	f.wantErr("a change that declines", f.store.ChangeUser(f.ctx, "alice", change(declined)), declined)
	lanes, err := f.store.Lanes(f.ctx)
	f.check(err)
	f.equal("lanes after a change that declined", len(lanes), 0)

	f.check(f.store.ChangeUser(f.ctx, "alice", change(nil)))
	got, err := f.store.User(f.ctx, "alice")
	f.check(err)
	f.equal("user", got, want)
	var due []int64
	for _, job := range f.jobs(store.NewLane(store.LaneAccount, "alice")) {
		f.equal("the job's key", job.Key, store.UserKey("ALICE"))
		due = append(due, job.DueMs)
	}
	f.equal("when the account's jobs are due", due, []int64{0, f.now.Add(7 * 24 * time.Hour).UnixMilli()})
	f.equal("jobs for the other server", len(f.jobs(store.NewLane(store.LanePeer, "wss://a.example/ws"))), 1)
	f.equal("jobs for this server", len(f.jobs(store.NewLane(store.LanePeer, "wss://self.example/ws"))), 0)
}

func searchSkipsDeletedUsers(f *fixture) {
	for i, login := range []string{"a1", "a2", "a3", "a4", "a5", "a6"} {
		f.check(f.store.AddUser(f.ctx, store.User{Login: login, ClientKey: publicKey(1), Deleted: i < 2 || i == 3}))
	}
	found, err := f.store.SearchUsers(f.ctx, "a", 2)
	f.check(err)
	f.equal("logins", found, []string{"a3", "a5"})
}

func eraseCopies(f *fixture) {
	file := f.liveFiles(1)[0]
	sent, received, own, gone := id("alice", "bob", 10), id("bob", "alice", 20), id("alice", "alice", 30), id("alice", "bob", 40)
	pairs := map[store.Key]store.Record{}
	for _, key := range []store.Key{messageKey(sent), messageKey(received), messageKey(own)} {
		pairs[key] = f.commit(rules.Applied, message(key.ID, 0, file)).New
	}
	deleted := f.commit(rules.Applied, tombstone(gone))
	cleared := f.commit(rules.Applied, boundary(id("alice", "bob", 5)))
	keys := []store.Key{messageKey(sent), messageKey(received), messageKey(own), messageKey(own), deleted.Key, cleared.Key, messageKey(id("a", "b", 1))}

	young := pairs[messageKey(sent)]
	f.check(f.store.EraseCopies(f.ctx, keys[:1], store.CopiesErasure("", max(young.ToStamp, young.FromStamp))))
	f.equal("a record that is not below the stamp", f.record(messageKey(sent)), young)

	f.all(4, func(int) error {
		return f.store.EraseCopies(f.ctx, keys, store.CopiesErasure("alice", store.EndOfMailbox))
	})
	was := pairs[messageKey(sent)]
	f.equal("what alice sent", f.record(messageKey(sent)), store.Record{Incoming: was.Incoming, ToStamp: was.ToStamp})
	was = pairs[messageKey(received)]
	f.equal("what alice received", f.record(messageKey(received)), store.Record{Outgoing: was.Outgoing, FromStamp: was.FromStamp})
	f.equal("alice's note to herself", f.record(messageKey(own)), store.Record{})
	f.equal("references", f.file(file).Refs, int64(2))
	f.equal("alice's entries", len(f.mailbox(device("alice"))), 2)
	f.equal("bob's entries", len(f.mailbox(device("bob"))), 4)
	f.check(Audit(f.ctx, f.store))

	f.tick()
	f.commit(rules.Applied, tombstone(sent))
	f.check(f.store.EraseCopies(f.ctx, keys, store.CopiesErasure("", store.EndOfMailbox)))
	f.equal("bob's own copy", f.record(messageKey(received)), store.Record{})
	f.equal("the tombstone", f.record(deleted.Key), deleted.New)
	f.equal("the boundary", f.record(cleared.Key), cleared.New)
	f.equal("references", f.file(file).Refs, int64(0))
}

func usersInPages(f *fixture) {
	logins := []string{"-dash", ".dot", "7", "_under", "Ann", "anna", "bob", "Zed"}
	for _, login := range append([]string{"ann@b.example", "Zed@b.example", "ann@bb.example"}, logins...) {
		f.check(f.store.AddUser(f.ctx, store.User{Login: login, ClientKey: make([]byte, 32)}))
	}
	for _, size := range []int{1, 3, 100} {
		var got []string
		for after, more := "", true; more; {
			page, err := f.store.UsersAfter(f.ctx, "", after, size)
			f.check(err)
			for _, user := range page {
				got, after = append(got, user.Login), strings.ToLower(user.Login)
			}
			more = len(page) == size
		}
		f.equal("the users", got, logins)
	}
	for after, want := range map[string]int{"": 2, "ann@b.example": 1, "zed@b.example": 0} {
		page, err := f.store.UsersAfter(f.ctx, "b.example", after, 9)
		f.check(err)
		f.equal("a foreign host's users after "+after, len(page), want)
	}
}

// A job goes on from another place with the same due time, and keeps every field.
func jobsOfAMove(f *fixture) {
	relay := store.RelayJob(messageKey(id("alice", "bob", 1)), store.User{Version: 1}, store.User{}, true, f.now)
	for _, job := range []store.Job{relay, store.PassOnJob("alice", 7, f.now), store.EraseMovedJob(store.User{Login: "Bob"}, f.now)} {
		_, err := f.store.Enqueue(f.ctx, "", f.now, []store.Job{job})
		f.check(err)
		job.ID = f.jobs(job.Lane)[0].ID
		next := job
		next.From, next.Spared, next.TriedMs, next.Moved, next.FormerServers = 9, 8, 7, true, "wss://a.example/ws"
		f.equal("the job", f.jobs(job.Lane), []store.Job{job})
		f.check(f.store.Reschedule(f.ctx, job, next))
		f.equal("the job as it goes on", f.jobs(job.Lane), []store.Job{next})
	}
}

// More records than one of DynamoDB's transactions holds.
func eraseManyCopies(f *fixture) {
	file := f.liveFiles(1)[0]
	var keys []store.Key
	for n := range 60 {
		keys = append(keys, f.commit(rules.Applied, message(id("alice", "bob", n+1), 0, file)).Key)
	}
	f.check(f.store.EraseCopies(f.ctx, keys, store.CopiesErasure("bob", store.EndOfMailbox)))
	f.equal("bob's entries", len(f.mailbox(device("bob"))), 0)
	f.equal("references", f.file(file).Refs, int64(60))
}

func deletionSignedAnew(f *fixture) {
	for _, sub := range []store.Submission{{Blocks: tombstone(id("alice", "bob", 10))}, {Blocks: boundary(id("alice", "bob", 5))}} {
		old := f.commit(rules.Applied, sub.Blocks).New
		raw := slices.Clone(old.Deletion.Raw)
		raw[len(raw)-1]++ // This stands for another key's signature.
		anew, err := envelope.Parse(raw)
		f.check(err)
		f.tick()
		sub.Blocks, sub.Outdated, sub.Now = []*envelope.Signed{anew}, old.Deletion, f.now
		for _, want := range []rules.Outcome{rules.Applied, rules.Duplicate} {
			change, err := f.store.Commit(f.ctx, sub)
			f.check(err)
			f.equal("outcome", change.Outcome, want)
		}
		f.equal("the deletion", f.record(sub.Key()).Deletion.Raw, raw)
	}
	f.equal("bob's entries", len(f.mailbox(device("bob"))), 2)
}
