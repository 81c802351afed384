// Package trust decides whose key is whose. The first key seen for a user is pinned. A new one is followed
// only if the pinned one has signed for it. Any other is held until a person trusts it: nothing is encrypted
// to a held key, and nothing that it has signed is accepted.
package trust

import (
	"context"
	"crypto/ed25519"
	"errors"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// askEvery is how long a user is written to without asking a server about them again.
	askEvery = time.Minute
	// maxRecent bounds how many such users are remembered.
	maxRecent = 10_000
)

// Keys is one device's view of its contacts' keys.
type Keys struct {
	// Confirm, if not nil, is asked about a held key before a write fails for it. It returns nil once the key is trusted.
	Confirm func(context.Context, *history.KeyChange) error

	me     *self.User
	db     *history.DB
	link   *link.Link
	warn   func(error)
	recent *lru.Cache[string, recent]
}

// recent is a user whom a server has just described. The key is not here, since another process may change the pin.
type recent struct {
	login string
	until time.Time
}

// New returns the Keys that db stores. warn is told of each change of key.
func New(l *link.Link, db *history.DB, warn func(error)) *Keys {
	cache, _ := lru.New[string, recent](maxRecent) // It fails only for a size of 0.
	return &Keys{me: l.Me, db: db, link: l, warn: warn, recent: cache}
}

// Pin returns what is stored about login's keys.
func (k *Keys) Pin(ctx context.Context, login string) (history.Pin, error) {
	return history.Read(ctx, k.db, func(tx *history.Tx) history.Pin { return tx.Pin(login) })
}

// Learn stores what a record says about its user's keys. It writes only if that is news.
func (k *Keys) Learn(ctx context.Context, record link.Record) (history.Pin, error) {
	return k.learn(ctx, record, history.Own)
}

// learn gives a first pin that source, as long as the user's other devices have not been heard from.
func (k *Keys) learn(ctx context.Context, record link.Record, source history.Source) (pin history.Pin, err error) {
	var change *history.KeyChange
	err = k.db.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		pin = tx.Pin(record.Login)
		if k.me.Is(record.Login) && !record.Key.Equal(pin.Key) {
			return // The user's own key is not a server's to change.
		}
		if pin.Key == nil && !tx.Settled() {
			pin.Source = source
		}
		pin, change = afterRecord(k.me, pin, record, tx.Strict())
		tx.SetPin(record.Login, pin)
		if change != nil {
			tx.AnnounceKeyChange(change)
		}
	})
	if err == nil && change != nil && change.Followed {
		k.warn(change)
	}
	return pin, err
}

// LookUp asks a server about the user whom a person has typed, and learns from the answer.
func (k *Keys) LookUp(ctx context.Context, route link.Route, typed string) (record link.Record, pin history.Pin, err error) {
	if _, err := k.me.Resolve(typed); err != nil {
		return record, pin, err
	}
	var login string
	err = k.link.Reach(ctx, route, func(cn *link.Conn) (err error) {
		login, err = k.me.Resolve(typed) // The server may just have told this device its own host.
		if err != nil {
			return err
		}
		record, err = cn.LookUp(ctx, login)
		return err
	})
	if errors.Is(err, link.ErrNoUser) {
		if known, _ := k.Pin(ctx, login); known.Key != nil {
			return record, pin, link.Errorf(link.ErrUserLost, "%w", err)
		}
	}
	if err != nil {
		return record, pin, err
	}
	pin, err = k.Learn(ctx, record)
	return record, pin, err
}

// Recipient is a user who may be written to.
type Recipient struct {
	// Login is spelt as it was registered.
	Login string
	Key   ed25519.PublicKey
}

