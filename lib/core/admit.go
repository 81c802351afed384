package core

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// How far ahead of the server's clock a block may be. A boundary gets less,
// since the two users cannot write to each other until it has passed.
const (
	maxBlockLead    = 5 * time.Minute
	maxBoundaryLead = 30 * time.Second
)

// parties are the records of a block's two users.
type parties struct{ from, to store.User }

// signer returns the one of the two who must have signed b. A stored boundary may name them the other way round.
func (p parties) signer(b *envelope.Signed) store.User {
	if strings.EqualFold(b.Signer(), p.from.Login) {
		return p.from
	}
	return p.to
}

// finder is a look-up with some degree of freshness.
type finder func(ctx context.Context, login string) (store.User, error)

func findParties(ctx context.Context, find finder, id envelope.ID) (p parties, err error) {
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
func (c *Core) admit(ctx context.Context, blocks []*envelope.Signed) (parties, error) {
	find := c.lookup
	if isDeletion(blocks[0]) {
		find = c.recent
	}
	users, err := findParties(ctx, find, blocks[0].ID)
	if err != nil {
		return users, err
	}
	if c.checkUsers(users, blocks) != nil {
		if users, err = findParties(ctx, c.newest, blocks[0].ID); err != nil {
			return users, err
		}
		if err := c.checkUsers(users, blocks); err != nil {
			return users, err
		}
	}
	return users, c.checkTimes(blocks...)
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
	if c.config.OwnUsersOnly && !slices.ContainsFunc(users, func(u store.User) bool { return lists(u.AccessServers, c.config.Info.URL) }) {
		return wire.Forbidden(wire.CodeNotOurUser, "this server serves only its own users, who list it as an access server")
	}
	return nil
}

func (c *Core) checkTimes(blocks ...*envelope.Signed) error {
	for _, b := range blocks {
		lead := maxBlockLead
		if b.Type.IsBoundary() {
			lead = maxBoundaryLead
		}
		if max(b.TimeMs, b.RevisionTimeMs, b.ReencryptedAtMs) > uint64(c.deps.Now().Add(lead).UnixMilli()) {
			return wire.Unprocessable(wire.CodeTimeInFuture, "the block is more than %v ahead of the server's clock", lead)
		}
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
