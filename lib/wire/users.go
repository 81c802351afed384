package wire

import (
	"crypto/ed25519"
	"fmt"
	"strings"
)

// User is a user's record. DeviceKey is the older name of ClientKey.
type User struct {
	Login          string   `json:"login"`
	ClientKey      string   `json:"clientKey"`
	DeviceKey      string   `json:"deviceKey"`
	AccessServers  []string `json:"accessServers"`
	BlockchainName string   `json:"blockchainName,omitempty"`
	SolanaKey      string   `json:"solanaKey,omitempty"`
	BlockchainKey  string   `json:"blockchainKey,omitempty"`
	// Only UpdateUser changes these three. AddUser takes PreviousKeys alone, from an account that registers again.
	Version      int64         `json:"version"`
	Deleted      bool          `json:"deleted"`
	PreviousKeys []PreviousKey `json:"previousKeys,omitzero"`
}

// AddUser is the payload of AddUser.
type AddUser struct {
	User
	// Invite is an invitation's code, which opens a closed server.
	Invite string `json:"invite,omitempty"`
}

// Login is the payload of GetUser, RefreshUser and AuthChallenge.
type Login struct {
	Login string `json:"login"`
}

// FoundUser answers GetUser. User is nil unless Exists.
type FoundUser struct {
	Exists bool `json:"exists"`
	*User
}

// CheckInvite is the payload of CheckInvite.
type CheckInvite struct {
	Invite string `json:"invite"`
}

// Search is the payload of SearchUsers.
type Search struct {
	Prefix string `json:"prefix"`
}

// Logins answers SearchUsers and ListBlocked.
type Logins struct {
	Logins []string `json:"logins"`
}

// SetBlocked is the payload of SetBlocked.
type SetBlocked struct {
	Login   string `json:"login"`
	Blocked bool   `json:"blocked"`
}

// Usage answers GetUsage. A Quota of 0 is no quota.
type Usage struct {
	Bytes int64 `json:"bytes"`
	Quota int64 `json:"quota"`
	// AtLeast says that Bytes is only a part: a server with no quota keeps no count, and does not add up a long history.
	AtLeast bool `json:"atLeast,omitempty"`
}

// MaxPreviousKeys is how many replaced keys a record lists.
const MaxPreviousKeys = 16

// PreviousKey is a key that a user has replaced. A record lists the newest first.
type PreviousKey struct {
	ClientKey string `json:"clientKey"`
	Retired
}

// Retired links a replaced key to the next one. A signature is empty if its key made no such statement.
type Retired struct {
	UntilMs int64 `json:"untilMs"`
	// SignatureB64 is the next key's, over [RetiredText].
	SignatureB64 string `json:"signatureB64"`
	// NextSignatureB64 is the replaced key's own, over [NextKeyText].
	NextSignatureB64 string `json:"nextSignatureB64,omitempty"`
}

// NextKeyText returns what a key signs to name the one that replaces it. login is a plain login.
func NextKeyText(login string, next ed25519.PublicKey) []byte {
	return fmt.Appendf(nil, "NEXT_KEY:%s:%s", strings.ToLower(login), EncodeBase64(next))
}

// Retire returns old as a previous key that next has replaced, with both signatures.
func Retire(login string, old, next ed25519.PrivateKey, untilMs int64) PreviousKey {
	oldPublic, nextPublic := old.Public().(ed25519.PublicKey), next.Public().(ed25519.PublicKey)
	return PreviousKey{ClientKey: EncodeBase64(oldPublic), Retired: Retired{
		UntilMs:          untilMs,
		SignatureB64:     EncodeBase64(ed25519.Sign(next, RetiredText(login, oldPublic, untilMs))),
		NextSignatureB64: EncodeBase64(ed25519.Sign(old, NextKeyText(login, nextPublic))),
	}}
}

// RetiredText returns what a new key signs to vouch for the one before it. login is a plain login.
func RetiredText(login string, old ed25519.PublicKey, untilMs int64) []byte {
	return fmt.Appendf(nil, "PREVIOUS_KEY:%s:%s:%d", strings.ToLower(login), EncodeBase64(old), untilMs)
}

// UpdateUser is the payload of UpdateUser.
type UpdateUser struct {
	Login         string   `json:"login"`
	Version       int64    `json:"version"`
	ClientKey     string   `json:"clientKey"`
	AccessServers []string `json:"accessServers"`
	Deleted       bool     `json:"deleted"`
	SignatureB64  string   `json:"signatureB64"`
	// Retired links the record's present key to the oldest of PassedKeys or, with none, to ClientKey.
	Retired *Retired `json:"retired,omitempty"`
	// PassedKeys lie between the record's present key and ClientKey, newest first. A server that was
	// put back from a backup has missed them.
	PassedKeys []PreviousKey `json:"passedKeys,omitempty"`
}

// SignedText returns what the user's present key signs to make the update.
func (u *UpdateUser) SignedText() []byte {
	deleted := 0
	if u.Deleted {
		deleted = 1
	}
	return fmt.Appendf(nil, "UPDATE_USER:%s:%d:%s:%s:%d", u.Login, u.Version, u.ClientKey, strings.Join(u.AccessServers, " "), deleted)
}

// CompleteMove is the payload of CompleteMove.
type CompleteMove struct {
	// Identities are those of the servers that the user now lists. A server that finds its own there has not been left.
	Identities []string `json:"identities"`
}
