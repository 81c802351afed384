package fieldtest

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/admin/backup"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

func limitedWorld(w *world) *world {
	w.config.RateLimit = core.DefaultRateLimit
	w.nowMs.Store(w.now().UTC().Truncate(day).Add(day + time.Hour).UnixMilli()) // No day ends during a test.
	return w
}

// note is from alice to bob.
func (w *world) note(size int) probe.Message {
	m := w.message(strings.Repeat("x", size))
	m.Receipt = true
	return m
}

// taken submits requests until one is refused for its rate, and returns how many were not. It gives up at 210.
func (s *server) taken(request func() probe.Request) (count int) {
	s.t.Helper()
	for ; count < 210; count++ {
		reply := s.call(request())
		if reply.Error == wire.CodeRateLimited {
			break
		}
		s.success(reply)
	}
	return count
}

func TestAStrangersUnseenBlocksHaveADailyRate(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := limitedWorld(w).oneServer()
		first, regretted := w.note(15_000), s.send("regretted")
		s.submit(first.Pair(), rules.Applied)
		large := func() probe.Request { return w.note(15_000).Pair() }
		equal(t, "more notes of 15 KiB", s.taken(large), 12)

		stray := w.message("never sent")
		s.refuses(stray.Delete(envelope.MessageDeletedBySender), wire.CodeRateLimited)
		s.refuses(w.note(1).Alone(), wire.CodeRateLimited)
		restored := s.newDevice(w.alice).restore(stray.Block(envelope.MessageDeletedBySender))
		equal(t, "the stranger's restore", fmt.Sprint(restored.Outcomes), "[RATE_LIMITED]")

		s.submit(first.Pair(), rules.Duplicate)
		s.send("what he sees is not counted")
		s.submit(regretted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		restored = s.newDevice(w.bob).restore(stray.Block(envelope.MessageDeletedBySender), w.note(1).Incoming())
		equal(t, "his own restore", fmt.Sprint(restored.Outcomes), "[applied applied]")

		w.pass(day)
		s.submit(large(), rules.Applied)
	})
}

func TestAnAnswerLiftsTheRateAndABlockBringsItBack(t *testing.T) {
	rig.Slow(t)
	w := limitedWorld(newWorld(t, openSQLite))
	s := w.oneServer()
	small := func() probe.Request { return w.note(1).Pair() }
	equal(t, "small notes from a stranger", s.taken(small), 200)
	answer := w.note(1)
	answer.From, answer.To = w.bob, w.alice
	s.submit(answer.Pair(), rules.Applied)
	s.submit(small(), rules.Applied)

	var export bytes.Buffer
	_, err := backup.Export(t.Context(), s.operator(), &export, w.now())
	check(t, err)
	s = w.start("home")
	_, err = backup.Import(t.Context(), s.operator(), bytes.NewReader(export.Bytes()), w.now)
	check(t, err)
	equal(t, "large notes after an import", s.taken(func() probe.Request { return w.note(2000).Pair() }), 210)

	s.newDevice(w.bob).block("alice", true)
	alice, applied := s.newDevice(w.alice), 0
	for range 3 {
		applied += strings.Count(fmt.Sprint(alice.restore(w.strayTombstones(70)...).Outcomes), "applied")
	}
	equal(t, "stray tombstones that a blocked user restores", applied, 200)
}

func TestAMoveBringsAnyNumberOfDeletions(t *testing.T) {
	w := limitedWorld(newWorld(t, openSQLite))
	a, _ := w.twoServers()
	alice := a.newDevice(w.alice)
	for range 3 {
		outcomes := fmt.Sprint(alice.restore(w.strayTombstones(70)...).Outcomes)
		equal(t, "tombstones taken by her new server", strings.Count(outcomes, "applied"), 70)
	}
}

func (w *world) strayTombstones(count int) (blocks [][]byte) {
	for range count {
		blocks = append(blocks, w.message("never sent").Block(envelope.MessageDeletedBySender))
	}
	return blocks
}
