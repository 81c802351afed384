package client

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/trust"
	"github.com/shine-dm/shinedm/lib/e2ee"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Contact is a user as a server describes them.
type Contact struct {
	// Login is spelt as it was registered. For a user of another host it is their address.
	Login string
	// Key may be one that is held. See [Client.HeldKeys].
	Key           ed25519.PublicKey
	AccessServers []string
	// PreviousKeys are the keys that the server says Key has replaced, newest first.
	PreviousKeys []ed25519.PublicKey
	// Deleted says that the user has deleted the account.
	Deleted bool
}

// KeyChange says that a server gives another key for a user than the one that this device had pinned.
// As an error it matches ErrKeyChanged. Its fields are:
//
//   - Login, the user, and Old and New, the two keys.
//   - Followed, if Old had signed for New, which is now pinned. Otherwise New is held until Trust is called with it:
//     nothing is encrypted to it, and what it has signed waits on the server.
//   - Earlier, if the key that is held is Old. Only the server says that the user once had it.
//   - Time, when this device noticed.
type KeyChange = history.KeyChange

// Contact asks a server about a user. The first key seen for each user is pinned.
func (c *Client) Contact(ctx context.Context, login string) (Contact, error) {
	record, pin, err := c.keys.LookUp(ctx, link.Route{}, login)
	if err != nil {
		return Contact{}, err
	}
	contact := Contact{record.Login, record.Key, record.Servers, record.PreviousKeys(), record.Deleted}
	if change := trust.HeldChange(pin); change != nil {
		c.options.Warn(change)
		contact.Key = change.New
	} else if !c.me.Is(record.Login) {
		contact.Key = pin.Key // The record may lag.
	}
	return contact, nil
}

// Trust accepts a key of login's, after a KeyChange has been looked into. It is either
// the key to expect from now on, or one of the PreviousKeys that Contact has returned.
//
// A replaced key may be stolen, so it counts afterwards only for the time that the user's record gives it.
// If the record gives it none, Trust first fetches what it has signed, and changes nothing if that fails.
func (c *Client) Trust(ctx context.Context, login string, key ed25519.PublicKey) error {
	login, err := c.UserName(login)
	if err != nil {
		return err
	}
	if _, err := e2ee.X25519PublicKey(key); err != nil {
		return err
	}
	pin, err := c.keys.Pin(ctx, login)
	if err != nil {
		return err
	}
	if trust.EndsOldKey(pin, key) {
		if c.me.Is(login) {
			return errors.New("your own key is changed by replacing it, not by trusting another")
		}
		if err := c.loop.Fetch(ctx); err != nil {
			return fmt.Errorf("cannot fetch what %s signed with the old key, so the new one is not trusted yet: %w", login, err)
		}
	}
	return c.keys.Trust(ctx, login, key)
}

// TrustFingerprint is Trust for whichever of login's keys has the fingerprint that a person has typed or pasted.
// earlier says that it is one of the PreviousKeys, so that the present one may still be held.
func (c *Client) TrustFingerprint(ctx context.Context, login, typed string) (earlier bool, err error) {
	fingerprint, err := wire.TypedFingerprint(typed)
	if err != nil {
		return false, err
	}
	contact, err := c.Contact(ctx, login)
	if err != nil {
		return false, err
	}
	for i, key := range append([]ed25519.PublicKey{contact.Key}, contact.PreviousKeys...) {
		if e2ee.Fingerprint(key) == fingerprint {
			return i > 0, c.Trust(ctx, contact.Login, key)
		}
	}
	return false, link.Errorf(ErrOtherFingerprint, "the server's key for %s has another fingerprint, %s; do not trust it",
		contact.Login, e2ee.Fingerprint(contact.Key))
}

func (c *Client) confirmKey(ctx context.Context, change *KeyChange) error {
	err := c.options.ConfirmKey(ctx, change)
	if errors.Is(err, ErrKeyChanged) {
		return change
	}
	if err != nil {
		return err
	}
	return c.Trust(ctx, change.Login, change.New)
}

// HeldKeys returns the keys that wait for Trust. It does not connect.
func (c *Client) HeldKeys(ctx context.Context) ([]KeyChange, error) { return c.keys.Held(ctx) }

// KeyChanges returns the changes of peer's key that this device has noticed, oldest first, to show in the conversation.
// It does not connect.
func (c *Client) KeyChanges(ctx context.Context, peer string) ([]KeyChange, error) {
	peer, err := c.UserName(peer)
	if err != nil {
		return nil, err
	}
	return history.Read(ctx, c.db, func(tx *history.Tx) []KeyChange { return tx.KeyChanges(peer) })
}

// PinnedKeys returns the key that this device encrypts to for each user, by name in lower case, as
// Account.Contacts takes them. It does not connect.
func (c *Client) PinnedKeys(ctx context.Context) (map[string]ed25519.PublicKey, error) {
	pinned := map[string]ed25519.PublicKey{}
	return pinned, c.db.View(ctx, func(tx *history.Tx) {
		for _, login := range tx.Pinned() {
			pinned[login] = tx.Pin(login).Key
		}
	})
}

// SetStrictKeys says whether even a new key that the old one has signed for is held until Trust. That guards against
// a thief who has a contact's key. It is stored, so it holds for every Client on the Store.
func (c *Client) SetStrictKeys(ctx context.Context, strict bool) error {
	return c.db.UpdateIfNeeded(ctx, func(tx *history.Tx) { tx.SetStrict(strict) })
}

// StrictKeys returns what SetStrictKeys has stored.
func (c *Client) StrictKeys(ctx context.Context) (bool, error) {
	return history.Read(ctx, c.db, (*history.Tx).Strict)
}

// Block makes each of the user's access servers refuse login's messages, edits and receipts. Deletions still
// pass. If some server could not be told, the error names it, and it is told when it is back.
// ErrUnfinished says that the user's other devices have yet to be told; any Sync or Listen does that.
func (c *Client) Block(ctx context.Context, login string) error {
	// Only a sure "no such user" stops it: a harasser's server may be down, or barred.
	_, _, err := c.keys.LookUp(ctx, link.Route{Once: true}, login)
	if errors.Is(err, link.ErrNoUser) && !errors.Is(err, link.ErrUserLost) {
		return err
	}
	return c.setBlocked(ctx, login, true)
}

// Unblock undoes Block. What was refused in between does not come.
func (c *Client) Unblock(ctx context.Context, login string) error {
	return c.setBlocked(ctx, login, false)
}

func (c *Client) setBlocked(ctx context.Context, typed string, blocked bool) error {
	user, err := c.UserName(typed)
	if err != nil {
		return err
	}
	if c.me.Is(user) {
		return errors.New("you cannot block yourself")
	}
	return c.loop.SetBlocked(ctx, typed, blocked)
}

// Blocked returns, in lower case, the users whom any of the user's access servers blocks.
// If some server could not be asked, it returns the others' lists with the error.
func (c *Client) Blocked(ctx context.Context) (logins []string, err error) {
	err = c.loop.AtEachListed(ctx, func(cn *link.Conn) error {
		listed, err := c.loop.FetchBlocked(ctx, cn)
		logins = append(logins, listed...)
		return err
	})
	slices.Sort(logins)
	return slices.Compact(logins), err
}
