package backup_test

import (
	"strings"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestAResendASkippedBacklogAndACheckpointSurviveAMove(t *testing.T) {
	from, to := rig.NewData(t), rig.NewData(t)
	resent, skipping := from.Device(bob, 0), from.Device(bob, 2)
	var stamps []store.Stamp
	for timeMs := range uint64(3) {
		stamps = append(stamps, from.Commit(probe.Message{From: alice, To: bob, TimeMs: timeMs, Body: "text"}.Incoming()).New.ToStamp)
	}
	from.Must(from.Store.Ack(t.Context(), resent, stamps))
	from.Must(from.Store.UpdateSession(t.Context(), resent, func(s *store.Session) { s.Resends, s.Checkpoint = 1, 9 }))
	from.Must(from.Store.Ack(t.Context(), store.Session{ID: resent, Resends: 1}.AckID(), stamps[:1]))
	from.Must(from.Store.UpdateSession(t.Context(), skipping, func(s *store.Session) {
		s.Unsettled = []store.Span{{From: stamps[2], To: store.EndOfMailbox}}
	}))
	exported := export(from)
	mustLoad(to, exported)
	same(t, to, from)
	if held := to.Describe(); strings.Count(held, "pending for "+resent.String()) != 2 || strings.Count(held, "pending for "+skipping.String()) != 1 {
		t.Errorf("holds\n%s", held)
	}

	to.Must(to.Store.UpdateSession(t.Context(), resent, func(s *store.Session) { s.Resends++ }))
	mustLoad(to, exported)
	if held := to.Describe(); strings.Count(held, "pending for "+resent.String()) != 3 {
		t.Errorf("an import undid a resend:\n%s", held)
	}
}

func TestARevokedSessionStaysRevokedOnEitherSide(t *testing.T) {
	old, current := rig.NewData(t), rig.NewData(t)
	stolen := old.Device(bob, 0)
	fromOld := export(old)
	mustLoad(current, fromOld)
	current.Must(current.Store.AddClosedSession(t.Context(), stolen.Login, store.ClosedSession{Tag: stolen.Tag}))
	current.Must(current.Store.DeleteSession(t.Context(), stolen))
	if added := mustLoad(current, fromOld); added.Sessions > 0 {
		t.Errorf("the old export brought back %+v", added)
	}
	mustLoad(old, export(current))
	same(t, old, current)
}