// Recipient returns the key to encrypt to, which is always the pinned one. If another is held, the error is a *KeyChange.
func (k *Keys) Recipient(ctx context.Context, route link.Route, typed string) (Recipient, error) {
	login, err := k.me.Resolve(typed)
	if err != nil {
		return Recipient{}, err
	}
	if k.me.Is(login) {
		return Recipient{k.me.Login, k.me.PublicKey()}, nil
	}
	known, ok := k.recent.Get(strings.ToLower(login))
	if !ok || time.Now().After(known.until) {
		record, _, err := k.LookUp(ctx, route, login)
		if err != nil {
			return Recipient{}, err
		}
		known = recent{record.Login, time.Now().Add(askEvery)}
		k.recent.Add(strings.ToLower(record.Login), known)
	}
	var pin history.Pin
	var strict bool
	if err := k.db.View(ctx, func(tx *history.Tx) { pin, strict = tx.Pin(known.login), tx.Strict() }); err != nil {
		return Recipient{}, err
	}
	change := HeldChange(pin)
	if change == nil {
		return Recipient{known.login, pin.Key}, k.me.CheckAddressable(known.login)
	}
	if pin.Held.Deleted { // Nobody is left to compare the key with, so the message would wait for ever.
		return Recipient{}, wire.Refuse(wire.CodeUserDeleted, "the account of %s has been deleted", known.login)
	}
	if strict || k.Confirm == nil {
		return Recipient{}, change
	}
	if err := k.Confirm(ctx, change); err != nil {
		return Recipient{}, err
	}
	return Recipient{known.login, change.New}, k.me.CheckAddressable(known.login)
}

// Likely returns what Recipient most likely will, and is false if it would have to ask a server or a person.
func (k *Keys) Likely(tx *history.Tx, login string) (Recipient, bool) {
	if k.me.Is(login) {
		return Recipient{k.me.Login, k.me.PublicKey()}, true
	}
	known, ok := k.recent.Get(strings.ToLower(login))
	if !ok || time.Now().After(known.until) {
		return Recipient{}, false
	}
	pin := tx.Pin(login)
	return Recipient{known.login, pin.Key}, pin.Key != nil && pin.Held == nil
}

// HeldChange returns nil unless pin holds a key back.
func HeldChange(pin history.Pin) *history.KeyChange {
	if pin.Held == nil {
		return nil
	}
	return &history.KeyChange{Login: pin.Held.Login, Old: pin.Key, New: pin.Held.Key}
}

// Held returns every key that waits for a person.
func (k *Keys) Held(ctx context.Context) (held []history.KeyChange, err error) {
	err = k.db.View(ctx, func(tx *history.Tx) {
		for _, login := range append(tx.Pinned(), k.me.Canonical(k.me.Login)) {
			pin, first := tx.Pin(login), len(held)
			if change := HeldChange(pin); change != nil {
				held = append(held, *change)
			}
			for _, previous := range pin.Previous {
				if previous.Doubted && !previous.Proven {
					held = append(held, history.KeyChange{Login: login, Old: previous.Key, New: pin.Key, Earlier: true})
				}
			}
			dateChanges(tx, held[first:])
		}
	})
	return held, err
}

// dateChanges gives each change the time at which it was announced.
func dateChanges(tx *history.Tx, changes []history.KeyChange) {
	for i, change := range changes {
		for _, announced := range tx.KeyChanges(change.Login) {
			if announced.Old.Equal(change.Old) && announced.New.Equal(change.New) {
				changes[i].Time = announced.Time
			}
		}
	}
}

// EndsOldKey reports whether trusting key would leave the pinned one with no time in which it counts.
func EndsOldKey(pin history.Pin, key ed25519.PublicKey) bool {
	if pin.Key == nil || pin.Key.Equal(key) {
		return false
	}
	if pin.Held != nil && pin.Held.Key.Equal(key) {
		return pin.Held.PreviousAt(pin.Key) < 0
	}
	return pin.PreviousAt(key) < 0
}

// Trust stores a person's word that key is, or was, login's.
func (k *Keys) Trust(ctx context.Context, login string, key ed25519.PublicKey) error {
	return k.db.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		tx.SetPin(login, afterTrust(k.me, tx.Pin(login), key))
	})
}

// Expect pins the keys of a recovery text, for the users who have no pin yet.
func (k *Keys) Expect(ctx context.Context, keys map[string]ed25519.PublicKey) error {
	return k.db.UpdateIfNeeded(ctx, func(tx *history.Tx) {
		for login, key := range keys {
			if tx.Pin(login).Key == nil {
				tx.SetPin(login, history.Pin{Key: key})
			}
		}
	})
}
