package reconcile

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/client/internal/history"
	"github.com/shine-dm/shinedm/lib/client/internal/link"
	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/wire"
)

// This file deals with the server that a person has named: registering there, and finding it at a new address.

// Register creates the account. The loop never does, since that could spoil an import which is still to come.
// An account that a server has lost gets its chain of keys back, and the loop then restores the rest.
func (l *Loop) Register(ctx context.Context, invite string, servers []string) error {
	return l.Link.Reach(ctx, link.Route{Server: l.Me.Server}, func(cn *link.Conn) error {
		known, err := history.Read(ctx, l.DB, (*history.Tx).Account)
		if err != nil {
			return err
		}
		key := wire.EncodeBase64(l.Me.PublicKey())
		request := wire.AddUser{User: wire.User{Login: l.Me.Login, ClientKey: key, DeviceKey: key, AccessServers: servers}, Invite: invite}
		if len(servers) == 0 && cn.Info.URL != "" {
			if namesItsInnerAddress(cn) {
				return misnamed(cn)
			}
			request.AccessServers = []string{cn.Info.URL}
		}
		request.PreviousKeys = l.wholeChain(known.Confirmed)
		refusal := l.addUser(ctx, cn, request)
		if link.Classify(refusal) == link.Passing {
			return refusal
		}
		// An earlier attempt may have worked although its answer was lost.
		err = l.Check(ctx, cn)
		if err != nil && refusal != nil && link.Classify(err) != link.Passing {
			return refusal
		}
		if err != nil {
			return err
		}
		registered, err := history.Read(ctx, l.DB, (*history.Tx).Account)
		if err != nil {
			return err
		}
		// On Solana anyone can see a registration on its way, and make it first with the same key and other servers.
		mayBeCopied := refusal != nil && onChain(cn) && len(known.Key) == 0
		isAsAsked := slices.EqualFunc(request.AccessServers, registered.Servers, wire.SameServer)
		if (len(servers) > 0 || mayBeCopied) && !isAsAsked {
			return fmt.Errorf("%s is already registered with the access servers %q, and registering again cannot change them",
				l.Me.Login, registered.Servers)
		}
		return nil
	})
}

// addUser goes to the directory of a server that takes no users itself.
func (l *Loop) addUser(ctx context.Context, cn *link.Conn, request wire.AddUser) error {
	add := func(at *link.Conn) error {
		err := l.sendAddUser(ctx, at, request)
		if link.Code(err) == wire.CodeRegistrationClosed && onChain(at) && !l.canChange(at) {
			return link.Errorf(ErrOnChain, "%w", err)
		}
		return err
	}
	err := add(cn)
	if link.Code(err) == wire.CodeRegistrationClosed && !keepsRecords(cn) {
		return l.atHolderOf(ctx, cn, 0, add)
	}
	return err
}

// wholeChain links all of the user's keys. A device that never saw the record does not know when each was replaced.
func (l *Loop) wholeChain(confirmed link.Record) []wire.PreviousKey {
	whole := &change{confirmed, l.Me.Keys}
	if !confirmed.Key.Equal(l.Me.PublicKey()) {
		whole = l.newKey(link.Record{Key: self.Public(l.Me.Keys[len(l.Me.Keys)-1])}, l.Me.Keys)
	}
	whole.Login = l.Me.Login
	return whole.chain(nil, 0)
}

// namesItsInnerAddress reports whether the server stands behind a proxy without knowing it. It then calls
// itself by the address that it listens on, which has no TLS, and where nobody else could reach the user.
func namesItsInnerAddress(cn *link.Conn) bool {
	own, err := wire.ServerURL(cn.Info.URL)
	if err != nil || wire.SameServer(own, cn.Server) || strings.HasPrefix(own, "wss://") {
		return false
	}
	return isLoopback(own) || !isLoopback(cn.Server) // On its own machine, a server may be dialled by any name.
}

func isLoopback(server string) bool {
	host, _, _ := net.SplitHostPort(wire.HostPort(server))
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func misnamed(cn *link.Conn) error {
	return fmt.Errorf("the server at %s calls itself %.120q, so an account could not work there. Use that address, "+
		"or have the operator set --public-url to the one that people type", cn.Server, cn.Info.URL)
}

// followNewAddress mends the user's list if the account's own server is one of the listed ones, at a new address.
func (l *Loop) followNewAddress(ctx context.Context) error {
	account, err := history.Read(ctx, l.DB, (*history.Tx).Account)
	if err != nil || wire.Lists(account.Servers, l.Me.Server) {
		return err
	}
	var old string
	// If it cannot be asked, the login that follows says what is wrong.
	_ = l.Link.Reach(ctx, link.Route{Server: l.Me.Server, Once: true}, func(cn *link.Conn) (err error) {
		old, err = l.oldAddressOf(ctx, cn)
		return err
	})
	if old == "" {
		return nil
	}
	err = l.DB.Update(ctx, func(tx *history.Tx) {
		// It is the same server, so the session there goes on. What was not yet confirmed is checked again.
		tx.ChangeServer(l.Me.Server, func(s *history.Server) { *s = tx.Server(old) })
		tx.ChangeServer(old, func(s *history.Server) { *s = history.Server{} })
		if account := tx.Account(); wire.SameServer(account.Holder, old) {
			account.Holder = l.Me.Server
			tx.SetAccount(account)
		}
	})
	if err != nil {
		return err
	}
	return l.Link.Reach(ctx, link.Route{Server: l.Me.Server}, func(cn *link.Conn) error {
		return l.atHolderOf(ctx, cn, 0, func(holder *link.Conn) error {
			return l.changeList(ctx, holder, func(listed []string) []string {
				if !wire.Lists(listed, old) {
					return listed
				}
				return link.Distinct([]string{l.Me.Server}, link.Without(listed, old))
			})
		})
	})
}

// oldAddressOf returns the listed address that cn's server has left, or nothing.
func (l *Loop) oldAddressOf(ctx context.Context, cn *link.Conn) (string, error) {
	own, err := wire.ServerURL(cn.Info.URL)
	if err != nil || !wire.SameServer(own, cn.Server) || cn.Info.Identity == "" {
		return "", err
	}
	record, err := cn.LookUp(ctx, l.Me.Login)
	if err != nil || !record.Key.Equal(l.Me.PublicKey()) || wire.Lists(record.Servers, cn.Server) {
		return "", err
	}
	for _, listed := range record.Servers {
		known, err := history.Read(ctx, l.DB, func(tx *history.Tx) string { return tx.Server(listed).Identity })
		if err != nil {
			return "", err
		}
		// Only the record's holder is believed about its former addresses. It could change the record anyway.
		isSame := known == cn.Info.Identity || keepsRecords(cn) && wire.Lists(cn.Info.FormerURLs, listed)
		if isSame && !l.stillServes(ctx, listed) {
			return listed, nil
		}
	}
	return "", nil
}

// stillServes reports whether a server answers at that address, under that name, and knows this user.
func (l *Loop) stillServes(ctx context.Context, server string) bool {
	err := l.Link.Glance(ctx, server, func(ctx context.Context, cn *link.Conn) error {
		if own, err := wire.ServerURL(cn.Info.URL); err != nil || !wire.SameServer(own, server) {
			return misnamed(cn)
		}
		record, err := cn.LookUp(ctx, l.Me.Login)
		if err == nil && !record.Key.Equal(l.Me.PublicKey()) {
			return errors.New("another user has that login there")
		}
		return err
	})
	return err == nil
}
