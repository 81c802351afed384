package bridge

import (
	"context"
	"net/http"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

// maxListed bounds the lists of failures.
const maxListed = 1000

// status is all that waits or has failed.
type status struct {
	Connected  bool             `json:"connected"`
	Queued     int              `json:"queued"`
	Troubled   []result         `json:"troubled"`
	Held       []form.KeyChange `json:"held"`
	Unsent     []form.Unsent    `json:"unsent"`
	Unfinished form.Unfinished  `json:"unfinished"`
	Webhook    *webhookTrouble  `json:"webhook,omitempty"`
	SetAside   []asideEvent     `json:"setAside"`
}

func (b *Bridge) showStatus(w http.ResponseWriter, r *http.Request) error {
	ctx, now := r.Context(), status{Connected: b.client.Live(), Webhook: b.webhookTrouble.Load()}
	if err := b.addOutbox(ctx, &now); err != nil {
		return err
	}
	if err := b.addAccount(ctx, &now); err != nil {
		return err
	}
	err := b.options.Store.View(ctx, func(tx client.Tx) (err error) {
		now.SetAside, err = readSetAside(tx)
		return err
	})
	if err != nil {
		return err
	}
	answer(w, http.StatusOK, now)
	return nil
}

func (b *Bridge) addOutbox(ctx context.Context, now *status) (err error) {
	now.Queued, err = b.client.Queued(ctx)
	if err != nil {
		return err
	}
	tickets, err := b.client.TroubledTickets(ctx, maxListed)
	if err != nil {
		return err
	}
	now.Troubled = []result{}
	for _, ticket := range tickets {
		now.Troubled = append(now.Troubled, resultOf(ticket))
	}
	unsent, err := b.client.Unsent(ctx)
	now.Unsent = []form.Unsent{}
	for _, one := range unsent[:min(len(unsent), maxListed)] {
		one.Text = "" // A status is often logged, and the text may be deleted later.
		now.Unsent = append(now.Unsent, form.OfUnsent(one))
	}
	return err
}

func (b *Bridge) addAccount(ctx context.Context, now *status) error {
	held, err := b.client.HeldKeys(ctx)
	if err != nil {
		return err
	}
	now.Held = []form.KeyChange{}
	for _, change := range held {
		now.Held = append(now.Held, form.OfKeyChange(change))
	}
	unfinished, err := b.client.Unfinished(ctx)
	now.Unfinished = form.OfUnfinished(unfinished)
	return err
}

// trust answers only once the key counts, so that a request which follows finds it trusted.
func (b *Bridge) trust(w http.ResponseWriter, r *http.Request) error {
	fingerprint, err := b.readText(w, r)
	if err != nil {
		return err
	}
	login, err := b.client.UserName(r.PathValue("login"))
	if err != nil {
		return withStatus{http.StatusBadRequest, err}
	}
	earlier, err := b.client.TrustFingerprint(r.Context(), login, fingerprint)
	if err != nil {
		return err
	}
	answer(w, http.StatusOK, map[string]any{"trusted": login, "earlier": earlier})
	return nil
}
