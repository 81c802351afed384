package client

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// ErrKeyChanged says that nothing was encrypted to a user, because their key is not the
// trusted one. It comes only with Options.StrictKeys or ConfirmKey, and the error is a *KeyChange.
var ErrKeyChanged = errors.New("the key has changed")

// KeyChange says that a server gives another key for a user than the one that this device
// trusts. By default it is a warning: the Client goes on with the new key until Trust is called.
type KeyChange struct {
	Login    string
	Old, New ed25519.PublicKey
	// Earlier says that the key in doubt is Old. The server lists it as a key that the user once had, but
	// no trusted key has signed for that. What it signed waits on the server until Trust is called with it.
	Earlier bool
}

func (k *KeyChange) Error() string {
	if k.Earlier {
		return fmt.Sprintf("some messages are held back: only the server says that %s once had the key %s", k.Login, e2ee.Fingerprint(k.Old))
	}
	return fmt.Sprintf("the key of %s has changed from %s to %s", k.Login, e2ee.Fingerprint(k.Old), e2ee.Fingerprint(k.New))
}

// Unwrap returns ErrKeyChanged.
func (*KeyChange) Unwrap() error { return ErrKeyChanged }

// userKeys is what this device knows of one user's keys.
type userKeys struct {
	// trusted is the first key seen, or the last one given to Trust. It is nil for a stranger.
	trusted ed25519.PublicKey
	// present is the key in a server's record. It is nil unless a server has just been asked.
	present ed25519.PublicKey
	keyHistory
}

// keyHistory is the stored part of a user's last record.
type keyHistory struct {
	Version  int64         `json:"version"`
	Previous []previousKey `json:"previous,omitempty"`
}

type previousKey struct {
	Key     ed25519.PublicKey `json:"key"`
	UntilMs uint64            `json:"untilMs"`
	// Proven says that more than a server's word shows that the key was the user's.
	// Otherwise a server could list a key of its own, and forge messages with it.
	Proven bool `json:"proven"`
}

// covers reports whether all of b's times lie before the key was replaced.
func (p previousKey) covers(b *envelope.Signed) bool {
	return max(b.TimeMs, b.RevisionTimeMs, b.ReencryptedAtMs) < p.UntilMs
}

// previousAt returns where key first stands in Previous, or -1.
func (h keyHistory) previousAt(key ed25519.PublicKey) int {
	return slices.IndexFunc(h.Previous, func(p previousKey) bool { return p.Key.Equal(key) })
}

// accepts reports whether b is signed by a key that this device knows to have been the user's at b's time.
func (k userKeys) accepts(b *envelope.Signed) bool {
	if k.previousAt(k.trusted) < 0 && b.Verify(k.trusted) {
		return true
	}
	return slices.ContainsFunc(k.Previous, func(p previousKey) bool { return p.Proven && p.covers(b) && b.Verify(p.Key) })
}

// change returns nil unless the present key differs from the trusted one.
func (k userKeys) change(login string) *KeyChange {
	if k.present.Equal(k.trusted) {
		return nil
	}
	return &KeyChange{Login: login, Old: k.trusted, New: k.present}
}

// with returns what is known once record has been seen. own is this device's account.
func (k userKeys) with(record userRecord, own Account) userKeys {
	if k.trusted == nil {
		k.trusted = record.Key
	}
	// A server that lags must not lead this device back to a replaced key, which may be stolen.
	if record.version < k.Version && !record.Key.Equal(k.trusted) && k.previousAt(record.Key) >= 0 {
		k.present = k.trusted
		return k
	}
	login, _ := envelope.SplitUser(record.Login)
	history := keyHistory{Version: record.version}
	next, nextProven := record.Key, record.Key.Equal(k.trusted)
	for i, key := range record.PreviousKeys {
		retired, known := record.retired[i], k.previousAt(key)
		signature, _ := wire.DecodeBase64(retired.SignatureB64) // A damaged one proves nothing.
		proven := key.Equal(k.trusted) || known >= 0 && k.Previous[known].Proven ||
			strings.EqualFold(record.Login, own.Login) && own.secretOf(key) != nil ||
			nextProven && ed25519.Verify(next, wire.RetiredText(login, key, retired.UntilMs), signature)
		if !key.Equal(record.Key) { // An operator can give a user an earlier key back.
			history.Previous = append(history.Previous, previousKey{Key: key, UntilMs: uint64(max(retired.UntilMs, 0)), Proven: proven})
		}
		next, nextProven = key, proven
	}
	return userKeys{trusted: k.trusted, present: record.Key, keyHistory: history}
}

