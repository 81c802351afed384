package core

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	challengeLife  = 60 * time.Second
	maxLoginSkew   = 30 * time.Second
	maxStoragePwd  = 1024
	maxInfoLength  = 200
	sessionTagSize = 20 // 100 random bits; every ack stores it
)

var (
	errNoSession    = wire.Refuse(wire.CodeSessionNotFound, "there is no such session; it may have been revoked")
	errNoStep1      = wire.Refuse(wire.CodeNoStep1Context, "ask for an AuthChallenge on this connection first; one lasts 60 s and works once")
	errNoChallenge  = wire.Refuse(wire.CodeNoChallenge, "ask for a SessionChallenge on this connection first; one lasts 60 s and works once")
	errTimeSkew     = wire.Refuse(wire.CodeTimeSkew, "timeMs is more than 30 s from the server's clock; check this device's clock")
	errKeyNotActual = wire.Refuse(wire.CodeDeviceKeyNotActual, "deviceKey is not this user's key")
	errBadSignature = wire.Refuse(wire.CodeBadSignature, "the signature does not match")
)

func empty(code, field string) *wire.Error { return wire.Refuse(code, "%s is empty", field) }

func (c *Core) authChallenge(ctx context.Context, call *call, p *wire.Login) (any, error) {
	if blank(p.Login) {
		return nil, empty(wire.CodeEmptyLogin, "login")
	}
	conn, err := c.deps.Connections.Conn(ctx, call.ConnID)
	if err != nil {
		return nil, err
	}
	if conn.LoggedIn() {
		return nil, wire.Refuse(wire.CodeAlreadyAuthed, "this connection is already logged in")
	}
	login := strings.TrimSpace(p.Login)
	if store.IsForeign(c.localName(login)) {
		return nil, wire.Refuse(wire.CodeUnknownUser, "a user of another host logs in at their own server")
	}
	user, err := c.lookup(ctx, login)
	if err == nil && user.Deleted { // The operator may just have undone that.
		user, err = c.newest(ctx, user.Login)
	}
	if err != nil {
		return nil, refuseIf(err, store.ErrNotFound, wire.Refuse(wire.CodeUnknownUser, "there is no such user"))
	}
	if user.Deleted {
		return nil, userDeleted(user)
	}
	nonce, err := c.challenge(ctx, call, store.Challenge{Login: strings.ToLower(user.Login)})
	return wire.AuthNonce{AuthNonce: nonce}, err
}

func (c *Core) sessionChallenge(ctx context.Context, call *call, p *wire.SessionRef) (any, error) {
	nonce, err := c.challengeSession(ctx, call, p.SessionID)
	return wire.Nonce{Nonce: nonce}, err
}

func (c *Core) challengeSession(ctx context.Context, call *call, sessionID string) (nonce string, err error) {
	if blank(sessionID) {
		return "", empty(wire.CodeEmptySessionID, "sessionId")
	}
	if _, err := c.session(ctx, sessionID); err != nil {
		return "", err
	}
	return c.challenge(ctx, call, store.Challenge{SessionID: sessionID})
}

// challenge names this server in the nonce, so that a client can refuse one that was passed on by another.
func (c *Core) challenge(ctx context.Context, call *call, challenge store.Challenge) (nonce string, err error) {
	challenge.Nonce = wire.HostPort(c.config.Info.URL) + "|" + rand.Text()
	challenge.ExpiresMs = c.deps.Now().Add(challengeLife).UnixMilli()
	return challenge.Nonce, c.deps.Connections.SetChallenge(ctx, call.ConnID, challenge)
}

// challenged returns the caller's connection, without its challenge if that has expired.
func (c *Core) challenged(ctx context.Context, call *call) (store.Conn, error) {
	conn, err := c.deps.Connections.Conn(ctx, call.ConnID)
	if c.deps.Now().UnixMilli() > conn.Challenge.ExpiresMs {
		conn.Challenge = store.Challenge{}
	}
	return conn, err
}

