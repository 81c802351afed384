package wire

import (
	"crypto/ed25519"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// ChainVerdict says how a user's present key relates to the one that a contact has pinned.
type ChainVerdict string

// The verdicts of [JudgeChain], as testdata/vectors/key-chain.json spells them.
const (
	// ChainSame says that the pinned key is the present one.
	ChainSame ChainVerdict = "same"
	// ChainFollowed says that each key, from the pinned one on, signed for the next.
	ChainFollowed ChainVerdict = "followed"
	// ChainHeld says that nothing proves the present key, so only a person can trust it.
	ChainHeld ChainVerdict = "held"
)

// JudgeChain checks the steps from a pinned key to a record's present key. user is the login or address that the
// caller asked about, since the record's own could name anybody. earlier are keys that the caller knows the user
// to have had before pinned. A chain that leads back to one of those, or to one that the record lists as older, is
// held: a key may have been replaced because it was stolen.
func JudgeChain(user string, pinned ed25519.PublicKey, record User, earlier ...ed25519.PublicKey) ChainVerdict {
	keys, err := record.keys()
	if err != nil {
		return ChainHeld
	}
	steps := slices.IndexFunc(keys, sameKey(pinned))
	if steps == 0 {
		return ChainSame
	}
	if steps < 0 {
		return ChainHeld
	}
	login, _ := envelope.SplitUser(user)
	for i, next := range keys[:steps] {
		if slices.ContainsFunc(keys[i+1:], sameKey(next)) || slices.ContainsFunc(earlier, sameKey(next)) {
			return ChainHeld
		}
		signature, err := DecodeBase64(record.PreviousKeys[i].NextSignatureB64)
		if err != nil || !ed25519.Verify(keys[i+1], NextKeyText(login, next), signature) {
			return ChainHeld
		}
	}
	return ChainFollowed
}

// keys returns the present key, and then the previous ones.
func (u User) keys() ([]ed25519.PublicKey, error) {
	texts := []string{u.ClientKey}
	if u.ClientKey == "" {
		texts[0] = u.DeviceKey
	}
	for _, previous := range u.PreviousKeys {
		texts = append(texts, previous.ClientKey)
	}
	keys := make([]ed25519.PublicKey, len(texts))
	for i, text := range texts {
		key, err := ParseKey(text)
		if err != nil {
			return nil, err
		}
		keys[i] = key
	}
	return keys, nil
}

func sameKey(key ed25519.PublicKey) func(ed25519.PublicKey) bool {
	return func(other ed25519.PublicKey) bool { return key.Equal(other) }
}
