package core

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// errRepeated says that an update is the one that was applied last.
var errRepeated = errors.New("the update has been applied already")

func (c *Core) updateUser(ctx context.Context, call *call, p *wire.UpdateUser) (any, error) {
	switch {
	case blank(p.Login):
		return nil, wire.Missing("login")
	case blank(p.SignatureB64):
		return nil, wire.Missing("signatureB64")
	}
	if store.IsForeign(c.localName(strings.TrimSpace(p.Login))) {
		return nil, wire.Refuse(wire.CodeRecordElsewhere, "the record of a user of another host is changed at their own server")
	}
	find := c.lookup
	if c.deps.Payer != nil { // Any other server may have changed the record a moment ago.
		find = c.newest
	}
	user, err := findParty(ctx, find, strings.TrimSpace(p.Login))
	if err != nil {
		return nil, err
	}
	var jobs []store.Job
	where := c.deps.Directory.Name()
	switch {
	case where == "" || user.FetchedMs == 0:
		jobs, err = c.updateHere(ctx, user, p)
	case c.deps.Payer != nil:
		jobs, err = c.updateOnChain(ctx, user, p)
	default:
		err = recordElsewhere(user, where)
	}
	if err != nil {
		return nil, doing("changing the user", err)
	}
	// The caller may use a new key at once, so this instance must forget the old record before it replies.
	if user, err = c.reload(ctx, user.Login, directory.Usual); err != nil {
		return nil, err
	}
	// The jobs wait for the reply, since one of them may close the caller's own connection.
	call.afterReply = func(ctx context.Context) error {
		defer c.wake(jobs)
		return c.deps.SignOut(ctx, user)
	}
	return wire.Empty{}, nil
}

// updateHere changes a record that this server keeps, and returns the jobs that it has stored with the change.
func (c *Core) updateHere(ctx context.Context, user store.User, p *wire.UpdateUser) (jobs []store.Job, err error) {
	err = c.deps.Store.ChangeUser(ctx, strings.ToLower(user.Login), func(u *store.User) ([]store.Job, error) {
		old, now := *u, c.deps.Now()
		if err := c.applyUpdate(u, p, now); err != nil {
			return nil, err
		}
		jobs = append(store.AccountJobs(old, *u, now), store.RefreshJobs(old, *u, c.config.Info.URL, now)...)
		return jobs, nil
	})
	if errors.Is(err, errRepeated) {
		return jobs, nil
	}
	return jobs, err
}

func recordElsewhere(user store.User, where string) *wire.Error {
	refusal := wire.Refuse(wire.CodeRecordElsewhere, "the record of %s is kept at %s; change it there", user.Login, where)
	if where == wire.DirectorySolana {
		refusal = wire.Refuse(wire.CodeRecordElsewhere,
			"the record of %s is kept on Solana, and this server pays for no changes; change it on chain", user.Login)
	}
	refusal.Directory = where
	return refusal
}

// applyUpdate checks an update against the stored record, and changes the record.
func (c *Core) applyUpdate(u *store.User, p *wire.UpdateUser, now time.Time) error {
	signature, _ := wire.DecodeBase64(p.SignatureB64) // What cannot be decoded does not verify.
	hash := sha256.Sum256(append(p.SignedText(), signature...))
	switch {
	case p.Version == u.Version && bytes.Equal(hash[:], u.LastUpdate):
		return errRepeated
	case p.Version <= u.Version:
		return wire.Refuse(wire.CodeVersionConflict, "the record has version %d, so an update needs a higher one", u.Version)
	case !ed25519.Verify(u.ClientKey, p.SignedText(), signature):
		return wire.Refuse(wire.CodeBadSignature, "the update is not signed with %s's present key", u.Login)
	case u.Deleted:
		return userDeleted(*u)
	}
	next, err := directory.ParseUser(&wire.User{Login: u.Login, ClientKey: p.ClientKey, AccessServers: p.AccessServers})
	if err != nil {
		return err
	}
	// A clock that was wrong may have left the record's version far ahead, and the one after it must still pass.
	if p.Version > max(now.Add(maxBlockLead).UnixMilli(), u.Version+1) {
		return wire.Refuse(wire.CodeTimeInFuture, "the version is ahead of the server's clock; check this device's")
	}
	// A new key has a limit of its own, so that a thief cannot put it off by using the other one up.
	if next.ClientKey.Equal(u.ClientKey) {
		err = c.limitUpdates(*u, now)
	} else {
		err = replaceKey(u, next.ClientKey, p, now)
	}
	if err != nil {
		return err
	}
	u.SetDeleted(p.Deleted, now)
	u.AccessServers, u.Version, u.LastUpdate, u.FetchedMs = next.AccessServers, p.Version, hash[:], 0
	return nil
}

func (c *Core) limitUpdates(u store.User, now time.Time) error {
	login := strings.ToLower(u.Login)
	if c.updates.Allow(login, now, 1) {
		return nil
	}
	return wire.RateLimited(c.updates.Wait(login, now, 1), "%s has changed the record too often; try again in a minute", u.Login)
}

// refreshUser answers as GetUser does, since the caller's next request may reach an instance that has not looked yet.
func (c *Core) refreshUser(ctx context.Context, _ *call, p *wire.Login) (any, error) {
	return c.describe(ctx, p, directory.Latest)
}
