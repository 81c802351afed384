package store

import (
	"crypto/ed25519"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// KeyOverlap is how far past its replacement a key's blocks may be dated, since a block may be ahead of the clock.
	KeyOverlap = 5 * time.Minute
	// DeletionGrace is how long a deleted user's copies are kept, so that an operator can undo a thief's deletion.
	DeletionGrace = 7 * 24 * time.Hour
	// LateSendsEnd is when no send that began before a change of a record can still commit.
	LateSendsEnd = 5 * time.Minute
)

// User is an account. Its JSON form is stored, so its names are fixed.
type User struct {
	Login          string            `json:"login"` // as it was registered; an address for another host's user
	ClientKey      ed25519.PublicKey `json:"clientKey"`
	AccessServers  []string          `json:"accessServers,omitempty"` // each a wire.ServerURL
	BlockchainName string            `json:"blockchainName,omitempty"`
	SolanaKey      string            `json:"solanaKey,omitempty"`
	BlockchainKey  string            `json:"blockchainKey,omitempty"`
	// Version rises with each update of the record at the server that keeps it. It is usually the time of the update.
	Version int64 `json:"version,omitempty"`
	// PreviousKeys are the keys that ClientKey has replaced, newest first. Only [User.ListedKeys] are published.
	PreviousKeys []PreviousKey `json:"previousKeys,omitempty"`
	Deleted      bool          `json:"deleted,omitempty"`

	// The fields below are this server's own, and no directory changes them.

	// FetchedMs is when the directory last gave this record; 0 for a user who registered here.
	FetchedMs int64 `json:"fetchedMs,omitempty"`
	// LastUpdate is a hash of the UpdateUser request that made this Version, by which a repeat is known.
	LastUpdate []byte `json:"lastUpdate,omitempty"`
	// Epoch counts the key changes and deletions that this server has seen. Each of them
	// ends the sessions that were made in an earlier epoch.
	Epoch int64 `json:"epoch,omitempty"`
	// EraseAtMs is when a deleted user's copies are erased.
	EraseAtMs int64 `json:"eraseAtMs,omitempty"`
	// Joined is zero unless the user registered with an invitation.
	Joined Joined `json:"joined,omitzero"`
	// Removed says that this server's operator deleted the user, whatever a directory says.
	Removed bool `json:"removed,omitempty"`
}

// PreviousKey is a key that a user has replaced. Its JSON form is stored.
type PreviousKey struct {
	Key ed25519.PublicKey `json:"key"`
	// UntilMs is above all times of the blocks that count as signed with Key.
	UntilMs int64 `json:"untilMs"`
	// Signature is the next key's over wire.RetiredText, if it gave one.
	Signature []byte `json:"signature,omitempty"`
	// NextSignature is Key's own over wire.NextKeyText, if it gave one.
	NextSignature []byte `json:"nextSignature,omitempty"`

	// The fields below are known only to the server that replaced Key. With them an operator can undo a thief's update.

	// ReplacedMs is when Key stopped being the present key here.
	ReplacedMs int64 `json:"replacedMs,omitempty"`
	// AccessServers are those that the user listed at that moment. It is nil, and not empty, if they are unknown.
	AccessServers []string `json:"accessServers,omitzero"`
	// Passed says that Key was never the present key here: one update brought it together with the next.
	Passed bool `json:"passed,omitempty"`
}

// LeadsTo reports whether those of p's two signatures that are there hold, with next as the key after it.
func (p PreviousKey) LeadsTo(login string, next ed25519.PublicKey) bool {
	holds := func(key ed25519.PublicKey, text, signature []byte) bool {
		return len(signature) == 0 || len(key) == ed25519.PublicKeySize && ed25519.Verify(key, text, signature)
	}
	return holds(next, wire.RetiredText(login, p.Key, p.UntilMs), p.Signature) &&
		holds(p.Key, wire.NextKeyText(login, next), p.NextSignature)
}

// keptKeys is how many previous keys are stored. Those that a thief has pushed off the published list must
// still be there when the operator drops the thief's.
const keptKeys = 2 * wire.MaxPreviousKeys

