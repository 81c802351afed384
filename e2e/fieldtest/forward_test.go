package fieldtest

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/mock/pushtest"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// wantUndelivered takes each entry as its messageKey, a space and its error.
func (c *conn) wantUndelivered(want ...string) {
	c.server.t.Helper()
	var got []string
	for _, u := range ask[wire.UndeliveredList](c, wire.OpListUndelivered, wire.Empty{}).Messages {
		got = append(got, u.MessageKey+" "+u.Error)
	}
	equal(c.server.t, "undelivered blocks", fmt.Sprint(got), fmt.Sprint(want))
}

func TestDeletionsGoFirstAndTextPassesFiles(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		regretted := a.send("regretted")
		a.work()
		withFile := w.withFile(100)
		a.upload(withFile)
		a.submit(withFile.Pair(), rules.Applied)
		text := a.send("text")
		a.submit(regretted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		equal(t, "forwards that are pending", ask[wire.UndeliveredList](a.newDevice(w.alice), wire.OpListUndelivered, wire.Empty{}).Pending, 3)

		bob := b.newDevice(w.bob)
		bob.take()
		a.workUntil(b.lane(), w.now())
		events := bob.want(regretted.Block(envelope.MessageDeletedBySender), text.Incoming())
		equal(t, "the first to arrive", events[0].MessageType, int(envelope.MessageDeletedBySender))
		a.work()
		bob.want(withFile.Incoming())
	})
}

func TestAPeerSaysWhenToTryAgain(t *testing.T) {
	w := newWorld(t, openSQLite)
	a, b := w.twoServers()
	a.send("hello")
	for asked, want := range map[time.Duration]time.Duration{time.Minute: time.Minute + time.Millisecond, day: jobs.MaxWait} {
		b.refuse = func(wire.Submit) error { return wire.RateLimited(asked, "not so fast") }
		a.work()
		equal(t, "the wait", time.UnixMilli(a.jobs(b.lane())[0].DueMs).Sub(w.now()), want)
		w.pass(want)
	}
}

func TestTheClockIsADayAheadForAMoment(t *testing.T) {
	for name, fail := range map[string]func(b *server, failing bool){
		"the peer is down": func(b *server, failing bool) { b.down = failing },
		"the peer refuses": func(b *server, failing bool) {
			if b.refuse = nil; failing {
				b.refuse = func(wire.Submit) error { return wire.Refuse(wire.CodeBadSignature, "an old record") }
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, func(t *testing.T, w *world) {
				a, b := w.twoServers()
				m := w.message("hello")
				w.pass(day)
				a.submit(m.Pair(), rules.Applied)
				fail(b, true)
				a.work()
				w.pass(-day)
				fail(b, false)
				a.workUntil(b.lane(), w.now().Add(jobs.MaxWait))
				b.wantStored(m.Incoming())
			})
		})
	}
}

func TestAForwardFromAClockThatWasAheadIsGivenUpInTime(t *testing.T) {
	w := newWorld(t, openSQLite)
	a, b := w.twoServers()
	b.refuse = func(wire.Submit) error { return wire.Refuse(wire.CodeBadSignature, "another key") }
	m := w.message("hello")
	w.pass(day)
	a.submit(m.Pair(), rules.Applied)
	w.pass(-day)
	a.workUntil(b.lane(), w.now().Add(10*time.Minute))
	a.newDevice(w.alice).wantUndelivered(m.Key(envelope.MessageIncoming) + " BAD_SIGNATURE")
}

func TestALaneOfAnUnknownKindIsParked(t *testing.T) {
	s := newWorld(t, openSQLite).oneServer()
	job := store.NewJob("teleport somewhere", store.UserKey("alice"), s.now())
	_, err := s.store.Enqueue(t.Context(), "", s.now(), []store.Job{job})
	check(t, err)
	s.work()
	equal(t, "its due time", s.jobs(job.Lane)[0].DueMs, store.Parked)
}

