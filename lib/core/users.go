package core

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const maxSearchResults = 5

// reservedLogins would pass for the server's staff.
var reservedLogins = []string{
	"abuse", "admin", "administrator", "moderator", "operator", "postmaster", "root", "security", "shinedm", "support", "system",
}

type userStore interface {
	AddUser(ctx context.Context, u store.User) error
	AddInvitedUser(ctx context.Context, u store.User, invite store.RowKey) error
	SearchUsers(ctx context.Context, prefix string, limit int) ([]string, error)
}

var errBadInvite = wire.Refuse(wire.CodeBadInvite, "the invitation is unknown, used up or expired; ask the server's operator for a new one")

func (c *Core) addUser(ctx context.Context, call *call, p *wire.AddUser) (any, error) {
	if err := c.checkRegistration(p); err != nil {
		return nil, err
	}
	user, err := directory.ParseUser(&p.User)
	if err != nil {
		return nil, err
	}
	// An import takes two records for one person's if one lists the other's key, so every step must be proven.
	user.PreviousKeys, err = parseChain(user.Login, user.ClientKey, p.PreviousKeys, true, c.deps.Now())
	if err != nil {
		return nil, err
	}
	if slices.Contains(reservedLogins, strings.ToLower(user.Login)) {
		return nil, wire.Refuse(wire.CodeUserAlreadyExists,
			"the login %s is reserved; only the server's operator can add it", user.Login)
	}
	taken := wire.Refuse(wire.CodeUserAlreadyExists, "the login %s is taken", user.Login)
	switch _, err := c.lookup(ctx, user.Login); {
	case err == nil:
		return nil, taken
	case !errors.Is(err, store.ErrNotFound):
		return nil, err
	}
	if err := c.allowRegistration(ctx, call); err != nil {
		return nil, err
	}
	invite, err := c.findInvite(ctx, p.Invite)
	if err != nil {
		return nil, err
	}
	if invite != nil {
		user.Joined = store.Joined{ID: invite.ID(), InviteNote: invite.InviteNote}
	}
	switch {
	case c.deps.Payer != nil:
		err = c.addOnChain(ctx, user, invite)
	case invite != nil:
		err = refuseIf(c.deps.Store.AddInvitedUser(ctx, user, store.InviteRow(invite.Hash)), store.ErrNotFound, errBadInvite)
	default:
		err = c.deps.Store.AddUser(ctx, user)
	}
	return wire.Empty{}, doing("adding the user", refuseIf(err, store.ErrConflict, taken))
}

// checkInvite lets a client tell of a bad invitation before its user has chosen a login and saved a key.
func (c *Core) checkInvite(ctx context.Context, _ *call, p *wire.CheckInvite) (any, error) {
	if blank(p.Invite) {
		return nil, wire.Missing("invite")
	}
	invite, err := c.findInvite(ctx, p.Invite)
	if invite != nil && invite.UsesLeft <= 0 {
		return nil, errBadInvite
	}
	return wire.Empty{}, err
}

// checkRegistration refuses unless the server is open, or the request has an invitation that it could take.
func (c *Core) checkRegistration(p *wire.AddUser) error {
	if c.config.RegistrationOpen {
		return nil
	}
	where := c.deps.Directory.Name()
	if where == wire.DirectorySolana && c.deps.Payer == nil {
		return wire.Refuse(wire.CodeRegistrationClosed, "this server's users are on Solana, and it pays for no registration; "+
			"register on a server that does, or pay from your own wallet")
	}
	if blank(p.Invite) {
		return wire.Refuse(wire.CodeRegistrationClosed, "this server takes no registrations; ask its operator for an invitation")
	}
	if where != "" && c.deps.Payer == nil {
		return wire.Refuse(wire.CodeBadInvite, "this server takes its users from a directory, so it has no invitations; register there")
	}
	return nil
}

