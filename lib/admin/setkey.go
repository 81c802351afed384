package admin

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/store"
)

// NewKey is an operator's change of a user's key.
type NewKey struct {
	Key ed25519.PublicKey
	// Drop is how many of the latest key changes to undo, because a thief made them.
	Drop int
	// AccessServers, unless empty, replace the user's.
	AccessServers []string
}

// SetKey gives a user a key, ends their sessions, and undoes a deletion.
// If the key is one of their earlier ones, all changes since that one are undone.
func (d Data) SetKey(ctx context.Context, typed string, change NewKey, now time.Time) error {
	_, err := d.changeUser(ctx, typed, now, func(u *store.User) error {
		onlyReadmits := u.Removed && u.ClientKey.Equal(change.Key) && change.Drop == 0 && len(change.AccessServers) == 0
		if u.FetchedMs != 0 && !onlyReadmits {
			return fmt.Errorf("the record of %s comes from a directory or another host, and is changed there", u.Login)
		}
		setKey(u, change, now)
		for i := range u.PreviousKeys { // The user must be free to replace the key again today.
			u.PreviousKeys[i].ReplacedMs = 0
		}
		if len(change.AccessServers) > 0 {
			u.AccessServers = change.AccessServers
		}
		u.SetDeleted(false, now)
		u.Epoch++
		return nil
	})
	return err
}

func setKey(u *store.User, change NewKey, now time.Time) {
	for range change.Drop {
		if len(u.PreviousKeys) == 0 { // Even the first key is a thief's, who registered the login.
			u.ClientKey = change.Key
			return
		}
		undoKeyChange(u)
	}
	wasEarlier := func(p store.PreviousKey) bool { return !p.Passed && p.Key.Equal(change.Key) }
	for slices.ContainsFunc(u.PreviousKeys, wasEarlier) {
		undoKeyChange(u)
	}
	u.ReplaceKey(change.Key, now)
}

// undoKeyChange forgets all that the latest change of the key brought: the new key, the keys that it passed,
// its word on how long the old key counts, and its access servers.
func undoKeyChange(u *store.User) {
	for len(u.PreviousKeys) > 1 && u.PreviousKeys[0].Passed {
		u.PreviousKeys = u.PreviousKeys[1:]
	}
	old := u.PreviousKeys[0]
	u.ClientKey, u.PreviousKeys = old.Key, u.PreviousKeys[1:]
	if old.AccessServers != nil {
		u.AccessServers = old.AccessServers
	}
}