// keysOf returns what is stored about the keys of login, which may be this user's address.
func (c *Client) keysOf(l *ledger, login string) (keys userKeys) {
	if login = strings.ToLower(login); c.isMe(login) {
		login, keys.trusted = l.me, c.account.publicKey()
	} else {
		l.get(inContacts+login, &keys.trusted)
	}
	l.get(inKeyHistories+login, &keys.keyHistory)
	return keys
}

func (c *Client) putKeys(l *ledger, login string, keys userKeys) {
	if login = strings.ToLower(login); c.isMe(login) {
		login = l.me
	} else {
		l.put(inContacts+login, keys.trusted)
	}
	l.put(inKeyHistories+login, keys.keyHistory)
}

func (c *Client) knownKeys(ctx context.Context, login string) (keys userKeys, err error) {
	err = c.view(ctx, func(l *ledger) { keys = c.keysOf(l, login) })
	return keys, err
}

// learnKeys stores what a record says about its user's keys. It writes only if that is news.
func (c *Client) learnKeys(ctx context.Context, record userRecord) (userKeys, error) {
	known, err := c.knownKeys(ctx, record.Login)
	if err != nil {
		return known, err
	}
	keys := known.with(record, c.account)
	if known.trusted == nil || !reflect.DeepEqual(keys.keyHistory, known.keyHistory) {
		err = c.update(ctx, func(l *ledger) {
			keys = c.keysOf(l, record.Login).with(record, c.account)
			c.putKeys(l, record.Login, keys)
		})
	}
	if name := strings.ToLower(record.Login); err == nil {
		if recent, ok := c.recipients.Load(name); ok && !recent.(recentContact).Key.Equal(keys.present) {
			c.recipients.Delete(name)
		}
	}
	return keys, err
}

// Trust accepts a key of login's, after a KeyChange has been looked into. It is either
// the key to expect from now on, or one of the PreviousKeys that Contact has returned.
//
// A replaced key may be stolen, so it counts afterwards only for the time that the user's record
// gives it, if any. Trust therefore calls Sync first, and changes nothing if that fails.
func (c *Client) Trust(ctx context.Context, login string, key ed25519.PublicKey) error {
	login, err := c.UserName(login)
	if err != nil {
		return err
	}
	if _, err := e2ee.X25519PublicKey(key); err != nil {
		return err
	}
	known, err := c.knownKeys(ctx, login)
	if err != nil {
		return err
	}
	if known.trusted != nil && !known.trusted.Equal(key) && known.previousAt(key) < 0 {
		if err := c.Sync(ctx); err != nil {
			return fmt.Errorf("cannot fetch what %s signed with the old key, so the new one is not trusted yet: %w", login, err)
		}
	}
	defer c.recipients.Delete(strings.ToLower(login))
	return c.update(ctx, func(l *ledger) {
		keys := c.keysOf(l, login)
		if i := keys.previousAt(key); i >= 0 {
			keys.Previous[i].Proven = true
		} else {
			keys.trusted = key
		}
		c.putKeys(l, login, keys)
	})
}

// expectedKey returns the key that is trusted for login, or nil.
func (c *Client) expectedKey(ctx context.Context, login string) (ed25519.PublicKey, error) {
	keys, err := c.knownKeys(ctx, login)
	return keys.trusted, err
}
