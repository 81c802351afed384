package store

import (
	"crypto/ed25519"
	"slices"
	"strconv"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// MaxSessions is the number of slots that a user has for devices.
const MaxSessions = 32

// SessionID says where a session is stored. Clients see only its text form.
type SessionID struct {
	Login string // in lower case
	Slot  int
	Tag   string // random letters and digits that tell a slot's sessions apart
}

func (id SessionID) String() string { return id.Login + "~" + strconv.Itoa(id.Slot) + "~" + id.Tag }

// ParseSessionID is the inverse of String. It returns ErrNotFound for text that names no session.
func ParseSessionID(text string) (SessionID, error) {
	login, rest, _ := strings.Cut(text, "~")
	slotText, tag, _ := strings.Cut(rest, "~")
	slot, err := strconv.Atoi(slotText)
	id := SessionID{Login: strings.ToLower(login), Slot: slot, Tag: tag}
	if err != nil || slot < 0 || slot >= MaxSessions || !envelope.ValidLogin(login) || !envelope.ValidLogin(tag) || id.String() != text {
		return SessionID{}, ErrNotFound
	}
	return id, nil
}

// MarshalText implements encoding.TextMarshaler.
func (id SessionID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *SessionID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseSessionID(string(text))
	return err
}

// Session is one device of a user. Its JSON form is stored, so its names are fixed.
type Session struct {
	ID          SessionID         `json:"id"`
	Key         ed25519.PublicKey `json:"key"`
	StoragePwd  string            `json:"storagePwd"`
	ClientInfo  string            `json:"clientInfo,omitempty"`
	RequestInfo string            `json:"requestInfo,omitempty"`
	LastAuthMs  int64             `json:"lastAuthMs"`
	Push        *Subscription     `json:"push,omitempty"`
	// Epoch is the user's when the session was made. The session ends when that rises.
	Epoch int64 `json:"epoch,omitempty"`
	// Unsettled are the parts of the mailbox, in order, that may hold something this session is
	// still owed; none means all of it. A login reads only these, and skips what is acknowledged there.
	Unsettled []Span `json:"unsettled,omitempty"`
	// Resends counts the times that the session asked for its whole history again.
	Resends int `json:"resends,omitempty"`
	// Checkpoint is the highest that the device has sent with its acks.
	Checkpoint uint64 `json:"checkpoint,omitempty"`
}

// AckID returns the ID under which the session's acks are stored. It changes with
// each resend, which undoes all earlier acks without writing to any entry.
func (s Session) AckID() SessionID {
	id := s.ID
	if s.Resends > 0 {
		id.Tag += "." + strconv.Itoa(s.Resends)
	}
	return id
}

// Owed reports whether the session has still to get an entry that was read with its AckID.
func (s Session) Owed(e Entry) bool {
	holds := func(span Span) bool { return span.From <= e.Stamp && e.Stamp < span.To }
	return !e.Acked && (len(s.Unsettled) == 0 || slices.ContainsFunc(s.Unsettled, holds))
}

// Subscription is where a device takes Web Push. The keys are in base64url, with no padding.
type Subscription struct {
	Endpoint string `json:"endpoint"`
	P256dh   string `json:"p256dh"`
	Auth     string `json:"auth"`
}
