package link

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Session is this device's standing with one server.
type Session struct {
	ID string `json:"id"`
	// Salt and the account's key give the session's key, so the store holds no secret.
	Salt string `json:"salt"`
	// Checkpoint rises with each commit that stores something which the server has.
	Checkpoint uint64 `json:"checkpoint,omitempty"`
	// Offered is the highest Checkpoint that may have gone to the server with an ack.
	Offered uint64 `json:"offered,omitempty"`
	// Confirmed is the highest that the server is known to have taken.
	Confirmed uint64 `json:"confirmed,omitempty"`
}

// Backlog is what a login asks to be sent. A plain server always sends all of it, oldest first.
type Backlog struct {
	NewestFirst bool
	// Skip says that the device should have a session which is owed nothing old.
	Skip bool
}

func (b Backlog) order() string {
	if b.NewestFirst {
		return wire.OrderNewest
	}
	return ""
}

func (l *Link) sessionKey(s Session) (secret ed25519.PrivateKey, spelt string) {
	secret = ed25519.NewKeyFromSeed(self.Derive(l.Me.Key(), "shinedm session key|"+s.Salt))
	return secret, "ed25519/" + wire.EncodeBase64(self.Public(secret))
}

// signIn logs cn in, with the device's session there or a new one.
func (l *Link) signIn(ctx context.Context, cn *Conn, route Route) (err error) {
	if err := l.Keeper.Check(ctx, cn); err != nil {
		return err
	}
	listed, _, err := l.Keeper.Servers(ctx)
	if err != nil {
		return err
	}
	if route.Server == "" && !wire.Lists(listed, cn.Server) {
		return ErrStartOver
	}
	if route.Backlog != nil && !cn.IsPlain() {
		cn.Backlog = *route.Backlog
	}
	cn.Session, err = l.Keeper.Session(ctx, cn.Server)
	if err != nil {
		return err
	}
	if cn.Session.ID == "" {
		return l.createSession(ctx, cn)
	}
	checkpoint, err := l.resumeSession(ctx, cn)
	switch {
	case Code(err) == wire.CodeSessionNotFound && (refusalIn(err).Revoked || cn.IsPlain()):
		return l.SessionEnded(ctx, cn, "")
	case Code(err) == wire.CodeSessionNotFound: // The server lost it, and nobody meant to sign the device out.
		return cmp.Or(l.Keeper.Ended(ctx, cn, false), ErrStartOver)
	case err != nil:
		return err
	case cn.Backlog.Skip: // Only a new session can begin with no backlog.
		cn.Close()
		return cmp.Or(l.Keeper.Ended(ctx, cn, false), l.CloseSession(ctx, cn.Server, cn.Session), ErrStartOver)
	}
	return l.Keeper.Resumed(ctx, cn, checkpoint)
}

// SessionEnded records that a server has closed cn's session for reason, and returns the error that says so.
func (l *Link) SessionEnded(ctx context.Context, cn *Conn, reason string) error {
	switch reason {
	case "key_changed":
		return ErrKeyReplaced
	case "user_deleted":
		return ErrAccountDeleted
	}
	return errors.Join(ErrRevoked, l.Keeper.Ended(ctx, cn, true))
}

// CloseSession ends one of this device's sessions, if server still has it.
func (l *Link) CloseSession(ctx context.Context, server string, s Session) error {
	err := l.Reach(ctx, Route{Server: server, Once: true}, func(cn *Conn) error {
		cn.Session = s
		if _, err := l.resumeSession(ctx, cn); err != nil {
			return err
		}
		return cn.Call(ctx, wire.OpCloseActiveSession, wire.Empty{}, nil)
	})
	if err != nil && Code(err) != wire.CodeSessionNotFound && Code(err) != wire.CodeMovedAway {
		return fmt.Errorf("closing the session at %s: %w", server, err)
	}
	return nil
}

func (l *Link) createSession(ctx context.Context, cn *Conn) error {
	var challenge wire.AuthNonce
	if err := cn.Call(ctx, wire.OpAuthChallenge, wire.Login{Login: l.Me.Login}, &challenge); err != nil {
		return err
	}
	if err := checkChallenge(cn.Server, challenge.AuthNonce); err != nil {
		return err
	}
	cn.Session.Salt = rand.Text()
	_, sessionKey := l.sessionKey(cn.Session)
	request := wire.CreateSession{
		Login:       l.Me.Login,
		SessionKey:  sessionKey,
		StoragePwd:  rand.Text(), // The protocol wants one. This client keeps nothing under it.
		TimeMs:      int64(l.Me.Clock.NowMs()),
		AuthNonce:   challenge.AuthNonce,
		DeviceKey:   wire.EncodeBase64(l.Me.PublicKey()),
		ClientInfo:  l.DeviceName,
		Order:       cn.Backlog.order(),
		SkipBacklog: cn.Backlog.Skip,
	}
	request.SignatureB64 = wire.EncodeBase64(ed25519.Sign(l.Me.Key(), request.SignedText()))
	var created wire.SessionRef
	if err := cn.Call(ctx, wire.OpCreateAuthSession, request, &created); err != nil {
		return err
	}
	cn.Session.ID = created.SessionID
	err := l.Keeper.Created(ctx, cn)
	if errors.Is(err, ErrStartOver) {
		// Another process on this store was first, and one device should be listed once.
		// The answer may be stuck behind a backlog that nobody reads, so it is not waited for long.
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = cn.Call(brief, wire.OpCloseActiveSession, created, nil)
	}
	return err
}

// resumeSession returns the highest checkpoint that the session has acknowledged.
func (l *Link) resumeSession(ctx context.Context, cn *Conn) (checkpoint uint64, err error) {
	nonce, err := cn.sessionChallenge(ctx)
	if err != nil {
		return 0, err
	}
	if err := checkChallenge(cn.Server, nonce); err != nil {
		return 0, err
	}
	secret, sessionKey := l.sessionKey(cn.Session)
	request := wire.SessionLogin{
		SessionID:  cn.Session.ID,
		SessionKey: sessionKey,
		TimeMs:     int64(l.Me.Clock.NowMs()),
		ClientInfo: l.DeviceName,
		Order:      cn.Backlog.order(),
	}
	request.SignatureB64 = wire.EncodeBase64(ed25519.Sign(secret, request.SignedText(nonce)))
	var reply wire.StoragePwd
	err = cn.Call(ctx, wire.OpSessionLogin, request, &reply)
	cn.allDelivered.Store(reply.AllDelivered)
	return reply.Checkpoint, err
}

// sessionChallenge uses the one that came with the greeting, unless much of its minute has passed.
func (cn *Conn) sessionChallenge(ctx context.Context) (nonce string, err error) {
	challenge := wire.Nonce{Nonce: cn.nonce}
	cn.nonce = ""
	if challenge.Nonce == "" || cn.greeted.SessionID != cn.Session.ID || time.Since(cn.greetedAt) > 20*time.Second {
		err = cn.Call(ctx, wire.OpSessionChallenge, wire.SessionRef{SessionID: cn.Session.ID}, &challenge)
	}
	return challenge.Nonce, err
}

func checkChallenge(server, nonce string) error {
	if wire.ChallengeIsFrom(server, nonce) {
		return nil
	}
	named, _, _ := strings.Cut(nonce, "|")
	return fmt.Errorf("will not log in: %s sent a challenge for %.80q. "+
		"Dial the server by that name, or have its operator correct its public URL", server, named)
}
