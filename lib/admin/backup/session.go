package backup

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/store"
)

type session struct {
	ID          string        `json:"id"` // login~slot~tag
	Key         []byte        `json:"key"`
	StoragePwd  string        `json:"storagePwd"`
	ClientInfo  string        `json:"clientInfo,omitempty"`
	RequestInfo string        `json:"requestInfo,omitempty"`
	LastAuthMs  int64         `json:"lastAuthMs"`
	Push        *subscription `json:"push,omitempty"`
	Checkpoint  uint64        `json:"checkpoint,omitempty"`
}

type subscription struct {
	Endpoint string `json:"endpoint"`
	P256dh   string `json:"p256dh"`
	Auth     string `json:"auth"`
}

func sessionLine(s store.Session) *session {
	return &session{
		ID: s.ID.String(), Key: s.Key, StoragePwd: s.StoragePwd, ClientInfo: s.ClientInfo, RequestInfo: s.RequestInfo,
		LastAuthMs: s.LastAuthMs, Push: (*subscription)(s.Push), Checkpoint: s.Checkpoint,
	}
}

func (s *session) stored() store.Session {
	id, _ := store.ParseSessionID(s.ID) // validate refuses one that does not parse
	return store.Session{
		ID: id, Key: s.Key, StoragePwd: s.StoragePwd, ClientInfo: s.ClientInfo, RequestInfo: s.RequestInfo,
		LastAuthMs: s.LastAuthMs, Push: (*store.Subscription)(s.Push), Checkpoint: s.Checkpoint,
	}
}

func (s *session) validate() error {
	if _, err := store.ParseSessionID(s.ID); err != nil || len(s.Key) != ed25519.PublicKeySize {
		return errors.New("a session needs an id and a key of 32 bytes")
	}
	return nil
}

// sessions writes a user's sessions, each followed by its acks.
func (e *exporter) sessions(ctx context.Context, login string, epoch int64) error {
	sessions, err := e.Store.Sessions(ctx, login)
	if err != nil {
		return fmt.Errorf("reading the sessions of %s: %w", login, err)
	}
	for _, s := range sessions {
		if s.Epoch < epoch { // It has ended with its key, and is about to be removed.
			continue
		}
		e.summary.Sessions++
		if err := e.write("session", sessionLine(s)); err != nil {
			return err
		}
		if err := e.EachMailboxPage(ctx, s.AckID(), func(page []store.Entry) error { return e.acks(ctx, s, page) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) restore(ctx context.Context, im *importer) error {
	stored := s.stored()
	closed, err := im.Store.ClosedSessions(ctx, stored.ID.Login)
	if err != nil {
		return err
	}
	if im.rekeyed[stored.ID.Login] || slices.ContainsFunc(closed, func(c store.ClosedSession) bool { return c.Tag == stored.ID.Tag }) {
		im.summary.SkippedSessions++
		return nil
	}
	user, err := im.Store.User(ctx, stored.ID.Login)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	stored.Epoch = user.Epoch
	if err := im.Store.AddSession(ctx, stored); !errors.Is(err, store.ErrConflict) {
		im.summary.Sessions++
		return err
	}
	// The session's acks follow, and its checkpoint must not be behind them.
	err = im.Store.UpdateSession(ctx, stored.ID, func(here *store.Session) { here.Checkpoint = max(here.Checkpoint, stored.Checkpoint) })
	if errors.Is(err, store.ErrNotFound) { // another device has the slot
		im.summary.SkippedSessions++
		return nil
	}
	return err
}
