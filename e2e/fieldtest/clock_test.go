package fieldtest

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/wire"
)

// refusesUntil checks that a request is refused for its time, and taken at exactly the time that the refusal names.
func (s *server) refusesUntil(r probe.Request) {
	s.t.Helper()
	reply := s.call(r)
	equal(s.t, "the refusal", reply.Error, wire.CodeTimeInFuture)
	var details wire.Details
	check(s.t, json.Unmarshal(reply.Payload, &details))
	until := s.now().Add(details.RetryAfter()).UTC().Format(time.DateTime)
	equal(s.t, "the refusal names the time", strings.Contains(reply.Message, until), true)
	s.pass(details.RetryAfter() - time.Millisecond)
	s.refuses(r, wire.CodeTimeInFuture)
	s.pass(time.Millisecond)
	s.submit(r, rules.Applied)
}

func TestWhatWasSentWhileTheClockWasAhead(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		s := w.oneServer()
		w.pass(3 * time.Hour)
		edited, deleted := s.send("edited"), s.send("deleted")
		clearing := w.message("")
		w.pass(-3 * time.Hour)

		s.submit(edited.Pair(), rules.Duplicate)
		edit := edited
		edit.RevisionTimeMs = edited.TimeMs + 1
		s.submit(edit.Pair(), rules.Applied)
		edit.RevisionTimeMs = edited.TimeMs + uint64(5*time.Minute.Milliseconds()) + 1
		s.refuses(edit.Pair(), wire.CodeTimeInFuture)
		s.submit(deleted.Delete(envelope.MessageDeletedBySender), rules.Applied)
		s.refusesUntil(clearing.Delete(envelope.ConversationDeletedByFrom))
	})
}

func TestAConversationGoesOnAfterAClearThatIsDatedAhead(t *testing.T) {
	s := newWorld(t, openSQLite).oneServer()
	s.pass(3 * time.Hour)
	clearing := s.message("")
	s.submit(clearing.Delete(envelope.ConversationDeletedByFrom), rules.Applied)
	s.pass(-3 * time.Hour)

	m := s.message("after the clear")
	m.TimeMs = s.do(m.Pair()).Number("boundaryMs")
	s.submit(m.Pair(), rules.Applied)

	// What the boundary lets in does not let in a later boundary, or the two could climb without end.
	clearing.TimeMs++
	s.refuses(clearing.Delete(envelope.ConversationDeletedByFrom), wire.CodeTimeInFuture)
	m.TimeMs += uint64(6 * time.Minute.Milliseconds())
	s.refusesUntil(m.Pair())
}
