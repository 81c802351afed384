package probe

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"strings"
	"time"
)

// Key is an Ed25519 key pair.
type Key ed25519.PrivateKey

// NewKey returns a random key.
func NewKey() Key {
	_, private, _ := ed25519.GenerateKey(nil) // the system's source of randomness cannot fail
	return Key(private)
}

// Public returns the public half.
func (k Key) Public() ed25519.PublicKey { return ed25519.PrivateKey(k).Public().(ed25519.PublicKey) }

// Text returns the public half as requests spell it.
func (k Key) Text() string { return Base64(k.Public()) }

// Sign returns the signature of message.
func (k Key) Sign(message []byte) []byte { return ed25519.Sign(ed25519.PrivateKey(k), message) }

// User is a login with its clientKey.
type User struct {
	Login string
	Key   Key
}

// NewUser returns a user whose login is prefix and 10 random characters. No server knows it yet.
func NewUser(prefix string) User {
	return User{Login: prefix + strings.ToLower(rand.Text()[:10]), Key: NewKey()}
}

// Add returns the AddUser request.
func (u User) Add(accessServers ...string) Request {
	payload := Object{"login": u.Login, "clientKey": u.Key.Text()}
	if len(accessServers) > 0 {
		payload["accessServers"] = accessServers
	}
	return Request{"AddUser", payload}
}

// Register adds a NewUser to the server.
func (c *Conn) Register(ctx context.Context, prefix string, accessServers ...string) (User, error) {
	u := NewUser(prefix)
	_, err := c.Do(ctx, u.Add(accessServers...))
	return u, err
}

// Session is one device of a user.
type Session struct {
	User       User
	ID         string
	Key        Key
	StoragePwd string
}

// NewSession returns a device that no server knows yet, so it has no ID.
func NewSession(u User) Session { return Session{User: u, Key: NewKey(), StoragePwd: rand.Text()} }

// Create returns the CreateAuthSession request. The fields in changes replace the usual ones before it is signed.
func (s Session) Create(authNonce string, changes Object) Request {
	p := merge(Object{
		"login": s.User.Login, "sessionKey": s.Key.Text(), "storagePwd": s.StoragePwd, "timeMs": time.Now().UnixMilli(),
		"authNonce": authNonce, "deviceKey": s.User.Key.Text(), "clientInfo": "probe",
	}, changes)
	signed := fmt.Appendf(nil, "AUTH_CREATE_SESSION:%v:%v:%v:%v:%v", p["login"], p["sessionKey"], p["storagePwd"], p["timeMs"], p["authNonce"])
	return Request{"CreateAuthSession", merge(Object{"signatureB64": Base64(s.User.Key.Sign(signed))}, p)}
}

// Login returns the SessionLogin request. The fields in changes replace the usual ones before it is signed.
func (s Session) Login(nonce string, changes Object) Request {
	p := merge(Object{"sessionId": s.ID, "sessionKey": s.Key.Text(), "timeMs": time.Now().UnixMilli(), "clientInfo": "probe"}, changes)
	signed := fmt.Appendf(nil, "SESSION_LOGIN:%v:%v:%s", p["sessionId"], p["timeMs"], nonce)
	return Request{"SessionLogin", merge(Object{"signatureB64": Base64(s.Key.Sign(signed))}, p)}
}

// With returns a copy of the request with these fields set. A nil value removes its field.
func (r Request) With(changes Object) Request {
	return Request{r.Op, merge(merge(Object{}, r.Payload), changes)}
}

func merge(into, changes Object) Object {
	for name, value := range changes {
		into[name] = value
		if value == nil {
			delete(into, name)
		}
	}
	return into
}

// LogIn logs the connection in as a new device of u. It signs any server's challenge,
// so it is only for throwaway users.
func (c *Conn) LogIn(ctx context.Context, u User) (Session, error) { return c.LogInWith(ctx, u, nil) }

// LogInWith is LogIn with more fields in CreateAuthSession.
func (c *Conn) LogInWith(ctx context.Context, u User, fields Object) (Session, error) {
	s := NewSession(u)
	challenge, err := c.Do(ctx, Request{"AuthChallenge", Object{"login": u.Login}})
	if err != nil {
		return s, err
	}
	created, err := c.Do(ctx, s.Create(challenge.Text("authNonce"), fields))
	s.ID = created.Text("sessionId")
	return s, err
}

// Resume logs the connection in as a device that LogIn made.
func (c *Conn) Resume(ctx context.Context, s Session) error {
	challenge, err := c.Do(ctx, Request{"SessionChallenge", Object{"sessionId": s.ID}})
	if err != nil {
		return err
	}
	_, err = c.Do(ctx, s.Login(challenge.Text("nonce"), nil))
	return err
}

// Ack returns the request that acknowledges the very versions in up to 100 SignedMessageArrived events.
func Ack(events ...Frame) Request {
	acks := make([]Object, len(events))
	for i, event := range events {
		p := event.Payload
		acks[i] = Object{"messageKey": p["messageKey"], "revisionTimeMs": p["revisionTimeMs"], "reencryptedAtMs": p["reencryptedAtMs"]}
	}
	return Request{"AckSessionDelivery", Object{"acks": acks}}
}
