package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// ownHost is where this user is found by people on other hosts.
type ownHost struct {
	// Host follows the @ of the user's address. It is in lower case, and empty if there is none.
	Host string `json:"host"`
	// WebURL is where the web chat of one of the user's servers is.
	WebURL string `json:"webUrl"`
}

// Address returns the name by which users of other hosts write to this one, such as alice@a.example.
// It is empty if the user's server has no address host, or if this device has not yet connected to it.
func (c *Client) Address() string {
	if host := c.ownHost.Load().Host; host != "" {
		return c.account.Login + "@" + host
	}
	return ""
}

// ChatLink returns a link that opens a web chat with this user. It is empty where Address is.
func (c *Client) ChatLink() string {
	if c.Address() == "" {
		return ""
	}
	return wire.ChatLink(c.ownHost.Load().WebURL, c.Address())
}

// UserName returns the name under which this device knows the user that a person has typed: a login, an
// address or a chat link. An address at the user's own host is a plain login. Every method that takes a user applies it.
func (c *Client) UserName(typed string) (string, error) {
	return wire.TypedUser(wire.LinkedUser(typed), c.ownHost.Load().Host)
}

// isMe reports whether user, as a block spells it, is this user's login or address.
func (c *Client) isMe(user string) bool {
	login, host := envelope.SplitUser(user)
	return strings.EqualFold(login, c.account.Login) && (host == "" || strings.EqualFold(host, c.ownHost.Load().Host))
}

// plainIfMine returns this user's plain login, in lower case, in place of their address.
func (c *Client) plainIfMine(user string) string {
	if c.isMe(user) {
		return strings.ToLower(c.account.Login)
	}
	return user
}

// nameFor returns how this user is spelt in a conversation with peer.
func (c *Client) nameFor(peer string) string {
	if strings.Contains(peer, "@") {
		return c.Address()
	}
	return c.account.Login
}

// checkAddressable returns an error if this user has no name by which to write to peer.
func (c *Client) checkAddressable(peer string) error {
	switch me := c.nameFor(peer); {
	case me == "":
		return errors.New("you have no address, so you cannot write to users of other hosts; the server's operator can set one with --address-host")
	case len(me) > envelope.MaxAddressLength:
		return fmt.Errorf("your own address %s has %d bytes and the limit is %d, so you cannot write to users of other hosts", me, len(me), envelope.MaxAddressLength)
	}
	return nil
}

// learnHost stores what one of the user's servers says about their address. Once a conversation
// is stored under the address, its host stays: that decides which side of a block is this user's.
func (c *Client) learnHost(ctx context.Context, cn *conn) error {
	known := *c.ownHost.Load()
	told := ownHost{Host: strings.ToLower(cn.info.AddressHost), WebURL: cn.httpURL()}
	if told == known || !envelope.ValidHost(told.Host) {
		return nil
	}
	if servers, err := c.servers(ctx); err != nil || known.Host != "" && !wire.SameServer(servers[0], cn.server) {
		return err
	}
	err := c.update(ctx, func(l *ledger) {
		addressed := slices.ContainsFunc(l.under(inChats, ""), func(peer string) bool { return strings.Contains(peer, "@") })
		if l.get(keyOwnHost, &known) && addressed {
			told.Host = known.Host
		}
		l.put(keyOwnHost, told)
	})
	if err == nil {
		c.ownHost.Store(&told)
	}
	return err
}
