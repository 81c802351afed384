package storetest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
)

func peerLane(n int) store.Lane {
	return store.NewLane(store.LanePeer, fmt.Sprintf("wss://peer.example/ws%d", n))
}

func (f *fixture) job(lane store.Lane, m envelope.ID) store.Job {
	return store.NewJob(lane, messageKey(m), f.now)
}

func (f *fixture) wantLanes(want ...store.Lane) {
	f.Helper()
	got, err := f.store.Lanes(f.ctx)
	f.check(err)
	f.equal("lanes", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// enqueue adds n jobs, which have no IDs yet, to a lane.
func (f *fixture) enqueue(lane store.Lane, n int) {
	f.Helper()
	added, err := f.store.Enqueue(f.ctx, "", f.now, slices.Repeat([]store.Job{f.job(lane, id("alice", "bob", 1000))}, n))
	f.check(err)
	f.equal("added", added, true)
}

func jobsOfACommit(f *fixture) {
	f.wantLanes()
	m := id("alice", "bob", 1000)
	forward, push := f.job(peerLane(0), m), f.job(store.NewLane(store.LanePush, "bob"), m)
	forward.Pair = true
	change := f.commit(rules.Applied, message(m, 0), forward, push)
	f.equal("stored jobs", append(f.jobs(forward.Lane), f.jobs(push.Lane)...), change.Jobs)
	forward.ID, push.ID = change.Jobs[0].ID, change.Jobs[1].ID
	f.equal("planned jobs", change.Jobs, []store.Job{forward, push})

	f.commit(rules.Duplicate, message(m, 0), forward, push)
	f.commit(rules.Applied, message(m, 1), forward, push)
	f.commit(rules.Applied, tombstone(m), forward)
	f.equal("forwards", len(f.jobs(forward.Lane)), 3)
	f.equal("pushes", len(f.jobs(push.Lane)), 1)

	key := f.commit(rules.Applied, boundary(id("bob", "alice", 2000))).Key
	erasing := store.NewLane(store.LaneErase, "alice|bob")
	f.wantLanes(forward.Lane, push.Lane, erasing)
	f.equal("key of the erasure", f.jobs(erasing)[0].Key, key)
}

func jobPages(f *fixture) {
	lane := peerLane(1)
	f.enqueue(lane, 20)
	f.enqueue(lane, 5)
	f.enqueue(peerLane(10), 1)
	want := f.jobs(lane)
	f.equal("jobs", len(want), 25)
	for i, due := range []int64{store.Parked, 1000, 999, f.now.UnixMilli(), 1000, store.Parked, 1} {
		next := want[i]
		next.DueMs, next.Attempts, next.LastError = due, i, "it said: \"нет\"\n"
		f.check(f.store.Reschedule(f.ctx, want[i], next))
		want[i] = next
	}
	slices.SortFunc(want, func(a, b store.Job) int { return cmp.Or(cmp.Compare(a.DueMs, b.DueMs), cmp.Compare(a.ID, b.ID)) })
	page := func(after store.Job, limit int, want []store.Job) {
		f.Helper()
		got, err := f.store.Jobs(f.ctx, lane, after, limit)
		f.check(err)
		f.equal("page", got, want)
	}
	for _, limit := range []int{1, 7, 25, 100} {
		var after store.Job
		for chunk := range slices.Chunk(want, limit) {
			page(after, limit, chunk)
			after = chunk[len(chunk)-1]
		}
		page(after, limit, nil)
	}
	f.check(f.store.Finish(f.ctx, want[3:4]))
	page(want[3], 2, want[4:6])
	f.equal("jobs of an unknown lane", f.jobs(peerLane(2)), []store.Job{})
}

func finishAndReschedule(f *fixture) {
	lane, other := peerLane(0), peerLane(1)
	for range 6 {
		f.enqueue(lane, 20)
	}
	f.enqueue(other, 1)
	jobs := f.jobs(lane)
	first := jobs[0]
	parked := first
	parked.DueMs = store.Parked
	f.check(f.store.Reschedule(f.ctx, first, parked))

	// A job is found by its due time too, so one who holds the old form can do nothing to it.
	later := first
	later.DueMs = 5000
	f.check(f.store.Reschedule(f.ctx, first, later))
	f.check(f.store.Finish(f.ctx, nil))
	for range 2 {
		f.check(f.store.Finish(f.ctx, append(f.jobs(other), jobs...)))
	}
	f.equal("jobs", f.jobs(lane), []store.Job{parked})
	f.wantLanes(lane)

	noted := parked
	noted.LastError = "at the same due time"
	f.check(f.store.Reschedule(f.ctx, parked, noted))
	f.equal("jobs", f.jobs(lane), []store.Job{noted})

	f.all(8, func(i int) error {
		next := noted
		next.DueMs = int64(i)
		return f.store.Reschedule(f.ctx, noted, next)
	})
	f.equal("jobs after racing moves", len(f.jobs(lane)), 1)
	f.check(f.store.Finish(f.ctx, f.jobs(lane)))
	f.wantLanes()
	f.enqueue(lane, 1)
	f.wantLanes(lane)
}

func throttle(f *fixture) {
	m := id("alice", "bob", 1000)
	jobs := []store.Job{f.job(peerLane(0), m), f.job(peerLane(1), m)}
	f.oneWins(8, func(int) error {
		added, err := f.store.Enqueue(f.ctx, "alice|bob", f.now, jobs)
		if err == nil && !added {
			return store.ErrConflict
		}
		return err
	})
	total := 1
	for _, c := range []struct {
		throttle string
		after    time.Duration
		want     bool
	}{
		{"alice|carol", 0, true},
		{"", 0, true},
		{"", 0, true},
		{"alice|bob", store.ThrottlePeriod - time.Millisecond, false},
		{"alice|bob", store.ThrottlePeriod, true},
		{"alice|bob", store.ThrottlePeriod + time.Second, false},
	} {
		added, err := f.store.Enqueue(f.ctx, c.throttle, f.now.Add(c.after), jobs)
		f.check(err)
		f.equal(fmt.Sprintf("added under %q after %v", c.throttle, c.after), added, c.want)
		if added {
			total++
		}
		f.equal("jobs in the two lanes", []int{len(f.jobs(peerLane(0))), len(f.jobs(peerLane(1)))}, []int{total, total})
	}
}

func backoff(f *fixture) {
	want := func(lane store.Lane, want store.Backoff) {
		f.Helper()
		got, err := f.store.Backoff(f.ctx, lane)
		f.check(err)
		f.equal("backoff", got, want)
	}
	for _, b := range []store.Backoff{{}, {Failures: 1, UntilMs: f.now.UnixMilli(), LastError: "refused"}, {Failures: 2}, {}} {
		f.check(f.store.SetBackoff(f.ctx, peerLane(0), b))
		want(peerLane(0), b)
		want(peerLane(1), store.Backoff{})
		f.wantLanes()
		f.equal("jobs", f.jobs(peerLane(0)), []store.Job{})
	}
}

// scanner walks more rows than a page holds, and writes to the store as it goes.
func scanner(f *fixture) {
	const n = 130
	files := f.liveFiles(n)
	want := map[string]int{}
	for i := range n {
		login := fmt.Sprint("User", i)
		f.check(f.store.AddUser(f.ctx, store.User{Login: login, ClientKey: publicKey(i)}))
		blocks := [][]*envelope.Signed{message(id(login, "bob", i), 0), tombstone(id(login, "bob", i)), receipt(id("alice", "bob", i)), boundary(id(login, "bob", i))}[i%4]
		want[login], want[files[i].Hash.String()], want[f.commit(rules.Applied, blocks).Key.String()] = 1, 1, 1
	}
	f.check(f.store.AddSession(f.ctx, session("user0", 0, "tag")))

	got := map[string]int{}
	f.check(f.store.EachUser(f.ctx, func(u store.User) error {
		got[u.Login]++
		u.FetchedMs++
		return f.store.PutUser(f.ctx, u)
	}))
	f.check(f.store.EachFile(f.ctx, func(file store.File) error {
		got[file.Hash.String()]++
		return f.store.SwapFile(f.ctx, file)
	}))
	f.check(f.store.EachRecord(f.ctx, func(key store.Key, r store.Record) error {
		got[key.String()]++
		f.equal("record "+key.String(), r, f.record(key))
		return nil
	}))
	f.equal("visits", got, want)

	enough, visits := errors.New("enough"), 0
	stop := func() error { visits++; return enough }
	f.wantErr("EachUser", f.store.EachUser(f.ctx, func(store.User) error { return stop() }), enough)
	f.wantErr("EachFile", f.store.EachFile(f.ctx, func(store.File) error { return stop() }), enough)
	f.wantErr("EachRecord", f.store.EachRecord(f.ctx, func(store.Key, store.Record) error { return stop() }), enough)
	f.equal("visits of walks that were stopped", visits, 3)
}

func waitingForwards(f *fixture) {
	want := func(login string, jobs ...store.Job) {
		f.Helper()
		got, err := f.store.WaitingForwards(f.ctx, login)
		f.check(err)
		slices.SortFunc(got, func(a, b store.Job) int { return strings.Compare(string(a.Lane), string(b.Lane)) })
		f.equal("the forwards of "+login, got, jobs)
	}
	m := id("alice", "bob", 10)
	own, push := f.job(peerLane(1), m), f.job(store.NewLane(store.LanePush, "bob"), m)
	own.Signer = "alice"
	own = f.commit(rules.Applied, message(m, 0), own, push).Jobs[0]
	note := store.NewJob(peerLane(3), store.KeyOf(m, envelope.ReceiptIncoming), f.now)
	_, err := f.store.Enqueue(f.ctx, "repair", f.now, []store.Job{f.job(peerLane(2), m), note})
	f.check(err)
	repair := f.jobs(peerLane(2))[0]
	want("alice", own, repair)
	want("bob", repair)
	want("carol")

	later, parked := own, repair
	later.DueMs, parked.DueMs = f.now.UnixMilli(), store.Parked
	f.check(f.store.Reschedule(f.ctx, own, later))
	f.check(f.store.Reschedule(f.ctx, repair, parked))
	f.check(f.store.Finish(f.ctx, []store.Job{own})) // It is no longer at that time.
	want("alice", later)
	want("bob")

	f.check(f.store.Reschedule(f.ctx, parked, repair))
	f.check(f.store.Finish(f.ctx, []store.Job{later}))
	want("alice", repair)
	want("bob", repair)
}
