package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shine-dm/shinedm/lib/wire"
)

// AccessServers returns the servers that this user's messages are sent to, as last seen. It does not connect.
func (c *Client) AccessServers(ctx context.Context) (listed []string, err error) {
	err = c.view(ctx, func(l *ledger) { l.get(keyServers, &listed) })
	return listed, err
}

// servers returns where to connect, best first. The account's own server leads
// if it is an access server, and is otherwise the last resort.
func (c *Client) servers(ctx context.Context) ([]string, error) {
	listed, err := c.AccessServers(ctx)
	own := []string{c.account.Server}
	if i := slices.IndexFunc(listed, sameServerAs(c.account.Server)); i >= 0 {
		return slices.Concat(own, listed[:i], listed[i+1:]), err
	}
	return slices.Concat(listed, own), err
}

// recordSources returns every server that this device could ask about the user's record, best first.
func (c *Client) recordSources(ctx context.Context) ([]string, error) {
	var directory string
	if err := c.view(ctx, func(l *ledger) { l.get(keyDirectory, &directory) }); err != nil {
		return nil, err
	}
	servers, err := c.servers(ctx)
	return distinctServers([]string{directory}, servers), err
}

// learnServers stores the access servers of me, which is the user's record as cn's server has it.
func (c *Client) learnServers(ctx context.Context, cn *conn, me userRecord) (changed bool, err error) {
	directory, _ := wire.ServerURL(cn.info.Directory)
	if cn.info.Directory == wire.DirectorySolana {
		directory = ""
	}
	var known []string
	var version int64
	var knownDirectory string
	err = c.view(ctx, func(l *ledger) {
		l.get(keyServers, &known)
		l.get(keyServersVersion, &version)
		l.get(keyDirectory, &knownDirectory)
	})
	if lags := cn.info.Directory != "" && me.version < version; err != nil || lags {
		return false, err
	}
	changed = !slices.Equal(known, me.AccessServers)
	if !changed && version == me.version && (directory == "" || knownDirectory != "") {
		return false, nil
	}
	if changed && len(known) > 0 {
		defer c.dropShared()
	}
	return changed, c.update(ctx, func(l *ledger) {
		l.put(keyServers, me.AccessServers)
		l.put(keyServersVersion, me.version)
		if directory != "" {
			l.put(keyDirectory, directory)
		}
	})
}

// findMovedAccount is for when no known server will do: another device may have moved
// the account. It asks for the user's record, and reports whether the access servers have changed.
func (c *Client) findMovedAccount(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	var directory string
	if err := c.view(ctx, func(l *ledger) { l.get(keyDirectory, &directory) }); err != nil || directory == "" {
		return false
	}
	cn, err := c.dial(ctx, directory, nil)
	if err != nil {
		return false
	}
	defer cn.close()
	changed, _ := c.checkAccount(ctx, cn) // The caller reports its own failure.
	return changed
}

// distinctServers joins lists of servers, without repeats and empty names.
func distinctServers(lists ...[]string) (servers []string) {
	for _, server := range slices.Concat(lists...) {
		if server != "" && !slices.ContainsFunc(servers, sameServerAs(server)) {
			servers = append(servers, server)
		}
	}
	return servers
}

// onEachAccessServer runs do, logged in, on each of the user's access servers, and joins their failures.
func (c *Client) onEachAccessServer(ctx context.Context, do func(*conn, session) error) error {
	var done, listed []string
	err := c.withSession(ctx, func(cn *conn, s session) (err error) {
		if listed, err = c.AccessServers(ctx); err != nil || !c.isAccessServer(ctx, cn) {
			return err
		}
		done = []string{cn.server}
		return do(cn, s)
	})
	for _, server := range distinctServers(done, listed)[len(done):] {
		if failure := c.withSessionAt(ctx, server, do); failure != nil {
			err = errors.Join(err, fmt.Errorf("at %s: %w", server, failure))
		}
	}
	return err
}

// withSessionAt is withSession on one given server.
func (c *Client) withSessionAt(ctx context.Context, server string, do func(*conn, session) error) error {
	return c.retry(ctx, func() error {
		in, err := c.connectTo(ctx, server, forRequests)
		if err != nil {
			return err
		}
		defer in.cn.close()
		return do(in.cn, in.session)
	})
}

func sameServerAs(server string) func(string) bool {
	return func(other string) bool { return wire.SameServer(server, other) }
}
