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

// webhookTrouble describes a run of failed posts, behind which later events wait.
type webhookTrouble struct {
	FailingSince time.Time `json:"failingSince"`
	Tries        int       `json:"tries"`
	Error        string    `json:"error"`
}

func (b *Bridge) postEvents(ctx context.Context) error {
	// A redirect would turn the post into a GET, and lose the event.
	web := &http.Client{Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	defer web.CloseIdleConnections()
	return b.client.Listen(ctx, func(event client.Event) error {
		if event.Kind == client.EventCaughtUp {
			return nil
		}
		err := b.deliver(ctx, web, event)
		b.noteTry(err)
		return err
	})
}

// deliver posts one event, and returns what Listen is to do about it.
func (b *Bridge) deliver(ctx context.Context, web *http.Client, event client.Event) error {
	status, err := b.post(ctx, web, event)
	if err != nil {
		return fmt.Errorf("%w: posting to the webhook: %w", client.ErrLater, err)
	}
	if status/100 == 2 {
		return nil
	}
	if status/100 != 4 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests {
		return fmt.Errorf("%w: the webhook answered %d", client.ErrLater, status)
	}
	aside := asideEvent{event.Kind, event.Peer, form.Subject(event), status, time.Now().UTC()}
	if err := b.setAside(ctx, aside); err != nil {
		return fmt.Errorf("setting an event aside: %w", err)
	}
	return fmt.Errorf("%w: the webhook answered %d, so it is set aside; GET /status lists it", client.ErrSkip, status)
}

// noteTry keeps webhookTrouble up to date with what deliver has returned.
func (b *Bridge) noteTry(err error) {
	if !errors.Is(err, client.ErrLater) {
		b.webhookTrouble.Store(nil)
		return
	}
	trouble := webhookTrouble{FailingSince: time.Now().UTC(), Tries: 1, Error: err.Error()}
	if before := b.webhookTrouble.Load(); before != nil {
		trouble.FailingSince, trouble.Tries = before.FailingSince, before.Tries+1
	}
	b.webhookTrouble.Store(&trouble)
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
