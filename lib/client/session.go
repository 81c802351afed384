package client

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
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
	mac := hmac.New(sha256.New, account.Key.Seed())
	mac.Write([]byte("shinedm session key|" + s.Salt))
	return ed25519.NewKeyFromSeed(mac.Sum(nil))
}

func spellKey(key ed25519.PrivateKey) string {
	return wire.EncodeBase64(key.Public().(ed25519.PublicKey))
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
		cn, s, err := c.connect(ctx, false)
		if err != nil {
			return err
		}
		defer cn.close()
		return do(cn, s)
	})
}

// errStartOver says that what was stored has changed under an attempt to connect.
var errStartOver = fmt.Errorf("%w: the device's state keeps changing", ErrUnreachable)

// connect logs in to the first server that will have this device.
func (c *Client) connect(ctx context.Context, wantEvents bool) (cn *conn, s session, failure error) {
	servers, err := c.servers(ctx)
	if err != nil {
		return nil, s, err
	}
	for _, server := range servers {
		if cn, s, err = c.connectTo(ctx, server, wantEvents); err == nil {
			return cn, s, nil
		}
		if isSignedOut(err) || errors.Is(err, errStartOver) {
			return nil, s, err
		}
		failure = mostHopeful(failure, err)
	}
	if c.findMovedAccount(ctx) {
		return nil, s, errStartOver
	}
	return nil, s, failure
}

func (c *Client) connectTo(ctx context.Context, server string, wantEvents bool) (cn *conn, s session, err error) {
	var events chan wire.Frame
	if wantEvents {
		events = make(chan wire.Frame, 2*wire.MaxAcks)
	}
	if cn, err = c.dial(ctx, server, events); err != nil {
		return nil, s, err
	}
	if s, err = c.signIn(ctx, cn); err != nil {
		cn.close()
		return nil, s, err
	}
	return cn, s, nil
}

func (c *Client) signIn(ctx context.Context, cn *conn) (s session, err error) {
	changed, err := c.checkAccount(ctx, cn)
	if err != nil {
		return s, err
	}
	if changed && !c.isAccessServer(ctx, cn) {
		return s, errStartOver
	}
	var revoked, known bool
	err = c.view(ctx, func(l *ledger) { revoked, known = l.has(keyRevoked), l.get(inSessions+cn.server, &s) })
	switch {
	case err != nil:
		return s, err
	case revoked:
		return s, ErrRevoked
	case !known:
		return c.createSession(ctx, cn)
	}
	if err = c.resumeSession(ctx, cn, s); refusedWith(err, wire.CodeSessionNotFound) {
		err = c.forgetSession(ctx, cn.server, s)
	}
	return s, err
}

// isAccessServer reports whether this user's messages come to cn's server.
func (c *Client) isAccessServer(ctx context.Context, cn *conn) bool {
	listed, _ := c.AccessServers(ctx) // A store that fails here fails the next step too.
	return len(listed) == 0 || slices.ContainsFunc(listed, sameServerAs(cn.server))
}

// forgetSession records that a server has closed s, and returns ErrRevoked.
func (c *Client) forgetSession(ctx context.Context, server string, s session) error {
	err := c.update(ctx, func(l *ledger) {
		var stored session
		if l.get(inSessions+server, &stored) && stored == s {
			l.delete(inSessions + server)
			l.put(keyRevoked, true)
		}
	})
	return errors.Join(ErrRevoked, err)
}

func (c *Client) createSession(ctx context.Context, cn *conn) (s session, err error) {
	var challenge wire.AuthNonce
	if err := cn.call(ctx, wire.OpAuthChallenge, wire.Login{Login: c.account.Login}, &challenge); err != nil {
		return s, err
	}
	if err := checkChallenge(cn.server, challenge.AuthNonce); err != nil {
		return s, err
	}
	s.Salt = rand.Text()
	request := wire.CreateSession{
		Login:      c.account.Login,
		SessionKey: "ed25519/" + spellKey(s.key(c.account)),
		StoragePwd: rand.Text(), // The protocol wants one. This client keeps nothing under it.
		TimeMs:     time.Now().UnixMilli(),
		AuthNonce:  challenge.AuthNonce,
		DeviceKey:  spellKey(c.account.Key),
		ClientInfo: c.options.DeviceName,
	}
	request.SignatureB64 = wire.EncodeBase64(ed25519.Sign(c.account.Key, request.SignedText()))
	var created wire.SessionRef
	if err := cn.call(ctx, wire.OpCreateAuthSession, request, &created); err != nil {
		return s, err
	}
	s.ID = created.SessionID
	var raced bool
	err = c.update(ctx, func(l *ledger) {
		if raced = l.has(inSessions + cn.server); !raced {
			l.put(inSessions+cn.server, s)
		}
	})
	if raced {
		// Another process on this store was first. One device should be listed once.
		// The answer may be stuck behind a backlog that nobody reads, so it is not waited for long.
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = cn.call(brief, wire.OpCloseActiveSession, created, nil)
		return s, errStartOver
	}
	return s, err
}

func (c *Client) resumeSession(ctx context.Context, cn *conn, s session) error {
	var challenge wire.Nonce
	if err := cn.call(ctx, wire.OpSessionChallenge, wire.SessionRef{SessionID: s.ID}, &challenge); err != nil {
		return err
	}
	if err := checkChallenge(cn.server, challenge.Nonce); err != nil {
		return err
	}
	key := s.key(c.account)
	request := wire.SessionLogin{
		SessionID:  s.ID,
		SessionKey: "ed25519/" + spellKey(key),
		TimeMs:     time.Now().UnixMilli(),
		ClientInfo: c.options.DeviceName,
	}
	request.SignatureB64 = wire.EncodeBase64(ed25519.Sign(key, request.SignedText(challenge.Nonce)))
	return cn.call(ctx, wire.OpSessionLogin, request, nil)
}

func checkChallenge(server, nonce string) error {
	if wire.ChallengeIsFrom(server, nonce) {
		return nil
	}
	named, _, _ := strings.Cut(nonce, "|")
	return fmt.Errorf("will not log in: %s sent a challenge for %.80q. Dial the server by that name, or have its operator correct its public URL", server, named)
}
