package core

import (
	"context"
	"errors"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Why a session was revoked, as SessionRevoked tells it.
const (
	reasonClosed  = "closed"
	reasonEvicted = "too_many_sessions"
	reasonNewKey  = "key_changed"
	reasonDeleted = "user_deleted"
)

// SignOut revokes the sessions that were made before a user's key was replaced or the user was deleted, and
// closes their connections. It needs no Directory, so it can be given to the Directory before the core exists.
func (d *Deps) SignOut(ctx context.Context, user store.User) error {
	reason := reasonNewKey
	if user.Deleted {
		reason = reasonDeleted
	}
	sessions, err := d.Store.Sessions(ctx, strings.ToLower(user.Login))
	for _, session := range sessions {
		if session.Epoch < user.Epoch {
			err = errors.Join(err, d.endSession(ctx, session.ID, reason))
		}
	}
	return doing("ending the user's sessions", err)
}

func (d *Deps) endSession(ctx context.Context, id store.SessionID, reason string) error {
	connIDs, err := d.revoke(ctx, id)
	return errors.Join(err, d.disconnect(ctx, id, reason, connIDs...))
}

// revoke ends a session and stops its events. It returns the connections that are still to be told.
// They are forgotten first, so that a failure leaves none that listens for a session that is gone,
// and again afterwards, for one that logged in meanwhile.
func (d *Deps) revoke(ctx context.Context, id store.SessionID) (connIDs []string, err error) {
	if connIDs, err = d.forgetListeners(ctx, id); err != nil {
		return nil, err
	}
	if err := d.Store.DeleteSession(ctx, id); err != nil {
		return nil, err
	}
	late, err := d.forgetListeners(ctx, id)
	return append(connIDs, late...), err
}

func (d *Deps) forgetListeners(ctx context.Context, id store.SessionID) (connIDs []string, err error) {
	listeners, err := d.Connections.Listeners(ctx, id.Login)
	for _, l := range listeners {
		if l.Session == id {
			connIDs = append(connIDs, l.ConnID)
			err = errors.Join(err, d.Connections.Remove(ctx, l.ConnID))
		}
	}
	return connIDs, err
}

// disconnect tells connections that their session is revoked, and closes them.
func (d *Deps) disconnect(ctx context.Context, id store.SessionID, reason string, connIDs ...string) (err error) {
	event := encodeEvent(wire.EventSessionRevoked, wire.Revoked{SessionID: id.String(), Reason: reason, TimeMs: d.Now().UnixMilli()})
	for _, connID := range connIDs {
		d.Sockets.Post(ctx, []Post{{ConnID: connID, Frame: event}})
		err = errors.Join(err, d.Sockets.Close(ctx, connID))
	}
	return err
}