// findInvite returns nil on an open server. Whether a use is left is decided where it is taken.
func (c *Core) findInvite(ctx context.Context, code string) (*store.Invite, error) {
	if c.config.RegistrationOpen {
		return nil, nil
	}
	rows, err := c.deps.Store.Rows(ctx, store.InviteRow(store.InviteHash(code)))
	if err != nil {
		return nil, doing("reading the invitation", err)
	}
	invite := store.ParseInvite(rows[0])
	if c.deps.Now().UnixMilli() >= invite.ExpiresMs {
		return nil, errBadInvite
	}
	return &invite, nil
}

func (c *Core) allowRegistration(ctx context.Context, call *call) error {
	address := call.Address
	if call.ConnID != "" {
		conn, err := c.deps.Connections.Conn(ctx, call.ConnID)
		if err != nil {
			return err
		}
		address = conn.Address
	}
	if !c.registrations.Allow(limit.Address(address), c.deps.Now(), 1) {
		return wire.RateLimited(c.registrations.Wait(limit.Address(address), c.deps.Now(), 1), "too many registrations from this address; try again in a minute")
	}
	return nil
}

// getUser never answers from this instance's memory, because another server keeps the answer for minutes.
func (c *Core) getUser(ctx context.Context, _ *call, p *wire.Login) (any, error) {
	return c.describe(ctx, p, directory.Usual)
}

func (c *Core) describe(ctx context.Context, p *wire.Login, freshness directory.Freshness) (any, error) {
	if blank(p.Login) {
		return nil, wire.Missing("login")
	}
	user, err := c.reload(ctx, strings.TrimSpace(p.Login), freshness)
	if errors.Is(err, store.ErrNotFound) {
		return wire.FoundUser{}, nil
	}
	if err != nil {
		return nil, err
	}
	return wire.FoundUser{Exists: true, User: directory.Describe(user)}, nil
}

func (c *Core) searchUsers(ctx context.Context, call *call, p *wire.Search) (any, error) {
	if !c.config.RegistrationOpen { // Otherwise a stranger could list a closed server's members.
		if _, err := c.caller(ctx, call); err != nil {
			return nil, err
		}
	}
	prefix := strings.TrimSpace(p.Prefix)
	if prefix == "" {
		return nil, wire.Missing("prefix")
	}
	found := wire.Logins{Logins: []string{}}
	if !envelope.ValidLogin(prefix) {
		return found, nil
	}
	logins, err := c.deps.Store.SearchUsers(ctx, strings.ToLower(prefix), maxSearchResults)
	found.Logins = append(found.Logins, logins...)
	return found, doing("searching the users", err)
}

func (c *Core) lookup(ctx context.Context, login string) (store.User, error) {
	user, err := c.deps.Directory.Lookup(ctx, login)
	return user, doing("looking up a user", err)
}

func (c *Core) reload(ctx context.Context, login string, freshness directory.Freshness) (store.User, error) {
	user, err := c.deps.Directory.Reload(ctx, login, freshness)
	return user, doing("looking up a user", err)
}

// recent is the look-up before what cannot be undone.
func (c *Core) recent(ctx context.Context, login string) (store.User, error) {
	return c.reload(ctx, login, directory.Recent)
}

// newest is the look-up before a refusal that may rest on an old record.
func (c *Core) newest(ctx context.Context, login string) (store.User, error) {
	user, err := c.reload(ctx, login, directory.Latest)
	if _, refused := errors.AsType[*wire.Error](err); refused {
		return c.recent(ctx, login)
	}
	return user, err
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// firstSet picks between a field and its other name.
func firstSet(preferred, other string) string {
	if blank(preferred) {
		return strings.TrimSpace(other)
	}
	return preferred
}

// refuseIf returns refusal if err is target, and otherwise err.
func refuseIf(err, target error, refusal *wire.Error) error {
	if errors.Is(err, target) {
		return refusal
	}
	return err
}
