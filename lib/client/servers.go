package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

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
		cn, s, err := c.connectTo(ctx, server, false)
		if err != nil {
			return err
		}
		defer cn.close()
		return do(cn, s)
	})
}

// waitOutLimits repeats attempt for as long as a server says when to come back. It is for long tasks, which RetryFor would cut short.
func waitOutLimits(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		refusal, ok := errors.AsType[*ServerError](err)
		if !ok || refusal.RetryAfter() == 0 || refusal.RetryAfter() > time.Minute {
			return err
		}
		if err := sleep(ctx, refusal.RetryAfter()); err != nil {
			return err
		}
	}
}

func sameServerAs(server string) func(string) bool {
	return func(other string) bool { return wire.SameServer(server, other) }
}

// sharedConn returns the connection for requests that need no login, and dials it if need be.
func (c *Client) sharedConn(ctx context.Context, servers []string) (*conn, error) {
	c.mu.Lock()
	cn, turn, closed := c.shared, c.turn, c.closed
	c.mu.Unlock()
	switch {
	case closed:
		return nil, errors.New("the client is closed")
	case cn != nil && cn.life.Err() == nil:
		return cn, nil
	}
	fresh, err := c.dial(ctx, servers[turn%len(servers)], nil)
	if err == nil {
		if err = c.learnHost(ctx, fresh); err != nil {
			fresh.close()
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err != nil:
		c.turn = max(c.turn, turn+1)
		return nil, err
	case c.shared != nil && c.shared != cn: // Another call was quicker.
		fresh.close()
		return c.shared, nil
	case c.closed:
		fresh.close()
	case cn != nil:
		cn.close()
	}
	c.shared = fresh
	return fresh, nil
}

// moveOn gives up cn, so that the next request dials the next server.
func (c *Client) moveOn(cn *conn) {
	c.mu.Lock()
	if c.shared == cn {
		c.shared = nil
		c.turn++
	}
	c.mu.Unlock()
	cn.close()
}

// tryServers runs do on the shared connection, and again on each other server for as long
// as it fails in a way that they might not. It must be safe to run do twice.
func (c *Client) tryServers(ctx context.Context, do func(*conn) error) (failure error) {
	servers, err := c.servers(ctx)
	if err != nil {
		return err
	}
	for range servers {
		cn, err := c.sharedConn(ctx, servers)
		if err == nil {
			err = do(cn)
		}
		if !serverAtFault(err) || ctx.Err() != nil {
			return err
		}
		if refusedWith(err, wire.CodeNotOurUser) {
			if moved, _ := c.checkAccount(ctx, cn); moved {
				c.moveOn(cn)
				return errStartOver
			}
		}
		if cn != nil && (len(servers) > 1 || errors.Is(err, ErrUnreachable)) {
			c.moveOn(cn)
		}
		failure = mostHopeful(failure, err)
	}
	if c.findMovedAccount(ctx) {
		return errStartOver
	}
	return failure
}

// withServer is tryServers, with retries.
func (c *Client) withServer(ctx context.Context, do func(*conn) error) error {
	return c.retry(ctx, func() error { return c.tryServers(ctx, do) })
}

// call sends a request that needs no login.
func (c *Client) call(ctx context.Context, op string, payload, reply any) error {
	return c.withServer(ctx, func(cn *conn) error { return cn.call(ctx, op, payload, reply) })
}

// serverAtFault reports whether another server might do what one failed to.
func serverAtFault(err error) bool {
	if refusal, ok := errors.AsType[*ServerError](err); ok {
		return refusal.Status >= 500 || refusal.Code == "NOT_OUR_USER" || refusal.Code == wire.CodeFileNotFound
	}
	return errors.Is(err, ErrUnreachable)
}

func worthRetrying(err error) bool {
	if refusal, ok := errors.AsType[*ServerError](err); ok {
		return refusal.Retryable()
	}
	return errors.Is(err, ErrUnreachable)
}

// mostHopeful picks which of two servers' failures to report: the first, unless only the second may pass.
func mostHopeful(first, second error) error {
	if first == nil || !worthRetrying(first) && worthRetrying(second) {
		return second
	}
	return first
}

func refusedWith(err error, code string) bool {
	refusal, ok := errors.AsType[*ServerError](err)
	return ok && refusal.Code == code
}

// retry runs attempt until it succeeds, fails for good, or has been failing for RetryFor.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	var giveUp time.Time
	for failures := 0; ; failures++ {
		err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if failures == 0 {
			giveUp = time.Now().Add(c.options.RetryFor)
		}
		left := time.Until(giveUp)
		if !worthRetrying(err) || left <= 0 {
			return err
		}
		if err := sleep(ctx, min(backoff(failures), left)); err != nil {
			return err
		}
	}
}

// backoff doubles from a tenth of a second to about 13 seconds, with jitter.
func backoff(failures int) time.Duration {
	wait := 100 * time.Millisecond << min(failures, 7)
	return wait/2 + rand.N(wait/2)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
