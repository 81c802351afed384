package federation

import (
	"testing"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestWhenAFailedForwardIsLeftToALaterOne(t *testing.T) {
	original, edit := &envelope.Signed{}, &envelope.Signed{}
	edit.RevisionTimeMs = 1
	for name, c := range map[string]struct {
		record store.Record
		want   bool
	}{
		"its own pair":                         {store.Record{Incoming: original, Outgoing: original, ToStamp: 10, FromStamp: 11}, false},
		"an edit":                              {store.Record{Incoming: edit, Outgoing: edit, ToStamp: 20, FromStamp: 21}, true},
		"an edit of the incoming copy":         {store.Record{Incoming: edit, Outgoing: original, ToStamp: 20, FromStamp: 11}, true},
		"its incoming copy, which overtook it": {store.Record{Incoming: original, Outgoing: original, ToStamp: 20, FromStamp: 11}, false},
	} {
		if got := superseded(store.Job{ID: 10, Pair: true}, c.record); got != c.want {
			t.Errorf("after %s: got %v", name, got)
		}
	}
}
