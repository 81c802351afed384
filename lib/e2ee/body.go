package e2ee

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hpke"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/shine-dm/shinedm/lib/envelope"
)

const (
	bodyPrefix = "HPK1"
	tagSize    = 16
	// A body holds its prefix, HPKE's encapsulated key and a tag beside the text.
	bodyOverhead = len(bodyPrefix) + 32 + tagSize
)

// MaxTextSize is the most bytes of plaintext, markers included, that fit in a block.
const MaxTextSize = envelope.MaxBodySize - bodyOverhead

// The three ways in which content cannot be read. Their texts are meant for people.
var (
	ErrUnsupported = errors.New("format not supported")
	ErrDecrypt     = errors.New("could not decrypt")
	ErrDamaged     = errors.New("message damaged")
)

// CheckText returns an error unless Seal would take text.
func CheckText(text string) error {
	if len(text) > MaxTextSize {
		return fmt.Errorf("the message is %d bytes long and the limit is %d", len(text), MaxTextSize)
	}
	if !utf8.ValidString(text) {
		return errors.New("the message is not UTF-8 text")
	}
	return nil
}

// Seal encrypts text for reader, as the body of the block with that messageKey and
// revisionTimeMs. It opens in no other block.
func Seal(reader ed25519.PublicKey, messageKey string, revisionTimeMs uint64, text string) ([]byte, error) {
	if err := CheckText(text); err != nil {
		return nil, err
	}
	converted, err := X25519PublicKey(reader)
	if err != nil {
		return nil, err
	}
	key, err := hpke.NewDHKEMPublicKey(converted)
	if err != nil {
		return nil, err
	}
	sealed, err := hpke.Seal(key, hpke.HKDFSHA256(), hpke.AES256GCM(), bodyInfo(messageKey, revisionTimeMs), []byte(text))
	if err != nil {
		return nil, fmt.Errorf("nothing can be encrypted to this key: %w", err)
	}
	return append([]byte(bodyPrefix), sealed...), nil
}

// Open is the inverse of Seal. Given a well-formed key, its error is ErrUnsupported,
// ErrDecrypt or ErrDamaged.
func Open(reader ed25519.PrivateKey, messageKey string, revisionTimeMs uint64, body []byte) (string, error) {
	converted, err := X25519PrivateKey(reader)
	if err != nil {
		return "", err
	}
	key, err := hpke.NewDHKEMPrivateKey(converted)
	if err != nil {
		return "", err
	}
	sealed, known := bytes.CutPrefix(body, []byte(bodyPrefix))
	switch {
	case !known && len(body) >= len(bodyPrefix):
		return "", ErrUnsupported
	case len(body) < bodyOverhead:
		return "", ErrDamaged
	}
	text, err := hpke.Open(key, hpke.HKDFSHA256(), hpke.AES256GCM(), bodyInfo(messageKey, revisionTimeMs), sealed)
	switch {
	case err != nil:
		return "", ErrDecrypt
	case !utf8.Valid(text):
		return "", ErrDamaged
	}
	return string(text), nil
}

func bodyInfo(messageKey string, revisionTimeMs uint64) []byte {
	return fmt.Appendf(nil, "SHiNE_DM body|%s|%d", strings.ToLower(messageKey), revisionTimeMs)
}
