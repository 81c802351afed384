package history

import (
	"crypto/ed25519"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Pin is what this device believes about one user's keys.
type Pin struct {
	// Key is the only one that is encrypted to. It is nil for a stranger.
	Key ed25519.PublicKey `json:"-"`
	// Version and Previous come from the latest record that had Key.
	Version  int64         `json:"version"`
	Previous []PreviousKey `json:"previous,omitempty"`
	// Held is a record with another key, which waits for a person to trust it.
	Held   *link.Record `json:"held,omitempty"`
	Source Source       `json:"source,omitempty"`
	// Trusted is the key that a person has trusted last, and Trusts counts how often one has.
	Trusted ed25519.PublicKey `json:"trusted,omitempty"`
	Trusts  int               `json:"trusts,omitempty"`
}

// Source says where a Pin's key comes from.
type Source string

const (
	// Own is a key that this device saw first, followed, or was told to trust.
	Own Source = ""
	// Provisional is a server's word to a new device that has not yet heard from the user's other devices.
	Provisional Source = "provisional"
	// Synced is the word of another of the user's devices.
	Synced Source = "synced"
)

// PreviousKey is a key that a record says its user has replaced.
type PreviousKey struct {
	Key     ed25519.PublicKey `json:"key"`
	UntilMs uint64            `json:"untilMs"`
	// Proven says that more than a server's word shows that the key was the user's.
	// Otherwise a server could list a key of its own, and forge messages with it.
	Proven bool `json:"proven"`
	// Leads says that each key from this one to the present one has signed for the next.
	Leads bool `json:"leads,omitempty"`
	// Doubted says that blocks wait for a person to vouch for the key.
	Doubted bool `json:"doubted,omitempty"`
}

// Covers reports whether all of b's times lie before the key was replaced.
func (p PreviousKey) Covers(b *envelope.Signed) bool {
	return max(b.TimeMs, b.RevisionTimeMs, b.ReencryptedAtMs) < p.UntilMs
}

// PreviousAt returns where key first stands in Previous, or -1.
func (p Pin) PreviousAt(key ed25519.PublicKey) int {
	return slices.IndexFunc(p.Previous, func(previous PreviousKey) bool { return previous.Key.Equal(key) })
}

// Pin returns what is stored about the keys of login, who may be this user.
func (tx *Tx) Pin(login string) Pin {
	pin := value[Pin](tx, inPins+tx.me.Canonical(login))
	if tx.me.Is(login) {
		pin.Key = tx.me.PublicKey()
	} else {
		tx.get(inContacts+strings.ToLower(login), &pin.Key)
	}
	return pin
}

// SetPin stores a Pin. It leaves a new key for the reconcile loop to share with the user's other devices.
func (tx *Tx) SetPin(login string, pin Pin) {
	login = tx.me.Canonical(login)
	before := tx.Pin(login)
	newKey := !tx.me.Is(login) && tx.set(inContacts+login, pin.Key)
	if newKey && pin.Source != Synced {
		tx.put(inUnshared+login, before.Key != nil)
	}
	if newKey || !reflect.DeepEqual(pin.Previous, before.Previous) {
		tx.refetchRejected(login)
	}
	if tx.set(inPins+login, pin) || newKey {
		tx.RaiseWork()
	}
}

// fillPin takes a key that another of the user's devices has pinned. It only fills a gap.
func (tx *Tx) fillPin(login string, key ed25519.PublicKey) {
	if !envelope.ValidUser(login) || tx.me.Is(login) {
		return
	}
	pin := tx.Pin(login)
	isGap := pin.Key == nil || pin.Source != Own && !tx.Settled()
	i := pin.PreviousAt(key)
	if !isGap || pin.Key.Equal(key) || i >= 0 && pin.Previous[i].Leads {
		return
	}
	tx.SetPin(login, Pin{Key: key, Source: Synced})
	tx.unset(inUnshared + login)
}

// SharePins turns the pins that this device has made into facts. A key that was merely seen first does not overrule another.
func (tx *Tx) SharePins() {
	for _, login := range tx.under(inUnshared, "") {
		key, known := wire.EncodeBase64(tx.Pin(login).Key), tx.Fact(FactKey, login)
		if known.Value == "" || known.Value != key && value[bool](tx, inUnshared+login) {
			tx.SetFact(FactKey, login, key)
		}
		tx.delete(inUnshared + login)
	}
}

// Pinned returns, in lower case, the other users who have a pinned key.
func (tx *Tx) Pinned() []string { return tx.under(inContacts, "") }

// Strict reports whether even a change of key that the old key has signed needs a person.
func (tx *Tx) Strict() bool { return value[bool](tx, keyStrict) }

// SetStrict changes Strict, for every process that uses the store.
func (tx *Tx) SetStrict(strict bool) { tx.set(keyStrict, strict) }

// KeyChange says that a user has another key than the one that this device had pinned. Package client documents its fields.
type KeyChange struct {
	Login    string            `json:"login"`
	Old      ed25519.PublicKey `json:"old"`
	New      ed25519.PublicKey `json:"new"`
	Earlier  bool              `json:"earlier,omitempty"`
	Followed bool              `json:"followed,omitempty"`
	Time     time.Time         `json:"time"`
}

func (k *KeyChange) Error() string {
	old, next := e2ee.Fingerprint(k.Old), e2ee.Fingerprint(k.New)
	switch {
	case k.Earlier:
		return fmt.Sprintf("some messages are held back: only the server says that %s once had the key %s", k.Login, old)
	case k.Followed:
		return fmt.Sprintf("%s has replaced the key %s with %s", k.Login, old, next)
	}
	return fmt.Sprintf("the key of %s has changed from %s to %s", k.Login, old, next)
}

// Unwrap returns ErrKeyChanged.
func (*KeyChange) Unwrap() error { return link.ErrKeyChanged }

// AnnounceKeyChange dates a change, and gives it a line in the conversation and an event.
func (tx *Tx) AnnounceKeyChange(change *KeyChange) {
	timeMs := tx.me.Clock.NowMs()
	for tx.has(inKeyChanges + placeAt(change.Login, timeMs)) {
		timeMs++
	}
	change.Time = self.TimeOf(timeMs)
	tx.put(inKeyChanges+placeAt(change.Login, timeMs), change)
	tx.Announce(Event{Kind: EventKeyChanged, ID: change.Login, KeyChange: change})
}

// KeyChanges returns those of peer, oldest first.
func (tx *Tx) KeyChanges(peer string) (changes []KeyChange) {
	for _, name := range tx.under(inKeyChanges, placesOf(peer)) {
		changes = append(changes, value[KeyChange](tx, inKeyChanges+name))
	}
	return changes
}
