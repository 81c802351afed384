package client

import (
	"context"
	"crypto/ed25519"
	"errors"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Register creates the account on its server. accessServers are where the user's
// messages are sent; the default is that server. Registering again with the same key
// does nothing. A login that someone else holds gives the refusal USER_ALREADY_EXISTS.
//
// After ErrUnknownAccount it gives the account back to a server that has lost it. Sync then restores the rest.
func (c *Client) Register(ctx context.Context, accessServers ...string) error {
	return c.register(ctx, "", accessServers)
}

// RegisterInvited is Register on a server that takes new users by invitation.
// invite is the code or the whole link. One that is wrong, used up or expired gives the refusal BAD_INVITE.
func (c *Client) RegisterInvited(ctx context.Context, invite string, accessServers ...string) error {
	code, _, err := wire.TypedInvite(invite)
	if err != nil {
		return err
	}
	return c.register(ctx, code, accessServers)
}

func (c *Client) register(ctx context.Context, invite string, accessServers []string) error {
	servers, err := wire.TypedServerURLs(accessServers)
	if err != nil {
		return err
	}
	return c.loop.Register(ctx, invite, servers)
}

// AccessServers returns the servers that this user's messages are sent to, as last seen. It does not connect.
func (c *Client) AccessServers(ctx context.Context) ([]string, error) {
	account, err := history.Read(ctx, c.db, (*history.Tx).Account)
	return account.Servers, err
}

// CheckChangeable returns the error with which ReplaceKey, SetAccessServers or DeleteAccount would fail
// from the start, such as ErrOnChain or ErrTooOld. It makes none of those changes.
func (c *Client) CheckChangeable(ctx context.Context) error { return c.loop.CheckChangeable(ctx) }

// ReplaceKey gives the account the key of next, which comes from Account.WithNewKey. The old key signs for the new one,
// so contacts follow. Every device is signed out, and servers take nothing more under the old key. It is safe to call again.
//
// Save next.Recovery() durably first, and keep it whatever ReplaceKey returns: the change may have been made
// although the answer was lost. Afterwards close this Client, open one for next on the same Store, and call Sync.
// That Client finishes a replacement that was cut short, and signs again what this device wrote that is still on its way.
func (c *Client) ReplaceKey(ctx context.Context, next Account) error {
	if len(next.Key) != ed25519.PrivateKeySize || self.SecretOf(next.Keys(), c.me.PublicKey()) == nil {
		return errors.New("the new account must hold the present key as a retired one, or the history could not be read")
	}
	return c.loop.ReplaceKey(ctx, next.Keys())
}

// DeleteAccount deletes the account for good: every device is signed out, and the login is never
// given out again. The people whom the user wrote to keep their copies. The Store is left as it is.
// It fails with ErrForwardsWaiting while something that the user sent is still on its way.
func (c *Client) DeleteAccount(ctx context.Context) error { return c.loop.DeleteAccount(ctx, false) }

// ForceDeleteAccount is DeleteAccount even if what is still on its way will never arrive.
func (c *Client) ForceDeleteAccount(ctx context.Context) error {
	return c.loop.DeleteAccount(ctx, true)
}

// Usage is the room that the messages and files which the user has sent take on one server.
type Usage struct {
	Server string
	// Bytes may lag by a minute.
	Bytes int64
	// Quota is the most that Bytes may reach, or 0 if the server sets no limit.
	Quota int64
	// AtLeast says that Bytes covers only the oldest part of a long history. A server with no quota counts no further.
	AtLeast bool
}

// Usage asks each of the user's access servers. If some could not be asked, it returns the others' answers with the error.
func (c *Client) Usage(ctx context.Context) (all []Usage, err error) {
	err = c.loop.AtEachListed(ctx, func(cn *link.Conn) error {
		if err := cn.NeedAdditions("report usage"); err != nil {
			return err
		}
		var reply wire.Usage
		if err := cn.Call(ctx, wire.OpGetUsage, wire.Empty{}, &reply); err != nil {
			return err
		}
		all = append(all, Usage{Server: cn.Server, Bytes: reply.Bytes, Quota: reply.Quota, AtLeast: reply.AtLeast})
		return nil
	})
	return all, err
}
