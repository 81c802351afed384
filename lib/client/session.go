package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
)

// session is this device's standing with one server.
type session struct {
	ID string `json:"id"`
	// Salt and the account's key give the session's key, so the store holds no secret.
	Salt string `json:"salt"`
}

func (s session) key(account Account) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(derive(account.Key, "shinedm session key|"+s.Salt))
}

func spellKey(key ed25519.PrivateKey) string {
	return wire.EncodeBase64(key.Public().(ed25519.PublicKey))
}

// purpose says what a login is for.
type purpose int

const (
	forRequests purpose = iota // It ignores its events.
	forSync
	forListen
)

// login is a connection that is logged in.
type login struct {
	cn      *conn
	session session
	backlogPlan
}

// Login checks the account against its server and signs this device in, even if it was
// signed out. Other methods sign in by themselves, but never after ErrRevoked.
func (c *Client) Login(ctx context.Context) error {
	signIn := func() error {
		if err := c.update(ctx, func(l *ledger) { l.delete(keyRevoked) }); err != nil {
			return err
		}
		return c.withSession(ctx, func(*conn, session) error { return nil })
	}
	if err := signIn(); !errors.Is(err, ErrRevoked) {
		return err
	}
	return signIn() // The first try found the old session gone, and forgot it.
}

// withSession runs do on a connection of its own that is logged in and ignores its events.
func (c *Client) withSession(ctx context.Context, do func(*conn, session) error) error {
	return c.retry(ctx, func() error {
		in, err := c.connect(ctx, forRequests)
		if err != nil {
			return err
		}
		defer in.cn.close()
		return do(in.cn, in.session)
	})
}

// errStartOver says that what was stored has changed under an attempt to connect.
var errStartOver = fmt.Errorf("%w: the device's state keeps changing", ErrUnreachable)

// connect logs in to the first server that will have this device.
func (c *Client) connect(ctx context.Context, why purpose) (in login, failure error) {
	servers, err := c.servers(ctx)
	if err != nil {
		return in, err
	}
	for _, server := range servers {
		if in, err = c.connectTo(ctx, server, why); err == nil || isSignedOut(err) || errors.Is(err, errStartOver) {
			return in, err
		}
		failure = mostHopeful(failure, err)
	}
	if c.findMovedAccount(ctx) {
		return in, errStartOver
	}
	return in, failure
}

func (c *Client) connectTo(ctx context.Context, server string, why purpose) (login, error) {
	var events chan wire.Frame
	if why != forRequests {
		events = make(chan wire.Frame, maxBatch)
	}
	cn, err := c.dial(ctx, server, events)
	if err != nil {
		return login{}, err
	}
	in, err := c.signIn(ctx, cn, why)
	if err != nil {
		cn.close()
	}
	return in, err
}

func (c *Client) signIn(ctx context.Context, cn *conn, why purpose) (in login, err error) {
	changed, err := c.checkAccount(ctx, cn)
	if err != nil {
		return in, err
	}
	if changed && !c.isAccessServer(ctx, cn) {
		return in, errStartOver
	}
	in.cn = cn
	if in.backlogPlan, err = c.planBacklog(ctx, cn, why); err != nil {
		return in, err
	}
	var revoked, known bool
	err = c.view(ctx, func(l *ledger) { revoked, known = l.has(keyRevoked), l.get(inSessions+cn.server, &in.session) })
	switch {
	case err != nil:
		return in, err
	case revoked:
		return in, ErrRevoked
	case !known:
		return c.createSession(ctx, in)
	}
	checkpoint, err := c.resumeSession(ctx, in)
	refusal, _ := errors.AsType[*ServerError](err)
	switch {
	case refusedWith(err, wire.CodeSessionNotFound) && (refusal.Revoked || !cn.info.Offers(wire.FeatureHistory)):
		return in, c.sessionEnded(ctx, in, "")
	case refusedWith(err, wire.CodeSessionNotFound): // The server lost it, and nobody meant to sign the device out.
		return in, cmp.Or(c.forgetSession(ctx, in, false), errStartOver)
	case err != nil:
		return in, err
	case in.skip: // Only a new session can begin with no backlog.
		cn.close()
		return in, cmp.Or(c.Logout(ctx), errStartOver)
	}
	return in, c.compareCheckpoint(ctx, cn.server, checkpoint)
}

