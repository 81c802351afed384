package fieldtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store"
)

// slowScan is a store so large that one page of its records takes a slice's whole time.
type slowScan struct {
	store.Store
	w     *world
	pages int
	// fault, if set, ends the next page.
	fault func() error
}

func (s *slowScan) ScanRecords(ctx context.Context, place string) ([]store.KeyedRecord, string, error) {
	if fault := s.fault; fault != nil && s.pages > 0 {
		s.fault = nil
		return nil, "", fault()
	}
	s.pages++
	s.w.pass(10 * time.Minute)
	return s.Store.ScanRecords(ctx, place)
}

// largeServer has 500 messages that are past the retention, one that is not, and a usage that was never counted.
func largeServer(w *world) (s *server, scan *slowScan, kept probe.Message) {
	w.config.Limits = upkeep.Limits{Retention: 30 * day, Quota: 1 << 30}
	s = w.oneServer()
	s.crowd(250)
	w.pass(31 * day)
	kept = s.send("kept")
	_, err := s.store.PutRow(w.t.Context(), store.Row{RowKey: store.UsageRow("alice"), Count: 12345})
	check(w.t, err)
	w.pass(time.Minute)
	scan = &slowScan{Store: s.store, w: w}
	s.sweeper.Store = scan
	return s, scan, kept
}

// sweepToTheEnd calls the sweeper as the schedule does, until a call reads no page.
func (s *server) sweepToTheEnd(scan *slowScan) {
	s.t.Helper()
	for before := -1; before != scan.pages; s.pass(5 * time.Minute) {
		before = scan.pages
		check(s.t, s.sweeper.SweepIfDue(s.t.Context()))
		equal(s.t, "a slice stops when its time is up", scan.pages-before <= 1, true)
	}
}

func (s *server) usageRow(payer string) int64 {
	s.t.Helper()
	rows, err := s.store.ListRows(s.t.Context(), store.UsageRow(payer).List, "", 1)
	check(s.t, err)
	return rows[0].Count
}

func TestASweepGoesOnInSlices(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s, scan, kept := largeServer(w)
		s.sweepToTheEnd(scan)
		equal(t, "it took several slices", scan.pages > 2, true)
		s.wantStored(kept.Incoming(), kept.Outgoing())
		equal(t, "alice's usage", s.usageRow("alice"), sizeOf(kept))
		equal(t, "the usage of one whose messages are all erased", s.usageRow("user249"), 0)

		pages := scan.pages
		s.sweepToTheEnd(scan)
		equal(t, "pages read before the next sweep is due", scan.pages, pages)
	})
}

func TestASliceThatDiesDelaysOnlyTheRecount(t *testing.T) {
	rig.Slow(t)
	for name, fault := range map[string]func() error{
		"it fails":    func() error { return errors.New("the table is throttled") },
		"it is ended": func() error { panic("out of time") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, openSQLite)
			s, scan, kept := largeServer(w)
			scan.fault = fault
			check(t, s.sweeper.SweepIfDue(t.Context()))
			func() {
				defer func() { _ = recover() }()
				equal(t, "the slice reports its failure", s.sweeper.SweepIfDue(t.Context()) != nil, true)
			}()
			w.pass(15 * time.Minute)
			s.sweepToTheEnd(scan)
			s.wantStored(kept.Incoming(), kept.Outgoing())
			equal(t, "an incomplete recount charges nothing", s.usageRow("alice") <= 12345, true)

			w.pass(day)
			s.sweepToTheEnd(scan)
			equal(t, "alice's usage after the next sweep", s.usageRow("alice"), sizeOf(kept))
		})
	}
}

func TestASweepThatFallsBehindSaysSoAndGoesOn(t *testing.T) {
	w := newWorld(t, openSQLite)
	s, scan, _ := largeServer(w)
	check(t, s.sweeper.SweepIfDue(t.Context()))
	w.pass(3 * day)
	err := s.sweeper.SweepIfDue(t.Context())
	equal(t, "the error says that it is behind", strings.Contains(fmt.Sprint(err), "fallen behind"), true)
	equal(t, "pages read", scan.pages, 2)
}

// slowBucket lists its files in order, as S3 does, and each takes a slice's whole time.
type slowBucket struct {
	files.Blobs
	w *world
}

func (b slowBucket) ListAfter(ctx context.Context, after string, visit func(files.Info) error) error {
	var all []files.Info
	check(b.w.t, b.List(ctx, func(info files.Info) error { all = append(all, info); return nil }))
	slices.SortFunc(all, func(a, b files.Info) int { return strings.Compare(a.Hash.String(), b.Hash.String()) })
	for _, info := range all {
		if info.Hash.String() <= after {
			continue
		}
		b.w.pass(10 * time.Minute)
		if err := visit(info); err != nil {
			return err
		}
	}
	return nil
}

func TestFilesAreCollectedInSlices(t *testing.T) {
	w := newWorld(t, openSQLite)
	w.config.Limits.CollectAfter = 7 * day
	s := w.oneServer()
	var listed []envelope.Hash
	for range 3 {
		s.upload(w.withFile(100))
		listed = append(listed, s.sendTimed(w.withFile(100), 365*day).Files[0].Hash)
	}
	w.pass(8 * day)
	s.sweeper.Blobs = slowBucket{s.blobs, w}
	for range 6 {
		check(t, s.sweeper.SweepIfDue(t.Context()))
	}
	left := 0
	check(t, s.blobs.List(t.Context(), func(info files.Info) error {
		left++
		equal(t, "a file that is left is listed", slices.Contains(listed, info.Hash), true)
		return nil
	}))
	equal(t, "files left", left, 3)
}

func TestForwardsArePlannedAgainInSlices(t *testing.T) {
	rig.Slow(t)
	w := newWorld(t, openSQLite)
	s := w.oneServer()
	// Neither user lists these servers, so each forward is ended when its turn comes.
	const lanes, each = 3, 700
	rig.Load(t, lanes*each/store.MaxEnqueued, 8, func(i int) error {
		key := store.KeyOf(envelope.ID{From: "alice", To: "bob", TimeMs: uint64(i)}, envelope.MessageIncoming)
		job := store.NewJob(store.NewLane(store.LanePeer, fmt.Sprintf("wss://dropped%d.example/ws", i%lanes)), key, w.now())
		_, err := s.store.Enqueue(t.Context(), "", w.now(), slices.Repeat([]store.Job{job}, store.MaxEnqueued))
		return err
	})
	// These stay, and come first, so a walk that began anew each time would get no further.
	rig.Load(t, 2000/store.MaxEnqueued, 8, func(int) error {
		job := store.NewJob(store.NewLane(store.LanePeer, "wss://a.example/ws"), store.UserKey("alice"), w.now())
		_, err := s.store.Enqueue(t.Context(), "", w.now(), slices.Repeat([]store.Job{job}, store.MaxEnqueued))
		return err
	})
	for i, want := range []int{4100, 2100} {
		err := s.planner.ReplanDropped(t.Context())
		equal(t, "it says that it is behind", strings.Contains(fmt.Sprint(err), "fallen behind"), i == 1)
		equal(t, "jobs left", len(rig.Jobs(t, s.store)), want)
		w.pass(4 * day)
	}
	check(t, s.planner.ReplanDropped(t.Context()))
	equal(t, "jobs left at the end", len(rig.Jobs(t, s.store)), 2000)
}