func (c *Core) createSession(ctx context.Context, call *call, p *wire.CreateSession) (any, error) {
	conn, err := c.challenged(ctx, call)
	if err != nil {
		return nil, err
	}
	if err := c.checkCreateFields(conn.Challenge, p); err != nil {
		return nil, err
	}
	newestFirst, err := parseOrder(p.Order)
	if err != nil {
		return nil, err
	}
	user, err := c.recent(ctx, conn.Challenge.Login)
	if err == nil && !namesKey(p, user) {
		user, err = c.newest(ctx, conn.Challenge.Login)
	}
	if err != nil {
		return nil, refuseIf(err, store.ErrNotFound, errNoStep1)
	}
	sessionKey, err := verifyCreate(user, p)
	if err != nil {
		return nil, err
	}
	if err := c.checkMayLogIn(ctx, conn.Challenge.Login); err != nil {
		return nil, err
	}
	id, err := c.addSession(ctx, store.Session{
		ID:  store.SessionID{Login: conn.Challenge.Login, Tag: rand.Text()[:sessionTagSize]},
		Key: sessionKey, StoragePwd: p.StoragePwd, Epoch: user.Epoch,
		ClientInfo: shorten(p.ClientInfo), RequestInfo: shorten(conn.Agent), LastAuthMs: c.deps.Now().UnixMilli(),
	})
	if err != nil {
		return nil, doing("adding a session", err)
	}
	// A key change that came meanwhile may have ended the user's sessions before this one was among them.
	if err := c.checkEpoch(ctx, id.Login, user.Epoch, errKeyNotActual); err != nil {
		return nil, errors.Join(err, c.deps.Store.DeleteSession(ctx, id))
	}
	if p.SkipBacklog {
		if err := c.skipBacklog(ctx, id); err != nil {
			return nil, errors.Join(doing("skipping the backlog", err), c.deps.Store.DeleteSession(ctx, id))
		}
	}
	err = c.logIn(ctx, call, conn.Challenge, store.Session{ID: id}, newestFirst)
	// A session that nobody got would only take up a slot. After any other error the connection may have it.
	if errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrGone) {
		return nil, errors.Join(refuseIf(err, store.ErrConflict, errNoStep1), c.deps.Store.DeleteSession(ctx, id))
	}
	return wire.SessionRef{SessionID: id.String()}, err
}

func (c *Core) checkCreateFields(challenge store.Challenge, p *wire.CreateSession) error {
	switch {
	case challenge.Login == "":
		return errNoStep1
	case blank(p.Login):
		return empty(wire.CodeEmptyLogin, "login")
	case c.localName(strings.TrimSpace(p.Login)) != challenge.Login:
		return wire.Refuse(wire.CodeLoginMismatch, "the challenge was for another login")
	case blank(p.StoragePwd):
		return empty(wire.CodeEmptyStoragePwd, "storagePwd")
	case len(p.StoragePwd) > maxStoragePwd:
		return wire.Refuse(wire.CodeBadFields, "storagePwd is at most %d bytes", maxStoragePwd)
	case blank(p.SessionKey):
		return empty(wire.CodeEmptySessionKey, "sessionKey")
	case blank(p.SignatureB64):
		return empty(wire.CodeEmptySignature, "signatureB64")
	case c.skewed(p.TimeMs):
		return errTimeSkew
	case blank(p.AuthNonce):
		return empty(wire.CodeEmptyAuthNonce, "authNonce")
	case p.AuthNonce != challenge.Nonce:
		return wire.Refuse(wire.CodeAuthNonceMismatch, "authNonce is not this connection's latest challenge")
	case firstSet(p.DeviceKey, p.ClientKey) == "":
		return empty(wire.CodeEmptyDeviceKey, "deviceKey")
	}
	return nil
}

func namesKey(p *wire.CreateSession, user store.User) bool {
	key, err := wire.ParseKey(firstSet(p.DeviceKey, p.ClientKey))
	return err == nil && key.Equal(user.ClientKey)
}

// checkEpoch returns outdated if the user's key has been replaced since the given epoch.
func (c *Core) checkEpoch(ctx context.Context, login string, epoch int64, outdated *wire.Error) error {
	user, err := c.reload(ctx, login, directory.Usual)
	switch {
	case err != nil:
		return refuseIf(err, store.ErrNotFound, outdated)
	case user.Deleted:
		return userDeleted(user)
	case epoch < user.Epoch:
		return outdated
	}
	return nil
}

