package client

import (
	"crypto/ed25519"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Account is all that makes a user. Whoever holds it can read and write as that user.
type Account struct {
	Login string
	// Server is where the user is looked up first: a ws(s):// or http(s):// URL, or a host.
	// A bare host is dialled with TLS unless it is a loopback address.
	Server string
	Key    ed25519.PrivateKey
	// Retired are the keys that Key has replaced, newest first. They open what was encrypted to them.
	Retired []ed25519.PrivateKey
	// Contacts are other users' keys, by name. New pins those that its Store has no key for,
	// so that a device which stores nothing notices a changed key too. See [Client.PinnedKeys].
	Contacts map[string]ed25519.PublicKey
}

// NewAccount returns an account with a fresh key. Save its Recovery text before Client.Register.
func NewAccount(login, server string) (Account, error) {
	if !envelope.ValidLogin(login) {
		return Account{}, badLogin(login)
	}
	server, err := wire.TypedServerURL(server)
	if err != nil {
		return Account{}, err
	}
	_, key, err := ed25519.GenerateKey(nil)
	return Account{Login: login, Server: server, Key: key}, err
}

// WithNewKey returns the account under a fresh key, with its present key retired.
// Save the result's Recovery text before Client.ReplaceKey.
func (a Account) WithNewKey() (Account, error) {
	_, key, err := ed25519.GenerateKey(nil)
	return Account{Login: a.Login, Server: a.Server, Key: key, Retired: a.Keys(), Contacts: a.Contacts}, err
}

// Keys returns the present key and then the retired ones.
func (a Account) Keys() []ed25519.PrivateKey {
	return slices.Concat([]ed25519.PrivateKey{a.Key}, a.Retired)
}

// Recovery returns the account as the text of a recovery file, which the web chat reads too.
// The text holds the secret keys.
func (a Account) Recovery() string {
	var text strings.Builder
	fmt.Fprintf(&text, "login: %s\nserver: %s\nkey: %s\n", a.Login, a.Server, wire.EncodeBase64(a.Key.Seed()))
	for _, key := range a.Retired {
		fmt.Fprintf(&text, "retired: %s\n", wire.EncodeBase64(key.Seed()))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Contacts)) {
		fmt.Fprintf(&text, "contact: %s %s\n", name, wire.EncodeBase64(a.Contacts[name]))
	}
	return text.String()
}

// String names the account without its key, so that printing one leaks nothing.
func (a Account) String() string { return a.Login + " at " + a.Server }

func badLogin(login string) error {
	return fmt.Errorf("%.80q is not a login: %s", login, envelope.LoginRule)
}
