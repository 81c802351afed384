package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

const (
	dialTimeout  = 10 * time.Second
	replyTimeout = 30 * time.Second
	// usualPingInterval is for a server that names none.
	usualPingInterval = 30 * time.Second
	// maxPingInterval stays below the 10 idle minutes after which API Gateway closes a connection.
	maxPingInterval = 9 * time.Minute
	// silenceLimit ends a backlog or a transfer that has stopped moving.
	silenceLimit = time.Minute
)

// conn is one WebSocket, with any number of requests in flight.
type conn struct {
	server string // as dialled
	info   wire.ServerInfo
	socket *wsclient.Conn
	// events is nil on a connection that ignores them. While it is full, nothing is read.
	events  chan wire.Frame
	pinging sync.WaitGroup
}

func (c *Client) dial(ctx context.Context, server string, events chan wire.Frame) (*conn, error) {
	options := wsclient.Options{HTTPClient: c.options.HTTPClient, Timeout: replyTimeout}
	if events != nil {
		options.OnEvent = func(life context.Context, frame wire.Frame) {
			select {
			case events <- frame:
			case <-life.Done():
			}
		}
	}
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := wsclient.Dial(dialCtx, server, options)
	if err != nil {
		return nil, unreachable(server, err)
	}
	cn := &conn{server: server, socket: socket, events: events}
	info := socket.Start(ctx, wire.OpGetServerInfo, wire.Empty{})
	pingErr := c.ping(ctx, cn)
	if err := cn.explain(ctx, info.Wait(ctx, &cn.info)); err != nil || worthRetrying(pingErr) {
		cn.close()
		return nil, cmp.Or(err, pingErr)
	}
	cn.pinging.Go(func() { c.keepPinging(cn) })
	return cn, nil
}

// unreachable keeps only the innermost cause of a failed HTTP request, whose URL may be signed.
func unreachable(server string, cause error) error {
	if failed, ok := errors.AsType[*url.Error](cause); ok {
		cause = failed.Err
	}
	return fmt.Errorf("%w %s: %w", ErrUnreachable, server, cause)
}

func (cn *conn) close() {
	cn.socket.Close()
	cn.pinging.Wait()
}

// err says why the connection has ended, and is nil while it lives.
func (cn *conn) err() error {
	if err := cn.socket.Err(); err != nil {
		return unreachable(cn.server, err)
	}
	return nil
}

// isOlderServer reports whether the server lacks this project's additions to the protocol.
func (cn *conn) isOlderServer() bool { return cn.info.HTTPURL == "" }

func (cn *conn) httpURL() string {
	return strings.TrimSuffix(cmp.Or(cn.info.HTTPURL, wire.HTTPURL(cn.server)), "/")
}

// ping sets the clock. It also makes the server send again what it failed to deliver live.
func (c *Client) ping(ctx context.Context, cn *conn) error {
	var pong wire.Pong
	sent := c.clock.local()
	err := cn.call(ctx, wire.OpPing, wire.Empty{}, &pong)
	if err == nil {
		c.clock.learn(sent, time.UnixMilli(pong.TS))
	}
	return err
}

func (cn *conn) pingInterval() time.Duration {
	if ms := cn.info.PingIntervalMs; ms > 0 {
		return max(time.Second, time.Duration(min(ms, maxPingInterval.Milliseconds()))*time.Millisecond)
	}
	return usualPingInterval
}

// billsRequests reports whether each request costs the server's operator money, which is why one asks for few pings.
func (cn *conn) billsRequests() bool { return cn.pingInterval() > usualPingInterval }

func (c *Client) keepPinging(cn *conn) {
	ticker := time.NewTicker(cn.pingInterval())
	defer ticker.Stop()
	for {
		select {
		case <-cn.socket.Done():
			return
		case <-ticker.C:
			_ = c.ping(context.Background(), cn) // The socket ends itself if no answer comes.
		}
	}
}

// call sends one request and decodes its reply's payload into reply, unless that is nil.
func (cn *conn) call(ctx context.Context, op string, payload, reply any) error {
	return cn.explain(ctx, cn.socket.Call(ctx, op, payload, reply))
}

// explain turns the failure of a request that got no answer into ErrUnreachable.
func (cn *conn) explain(ctx context.Context, err error) error {
	if _, refused := errors.AsType[*ServerError](err); err == nil || refused || errors.Is(err, wsclient.ErrMalformed) {
		return err
	}
	return cmp.Or(ctx.Err(), unreachable(cn.server, err))
}