// isAccessServer reports whether this user's messages come to cn's server.
func (c *Client) isAccessServer(ctx context.Context, cn *conn) bool {
	listed, _ := c.AccessServers(ctx) // A store that fails here fails the next step too.
	return len(listed) == 0 || wire.Lists(listed, cn.server)
}

// sessionEnded records that a server has closed a session, and returns the error that says why.
func (c *Client) sessionEnded(ctx context.Context, in login, reason string) error {
	switch reason {
	case "key_changed":
		return ErrKeyReplaced
	case "user_deleted":
		return ErrAccountDeleted
	}
	return errors.Join(ErrRevoked, c.forgetSession(ctx, in, true))
}

func (c *Client) forgetSession(ctx context.Context, in login, stayOut bool) error {
	return c.update(ctx, func(l *ledger) {
		var stored session
		if l.get(inSessions+in.cn.server, &stored) && stored == in.session {
			l.delete(inSessions + in.cn.server)
			if stayOut {
				l.put(keyRevoked, true)
			}
		}
	})
}

func (c *Client) createSession(ctx context.Context, in login) (_ login, err error) {
	cn, s := in.cn, &in.session
	var challenge wire.AuthNonce
	if err := cn.call(ctx, wire.OpAuthChallenge, wire.Login{Login: c.account.Login}, &challenge); err != nil {
		return in, err
	}
	if err := checkChallenge(cn.server, challenge.AuthNonce); err != nil {
		return in, err
	}
	s.Salt = rand.Text()
	request := wire.CreateSession{
		Login:       c.account.Login,
		SessionKey:  "ed25519/" + spellKey(s.key(c.account)),
		StoragePwd:  rand.Text(), // The protocol wants one. This client keeps nothing under it.
		TimeMs:      int64(c.clock.nowMs()),
		AuthNonce:   challenge.AuthNonce,
		DeviceKey:   spellKey(c.account.Key),
		ClientInfo:  c.options.DeviceName,
		Order:       in.order(),
		SkipBacklog: in.skip,
	}
	request.SignatureB64 = wire.EncodeBase64(ed25519.Sign(c.account.Key, request.SignedText()))
	var created wire.SessionRef
	if err := cn.call(ctx, wire.OpCreateAuthSession, request, &created); err != nil {
		return in, err
	}
	s.ID = created.SessionID
	var raced bool
	err = c.update(ctx, func(l *ledger) {
		if raced = l.has(inSessions + cn.server); raced {
			return
		}
		l.put(inSessions+cn.server, s)
		l.delete(inResend + cn.server) // A new session is owed all of the history anyway.
		l.delete(inSkipped + cn.server)
		if in.skip {
			l.put(inSkipped+cn.server, true)
			l.put(keyFetched, true)
		}
	})
	if raced {
		// Another process on this store was first. One device should be listed once.
		// The answer may be stuck behind a backlog that nobody reads, so it is not waited for long.
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = cn.call(brief, wire.OpCloseActiveSession, created, nil)
		return in, errStartOver
	}
	return in, err
}

// resumeSession returns the highest checkpoint that the session has acknowledged.
func (c *Client) resumeSession(ctx context.Context, in login) (checkpoint uint64, err error) {
	cn, s := in.cn, in.session
	var challenge wire.Nonce
	if err := cn.call(ctx, wire.OpSessionChallenge, wire.SessionRef{SessionID: s.ID}, &challenge); err != nil {
		return 0, err
	}
	if err := checkChallenge(cn.server, challenge.Nonce); err != nil {
		return 0, err
	}
	key := s.key(c.account)
	request := wire.SessionLogin{
		SessionID:  s.ID,
		SessionKey: "ed25519/" + spellKey(key),
		TimeMs:     int64(c.clock.nowMs()),
		ClientInfo: c.options.DeviceName,
		Order:      in.order(),
	}
	request.SignatureB64 = wire.EncodeBase64(ed25519.Sign(key, request.SignedText(challenge.Nonce)))
	var reply wire.StoragePwd
	err = cn.call(ctx, wire.OpSessionLogin, request, &reply)
	return reply.Checkpoint, err
}

func checkChallenge(server, nonce string) error {
	if wire.ChallengeIsFrom(server, nonce) {
		return nil
	}
	named, _, _ := strings.Cut(nonce, "|")
	return fmt.Errorf("will not log in: %s sent a challenge for %.80q. Dial the server by that name, or have its operator correct its public URL", server, named)
}
