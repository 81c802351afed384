package wire

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
)

// EncodeBase64 spells a binary field.
func EncodeBase64(raw []byte) string { return base64.StdEncoding.EncodeToString(raw) }

// DecodeBase64 reads a binary field. Padding is optional.
func DecodeBase64(text string) ([]byte, error) {
	if strings.Contains(text, "=") {
		return base64.StdEncoding.DecodeString(text)
	}
	return base64.RawStdEncoding.DecodeString(text)
}

// ErrKeyAlgorithm says that a key names an algorithm other than Ed25519.
var ErrKeyAlgorithm = errors.New("only ed25519 keys are supported")

// "/" is also a base64 digit, so a prefix is a word in lower case, or whatever precedes a whole key.
var algorithmPrefix = regexp.MustCompile(`^([a-z][a-z0-9_-]{2,}/|[\w-]+/.{43})`)

// ParseKey reads a public key: "<base64>" or "ed25519/<base64>".
func ParseKey(text string) (ed25519.PublicKey, error) {
	text = strings.TrimSpace(text)
	algorithm, rest, _ := strings.Cut(text, "/")
	named := strings.EqualFold(algorithm, "ed25519")
	if named {
		text = rest
	}
	if key, err := DecodeBase64(text); err == nil && len(key) == ed25519.PublicKeySize {
		return key, nil
	}
	if !named && algorithmPrefix.MatchString(text) {
		return nil, ErrKeyAlgorithm
	}
	return nil, errors.New("a key is 32 bytes in base64")
}
