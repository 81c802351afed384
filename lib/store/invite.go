package store

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// InviteList is the list of invitations.
const InviteList = "invites"

// Invite lets people register on a closed server. Its code is not stored.
type Invite struct {
	// Hash is what InviteHash makes of the code.
	Hash      string
	UsesLeft  int64
	ExpiresMs int64
}

// InviteHash takes a code in any letter case, and with spaces around it.
func InviteHash(code string) string {
	sum := sha256.Sum256([]byte(strings.ToUpper(strings.TrimSpace(code))))
	return hex.EncodeToString(sum[:])
}

// InviteRow names the row of the invitation with this hash.
func InviteRow(hash string) RowKey { return RowKey{InviteList, hash} }

// Row returns the invitation as it is stored.
func (i Invite) Row() Row {
	return Row{RowKey: InviteRow(i.Hash), Count: i.UsesLeft, ExpiresMs: i.ExpiresMs}
}

// ParseInvite is the inverse of Row. The zero Row gives an invitation that is not Open.
func ParseInvite(r Row) Invite {
	return Invite{Hash: r.Name, UsesLeft: r.Count, ExpiresMs: r.ExpiresMs}
}

// Open reports whether the invitation can still be used.
func (i Invite) Open(nowMs int64) bool { return i.UsesLeft > 0 && nowMs < i.ExpiresMs }
