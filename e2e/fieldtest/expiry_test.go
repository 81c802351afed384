package fieldtest

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// sendTimed submits m with a timer, after its files.
func (s *server) sendTimed(m probe.Message, timer time.Duration) probe.Message {
	s.t.Helper()
	m.ExpiresAtMs = m.TimeMs + uint64(timer.Milliseconds())
	equal(s.t, "refusal of the upload", s.upload(m), "")
	s.submit(m.Pair(), rules.Applied)
	return m
}

func (s *server) lanes() []store.Lane {
	s.t.Helper()
	lanes, err := s.store.Lanes(s.t.Context())
	check(s.t, err)
	return lanes
}

func (s *server) faults() string {
	s.t.Helper()
	faults, err := s.operator().Verify(s.t.Context(), true)
	check(s.t, err)
	return strings.Join(faults, "; ")
}

func (s *server) export() *bytes.Reader {
	s.t.Helper()
	var export bytes.Buffer
	_, err := backup.Export(s.t.Context(), s.operator(), &export, s.now())
	check(s.t, err)
	return bytes.NewReader(export.Bytes())
}

// restored returns a new server that has imported an export.
func (w *world) restored(export *bytes.Reader) *server {
	w.t.Helper()
	s := w.start("home")
	_, err := backup.Import(w.t.Context(), s.operator(), export, w.now)
	check(w.t, err)
	return s
}

func TestAPhotoExpiresOnTwoServers(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		w.config.Limits.Quota = 1 << 20
		a, b := w.twoServers()
		kept := a.send("no timer")
		photo := a.sendTimed(w.withFile(1000), 30*day)
		a.work()

		w.pass(30*day - time.Millisecond)
		a.work()
		b.work()
		bob := b.newDevice(w.bob)
		bob.want(kept.Incoming(), photo.Incoming())

		w.pass(time.Millisecond)
		bob.again().want(kept.Incoming())
		for _, s := range []*server{a, b} {
			s.refuses(photo.Pair(), wire.CodeExpired)
			s.work()
			file, err := s.store.File(t.Context(), photo.Files[0].Hash)
			check(t, err)
			equal(t, "references to the photo", file.Refs, 0)
			equal(t, "lanes with a job", len(s.lanes()), 0)
			equal(t, "faults", s.faults(), "")
		}
		a.wantStored(kept.Incoming(), kept.Outgoing())
		b.wantStored(kept.Incoming())
		equal(t, "usage", a.newDevice(w.alice).usage(), sizeOf(kept))
	})
}

func TestAnExpiredMessageIsNotForwardedAndIsNoFailure(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		alice := a.newDevice(w.alice)
		b.refuse = func(wire.Submit) error { return wire.Refuse(wire.CodeBadBlock, "only 1.0 and 1.1 are known") }
		unreadable := a.sendTimed(w.message("to a server of an older release"), time.Hour)
		a.work()
		alice.wantUndelivered(unreadable.Key(envelope.MessageIncoming) + " BAD_BLOCK")

		b.refuse, b.down = nil, true
		a.sendTimed(w.message("to a server that is down"), time.Hour)
		deleted := a.sendTimed(w.message("deleted in time"), time.Hour)
		a.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		a.work()

		w.pass(time.Hour)
		b.down, b.statuses = false, nil
		a.workUntil(b.lane(), w.now().Add(jobs.MaxWait))
		equal(t, "forwards, both of the tombstone", len(b.statuses), 2)
		b.wantStored(deleted.Block(envelope.MessageDeletedBySender))
		alice.wantUndelivered()
		check(t, a.planner.ReplanDropped(t.Context()))
		equal(t, "forwards left, parked or not", len(a.jobs(b.lane())), 0)
	})
}

func TestAPushLastsNoLongerThanItsMessage(t *testing.T) {
	w := newWorld(t, openSQLite)
	s := w.oneServer()
	browser, bob := pushtest.Start(t).Subscribe(), s.newDevice(w.bob)
	s.success(bob.call(wire.OpUpsertPushToken, browser.Token()))
	bob.hangUp()

	s.sendTimed(w.message("gone before its push"), time.Second)
	m := s.sendTimed(w.message("pushed"), time.Minute)
	w.pass(time.Second)
	s.workUntil(store.NewLane(store.LanePush, "bob"), w.now())
	equal(t, "pushes", len(browser.Notices()), 1)
	equal(t, "the notice's expiry", browser.Notices()[0].ExpiresAtMs, m.ExpiresAtMs)
	equal(t, "seconds for which the service may hold it", browser.TTL(), "59")
}

func TestNoBackupOutlastsATimer(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		kept := s.send("no timer")
		photo := s.sendTimed(w.withFile(1000), time.Hour)
		before := s.export()
		early := w.restored(before)
		early.wantStored(kept.Incoming(), kept.Outgoing(), photo.Incoming(), photo.Outgoing())

		w.pass(time.Hour)
		unerased, err := backup.Export(t.Context(), s.operator(), &bytes.Buffer{}, w.now())
		check(t, err)
		equal(t, "records and files in an export that precedes the erasure", unerased.Records+unerased.Files, 1)
		early.work()
		early.wantStored(kept.Incoming(), kept.Outgoing())

		late := w.restored(before)
		late.wantStored(kept.Incoming(), kept.Outgoing())
		_, err = late.blobs.Stat(t.Context(), photo.Files[0].Hash)
		equal(t, "the photo", err, store.ErrNotFound)
	})
}

func TestAParkedExpiryIsAFaultAndARetryErasesNothingEarly(t *testing.T) {
	w := newWorld(t, openSQLite)
	s := w.oneServer()
	m := s.sendTimed(w.message("timed"), time.Hour)
	// A function of the previous release parks a job of a kind that it does not know.
	job := s.jobs(s.lanes()[0])[0]
	parked := job
	parked.DueMs = store.Parked
	check(t, s.store.Reschedule(t.Context(), job, parked))
	equal(t, "faults", s.faults(), "message "+m.BaseKey()+" expires, but the job that erases it is parked or missing")

	_, err := s.operator().Retry(t.Context(), "", w.now())
	check(t, err)
	s.work()
	s.wantStored(m.Incoming(), m.Outgoing())
	equal(t, "faults", s.faults(), "")
	w.pass(time.Hour)
	s.work()
	s.wantStored()
}
