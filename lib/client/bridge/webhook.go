package bridge

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/client/form"
)

// SignatureHeader holds "sha256=" and the HMAC-SHA256 of a webhook's body, in hex.
const SignatureHeader = "X-Shinedm-Signature"

const (
	webhookTimeout = 30 * time.Second
	// keySetAside is the bridge's one key in the Store: a list of asideEvent, oldest first.
	keySetAside = "bridge/setAside"
	maxSetAside = 1000
)

// asideEvent names an event that the webhook refused. It has none of its content, which may be deleted later.
type asideEvent struct {
	Event  client.EventKind `json:"event"`
	Peer   string           `json:"peer"`
	ID     string           `json:"id"`
	Status int              `json:"status"`
	Time   time.Time        `json:"time"`
}

func (b *Bridge) postEvents(ctx context.Context) error {
	// A redirect would turn the post into a GET, and lose the event.
	web := &http.Client{Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	defer web.CloseIdleConnections()
	return b.client.Listen(ctx, func(event client.Event) error {
		if event.Kind == client.EventCaughtUp {
			return nil
		}
		switch status, err := b.post(ctx, web, event); {
		case err != nil:
			return fmt.Errorf("%w: posting to the webhook: %w", client.ErrLater, err)
		case status/100 == 2:
			return nil
		case status/100 != 4 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
			return fmt.Errorf("%w: the webhook answered %d", client.ErrLater, status)
		default:
			if err := b.setAside(ctx, asideEvent{event.Kind, event.Peer, event.Message.ShortID(), status, time.Now().UTC()}); err != nil {
				return fmt.Errorf("setting an event aside: %w", err)
			}
			return fmt.Errorf("%w: the webhook answered %d, so it is set aside; GET /status lists it", client.ErrSkip, status)
		}
	})
}

func (b *Bridge) post(ctx context.Context, web *http.Client, event client.Event) (status int, err error) {
	body, err := form.Line(form.OfEvent(event))
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.options.Webhook, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	mac := hmac.New(sha256.New, []byte(b.options.WebhookSecret))
	mac.Write(body)
	request.Header.Set(SignatureHeader, fmt.Sprintf("sha256=%x", mac.Sum(nil)))
	request.Header.Set("Content-Type", "application/json")
	response, err := web.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return 0, failed.Err // The URL may hold a secret, and this goes to the log.
	} else if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, form.MaxText) // Reading it lets the connection be used again.
	return response.StatusCode, nil
}

func (b *Bridge) setAside(ctx context.Context, event asideEvent) error {
	return b.options.Store.Update(ctx, func(tx client.Tx) error {
		events, err := readSetAside(tx)
		if err != nil {
			return err
		}
		text, err := json.Marshal(append(events[max(0, len(events)+1-maxSetAside):], event))
		if err != nil {
			return err
		}
		return tx.Put(keySetAside, text)
	})
}

func readSetAside(tx client.Tx) ([]asideEvent, error) {
	events := []asideEvent{}
	text, err := tx.Get(keySetAside)
	if text != nil {
		err = json.Unmarshal(text, &events)
	}
	return events, err
}

func (b *Bridge) showStatus(w http.ResponseWriter, r *http.Request) (err error) {
	var status struct {
		Queued   int          `json:"queued"`
		SetAside []asideEvent `json:"setAside"`
	}
	if status.Queued, err = b.client.Queued(r.Context()); err != nil {
		return err
	}
	err = b.options.Store.View(r.Context(), func(tx client.Tx) (err error) {
		status.SetAside, err = readSetAside(tx)
		return err
	})
	if err == nil {
		answer(w, http.StatusOK, status)
	}
	return err
}
