package bridge

import (
	"net/http"

	"github.com/shine-dm/shinedm/lib/client"
)

// status is all that waits or has failed.
type status struct {
	Queued   int             `json:"queued"`
	Webhook  *webhookTrouble `json:"webhook,omitempty"`
	SetAside []asideEvent    `json:"setAside"`
}

func (b *Bridge) showStatus(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, now := r.Context(), status{Webhook: b.webhookTrouble.Load()}
	now.Queued, err = b.client.Queued(ctx)
	if err != nil {
		return err
	}
	err = b.options.Store.View(ctx, func(tx client.Tx) (err error) {
		now.SetAside, err = readSetAside(tx)
		return err
	})
	if err != nil {
		return err
	}
	answer(w, http.StatusOK, now)
	return nil
}
