package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/shine-dm/shinedm/lib/wire"
)

// This file keeps the one connection that all requests without a login share, and moves it to another server when one fails.

var errClosed = errors.New("the client is closed")

// sharedConn returns the connection for requests that need no login, and dials it if need be.
func (c *Client) sharedConn(ctx context.Context, servers []string) (*conn, error) {
	c.mu.Lock()
	cn, turn, closed := c.shared, c.turn, c.closed
	c.mu.Unlock()
	switch {
	case closed:
		return nil, errClosed
	case cn != nil && cn.err() == nil:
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

// dropShared makes the next request dial the best server afresh.
func (c *Client) dropShared() {
	c.mu.Lock()
	shared := c.shared
	c.shared, c.turn = nil, 0
	c.mu.Unlock()
	if shared != nil {
		shared.close()
	}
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

// A reacher runs a request on a server: tryServers or withServer.
type reacher func(context.Context, func(*conn) error) error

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
			err = c.asPresentKey(ctx, cn, do)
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
		if cn != nil && (len(servers) > 1 || cn.err() != nil) {
			c.moveOn(cn)
		}
		failure = mostHopeful(failure, err)
	}
	if c.findMovedAccount(ctx) {
		return errStartOver
	}
	return failure
}

// asPresentKey runs do, and looks into a refusal that may be about this account. That explains it, or
// finishes a replacement of the key that was cut short.
func (c *Client) asPresentKey(ctx context.Context, cn *conn, do func(*conn) error) error {
	err := do(cn)
	if !refusedWith(err, wire.CodeBadSignature) && !refusedWith(err, wire.CodeUserDeleted) {
		return err
	}
	switch _, cause := c.checkAccount(ctx, cn); {
	case isSignedOut(cause) || errors.Is(cause, ErrWrongKey):
		return fmt.Errorf("%w: %w", cause, err)
	case cause == nil && len(c.account.Retired) > 0:
		return do(cn)
	}
	return err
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
		return refusal.Status >= 500 || refusal.Code == wire.CodeNotOurUser || refusal.Code == wire.CodeFileNotFound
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
