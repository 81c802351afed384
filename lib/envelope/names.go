package envelope

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
)

// LoginRule says in words what ValidLogin accepts.
const LoginRule = "a login is 1 to 60 of A-Z a-z 0-9 _ . -"

// ValidLogin reports whether login is a well-formed plain login, which an address is not.
// Logins are compared without regard to case.
func ValidLogin(login string) bool {
	for _, c := range []byte(login) {
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		digit := '0' <= c && c <= '9'
		if !letter && !digit && c != '_' && c != '.' && c != '-' {
			return false
		}
	}
	return login != "" && len(login) <= MaxLoginLength
}

// ID names a logical message. Its copies, revisions and tombstone all share it.
type ID struct {
	From, To string // two plain logins, or two addresses
	TimeMs   uint64
	Nonce    uint32
}

// Lower returns the form in which IDs are compared: with both logins in lower case.
func (id ID) Lower() ID {
	id.From, id.To = strings.ToLower(id.From), strings.ToLower(id.To)
	return id
}

// BaseKey returns "from|to|timeMs|nonce".
func (id ID) BaseKey() string {
	return string(id.appendBaseKey(make([]byte, 0, usualKeySize)))
}

// MessageKey returns "from|to|timeMs|nonce|type".
func (id ID) MessageKey(t Type) string {
	key := id.appendBaseKey(make([]byte, 0, usualKeySize))
	return string(strconv.AppendInt(append(key, '|'), int64(t), 10))
}

// usualKeySize lets most keys be put together on the stack.
const usualKeySize = 128

func (id ID) appendBaseKey(key []byte) []byte {
	key = append(append(key, id.From...), '|')
	key = append(append(key, id.To...), '|')
	key = append(strconv.AppendUint(key, id.TimeMs, 10), '|')
	return strconv.AppendUint(key, uint64(id.Nonce), 10)
}

var errMessageKey = errors.New("a messageKey is from|to|timeMs|nonce|type")

// ParseMessageKey is the inverse of ID.MessageKey.
func ParseMessageKey(key string) (ID, Type, error) {
	parts := strings.SplitN(key, "|", 5)
	if len(parts) != 5 || (ID{From: parts[0], To: parts[1]}).CheckUsers() != nil {
		return ID{}, 0, errMessageKey
	}
	timeMs, timeErr := strconv.ParseUint(parts[2], 10, 64)
	nonce, nonceErr := strconv.ParseUint(parts[3], 10, 32)
	t, typeErr := strconv.ParseUint(parts[4], 10, 16)
	if errors.Join(timeErr, nonceErr, typeErr) != nil || !Format11.allows(Type(t)) {
		return ID{}, 0, errMessageKey
	}
	return ID{From: parts[0], To: parts[1], TimeMs: timeMs, Nonce: uint32(nonce)}, Type(t), nil
}

// Hash is the SHA-256 that names a file. As text it is 43 characters of base64url.
type Hash [sha256.Size]byte

// ParseHash reads a hash's text form. A trailing "=" is tolerated.
func ParseHash(text string) (Hash, error) {
	text = strings.TrimSuffix(text, "=")
	raw, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(text) != 43 || len(raw) != sha256.Size {
		return Hash{}, errors.New("a hash is a SHA-256 in base64url, 43 characters long")
	}
	return Hash(raw), nil
}

func (h Hash) String() string { return base64.RawURLEncoding.EncodeToString(h[:]) }

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) (err error) {
	*h, err = ParseHash(string(text))
	return err
}
