package client

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

var (
	// recoveryLabel starts a field. It need not start a line, since a form's field drops line breaks.
	recoveryLabel = regexp.MustCompile(`(?i)(login|server|public key|key|retired|contact) *: *`)
	// pastedKey is 32 bytes in either kind of base64, which a mail may have wrapped anywhere.
	pastedKey = regexp.MustCompile(`^\s*((?:[\w+/-]\s*){42}[\w+/-])=?(?:$|[^\w+/=-])`)
	partOfKey = regexp.MustCompile(`^[\w+/-]{16}`)
)

// ParseRecovery reads a recovery file, or a recovery key alone, also after a mail or a chat has had it.
// Login and Server are empty where the text does not give them. Lines of any other kind are skipped.
func ParseRecovery(text string) (Account, error) {
	text = strings.Join(strings.Fields(wire.Unpaste(text)), " ")
	labels := recoveryLabel.FindAllStringSubmatchIndex(text, -1)
	var account Account
	for i, label := range labels {
		end := len(text)
		if i+1 < len(labels) {
			end = labels[i+1][0]
		}
		if err := account.readField(strings.ToLower(text[label[2]:label[3]]), text[label[1]:end]); err != nil {
			return Account{}, fmt.Errorf("the recovery text is malformed: %w", err)
		}
	}
	if seed := parsePastedKey(text); len(labels) == 0 && seed != nil {
		account.Key = ed25519.NewKeyFromSeed(seed)
	}
	if account.Key == nil {
		return Account{}, errors.New(`found no recovery key: it is 43 or 44 characters of base64, alone or after "key:"`)
	}
	account.Retired = slices.DeleteFunc(account.Retired, func(key ed25519.PrivateKey) bool { return key.Equal(account.Key) })
	return account, nil
}

// readField takes one field of a recovery text. Its value may be followed by other words.
func (a *Account) readField(label, value string) error {
	word, rest, _ := strings.Cut(value, " ")
	switch label {
	case "login":
		return setOnce(&a.Login, label, word)
	case "server":
		return setOnce(&a.Server, label, word)
	case "public key": // "shinedm whoami" prints one, and it looks like a secret one.
		return nil
	case "contact":
		return a.readContact(word, rest)
	}
	seed := parsePastedKey(value)
	if seed == nil && label == "key" { // It may be the end of a sentence.
		return nil
	}
	if seed == nil {
		return errors.New(`a "retired:" line is damaged: its key is 43 or 44 characters of base64`)
	}
	key := ed25519.NewKeyFromSeed(seed)
	switch {
	case label == "key" && a.Key != nil && !a.Key.Equal(key):
		return twoAccounts(label)
	case label == "key":
		a.Key = key
	case self.SecretOf(a.Retired, self.Public(key)) == nil:
		a.Retired = append(a.Retired, key)
	}
	return nil
}

func (a *Account) readContact(login, rest string) error {
	key := ed25519.PublicKey(parsePastedKey(rest))
	if key == nil && !partOfKey.MatchString(rest) { // It may be in the signature of a mail.
		return nil
	}
	if !envelope.ValidUser(login) || key == nil {
		return errors.New(`a "contact:" line needs a login, and a key of 43 or 44 characters of base64`)
	}
	login = strings.ToLower(login)
	if earlier, ok := a.Contacts[login]; ok && !earlier.Equal(key) {
		return fmt.Errorf(`it has two different "contact:" lines for %s; keep the one that you trust`, login)
	}
	if a.Contacts == nil {
		a.Contacts = map[string]ed25519.PublicKey{}
	}
	a.Contacts[login] = key
	return nil
}

func setOnce(field *string, label, value string) error {
	if *field != "" && *field != value {
		return twoAccounts(label)
	}
	*field = value
	return nil
}

func twoAccounts(label string) error {
	return fmt.Errorf("it has two different %q lines; keep one account's", label+":")
}

// parsePastedKey returns the 32 bytes with which text starts, or nil.
func parsePastedKey(text string) []byte {
	match := pastedKey.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	key, err := base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", " ", "").Replace(match[1]))
	if err != nil {
		return nil
	}
	return key
}
