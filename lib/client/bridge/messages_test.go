package bridge_test

import (
	"encoding/json"
	"net/url"
	"slices"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client/form"
)

func (w *world) wantPage(query string, want ...string) {
	w.t.Helper()
	var page struct{ Messages []form.Message }
	rig.Must(w.t, json.Unmarshal([]byte(w.ask(200, "", "GET /chats/BOB/messages"+query, "")), &page))
	var got []string
	for _, m := range page.Messages {
		got = append(got, m.Text)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("the page %q has %q, want %q", query, got, want)
	}
}

func TestABotReadsAndChangesAConversation(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.ask(200, `{"chats":[]}`, "GET /chats", "")
	first := must(w.bob.Send(t.Context(), "bot", "one")).ShortID()
	second := must(w.bob.Send(t.Context(), "bot", "two"))
	w.ask(200, `"peer":"bob","unread":2`, "GET /chats", "")
	w.ask(200, "", "POST /send/bob", "three")
	own := "/messages/" + w.history()[2].ShortID()

	w.wantPage("", "one", "two", "three")
	w.wantPage("?limit=1", "three")
	w.wantPage("?limit=1&after="+first, "two")
	w.wantPage("?before="+url.QueryEscape(second.ID), "one")
	w.ask(400, "from 1 to 500", "GET /chats/bob/messages?limit=0", "")
	w.ask(400, "not a login", "GET /chats/b%20b/messages", "")

	w.ask(204, "", "POST /messages/"+first+"/read", "")
	w.ask(204, "", "PUT /messages/"+url.PathEscape(second.ID)+"/reaction", "👍\n")
	w.ask(200, `"text":"3"`, "PATCH "+own, `{"text":"3"}`, asJSON...)
	if h := w.history(); !h[0].Read || h[1].Read || len(h[1].Reactions) != 1 || h[2].Text != "3" {
		t.Errorf("bob has %+v", h)
	}
	w.ask(200, `"reactions":[{"from":"bot","emoji":"👍"}]`, "GET /messages/"+second.ShortID(), "")
	w.ask(204, "", "DELETE /messages/"+second.ShortID()+"/reaction", "")
	if reactions := w.history()[1].Reactions; len(reactions) > 0 {
		t.Errorf("bob still has %v", reactions)
	}

	w.ask(403, "only bob", "PATCH /messages/"+first, "mine now")
	w.ask(400, "empty", "PATCH "+own, "")
	w.ask(400, "only a text", "PATCH "+own, `{"text":"a","to":"carol"}`, asJSON...)
	w.ask(404, "no message", "POST /messages/12345678/read", "")

	w.ask(204, "", "DELETE /messages/"+first, "")
	rig.Must(t, w.bob.Delete(t.Context(), second.ID))
	w.ask(404, "deleted", "GET /messages/"+second.ShortID(), "")
	w.wantPage("", "3")
	w.wantTexts("3")
}
