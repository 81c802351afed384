package bridge_test

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client/form"
)

// comesToSay waits for an answer with that part.
func (w *world) comesToSay(part, route string) {
	w.t.Helper()
	rig.Eventually(w.t, route+" gives "+part, func() bool { return strings.Contains(w.ask(anyStatus, "", route, ""), part) })
}

// poll returns the texts of a poll's events, and what confirms them.
func (w *world) poll(query string) (texts, next string) {
	w.t.Helper()
	var page struct {
		Events []struct{ Text string }
		Next   json.Number
	}
	rig.Must(w.t, json.Unmarshal([]byte(w.ask(200, "", "GET /events?"+query, "")), &page))
	for _, event := range page.Events {
		texts += event.Text
	}
	return texts, page.Next.String()
}

func TestPolledEventsComeAgainUntilTheyAreConfirmed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	expect := func(query, want string) string {
		t.Helper()
		got, next := w.poll(query)
		if got != want {
			t.Fatalf("%q gave %q, want %q", query, got, want)
		}
		return next
	}
	w.ask(200, `"events":[]`, "GET /events?wait=0", "")
	w.ask(400, "from 0 to 300", "GET /events?wait=30s", "")
	var sending sync.WaitGroup
	sending.Go(func() { must(w.bob.Send(t.Context(), "bot", "a")) })
	afterA := expect("wait=120", "a")
	sending.Wait()

	regretted := must(w.bob.Send(t.Context(), "bot", "b"))
	must(w.bob.Send(t.Context(), "bot", "c"))
	w.comesToSay(`"text":"c"`, "GET /events")
	expect("limit=2", "ab")
	expect("after="+afterA, "bc")
	rig.Must(t, w.bob.Delete(t.Context(), regretted.ID))
	w.comesToSay(`"event":"deleted"`, "GET /events")

	w.stop()
	w.start("")
	afterAll := expect("", "c")
	expect("wait=0&after="+afterAll, "")
	expect("wait=0", "")

	// A number from another bridge's store must not hide what comes later.
	expect("wait=0&after=999999999999999", "")
	must(w.bob.Send(t.Context(), "bot", "d"))
	expect("wait=120", "d")
}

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
	w.comesToSay(`"peer":"bob","unread":2`, "GET /chats")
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
	w.ask(400, "one emoji", "PUT "+own+"/reaction", "not one")
	w.ask(400, "empty", "PATCH "+own, "")
	w.ask(400, "only a text", "PATCH "+own, `{"text":"a","to":"carol"}`, asJSON...)
	w.ask(404, "no message", "POST /messages/12345678/read", "")

	w.ask(204, "", "DELETE /messages/"+first, "")
	rig.Must(t, w.bob.Delete(t.Context(), second.ID))
	w.comesToSay(`"error"`, "GET /messages/"+second.ShortID())
	w.wantPage("", "3")
	w.wantTexts("3")
}

func TestABotSetsATimerAndSeesEachExpiry(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.ask(200, `{"seconds":0,"waiting":false}`, "GET /chats/bob/timer", "")
	for _, bad := range []string{"", "?seconds=4", "?seconds=1h", "?seconds=31536001"} {
		w.ask(400, "seconds", "PUT /chats/bob/timer"+bad, "")
	}
	w.ask(404, "nobody", "PUT /chats/nobody/timer?seconds=60", "")
	must(w.bob.Send(t.Context(), "bot", "lasting"))
	w.ask(200, `"waiting":true`, "PUT /chats/bob/timer?seconds=3600", "")
	rig.Must(t, w.bob.Sync(t.Context()))
	w.comesToSay(`"waiting":false`, "GET /chats/bob/timer")
	w.ask(200, `"event":"timer","peer":"bob","timer":{"seconds":3600,"by":"bot"`, "GET /events", "")
	w.ask(200, `"timer":{"seconds":3600`, "GET /chats", "")

	m := must(w.bob.Send(t.Context(), "bot", "for an hour"))
	w.comesToSay(`"expiresAt":`+string(must(json.Marshal(m.ExpiresAt.UTC()))), "GET /events")
	w.ask(200, `"seconds":0`, "PUT /chats/bob/timer?seconds=0", "")
}
