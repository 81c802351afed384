package core

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// admit checks the users, signatures and times of blocks that share an ID. Cached records are
// enough to take a message. A deletion cannot be undone and a refusal may be final, so those need fresh ones.
func (c *Core) admit(ctx context.Context, blocks []*envelope.Signed, check func(parties, []*envelope.Signed) error) (parties, error) {
	first, find := blocks[0], c.lookup
	if isDeletion(first) {
		find = c.recent
	}
	if err := c.checkHosts(first); err != nil {
		return parties{}, err
	}
	users, err := c.findParties(ctx, find, first)
	if err != nil {
		return users, err
	}
	if check(users, blocks) != nil {
		if users, err = c.findParties(ctx, c.newest, first); err != nil {
			return users, err
		}
		if err := check(users, blocks); err != nil {
			return users, err
		}
	}
	return users, cmp.Or(c.checkTimes(ctx, blocks), c.checkRoom(first))
}

// checkHosts comes before any look-up, so that a refused block makes this server dial nobody.
func (c *Core) checkHosts(b *envelope.Signed) error {
	if !b.Addressed() {
		return nil
	}
	_, fromHost := envelope.SplitUser(c.localName(b.From))
	_, toHost := envelope.SplitUser(c.localName(b.To))
	if fromHost != "" && toHost != "" {
		return wire.Refuse(wire.CodeNotOurUser, "neither address is at this server's host")
	}
	if isDeletion(b) && !store.IsForeign(c.localName(b.Signer())) {
		return nil // Users can delete what came from a host that is now excluded. Its look-up is refused with nothing dialled.
	}
	return c.config.Hosts.Check(fromHost + toHost)
}

func (c *Core) checkUsers(users parties, blocks []*envelope.Signed) error {
	if err := users.checkServed(); err != nil {
		return err
	}
	for _, b := range blocks {
		if !c.signedBy(b, users.signer(b).ClientKey) {
			return badSignature(b)
		}
	}
	for _, user := range []store.User{users.from, users.to} {
		if user.Deleted && !isDeletion(blocks[0]) {
			return userDeleted(user)
		}
	}
	return nil
}

func (p parties) checkServed() error {
	if !p.served {
		return wire.Refuse(wire.CodeNotOurUser, "this server serves only its own users, who list it as an access server")
	}
	return nil
}

// signedBy reports whether b is signed with one of the keys.
func (c *Core) signedBy(b *envelope.Signed, keys ...ed25519.PublicKey) bool {
	message, signature := b.Split()
	return slices.ContainsFunc(keys, func(key ed25519.PublicKey) bool { return c.deps.Verify(key, message, signature) })
}

// outdates reports whether a deletion was a duplicate of one under a replaced key. Other
// servers refuse that one, so the new one must take its place and be forwarded.
func (c *Core) outdates(users parties, change store.Change) bool {
	stored := change.Old.Deletion
	if change.Outcome != rules.Duplicate || stored == nil {
		return false
	}
	signer := users.signer(stored)
	return len(signer.PreviousKeys) > 0 && !c.signedBy(stored, signer.ClientKey)
}

func isDeletion(b *envelope.Signed) bool { return b.Type.IsTombstone() || b.Type.IsBoundary() }

func badSignature(b *envelope.Signed) *wire.Error {
	return wire.Refuse(wire.CodeBadSignature, "the type %d block is not signed with %s's key", b.Type, b.Signer())
}

func userDeleted(user store.User) *wire.Error {
	return wire.Refuse(wire.CodeUserDeleted, "the account %s has been deleted", user.Login)
}
