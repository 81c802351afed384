package fieldtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestTheStoreFailsUnderAForward(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		bob := b.newDevice(w.bob)
		m := a.send("hello")
		b.spy.beforeCommit = func() error { return errors.New("the disk is on fire") }
		a.work()
		bob.want()
		a.workUntil(b.lane(), w.now().Add(2*time.Second))
		equal(t, "replies to the peer", fmt.Sprint(b.statuses), "[500 200]")
		bob.want(m.Incoming())
		equal(t, "forwards left", len(a.jobs(b.lane())), 0)
	})
}

func TestAPeerRefusesOneBlockForGood(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		bob := b.newDevice(w.bob)
		refused := a.send("refused")
		b.refuse = func(p wire.Submit) error {
			if p.IncomingBlobB64 == probe.Base64(refused.Incoming()) {
				return wire.Refuse(wire.CodeBadBlock, "not today, nor ever")
			}
			return nil
		}
		var behind [][]byte
		for range jobs.BatchSize + 5 {
			behind = append(behind, a.send("behind it").Incoming())
		}
		a.work()
		bob.want(behind...)
		later := a.send("later")
		a.work()
		bob.want(later.Incoming())

		jobs := a.jobs(b.lane())
		equal(t, "forwards left", len(jobs), 1)
		equal(t, "it is parked", jobs[0].DueMs, store.Parked)
		equal(t, "it names the cause", strings.Contains(jobs[0].LastError, "BAD_BLOCK"), true)
	})
}

func TestAPeerIsDownForSixDays(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		b.down = true
		kept, deleted := a.send("kept"), a.send("deleted meanwhile")
		a.workUntil(b.lane(), w.now().Add(3*day))
		a.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		a.workUntil(b.lane(), w.now().Add(3*day))
		if capped := int(6 * day / jobs.MaxWait); b.dialled < capped || b.dialled > capped+40 {
			// The wait doubles every fourth try, and so takes about 36 tries to reach its cap.
			t.Errorf("the peer was dialled %d times, and the capped wait gives %d", b.dialled, capped)
		}

		b.down = false
		bob := b.newDevice(w.bob)
		a.workUntil(b.lane(), w.now().Add(jobs.MaxWait))
		bob.want(kept.Incoming(), deleted.Block(envelope.MessageDeletedBySender))
		equal(t, "forwards left", len(a.jobs(b.lane())), 0)
	})
}

func TestForwardsAreParkedAfterFourteenDays(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		a, b := w.twoServers()
		b.down = true
		old := a.send("old")
		parkedAfter := func(d time.Duration) (parked int) {
			w.pass(d)
			a.work()
			for _, job := range a.jobs(b.lane()) {
				if job.DueMs == store.Parked {
					parked++
				}
			}
			return parked
		}
		equal(t, "parked just short of 14 days", parkedAfter(14*day-time.Minute), 0)
		young := a.send("young")
		equal(t, "parked after 14 days", parkedAfter(time.Minute), 1)

		b.down = false
		equal(t, "parked with the peer back", parkedAfter(time.Hour), 1)
		b.wantStored(young.Incoming())

		b.down = true
		resumed, err := jobs.Retry(t.Context(), a.store, b.lane(), w.now())
		check(t, err)
		equal(t, "resumed", resumed, 1)
		equal(t, "parked in the 14 days that a retry gives", parkedAfter(13*day), 0)
		b.down = false
		equal(t, "parked at the end", parkedAfter(time.Hour), 0)
		b.wantStored(old.Incoming(), young.Incoming())
	})
}

func TestRepairsAreThrottled(t *testing.T) {
	for _, c := range []struct {
		outcome rules.Outcome
		// overtake returns the request that makes m obsolete, and the block that bob's server must end with.
		overtake func(m probe.Message) (probe.Request, []byte)
	}{
		{rules.Stale, func(m probe.Message) (probe.Request, []byte) { return m.Edit("edit").Pair(), m.Edit("edit").Incoming() }},
		{rules.Deleted, func(m probe.Message) (probe.Request, []byte) {
			return m.Delete(envelope.MessageDeletedBySender), m.Block(envelope.MessageDeletedBySender)
		}},
		{rules.ConversationDeleted, func(m probe.Message) (probe.Request, []byte) {
			m.TimeMs++
			return m.Delete(envelope.ConversationDeletedByFrom), m.Block(envelope.ConversationDeletedByFrom)
		}},
	} {
		t.Run(string(c.outcome), func(t *testing.T) {
			onBothStores(t, func(t *testing.T, w *world) {
				a, b := w.twoServers()
				m := w.message("late")
				request, repaired := c.overtake(m)
				fromB := probe.Object{"sourceServer": b.url}
				a.submit(request.With(fromB), rules.Applied)
				equal(t, "forwards to the one that is named as the source", len(a.jobs(b.lane())), 1)
				check(t, a.store.Finish(t.Context(), a.jobs(b.lane()))) // So b is never told, and lags.

				b.submit(m.Pair(), rules.Applied)
				b.work()
				for _, step := range []struct {
					after   time.Duration
					repairs int
				}{{0, 1}, {59 * time.Second, 1}, {time.Second, 2}, {time.Second, 2}} {
					w.pass(step.after)
					a.submit(m.Pair().With(fromB), c.outcome)
					equal(t, "repairs", len(a.jobs(b.lane())), step.repairs)
				}

				a.work()
				b.work()
				b.newDevice(w.bob).want(repaired)
				equal(t, "forwards left", len(a.jobs(b.lane()))+len(b.jobs(a.lane())), 0)
			})
		})
	}
}

// peers is a federation.Peers whose links call the other server's core.
type peers struct{ *server }

type link struct{ from, to *server }

func (p peers) Link(_ context.Context, lane store.Lane) (federation.Link, error) {
	to := p.servers[lane.Peer()]
	if to.dialled++; to.down {
		return nil, errors.New("connection refused")
	}
	return link{p.server, to}, nil
}

func (l link) Info() (info wire.ServerInfo) {
	check(l.to.t, json.Unmarshal(l.to.handle(noConnection, wire.OpGetServerInfo, wire.Empty{}).Payload, &info))
	return info
}

func (l link) Submit(_ context.Context, requests []federation.Request) []error {
	results := make([]error, len(requests))
	for i, r := range requests {
		if payload, isBlock := r.Payload.(wire.Submit); isBlock && l.to.refuse != nil {
			results[i] = l.to.refuse(payload)
		}
		if results[i] == nil {
			reply := l.to.handle(core.Caller{}, r.Op, r.Payload)
			results[i], l.to.statuses = reply.Err(), append(l.to.statuses, reply.Status)
			check(l.from.t, json.Unmarshal(reply.Payload, &requests[i].Answer))
		}
	}
	return results
}

func (l link) Carry(ctx context.Context, files []federation.File) []error {
	results := make([]error, len(files))
	for i, file := range files {
		content, err := l.from.blobs.Open(ctx, file.Hash)
		check(l.from.t, err)
		_, missing := l.to.blobs.Stat(ctx, file.Hash)
		if results[i] = l.to.core.Warrant(ctx, wire.EncodeBase64(file.Warrant.Raw), file.Attachment, missing == nil); results[i] == nil {
			results[i] = l.to.blobs.Put(ctx, file.Hash, int64(file.Size), content)
		}
		check(l.from.t, content.Close())
	}
	return results
}
