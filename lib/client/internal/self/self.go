// Package self says who a device's user is: their names, their secret keys, and the time that they go by.
// Every other room of the SDK uses it.
package self

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// User is the user of this device. Only its host and its clock ever change.
type User struct {
	Login string
	// Server is where the user is looked up first.
	Server string
	// Keys are the present key and then the retired ones, newest first.
	Keys  []ed25519.PrivateKey
	Clock Clock

	host atomic.Pointer[Host]
}

// Host is where the user is found by people on other hosts.
type Host struct {
	// Name follows the @ of the user's address. It is in lower case, and empty if there is none.
	Name string `json:"host"`
	// WebURL is where the web chat of one of the user's servers is.
	WebURL string `json:"webUrl"`
}

// Host returns the zero Host until one is set.
func (u *User) Host() Host {
	if host := u.host.Load(); host != nil {
		return *host
	}
	return Host{}
}

// SetHost records the user's host.
func (u *User) SetHost(host Host) { u.host.Store(&host) }

// Address returns the user's name for people on other hosts, or nothing if the user has no host.
func (u *User) Address() string {
	if host := u.Host().Name; host != "" {
		return u.Login + "@" + host
	}
	return ""
}

// Resolve returns the name under which this device knows the user whom a person has typed.
func (u *User) Resolve(typed string) (string, error) {
	return wire.TypedUser(wire.LinkedUser(typed), u.Host().Name)
}

// Is reports whether name, as a block spells it, is this user's login or address.
func (u *User) Is(name string) bool {
	login, host := envelope.SplitUser(name)
	return strings.EqualFold(login, u.Login) && (host == "" || strings.EqualFold(host, u.Host().Name))
}

// Canonical returns the one spelling of a name: lower case, and this user's address as a plain login.
func (u *User) Canonical(name string) string {
	if u.Is(name) {
		name = u.Login
	}
	return strings.ToLower(name)
}

// Peer returns the other user of id, as id spells it.
func (u *User) Peer(id envelope.ID) string {
	if u.Is(id.From) {
		return id.To
	}
	return id.From
}

// NameFor returns how this user is spelt in a conversation with peer.
func (u *User) NameFor(peer string) string {
	if strings.Contains(peer, "@") {
		return u.Address()
	}
	return u.Login
}

// CheckAddressable returns an error if this user has no name by which to write to peer.
func (u *User) CheckAddressable(peer string) error {
	name := u.NameFor(peer)
	if name == "" {
		return errors.New("you have no address, so you cannot write to users of other hosts; " +
			"the server's operator can set one with --address-host")
	}
	if len(name) > envelope.MaxAddressLength {
		return fmt.Errorf("your own address %s has %d bytes and the limit is %d, so you cannot write to users of other hosts",
			name, len(name), envelope.MaxAddressLength)
	}
	return nil
}

// Key returns the user's present key.
func (u *User) Key() ed25519.PrivateKey { return u.Keys[0] }

// PublicKey returns the public half of the present key.
func (u *User) PublicKey() ed25519.PublicKey { return Public(u.Key()) }

// SecretOf returns the present or retired key whose public half is public, or nil.
func (u *User) SecretOf(public ed25519.PublicKey) ed25519.PrivateKey { return SecretOf(u.Keys, public) }

// Open decrypts a block's body with whichever of the user's keys it was encrypted to.
func (u *User) Open(b *envelope.Signed) (string, error) {
	for _, key := range u.Keys {
		plaintext, err := e2ee.Open(key, b.Key(), b.RevisionTimeMs, b.Body)
		if !errors.Is(err, e2ee.ErrDecrypt) {
			return plaintext, err
		}
	}
	return "", e2ee.ErrDecrypt
}

// Tombstone returns the block with which this user deletes the message id.
func (u *User) Tombstone(id envelope.ID) envelope.Block {
	b := envelope.Block{ID: id, Type: envelope.MessageDeletedByRecipient}
	b.RevisionTimeMs = u.Clock.NowMs()
	if u.Is(id.From) {
		b.Type = envelope.MessageDeletedBySender
	}
	return b
}

// Boundary returns the block with which this user deletes all that is older than timeMs in the conversation with peer.
func (u *User) Boundary(peer string, timeMs uint64, nonce uint32) envelope.Block {
	id := envelope.ID{From: u.NameFor(peer), To: peer, TimeMs: timeMs, Nonce: nonce}
	return envelope.Block{ID: id, Type: envelope.ConversationDeletedByFrom}
}

// Public returns the public half of key.
func Public(key ed25519.PrivateKey) ed25519.PublicKey { return key.Public().(ed25519.PublicKey) }

// SecretOf returns the one of keys whose public half is public, or nil.
func SecretOf(keys []ed25519.PrivateKey, public ed25519.PublicKey) ed25519.PrivateKey {
	for _, key := range keys {
		if public.Equal(key.Public()) {
			return key
		}
	}
	return nil
}

// Derive returns 32 secret bytes for one use of key.
func Derive(key ed25519.PrivateKey, use string) []byte {
	mac := hmac.New(sha256.New, key.Seed())
	mac.Write([]byte(use))
	return mac.Sum(nil)
}
