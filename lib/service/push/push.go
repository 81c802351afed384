// Package push tells devices of new messages by Web Push, unless they are connected and acknowledge them.
package push

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	webpush "github.com/SherClockHolmes/webpush-go"
	"golang.org/x/sync/errgroup"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	sendTimeout = 10 * time.Second
	// ackWait is how long a connected device has to acknowledge a message. Its connection may be half-open.
	ackWait = 10 * time.Second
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
	Enqueue(ctx context.Context, throttle string, now time.Time, jobs []store.Job) (added bool, err error)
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
	Now     func() time.Time
	Log     *slog.Logger

	tokens tokenCache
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
	records, err := store.Current(ctx, n.Store, keys, n.Now())
	if err != nil {
		return err
	}
	var devices errgroup.Group // They go side by side, so that a silent service holds up only its own.
	awaited := make([]uint32, len(jobs))
	for _, session := range sessions {
		if session.Push == nil {
			continue
		}
		connected := n.connected(ctx, session.ID, listeners)
		var blocks []*envelope.Signed
		for i, job := range jobs {
			slot := uint32(1) << session.ID.Slot
			switch owed, readErr := n.owed(ctx, session, records[i]); {
			case readErr != nil:
				return errors.Join(readErr, devices.Wait())
			case !owed || job.Slots != 0 && job.Slots&slot == 0:
			case connected && job.Slots == 0:
				awaited[i] |= slot
			default:
				blocks = append(blocks, records[i].Incoming)
			}
		}
		devices.Go(func() error { return n.notifyDevice(ctx, session, blocks) })
	}
	return errors.Join(n.awaitAcks(ctx, jobs, awaited), devices.Wait())
}

// owed reports whether a record holds a message that the session has not acknowledged.
func (n *Notifier) owed(ctx context.Context, session store.Session, record store.Record) (bool, error) {
	if record.Incoming == nil { // It was deleted since, or has expired.
		return false, nil
	}
	entries, err := n.Store.Mailbox(ctx, session.AckID(), store.Span{From: record.ToStamp, To: record.ToStamp + 1}, 1)
	return len(entries) == 0 || session.Owed(entries[0]), err
}

// awaitAcks adds a later job for the connected devices that have not acknowledged each job's message yet.
func (n *Notifier) awaitAcks(ctx context.Context, jobs []store.Job, slots []uint32) error {
	var later []store.Job
	now := n.Now()
	for i, job := range jobs {
		if slots[i] != 0 {
			job.Slots, job.DueMs = slots[i], min(job.CreatedMs, now.UnixMilli())+ackWait.Milliseconds()
			job.Attempts = 0 // It is a new job, which must wake its lane.
			later = append(later, job)
		}
	}
	for batch := range slices.Chunk(later, store.MaxEnqueued) {
		if _, err := n.Store.Enqueue(ctx, "", now, batch); err != nil {
			return fmt.Errorf("putting off a push: %w", err)
		}
	}
	return nil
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

func (n *Notifier) notifyDevice(ctx context.Context, session store.Session, blocks []*envelope.Signed) error {
	for _, block := range blocks {
		err := n.send(ctx, session.Push, block)
		switch {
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
func (n *Notifier) send(ctx context.Context, to *store.Subscription, b *envelope.Signed) error {
	keep := keptFor
	if b.ExpiresAtMs != 0 { // The push service must not hold the notice for longer than its message lasts.
		keep = min(keep, time.UnixMilli(store.ExpiresMs(b)).Sub(n.Now()))
	}
	if keep <= 0 {
		return nil
	}
	notice := wire.PushNotice{MessageKey: b.Key(), FromLogin: b.From, TimeMs: b.TimeMs, ExpiresAtMs: b.ExpiresAtMs}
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
			HTTPClient: withCachedToken{&client, &n.tokens, n.Now()}, RecordSize: recordSize, TTL: int(keep.Seconds()), Urgency: webpush.UrgencyHigh,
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
