package core

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// parties are the records of a block's two users.
type parties struct {
	from, to store.User
	// names has the two as this server keeps them, in the block's order.
	names store.Key
	// served says that this server takes blocks between the two.
	served bool
	// excluded says that the block is a deletion, and that this server no longer deals with the other user's host.
	excluded bool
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

func (c *Core) findParties(ctx context.Context, find finder, b *envelope.Signed) (p parties, err error) {
	p.names.From, p.names.To = c.localName(b.From), c.localName(b.To)
	found := [2]store.User{}
	for i, login := range []string{b.From, b.To} {
		found[i], err = findParty(ctx, find, login)
		if code, refused := codeOf(err); refused && isDeletion(b) && c.localName(login) != c.localName(b.Signer()) {
			p.excluded = code == wire.CodeHostNotAllowed
			found[i], err = c.lastKnown(ctx, login, err)
		}
		if err != nil {
			return p, err
		}
	}
	p.from, p.to = found[0], found[1]
	p.served, err = c.servesEither(ctx, p)
	return p, err
}

// lastKnown stands in for a look-up that was refused. A deletion needs the other user's record only to be forwarded,
// so nothing that happens to their host may stop it.
func (c *Core) lastKnown(ctx context.Context, login string, refusal error) (store.User, error) {
	name := c.localName(login)
	user, err := c.deps.Store.User(ctx, name)
	if !errors.Is(err, store.ErrNotFound) {
		return user, doing("reading a user", err)
	}
	_, host := envelope.SplitUser(name)
	if code, _ := codeOf(refusal); host == "" || code != wire.CodeDirectoryUnavailable {
		return user, refusal
	}
	// The forward waits for the host itself, and is redirected once that has said which servers the user lists.
	url, err := wire.TypedServerURL(host)
	return store.User{Login: name, AccessServers: []string{url}}, err
}

// servesEither reports whether a server for its own users only takes blocks between these two. One of them must list it,
// or have left it lately, since a peer may not know of that yet.
func (c *Core) servesEither(ctx context.Context, p parties) (bool, error) {
	if !c.config.OwnUsersOnly {
		return true, nil
	}
	own := slices.DeleteFunc([]store.User{p.from, p.to}, func(u store.User) bool {
		return store.IsForeign(u.Login) || len(u.AccessServers) == 0
	})
	// Nearly always this settles it, with nothing read.
	if slices.ContainsFunc(own, func(u store.User) bool { return wire.Lists(u.AccessServers, c.config.Info.URL) }) {
		return true, nil
	}
	for _, user := range own {
		served, err := store.Serves(ctx, c.deps.Store, c.config.Info.URL, user.AccessServers)
		if err != nil || served {
			return served, err
		}
		departure, err := store.ReadDeparture(ctx, c.deps.Store, strings.ToLower(user.Login))
		if err != nil {
			return false, err
		}
		if departure.IsRecent(c.deps.Now()) {
			return true, nil
		}
	}
	return false, nil
}

func findParty(ctx context.Context, find finder, login string) (store.User, error) {
	user, err := find(ctx, login)
	if errors.Is(err, store.ErrNotFound) {
		err = wire.Refuse(wire.CodeUserNotFound, "there is no user %s", login)
	}
	return user, err
}

// route says which servers must hear of a block between the two. source is the request's sourceServer.
func (c *Core) route(users parties, source string) store.Route {
	r := store.Route{From: users.from.AccessServers, To: users.to.AccessServers, Self: c.config.Info.URL}
	if source != "" {
		r.Source, _ = wire.ServerURL(source) // A hint that makes no sense is no hint.
	}
	if users.excluded {
		own, foreign := r.From, r.To
		if store.IsForeign(users.names.From) {
			own, foreign = foreign, own
		}
		r.Excluded = slices.DeleteFunc(slices.Clone(foreign), func(server string) bool { return wire.Lists(own, server) })
	}
	return r
}
