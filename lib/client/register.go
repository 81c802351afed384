package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/wire"
)

// Register creates the account on its server. accessServers are where the user's
// messages are sent; the default is that server. Registering again with the same key
// does nothing. A login that someone else holds gives the refusal USER_ALREADY_EXISTS.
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
	listed, err := wire.TypedServerURLs(accessServers)
	if err != nil {
		return err
	}
	key := spellKey(c.account.Key)
	return c.retry(ctx, func() error {
		cn, err := c.dial(ctx, c.account.Server, nil)
		if err != nil {
			return err
		}
		defer cn.close()
		request := wire.AddUser{User: wire.User{Login: c.account.Login, ClientKey: key, DeviceKey: key, AccessServers: listed}, Invite: invite}
		if len(listed) == 0 && cn.info.URL != "" {
			if namesItsInnerAddress(cn) {
				return misnamed(cn)
			}
			request.AccessServers = []string{cn.info.URL}
		}
		refusal := cn.call(ctx, wire.OpAddUser, request, nil)
		if worthRetrying(refusal) {
			return refusal
		}
		if invite != "" && refusedWith(refusal, wire.CodeRegistrationClosed) && cn.info.Directory == "" {
			refusal = errors.Join(cn.needs(wire.FeatureInvites, "take invitations"), refusal)
		}
		// An earlier attempt may have worked although its answer was lost.
		switch _, err = c.checkAccount(ctx, cn); {
		case err != nil && refusal != nil && !worthRetrying(err):
			return refusal
		case err != nil:
			return err
		}
		registered, err := c.AccessServers(ctx)
		if err == nil && len(listed) > 0 && !slices.Equal(listed, registered) {
			err = fmt.Errorf("%s is already registered with the access servers %q, and registering again cannot change them", c.account.Login, registered)
		}
		return err
	})
}

// namesItsInnerAddress reports whether the server stands behind a proxy without knowing it. It then calls
// itself by the address that it listens on, which has no TLS, and where nobody else could reach the user.
func namesItsInnerAddress(cn *conn) bool {
	own, err := wire.ServerURL(cn.info.URL)
	if err != nil || wire.SameServer(own, cn.server) || strings.HasPrefix(own, "wss://") {
		return false
	}
	return isLoopback(own) || !isLoopback(cn.server) // On its own machine, a server may be dialled by any name.
}

func isLoopback(server string) bool {
	host, _, _ := net.SplitHostPort(wire.HostPort(server))
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func misnamed(cn *conn) error {
	return fmt.Errorf("the server at %s calls itself %.120q, so an account could not work there. Use that address, "+
		"or have the operator set --public-url to the one that people type", cn.server, cn.info.URL)
}

// checkAccount makes sure that cn's server knows this account under its present key, and saves its access servers.
func (c *Client) checkAccount(ctx context.Context, cn *conn) (serversChanged bool, err error) {
	me, err := lookUp(ctx, cn, c.account.Login)
	if err == nil && !me.Key.Equal(c.account.publicKey()) {
		me, err = c.catchUpOnKey(ctx, cn, me)
	}
	if err == nil {
		err = c.checkRecord(me)
	}
	if err != nil {
		return false, err
	}
	if serversChanged, err = c.learnServers(ctx, cn, me); err != nil {
		return false, err
	}
	return serversChanged, c.learnHost(ctx, cn)
}

// catchUpOnKey is for a server that has another key for this user. Its record may be out
// of date, or the account was saved under a new key and ReplaceKey never got through.
func (c *Client) catchUpOnKey(ctx context.Context, cn *conn, me userRecord) (userRecord, error) {
	if c.account.secretOf(me.Key) != nil && !c.isReplacedIn(me) {
		if err := c.announceKey(ctx, c.account); err != nil {
			return me, fmt.Errorf("%w, and cannot be given the new one: %w", ErrWrongKey, err)
		}
	}
	if fresh, err := lookUpAfresh(ctx, cn, c.account.Login); err == nil && fresh.version > me.version {
		return fresh, nil
	}
	return me, nil
}

// isReplacedIn reports whether the record lists this device's key as a previous one.
func (c *Client) isReplacedIn(me userRecord) bool {
	return slices.ContainsFunc(me.PreviousKeys, sameKeyAs(c.account.publicKey()))
}

// checkRecord returns an error unless this device's key can act for the user whose record is me.
func (c *Client) checkRecord(me userRecord) error {
	switch {
	case me.Deleted:
		return ErrAccountDeleted
	case me.Key.Equal(c.account.publicKey()):
		return nil
	case c.isReplacedIn(me):
		return ErrKeyReplaced
	}
	return ErrWrongKey
}
