package bridge

import (
	"errors"
	"math"
	"net/http"
	"time"

	"github.com/shine-dm/shinedm/lib/client/form"
)

// A poll waits for this many seconds.
const (
	usualPoll = 30
	maxPoll   = 300
)

// pollEvents gives the same events again until a later poll confirms them, so a bot that dies loses none.
func (b *Bridge) pollEvents(w http.ResponseWriter, r *http.Request) error {
	if b.options.Webhook != "" {
		return withStatus{http.StatusConflict, errors.New("the events go to the webhook; to poll, start the bridge without one")}
	}
	after, badAfter := numberIn(r, "after", 0, 0, math.MaxInt)
	wait, badWait := numberIn(r, "wait", usualPoll, 0, maxPoll)
	limit, badLimit := numberIn(r, "limit", usualPage, 1, maxPage)
	if err := errors.Join(badAfter, badWait, badLimit); err != nil {
		return err
	}
	events, next, err := b.client.Events(r.Context(), uint64(after), limit, time.Duration(wait)*time.Second)
	if err != nil {
		return err
	}
	page := struct {
		Events []form.Event `json:"events"`
		Next   uint64       `json:"next"`
	}{[]form.Event{}, next}
	for _, event := range events {
		page.Events = append(page.Events, form.OfEvent(event))
	}
	answer(w, http.StatusOK, page)
	return nil
}
