package bridge

import (
	"net/http"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

func (b *Bridge) showTimer(w http.ResponseWriter, r *http.Request) error {
	peer, err := b.currentPeer(r)
	if err != nil {
		return err
	}
	return b.answerTimer(w, r, peer)
}

func (b *Bridge) setTimer(w http.ResponseWriter, r *http.Request) error {
	if r.URL.Query().Get("seconds") == "" {
		return badRequest("add ?seconds=N, or ?seconds=0 to turn the timer off")
	}
	seconds, err := numberIn(r, "seconds", 0, 0, int(client.MaxTimer/time.Second))
	if err != nil {
		return err
	}
	peer, err := b.currentPeer(r)
	if err != nil {
		return err
	}
	if err := b.client.SetTimer(r.Context(), peer, time.Duration(seconds)*time.Second); err != nil {
		return err
	}
	return b.answerTimer(w, r, peer)
}

func (b *Bridge) answerTimer(w http.ResponseWriter, r *http.Request, peer string) error {
	timer, err := b.client.Timer(r.Context(), peer)
	if err != nil {
		return err
	}
	answer(w, http.StatusOK, form.OfTimer(timer))
	return nil
}