// verifyCreate returns the session key that the user vouched for.
func verifyCreate(user store.User, p *wire.CreateSession) (ed25519.PublicKey, error) {
	if !namesKey(p, user) {
		return nil, errKeyNotActual
	}
	sessionKey, err := wire.ParseKey(p.SessionKey)
	if errors.Is(err, wire.ErrKeyAlgorithm) {
		return nil, wire.Refuse(wire.CodeUnsupportedKeyAlgorithm, "sessionKey: %v", err)
	}
	if err != nil {
		return nil, wire.Refuse(wire.CodeBadBase64, "sessionKey: %v", err)
	}
	signature, err := wire.DecodeBase64(p.SignatureB64)
	if err != nil {
		return nil, wire.Refuse(wire.CodeBadBase64, "signatureB64 is not base64")
	}
	if !ed25519.Verify(user.ClientKey, p.SignedText(), signature) {
		return nil, errBadSignature
	}
	return sessionKey, nil
}

func (c *Core) sessionLogin(ctx context.Context, call *call, p *wire.SessionLogin) (any, error) {
	conn, err := c.challenged(ctx, call)
	if err != nil {
		return nil, err
	}
	if err := c.checkLoginFields(conn.Challenge, p); err != nil {
		return nil, err
	}
	newestFirst, err := parseOrder(p.Order)
	if err != nil {
		return nil, err
	}
	session, err := c.session(ctx, p.SessionID)
	if err != nil {
		return nil, err
	}
	if key, err := wire.ParseKey(p.SessionKey); err != nil || !key.Equal(session.Key) {
		return nil, wire.Refuse(wire.CodeSessionKeyNotActual, "sessionKey is not this session's key")
	}
	signature, err := wire.DecodeBase64(p.SignatureB64)
	if err != nil || !ed25519.Verify(session.Key, p.SignedText(conn.Challenge.Nonce), signature) {
		return nil, errBadSignature
	}
	err = c.together(
		func() error { return c.checkEpoch(ctx, session.ID.Login, session.Epoch, errNoSession) },
		func() error { return c.checkMayLogIn(ctx, session.ID.Login) },
	)
	if err != nil {
		return nil, err
	}
	err = c.deps.Store.UpdateSession(ctx, session.ID, func(s *store.Session) {
		s.LastAuthMs, s.RequestInfo = c.deps.Now().UnixMilli(), shorten(conn.Agent)
		session = *s
		s.ClientInfo = firstSet(shorten(p.ClientInfo), s.ClientInfo)
	})
	if err != nil {
		return nil, refuseIf(err, store.ErrNotFound, errNoSession)
	}
	if err := c.logIn(ctx, call, conn.Challenge, session, newestFirst); err != nil {
		return nil, refuseIf(err, store.ErrConflict, errNoChallenge)
	}
	return wire.StoragePwd{
		StoragePwd: session.StoragePwd, Checkpoint: session.Checkpoint, AllDelivered: c.allDelivered(ctx, session.ID.Login),
	}, nil
}

func (c *Core) checkLoginFields(challenge store.Challenge, p *wire.SessionLogin) error {
	switch {
	case blank(p.SessionID):
		return empty(wire.CodeEmptySessionID, "sessionId")
	case challenge.SessionID == "":
		return errNoChallenge
	case p.SessionID != challenge.SessionID:
		return wire.Refuse(wire.CodeSessionIDMismatch, "the challenge was for another session")
	case c.skewed(p.TimeMs):
		return errTimeSkew
	case blank(p.SignatureB64):
		return empty(wire.CodeEmptySignature, "signatureB64")
	case blank(p.SessionKey):
		return empty(wire.CodeEmptySessionKey, "sessionKey")
	}
	return nil
}

// logIn makes the connection a listener before its backlog is read. A sender commits
// before it looks for listeners, so no block can fall between the two.
func (c *Core) logIn(ctx context.Context, call *call, spent store.Challenge, session store.Session, newestFirst bool) error {
	backlog := c.wholeBacklog(call.ConnID, session.ID, session.Resends, newestFirst)
	c.sendAfterReply(call, backlog)
	return doing("logging the connection in", c.deps.Connections.LogIn(ctx, call.ConnID, spent.Nonce, session.ID, c.underWay(backlog)))
}

func (c *Core) skewed(timeMs int64) bool {
	now := c.deps.Now()
	return timeMs < now.Add(-maxLoginSkew).UnixMilli() || timeMs > now.Add(maxLoginSkew).UnixMilli()
}

// shorten bounds a device's description, which is only there to be shown.
func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxInfoLength)], "")
}
