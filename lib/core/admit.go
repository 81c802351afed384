package core

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"net/http"
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// parties are the records of a block's two users.
type parties struct {
	from, to store.User
	// names has the two as this server keeps them, in the block's order.
	names store.Key
}

// signer returns the one of the two who must have signed b. A stored boundary may name them the other way round.
func (p parties) signer(b *envelope.Signed) store.User {
	if p.names.Name(b.Signer()) == p.names.From {
		return p.from
	}
	return p.to
}

// signerAndOther returns the names of the one who signed b, and of the other one.
func (p parties) signerAndOther(b *envelope.Signed) (signer, other string) {
	if p.names.Name(b.Signer()) == p.names.From {
		return p.names.From, p.names.To
	}
	return p.names.To, p.names.From
}

// finder is a look-up with some degree of freshness.
type finder func(ctx context.Context, login string) (store.User, error)

func (c *Core) findParties(ctx context.Context, find finder, id envelope.ID) (p parties, err error) {
	p.names.From, p.names.To = c.localName(id.From), c.localName(id.To)
	if p.from, err = findParty(ctx, find, id.From); err == nil {
		p.to, err = findParty(ctx, find, id.To)
	}
	return p, err
}

func findParty(ctx context.Context, find finder, login string) (store.User, error) {
	user, err := find(ctx, login)
	if errors.Is(err, store.ErrNotFound) {
		err = wire.Refuse(http.StatusNotFound, wire.CodeUserNotFound, "there is no user %s", login)
	}
	return user, err
}

// admit checks the users, signatures and times of blocks that share an ID. Cached records are
// enough to take a message. A deletion cannot be undone and a refusal may be final, so those need fresh ones.
func (c *Core) admit(ctx context.Context, blocks []*envelope.Signed, check func(parties, []*envelope.Signed) error) (parties, error) {
	first, find := blocks[0], c.lookup
	if isDeletion(first) {
		find = c.recent
	}
	if err := c.checkHosts(first.ID); err != nil {
		return parties{}, err
	}
	users, err := c.findParties(ctx, find, first.ID)
	if err != nil {
		return users, err
	}
	if check(users, blocks) != nil {
		if users, err = c.findParties(ctx, c.newest, first.ID); err != nil {
			return users, err
		}
		if err := check(users, blocks); err != nil {
			return users, err
		}
	}
	return users, cmp.Or(c.checkTimes(ctx, blocks), c.checkRoom(first))
}

// checkHosts comes before any look-up, so that a refused block makes this server dial nobody.
func (c *Core) checkHosts(id envelope.ID) error {
	if !id.Addressed() {
		return nil
	}
	_, fromHost := envelope.SplitUser(c.localName(id.From))
	_, toHost := envelope.SplitUser(c.localName(id.To))
	if fromHost != "" && toHost != "" {
		return wire.Forbidden(wire.CodeNotOurUser, "neither address is at this server's host")
	}
	return c.config.Hosts.Check(fromHost + toHost)
}

func (c *Core) checkUsers(users parties, blocks []*envelope.Signed) error {
	if err := c.checkServed(users.from, users.to); err != nil {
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

// checkServed refuses, on a server for its own users only, unless one of the users lists it.
func (c *Core) checkServed(users ...store.User) error {
	served := func(u store.User) bool {
		return !store.IsForeign(u.Login) && wire.Lists(u.AccessServers, c.config.Info.URL)
	}
	if c.config.OwnUsersOnly && !slices.ContainsFunc(users, served) {
		return wire.Forbidden(wire.CodeNotOurUser, "this server serves only its own users, who list it as an access server")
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
	return wire.Unprocessable(wire.CodeBadSignature, "the type %d block is not signed with %s's key", b.Type, b.Signer())
}

func userDeleted(user store.User) *wire.Error {
	return wire.Refuse(http.StatusGone, wire.CodeUserDeleted, "the account %s has been deleted", user.Login)
}
