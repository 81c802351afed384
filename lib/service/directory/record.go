package directory

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"strings"

	"filippo.io/edwards25519"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const maxOptionalLength = 256

// ParseUser checks a record by the rules of AddUser. Its error is a *wire.Error.
func ParseUser(p *wire.User) (store.User, error) {
	keyText := cmp.Or(strings.TrimSpace(p.ClientKey), strings.TrimSpace(p.DeviceKey))
	switch {
	case p.Login == "":
		return store.User{}, wire.Missing("login")
	case keyText == "":
		return store.User{}, wire.Missing("clientKey")
	case !envelope.ValidLogin(p.Login):
		return store.User{}, wire.Refuse(wire.CodeBadLogin, envelope.LoginRule)
	}
	key, err := wire.ParseKey(keyText)
	if err != nil {
		return store.User{}, wire.Refuse(wire.CodeBadKeyFormat, "clientKey: %v", err)
	}
	if !usableKey(key) {
		return store.User{}, wire.Refuse(wire.CodeBadKeyFormat, "clientKey is not a usable Ed25519 public key")
	}
	servers, err := wire.ServerURLs(p.AccessServers)
	if err != nil {
		return store.User{}, wire.Refuse(wire.CodeBadFields, "accessServers: %v", err)
	}
	if max(len(p.BlockchainName), len(p.SolanaKey), len(p.BlockchainKey)) > maxOptionalLength {
		return store.User{}, wire.Refuse(wire.CodeBadFields, "blockchainName, solanaKey and blockchainKey are at most %d bytes each", maxOptionalLength)
	}
	return store.User{
		Login: p.Login, ClientKey: key, AccessServers: servers,
		BlockchainName: p.BlockchainName, SolanaKey: p.SolanaKey, BlockchainKey: p.BlockchainKey,
	}, nil
}

// parseHistory reads the fields of a record that only UpdateUser sets.
func parseHistory(user *store.User, p *wire.User) (err error) {
	if p.Version < 0 {
		return fmt.Errorf("it has version %d", p.Version)
	}
	user.Version, user.Deleted = p.Version, p.Deleted
	user.PreviousKeys, err = ParsePreviousKeys(p.PreviousKeys)
	return err
}

// ParsePreviousKeys checks the form of previous keys, and not whether their signatures hold. Its error is a *wire.Error.
func ParsePreviousKeys(listed []wire.PreviousKey) (keys []store.PreviousKey, _ error) {
	if len(listed) > wire.MaxPreviousKeys {
		return nil, wire.Refuse(wire.CodeBadFields, "a record has at most %d previous keys", wire.MaxPreviousKeys)
	}
	for _, previous := range listed {
		key, err := wire.ParseKey(previous.ClientKey)
		if err != nil || !usableKey(key) {
			return nil, wire.Refuse(wire.CodeBadKeyFormat, "a previous key is not a usable Ed25519 public key")
		}
		signature, err := parseSignature(previous.SignatureB64)
		if err != nil {
			return nil, err
		}
		next, err := parseSignature(previous.NextSignatureB64)
		if err != nil {
			return nil, err
		}
		keys = append(keys, store.PreviousKey{Key: key, UntilMs: previous.UntilMs, Signature: signature, NextSignature: next})
	}
	return keys, nil
}

// parseSignature returns nil for an empty text.
func parseSignature(text string) ([]byte, error) {
	if text == "" {
		return nil, nil
	}
	signature, err := wire.DecodeBase64(text)
	if err != nil || len(signature) != ed25519.SignatureSize {
		return nil, wire.Refuse(wire.CodeBadSignature, "a previous key's signature is not 64 bytes in base64")
	}
	return signature, nil
}

// Describe returns a record as GetUser spells it.
func Describe(user store.User) *wire.User {
	key := wire.EncodeBase64(user.ClientKey)
	record := &wire.User{
		Login: user.Login, ClientKey: key, DeviceKey: key, AccessServers: append([]string{}, user.AccessServers...),
		BlockchainName: user.BlockchainName, SolanaKey: user.SolanaKey, BlockchainKey: user.BlockchainKey,
		Version: user.Version, Deleted: user.Deleted, PreviousKeys: []wire.PreviousKey{},
	}
	for _, previous := range user.ListedKeys() {
		retired := wire.Retired{
			UntilMs:          previous.UntilMs,
			SignatureB64:     wire.EncodeBase64(previous.Signature),
			NextSignatureB64: wire.EncodeBase64(previous.NextSignature),
		}
		record.PreviousKeys = append(record.PreviousKeys, wire.PreviousKey{ClientKey: wire.EncodeBase64(previous.Key), Retired: retired})
	}
	return record
}

// usableKey reports false for bytes that are not a point on the curve, and for a point of
// small order, because anyone can sign for such a key.
func usableKey(key []byte) bool {
	point, err := new(edwards25519.Point).SetBytes(key)
	return err == nil && point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 0
}
