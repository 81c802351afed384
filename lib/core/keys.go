package core

import (
	"crypto/ed25519"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file checks the chain of a user's keys, for UpdateUser and AddUser.

// These two limits keep a thief from pushing the user's keys off the list of previous ones before anyone notices.
const (
	keyChangesInADay = 3
	retiredKeyStays  = 7 * day
	day              = 24 * time.Hour
)

// replaceKey gives the user the update's key. However many keys the update passes, it is one change.
func replaceKey(u *store.User, key ed25519.PublicKey, p *wire.UpdateUser, now time.Time) error {
	if len(p.PassedKeys) >= wire.MaxPreviousKeys {
		return wire.Refuse(wire.CodeBadFields, "passedKeys takes at most %d", wire.MaxPreviousKeys-1)
	}
	if err := limitKeyChanges(*u, 1+len(p.PassedKeys), now); err != nil {
		return err
	}
	present := wire.PreviousKey{ClientKey: wire.EncodeBase64(u.ClientKey)}
	if p.Retired != nil {
		present.Retired = *p.Retired
	}
	// A single step may go unsigned by the old key. Contacts then hold the new one until a person trusts it.
	chain, err := parseChain(u.Login, key, append(slices.Clip(p.PassedKeys), present), len(p.PassedKeys) > 0, now)
	if err != nil {
		return err
	}
	passed, stated := chain[:len(chain)-1], chain[len(chain)-1]
	u.ReplaceKey(key, now, passed...)
	if p.Retired == nil {
		return nil
	}
	if len(stated.Signature) == 0 {
		return wire.Refuse(wire.CodeBadSignature, "retired is not signed with the new key")
	}
	retired := &u.PreviousKeys[len(passed)]
	retired.UntilMs, retired.Signature, retired.NextSignature = stated.UntilMs, stated.Signature, stated.NextSignature
	return nil
}

// limitKeyChanges refuses a change that adds some previous keys, if it comes too soon.
func limitKeyChanges(u store.User, added int, now time.Time) error {
	help := "; the server's operator can replace the key sooner"
	if u.FetchedMs != 0 { // The record is on Solana, which has no operator.
		help = ""
	}
	changes := 0
	for i, previous := range u.ListedKeys() {
		if previous.ReplacedMs == 0 {
			continue
		}
		changes++
		age := now.Sub(time.UnixMilli(previous.ReplacedMs))
		if changes == keyChangesInADay && age < day {
			return wire.RateLimited(day-age, "a key can be replaced %d times in a day%s", keyChangesInADay, help)
		}
		if i+added >= wire.MaxPreviousKeys && age < retiredKeyStays {
			return wire.RateLimited(retiredKeyStays-age,
				"the record lists %d previous keys, and keeps each for 7 days%s", wire.MaxPreviousKeys, help)
		}
	}
	return nil
}

// parseChain reads the keys that lead up to key, newest first, and checks each signature that is there.
// If complete is set, none may be missing.
func parseChain(
	login string, key ed25519.PublicKey, listed []wire.PreviousKey, complete bool, now time.Time,
) ([]store.PreviousKey, error) {
	chain, err := directory.ParsePreviousKeys(listed)
	if err != nil {
		return nil, err
	}
	next := key
	for _, old := range chain {
		if complete && (len(old.Signature) == 0 || len(old.NextSignature) == 0) {
			return nil, wire.Refuse(wire.CodeBadSignature, "each previous key needs signatureB64 and nextSignatureB64")
		}
		if !old.LeadsTo(login, next) {
			return nil, wire.Refuse(wire.CodeBadSignature, "a signature between a previous key and the next does not hold")
		}
		if old.UntilMs > now.Add(store.KeyOverlap+maxBlockLead).UnixMilli() {
			return nil, wire.Refuse(wire.CodeTimeInFuture, "untilMs is too far ahead; check this device's clock")
		}
		next = old.Key
	}
	return chain, nil
}
