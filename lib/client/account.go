package client

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/self"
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

// aroundPasted is what editors and messengers put around a pasted text.
const aroundPasted = "\ufeff \t\r\n\"'`“”«»"

// ParseRecovery reads a recovery file, or a recovery key alone. Login and Server
// are empty where the text does not give them. Lines of any other kind are skipped.
func ParseRecovery(text string) (Account, error) {
	text = strings.Trim(text, aroundPasted)
	fields := map[string]string{}
	var retired []string
	var contacts map[string]ed25519.PublicKey
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		name, value, _ := strings.Cut(line, ":")
		name, value = strings.ToLower(strings.Trim(name, aroundPasted)), strings.Trim(value, aroundPasted)
		switch name {
		case "retired":
			retired = append(retired, value)
		case "contact":
			user, spelt, _ := strings.Cut(value, " ")
			key, err := wire.ParseKey(strings.TrimSpace(spelt))
			if err != nil || !envelope.ValidUser(user) {
				return Account{}, errors.New(`a "contact:" line of the recovery text is damaged: it has a name and then a key`)
			}
			if contacts == nil {
				contacts = map[string]ed25519.PublicKey{}
			}
			contacts[strings.ToLower(user)] = key
		case "login", "server", "key":
			if earlier, ok := fields[name]; ok && earlier != value {
				return Account{}, fmt.Errorf("the recovery text has two different %q lines; keep one account's", name+":")
			}
			fields[name] = value
		}
	}
	account := Account{Login: fields["login"], Server: fields["server"], Key: parseSeed(cmp.Or(fields["key"], text)), Contacts: contacts}
	if account.Key == nil {
		return Account{}, errors.New(`found no recovery key: it is 43 or 44 characters of base64, alone or on a line after "key:"`)
	}
	for _, seed := range retired {
		key := parseSeed(seed)
		if key == nil {
			return Account{}, errors.New(`a "retired:" line of the recovery text is damaged: its key is 43 or 44 characters of base64`)
		}
		if self.SecretOf(account.Keys(), self.Public(key)) == nil {
			account.Retired = append(account.Retired, key)
		}
	}
	return account, nil
}

// parseSeed returns nil unless text is a seed in either kind of base64. It may have spaces in it.
func parseSeed(text string) ed25519.PrivateKey {
	digits := strings.Join(strings.Fields(text), "")
	digits = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(digits, "="))
	seed, err := base64.RawStdEncoding.DecodeString(digits)
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil
	}
	return ed25519.NewKeyFromSeed(seed)
}

func badLogin(login string) error {
	return fmt.Errorf("%.80q is not a login: %s", login, envelope.LoginRule)
}