func TestTheSignerLearnsOfAFailure(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		alice, bob := a.newDevice(w.alice), b.newDevice(w.bob)
		bob.block("alice", true)
		unwelcome := a.send("unwelcome")
		a.work()
		equal(t, "her events", fmt.Sprint(alice.others), "[DeliveryFailed]")
		alice.wantUndelivered(unwelcome.Key(envelope.MessageIncoming) + " NOT_ACCEPTED")
		equal(t, "forwards left for the operator", len(a.jobs(b.lane())), 0)
		a.submit(unwelcome.Delete(envelope.MessageDeletedBySender), rules.Applied)
		alice.wantUndelivered()
		bob.block("alice", false)

		b.refuse = func(wire.Submit) error { return &wire.Error{Status: 403, Code: "<b>no</b>"} }
		edited, retried := a.send("edited"), a.send("retried")
		a.work()
		b.refuse = nil
		a.submit(edited.Edit("the text alone").Pair(), rules.Applied)
		equal(t, "the first of the list", slices.ContainsFunc(ask[wire.UndeliveredList](alice, wire.OpListUndelivered, wire.Empty{}).Messages, func(u wire.Undelivered) bool {
			return u.BaseKey == retried.BaseKey() && u.Error == wire.CodeRefused && u.Server == b.url
		}), true)
		_, err := a.operator().Retry(t.Context(), b.url, w.now())
		check(t, err)
		a.work()
		alice.wantUndelivered()
	})
}

func TestAPushFollowsWhenNoAckComes(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s, service := w.oneServer(), pushtest.Start(t)
		browsers := map[string]*pushtest.Device{}
		device := func(name string) *conn {
			c := s.newDevice(w.bob)
			browsers[name] = service.Subscribe()
			s.success(c.call(wire.OpUpsertPushToken, browsers[name].Token()))
			return c
		}
		pushes := func() string {
			s.work()
			return fmt.Sprint(len(browsers["off"].Notices()), len(browsers["half-open"].Notices()), len(browsers["live"].Notices()))
		}
		device("off").hangUp()
		device("half-open").deaf = true
		live := device("live")
		s.send("hello")
		equal(t, "pushes at once", pushes(), "1 0 0")
		w.pass(9 * time.Second)
		live.ack(live.take())
		equal(t, "pushes after 9 seconds", pushes(), "1 0 0")
		w.pass(time.Second)
		equal(t, "pushes after 10 seconds", pushes(), "1 1 0")
	})
}

func TestAForwardIsRepeatedAfterItsKeyWasReplaced(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		known, deleted := w.withFile(10), a.send("deleted")
		for _, s := range []*server{a, b} {
			s.upload(known)
			s.submit(known.Pair(), rules.Applied)
		}
		b.submit(deleted.Delete(envelope.MessageDeletedByRecipient), rules.Applied)
		unknown := a.send("unknown")
		b.update(w.alice, nil, true)

		a.work()
		w.pass(7 * time.Minute)
		a.work()
		a.newDevice(w.alice).wantUndelivered(unknown.Key(envelope.MessageIncoming) + " BAD_SIGNATURE")
		b.refuses(known.Edit("a thief's").Pair(), wire.CodeBadSignature)
		known.From.Key = probe.NewKey()
		b.refuses(known.Pair(), wire.CodeBadSignature)
	})
}

func TestWaitingForwardsAreListedWithTheFailedOnes(t *testing.T) {
	w := newWorld(t, openSQLite)
	a, b := w.twoServers()
	var want []string
	for n := range 230 {
		code := wire.CodeWaiting
		if n%2 == 0 {
			code = "BAD_BLOCK"
		}
		want = append(want, a.send(code).Key(envelope.MessageIncoming)+" "+code)
	}
	b.refuse = func(p wire.Submit) error {
		raw, err := wire.DecodeBase64(p.IncomingBlobB64)
		check(t, err)
		if bytes.Contains(raw, []byte("BAD_BLOCK")) {
			return wire.Refuse(wire.CodeBadBlock, "never")
		}
		return wire.RateLimited(time.Minute, "later")
	}
	a.work()

	var got []string
	alice, request := a.newDevice(w.alice), wire.ListUndelivered{Waiting: true}
	for range 3 {
		page := ask[wire.UndeliveredList](alice, wire.OpListUndelivered, request)
		for _, u := range page.Messages {
			got = append(got, u.MessageKey+" "+u.Error)
		}
		request.After = page.Next
	}
	equal(t, "the cursor after three pages", request.After, "")
	equal(t, "the entries", fmt.Sprint(got), fmt.Sprint(want))
	others := ask[wire.UndeliveredList](a.newDevice(w.bob), wire.OpListUndelivered, request)
	equal(t, "the recipient's entries", len(others.Messages), 0)
}
