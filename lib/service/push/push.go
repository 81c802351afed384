// Package push tells devices that have no connection of new messages, by Web Push.
package push

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	webpush "github.com/SherClockHolmes/webpush-go"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	sendTimeout = 10 * time.Second
	// keptFor is how long a push service should hold a notice for a device that is off.
	keptFor = 3 * 24 * time.Hour
	// recordSize is what every notice is padded to, which hides the length of the logins.
	recordSize = 512
)

// Store is the part of a store that a Notifier uses.
type Store interface {
	store.RecordReader
	Sessions(ctx context.Context, login string) ([]store.Session, error)
	UpdateSession(ctx context.Context, id store.SessionID, change func(*store.Session)) error
	Mailbox(ctx context.Context, session store.SessionID, span store.Span, limit int) ([]store.Entry, error)
}

// Connections is the part of store.Connections that a Notifier uses.
type Connections interface {
	Listeners(ctx context.Context, logins ...string) ([]store.Listener, error)
}

// Sockets tells a connection that is open from one that ended unnoticed.
type Sockets interface {
	Alive(ctx context.Context, connID string) (bool, error)
}

// Notifier is the jobs.Handler of push lanes.
type Notifier struct {
	Store       Store
	Connections Connections
	Sockets     Sockets
	// Client should be a guard.Client, since users name the endpoints.
	Client *http.Client
	Keys   Keys
	// Contact tells push services who is sending: the server's public URL, or an e-mail address.
	Contact string
	Log     *slog.Logger
}

// Do pushes each job's message to the devices of the lane's user. A push service's
// failure finishes the job all the same: the message itself waits in the mailbox, and
// another try would ring the user's other devices twice.
func (n *Notifier) Do(ctx context.Context, lane store.Lane, jobs []store.Job) (results []error, laneErr error) {
	if laneErr = n.notify(ctx, lane.Target(), jobs); laneErr != nil {
		return nil, laneErr
	}
	return make([]error, len(jobs)), nil
}

func (n *Notifier) notify(ctx context.Context, login string, jobs []store.Job) error {
	sessions, err := n.Store.Sessions(ctx, login)
	if err != nil {
		return err
	}
	listeners, err := n.Connections.Listeners(ctx, login)
	if err != nil {
		return err
	}
	keys := make([]store.Key, len(jobs))
	for i, job := range jobs {
		keys[i] = job.Key
	}
	records, err := store.Current(ctx, n.Store, keys)
	if err != nil {
		return err
	}
	var devices errgroup.Group // side by side, so that a silent service holds up only its own
	for _, session := range sessions {
		if session.Push != nil && !n.connected(ctx, session.ID, listeners) {
			devices.Go(func() error { return n.notifyDevice(ctx, session, records) })
		}
	}
	return devices.Wait()
}

// connected errs towards false: a push too many is better than one too few.
func (n *Notifier) connected(ctx context.Context, id store.SessionID, listeners []store.Listener) bool {
	for _, listener := range listeners {
		if listener.Session != id {
			continue
		}
		alive, err := n.Sockets.Alive(ctx, listener.ConnID)
		if err != nil {
			n.Log.Warn("could not tell whether a connection is open", "login", id.Login, "error", err)
		} else if alive {
			return true
		}
	}
	return false
}

func (n *Notifier) notifyDevice(ctx context.Context, session store.Session, records []store.Record) error {
	for _, record := range records {
		block := record.Incoming
		if block == nil {
			continue // deleted since
		}
		entries, err := n.Store.Mailbox(ctx, session.AckID(), store.Span{From: record.ToStamp, To: record.ToStamp + 1}, 1)
		if err != nil {
			return err
		}
		if len(entries) == 1 && entries[0].Acked {
			continue
		}
		switch err := n.send(ctx, session.Push, wire.PushNotice{MessageKey: block.Key(), FromLogin: block.From, TimeMs: block.TimeMs}); {
		case err == nil:
		case errors.Is(err, errExpired):
			return n.unsubscribe(ctx, session)
		case errors.Is(ctx.Err(), context.Canceled): // running out of time is the service's failure
			return ctx.Err()
		default:
			n.Log.Warn("a push was not delivered", "login", session.ID.Login, "service", host(session.Push.Endpoint), "error", err)
			return nil // the rest of the batch would fail in the same way
		}
	}
	return nil
}

var errExpired = errors.New("the subscription has ended")

// send's errors leave out the endpoint, whose path lets anyone ring the device.
func (n *Notifier) send(ctx context.Context, to *store.Subscription, notice wire.PushNotice) error {
	payload, err := json.Marshal(notice) // a fresh slice, as webpush pads it in place
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	client := *n.Client
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := webpush.SendNotificationWithContext(ctx, payload,
		&webpush.Subscription{Endpoint: to.Endpoint, Keys: webpush.Keys{P256dh: to.P256dh, Auth: to.Auth}},
		&webpush.Options{
			HTTPClient: &client, RecordSize: recordSize, TTL: int(keptFor.Seconds()), Urgency: webpush.UrgencyHigh,
			Subscriber: subscriber(n.Contact), VAPIDPublicKey: n.Keys.Public, VAPIDPrivateKey: n.Keys.private,
		})
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	} else if err != nil {
		return err
	}
	response.Body.Close()
	switch status := response.StatusCode; {
	case status == http.StatusNotFound, status == http.StatusGone:
		return errExpired
	case status < 200 || status > 299:
		return fmt.Errorf("the push service answered %d", status)
	}
	return nil
}

// unsubscribe spares a subscription that the device has made since.
func (n *Notifier) unsubscribe(ctx context.Context, expired store.Session) error {
	err := n.Store.UpdateSession(ctx, expired.ID, func(s *store.Session) {
		if s.Push != nil && *s.Push == *expired.Push {
			s.Push = nil
		}
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// subscriber returns what webpush takes: an https: URL, or an address to which it adds "mailto:".
func subscriber(contact string) string {
	if name := host(contact); name != "" {
		return "https://" + name
	}
	return strings.TrimPrefix(contact, "mailto:")
}

func host(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Host
}
