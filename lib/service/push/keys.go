package push

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
)

const minSecretLength = 16

// Keys is a server's VAPID key pair.
type Keys struct {
	// Public is what browsers subscribe with: a P-256 point in base64url.
	Public  string
	private string
}

// KeysFromSecret derives the keys, so that a home has only one random string to keep.
// The derivation must never change: every subscription is bound to the public key.
func KeysFromSecret(secret string) (Keys, error) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minSecretLength {
		return Keys{}, fmt.Errorf("the push secret must be at least %d random characters", minSecretLength)
	}
	scalar, err := hkdf.Key(sha256.New, []byte(secret), nil, "shinedm VAPID key 1", 32)
	if err != nil {
		return Keys{}, err
	}
	key, err := ecdh.P256().NewPrivateKey(scalar)
	if err != nil { // one secret in four billion
		return Keys{}, fmt.Errorf("this push secret gives no key, so choose another: %w", err)
	}
	encode := base64.RawURLEncoding.EncodeToString
	return Keys{Public: encode(key.PublicKey().Bytes()), private: encode(scalar)}, nil
}