// ListedKeys returns the previous keys that GetUser shows.
func (u User) ListedKeys() []PreviousKey {
	return u.PreviousKeys[:min(len(u.PreviousKeys), wire.MaxPreviousKeys)]
}

// ReplaceKey makes key the user's, and the present one a previous key. passed are the keys between
// the two, newest first. It does nothing if key is the present one.
func (u *User) ReplaceKey(key ed25519.PublicKey, now time.Time, passed ...PreviousKey) {
	if key.Equal(u.ClientKey) {
		return
	}
	old := PreviousKey{
		Key: u.ClientKey, UntilMs: now.Add(KeyOverlap).UnixMilli(), ReplacedMs: now.UnixMilli(),
		AccessServers: append([]string{}, u.AccessServers...),
	}
	keys := slices.Concat(passed, []PreviousKey{old}, u.PreviousKeys)
	for i := range passed {
		keys[i].Passed = true
	}
	u.ClientKey, u.PreviousKeys = key, keys[:min(len(keys), keptKeys)]
	u.Epoch++
}

// SetDeleted deletes the account, which starts its DeletionGrace, or undoes that.
func (u *User) SetDeleted(deleted bool, now time.Time) {
	switch {
	case !deleted:
		u.Deleted, u.Removed, u.EraseAtMs = false, false, 0
	case !u.Deleted:
		u.Deleted, u.EraseAtMs = true, now.Add(DeletionGrace).UnixMilli()
		u.Epoch++
	}
}

// KeysAt returns the keys under which a stored block counts as the user's, the present one first.
func (u User) KeysAt(b *envelope.Block) []ed25519.PublicKey {
	keys := []ed25519.PublicKey{u.ClientKey}
	for _, previous := range u.ListedKeys() {
		if previous.UntilMs > 0 && max(b.TimeMs, b.RevisionTimeMs, b.ReencryptedAtMs) < uint64(previous.UntilMs) {
			keys = append(keys, previous.Key)
		}
	}
	return keys
}

// HasSigned reports whether b is signed with the user's present key.
func (u User) HasSigned(b *envelope.Signed) bool {
	message, signature := b.Split()
	return len(u.ClientKey) == ed25519.PublicKeySize && ed25519.Verify(u.ClientKey, message, signature)
}

// UserKey returns the Key of a job that is about a user's record. No Record is stored under it.
func UserKey(login string) Key {
	login = strings.ToLower(login)
	return Key{ID: envelope.ID{From: login, To: login}, Kind: KindUser}
}

// AccountJob returns the job that makes a user's sessions, connections, forwards and copies agree with their record.
func AccountJob(login string, now time.Time) Job {
	return NewJob(NewLane(LaneAccount, strings.ToLower(login)), UserKey(login), now)
}

// AccountJobs returns the work that this server must do because a record has changed from old to next.
func AccountJobs(old, next User, now time.Time) (jobs []Job) {
	job := AccountJob(next.Login, now)
	if !slices.Equal(next.AccessServers, old.AccessServers) {
		job.Moved, job.FormerServers = true, strings.Join(old.AccessServers, " ")
	}
	if job.Moved || next.Epoch != old.Epoch {
		jobs = append(jobs, job)
	}
	if next.Deleted && next.EraseAtMs != old.EraseAtMs {
		erasure := AccountJob(next.Login, now)
		erasure.DueMs = max(next.EraseAtMs, now.Add(LateSendsEnd).UnixMilli())
		jobs = append(jobs, erasure)
	}
	return jobs
}

// RefreshJobs returns the jobs that ask a user's old and new access servers, other
// than self, to look the user up again. The server that keeps the record runs them.
func RefreshJobs(old, next User, self string, now time.Time) (jobs []Job) {
	told := []string{self}
	for _, server := range slices.Concat(old.AccessServers, next.AccessServers) {
		if !wire.Lists(told, server) {
			told = append(told, server)
			jobs = append(jobs, NewJob(NewLane(LanePeer, server), UserKey(next.Login), now))
		}
	}
	return jobs
}
