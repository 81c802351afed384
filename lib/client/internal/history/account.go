package history

import (
	"crypto/ed25519"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Account is what this device knows of the user's own record.
type Account struct {
	// Servers, Version and Key are those of the latest record that any server has shown.
	Servers []string          `json:"servers,omitempty"`
	Version int64             `json:"version"`
	Key     ed25519.PublicKey `json:"key,omitempty"`
	// Holder is the server that keeps the record.
	Holder string `json:"holder,omitempty"`
	// Confirmed is the latest record that Holder itself has shown or accepted. Only that is ever put back,
	// or any access server could have this device sign a list of its own making.
	Confirmed link.Record `json:"confirmed,omitzero"`
}

// Account returns the zero Account before the first contact with a server.
func (tx *Tx) Account() Account { return value[Account](tx, keyAccount) }

// SetAccount stores an Account.
func (tx *Tx) SetAccount(account Account) {
	if tx.set(keyAccount, account) {
		tx.RaiseWork()
	}
}

// Listed returns the servers that the user's messages come to. The account's own server leads if it is one of
// them, and stands in for an empty list.
func (tx *Tx) Listed() []string {
	listed := tx.Account().Servers
	if len(listed) == 0 || wire.Lists(listed, tx.me.Server) {
		return link.Distinct([]string{tx.me.Server}, listed)
	}
	return listed
}

// Host returns where the user is found by people on other hosts.
func (tx *Tx) Host() self.Host { return value[self.Host](tx, keyOwnHost) }

// SetHost stores the user's host, and returns what was stored. Once a conversation is stored
// under the user's address, its host stays: that decides which side of a block is this user's.
func (tx *Tx) SetHost(host self.Host) self.Host {
	known := tx.Host()
	if known.Name != "" && slices.ContainsFunc(tx.Peers(), func(peer string) bool { return strings.Contains(peer, "@") }) {
		host.Name = known.Name
	}
	tx.set(keyOwnHost, host)
	return host
}

func (tx *Tx) owner() (login string, key ed25519.PublicKey) {
	login, spelt, _ := strings.Cut(value[string](tx, keyOwner), " ")
	key, _ = wire.ParseKey(spelt) // A damaged one is nobody's.
	return login, key
}

func (tx *Tx) setOwner() {
	tx.put(keyOwner, strings.ToLower(tx.me.Login)+" "+wire.EncodeBase64(tx.me.PublicKey()))
}

// AdoptKey hands the store to the user's present key, once a server has shown that it is the account's.
// Until then the old key can still open the store, in case the change is never made.
func (tx *Tx) AdoptKey() {
	if _, key := tx.owner(); key.Equal(tx.me.PublicKey()) {
		return
	}
	tx.setOwner()
	tx.delete(inPins + tx.me.Canonical(tx.me.Login))
	// Notes under the old key no longer count for contacts' keys, so this device writes its own pins again.
	for _, fact := range tx.Facts(FactKey) {
		tx.ForgetFact(fact)
	}
	for _, login := range tx.Pinned() {
		if tx.Pin(login).Source != Synced {
			tx.put(inUnshared+login, false)
		}
	}
}

// BeginKeyChange records, before any server hears of it, that the user has asked this device to replace old with next.
func (tx *Tx) BeginKeyChange(old, next ed25519.PublicKey) {
	if !old.Equal(next) && tx.ReplacedHere(next) == nil {
		tx.put(inNewKeys+wire.EncodeBase64(next), old)
	}
}

// ReplacedHere returns the key that this device was asked to replace with key, or nil.
func (tx *Tx) ReplacedHere(key ed25519.PublicKey) ed25519.PublicKey {
	return value[ed25519.PublicKey](tx, inNewKeys+wire.EncodeBase64(key))
}

// MaySignFor reports whether what this device wrote under key may be signed with the present key, unasked.
// It may not if the key was replaced elsewhere, since this device may be the one that was stolen.
func (tx *Tx) MaySignFor(key ed25519.PublicKey) bool {
	step := tx.me.PublicKey()
	for range tx.me.Keys {
		if step.Equal(key) {
			return true
		}
		step = tx.ReplacedHere(step)
	}
	return false
}

// KeyReplaced reports whether this device has seen that the user's present key was replaced.
func (tx *Tx) KeyReplaced() bool {
	return tx.me.PublicKey().Equal(value[ed25519.PublicKey](tx, keyReplaced))
}

// SetKeyReplaced makes KeyReplaced true, until [Tx.Unrevoke].
func (tx *Tx) SetKeyReplaced() { tx.set(keyReplaced, tx.me.PublicKey()) }

// Revoked reports whether the user has signed this device out.
func (tx *Tx) Revoked() bool {
	return tx.me.PublicKey().Equal(value[ed25519.PublicKey](tx, keyRevoked))
}

// Revoke signs this device out, until [Tx.Unrevoke] or a new key.
func (tx *Tx) Revoke() { tx.put(keyRevoked, tx.me.PublicKey()) }

// Unrevoke lets this device sign in again. What is said about its earlier sessions no longer concerns it.
func (tx *Tx) Unrevoke() {
	tx.unset(keyRevoked)
	tx.unset(keyReplaced)
	for _, url := range tx.KnownServers() {
		tx.ChangeServer(url, func(s *Server) { s.LostSessions = nil })
	}
}

// signOutIfOwn acts on the news that the user has closed a session. A restored server may not know of that.
func (tx *Tx) signOutIfOwn(sessionID string) {
	for _, url := range tx.KnownServers() {
		tx.ChangeServer(url, func(s *Server) {
			isOwn := s.Session.ID == sessionID || slices.Contains(s.LostSessions, sessionID)
			if isOwn && s.SessionOwner.Equal(tx.me.PublicKey()) {
				s.EndSession()
				tx.Revoke()
			}
		})
	}
}

// Work returns a number that rises whenever the reconcile loop may have something new to do.
func (tx *Tx) Work() uint64 { return value[uint64](tx, keyWork) }

// RaiseWork raises Work.
func (tx *Tx) RaiseWork() {
	if !tx.worked {
		tx.put(keyWork, tx.Work()+1)
		tx.worked = true
	}
}
