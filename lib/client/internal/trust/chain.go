package trust

import (
	"crypto/ed25519"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// maxUnsignedLead bounds how long a replaced key goes on counting on a server's word alone.
const maxUnsignedLead = 10 * time.Minute

// afterRecord returns what pin becomes once a server has shown record, and the change of key if that is news.
func afterRecord(me *self.User, pin history.Pin, record link.Record, strict bool) (history.Pin, *history.KeyChange) {
	if pin.Key == nil {
		pin.Key = record.Key
	}
	if lags(pin, record) {
		return pin, nil
	}
	if record.Key.Equal(pin.Key) {
		pin.Held = nil
		if record.Version >= pin.Version {
			pin = adopt(me, pin, record, false)
		}
		return pin, nil
	}
	change := &history.KeyChange{Login: record.Login, Old: pin.Key, New: record.Key}
	if !strict && signedFor(pin, record) {
		change.Followed = true
		return adopt(me, pin, record, false), change
	}
	if pin.Held != nil && pin.Held.Key.Equal(record.Key) {
		change = nil
	}
	pin.Held = &record
	return pin, change
}

// signedFor reports whether each key from the pinned one to the record's has signed for the next.
func signedFor(pin history.Pin, record link.Record) bool {
	var earlier []ed25519.PublicKey
	for _, previous := range pin.Previous {
		earlier = append(earlier, previous.Key)
	}
	return record.LeadsOnFrom(pin.Key, earlier...)
}

// lags reports whether record is merely older than what pin knows, as a cache's or a restored server's is.
// It must not lead this device back to a replaced key, which may be stolen.
func lags(pin history.Pin, record link.Record) bool {
	if pin.Held != nil && record.Version < pin.Held.Version && pin.Held.LeadsOnFrom(record.Key) {
		return true
	}
	i := pin.PreviousAt(record.Key)
	return i >= 0 && pin.Previous[i].Leads && record.Version < pin.Version
}

// adopt pins the record's key, and works out what can be believed of its previous ones.
// byPerson says that a person has checked the key, and so vouches for an operator who may have mended the record.
func adopt(me *self.User, pin history.Pin, record link.Record, byPerson bool) history.Pin {
	login, _ := envelope.SplitUser(record.Login)
	adopted := pin
	adopted.Key, adopted.Version, adopted.Previous, adopted.Held = record.Key, record.Version, nil, nil
	next := history.PreviousKey{Key: record.Key, Proven: true, Leads: true}
	for i, key := range record.PreviousKeys() {
		retired := record.Previous[i]
		var known history.PreviousKey
		if at := pin.PreviousAt(key); at >= 0 {
			known = pin.Previous[at]
		}
		vouched := next.Proven && verifies(next.Key, wire.RetiredText(login, key, retired.UntilMs), retired.SignatureB64)
		previous := history.PreviousKey{
			Key:     key,
			UntilMs: uint64(max(retired.UntilMs, 0)),
			Proven:  vouched || known.Proven || key.Equal(pin.Key) || me.Is(record.Login) && me.SecretOf(key) != nil,
			Leads:   next.Leads && verifies(key, wire.NextKeyText(login, next.Key), retired.NextSignatureB64),
			Doubted: known.Doubted,
		}
		// Unsigned, a later time could be a server's way to keep a stolen key alive.
		if !vouched {
			previous.UntilMs = min(previous.UntilMs, me.Clock.InMs(maxUnsignedLead))
		}
		if !vouched && !byPerson && known.UntilMs > 0 {
			previous.UntilMs = min(previous.UntilMs, known.UntilMs)
		}
		if !key.Equal(record.Key) { // An operator can give a user an earlier key back.
			adopted.Previous = append(adopted.Previous, previous)
		}
		next = previous
	}
	return adopted
}

func verifies(key ed25519.PublicKey, text []byte, signatureB64 string) bool {
	signature, err := wire.DecodeBase64(signatureB64)
	return err == nil && ed25519.Verify(key, text, signature)
}

// afterTrust returns what pin becomes once a person has vouched for key.
func afterTrust(me *self.User, pin history.Pin, key ed25519.PublicKey) history.Pin {
	earlier := pin.PreviousAt(key)
	switch {
	case pin.Held != nil && pin.Held.Key.Equal(key):
		pin = adopt(me, pin, *pin.Held, true)
	case earlier >= 0:
		pin.Previous[earlier].Proven = true
		return pin
	case pin.Key != nil && !pin.Key.Equal(key):
		// No record with that key has been seen yet. The first one says until when the old key counts.
		pin.Previous = append([]history.PreviousKey{{Key: pin.Key, Proven: true}}, pin.Previous...)
		pin.Version = 0
	}
	pin.Key, pin.Held, pin.Source = key, nil, history.Own
	pin.Trusted, pin.Trusts = key, pin.Trusts+1
	return pin
}
