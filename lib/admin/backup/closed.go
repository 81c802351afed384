package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
)

// closedSession is a session that its user signed out or revoked.
type closedSession struct {
	Login    string `json:"login"` // in lower case
	Tag      string `json:"tag"`
	ByItself bool   `json:"byItself,omitempty"`
}

func closedLine(login string, c store.ClosedSession) *closedSession {
	return &closedSession{Login: login, Tag: c.Tag, ByItself: c.ByItself}
}

func (c *closedSession) stored() store.ClosedSession {
	return store.ClosedSession{Tag: c.Tag, ByItself: c.ByItself}
}

func (c *closedSession) validate() error {
	if !envelope.ValidLogin(c.Login) || c.Tag == "" {
		return errors.New("a closed session needs a login and a tag")
	}
	return nil
}

func (e *exporter) closedSessions(ctx context.Context, login string) error {
	list, err := e.Store.ClosedSessions(ctx, login)
	if err != nil {
		return fmt.Errorf("reading the closed sessions of %s: %w", login, err)
	}
	for _, closed := range list {
		if err := e.write("closedSession", closedLine(login, closed)); err != nil {
			return err
		}
	}
	return nil
}

// restore also ends the session, in case an older export has brought it here.
func (c *closedSession) restore(ctx context.Context, im *importer) error {
	if err := im.Store.AddClosedSession(ctx, c.Login, c.stored()); err != nil {
		return err
	}
	sessions, err := im.Store.Sessions(ctx, c.Login)
	for _, s := range sessions {
		if s.ID.Tag == c.Tag {
			return im.Store.DeleteSession(ctx, s.ID)
		}
	}
	return err
}
