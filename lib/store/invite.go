package store

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"
)

// InviteList is the list of invitations.
const InviteList = "invites"

// Invite lets people register on a closed server. Its code is not stored.
type Invite struct {
	// Hash is what InviteHash makes of the code.
	Hash      string
	UsesLeft  int64
	ExpiresMs int64
	InviteNote
}

// InviteNote is what the operator has said about an invitation. Its JSON form is stored.
type InviteNote struct {
	Label string `json:"label,omitempty"`
	// Inviter is the login with whom a newcomer's first chat is.
	Inviter string `json:"inviter,omitempty"`
}

// Joined says with which invitation a user registered. It outlasts the invitation's row. Its JSON form is stored.
type Joined struct {
	ID string `json:"id"`
	InviteNote
}

// ID is the start of the invitation's hash, which names it in lists.
func (i Invite) ID() string { return i.Hash[:min(len(i.Hash), 10)] }

// InviteHash takes a code in any letter case, and with spaces around it.
func InviteHash(code string) string {
	sum := sha256.Sum256([]byte(strings.ToUpper(strings.TrimSpace(code))))
	return hex.EncodeToString(sum[:])
}

// InviteRow names the row of the invitation with this hash.
func InviteRow(hash string) RowKey { return RowKey{InviteList, hash} }

// Row returns the invitation as it is stored.
func (i Invite) Row() Row {
	row := Row{RowKey: InviteRow(i.Hash), Count: i.UsesLeft, ExpiresMs: i.ExpiresMs}
	if i.InviteNote != (InviteNote{}) {
		row.Value = jsonValue(i.InviteNote)
	}
	return row
}

// ParseInvite is the inverse of Row. The zero Row gives an invitation that is not Open.
func ParseInvite(r Row) Invite {
	invite := Invite{Hash: r.Name, UsesLeft: r.Count, ExpiresMs: r.ExpiresMs}
	if r.Value != "" {
		_ = r.decode(&invite.InviteNote) // An invitation works without its note.
	}
	return invite
}

// Open reports whether the invitation can still be used.
func (i Invite) Open(nowMs int64) bool { return i.UsesLeft > 0 && nowMs < i.ExpiresMs }

// AddUses returns the row that [Rows.Add] takes to change the uses that are left.
func (i Invite) AddUses(delta int64) Row {
	return Row{RowKey: InviteRow(i.Hash), Count: delta, ExpiresMs: i.ExpiresMs}
}

// Reservation returns the row which says that one use has gone to a user whose record may still be on its way to Solana.
func (i Invite) Reservation(u User, now time.Time) Row {
	name := strings.ToLower(u.Login) + " " + hex.EncodeToString(u.ClientKey)
	return Row{RowKey: RowKey{"reserved " + i.Hash, name}, Count: 1, ExpiresMs: now.Add(24 * time.Hour).UnixMilli()}
}
