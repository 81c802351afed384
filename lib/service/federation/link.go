package federation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

const (
	// peerTimeout is how long a peer may take to connect, or to give its next reply.
	peerTimeout = 15 * time.Second
	// exchangeTimeout ends a batch whose replies only trickle in.
	exchangeTimeout = 2 * time.Minute
	idleTimeout     = 30 * time.Second
	maxReplySize    = 32 << 10
)

// link is a WebSocket to one peer.
type link struct {
	pool    *Pool
	conn    *wsclient.Conn
	info    wire.ServerInfo
	httpURL string
	// inTurn says that the peer is a stack. Two commits to one conversation conflict there, and each try is billed.
	inTurn bool
	idle   *time.Timer
}

func dial(ctx context.Context, pool *Pool, url string) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	conn, err := wsclient.Dial(ctx, url, wsclient.Options{HTTPClient: pool.client, MaxFrameSize: maxReplySize, Timeout: peerTimeout})
	if err != nil {
		return nil, err
	}
	var info wire.ServerInfo
	if err := conn.Call(ctx, wire.OpGetServerInfo, wire.Empty{}, &info); err != nil {
		// A server that lacks the op can still take blocks.
		if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Retryable() {
			conn.Close()
			return nil, fmt.Errorf("asking the peer what it offers: %w", err)
		}
	}
	l := &link{pool: pool, conn: conn, info: info, inTurn: info.PhysicalRegion != "", idle: time.AfterFunc(idleTimeout, conn.Close)}
	l.httpURL = strings.TrimSuffix(cmp.Or(info.HTTPURL, wire.HTTPURL(url)), "/")
	return l, nil
}

// Info implements Link.
func (l *link) Info() wire.ServerInfo { return l.info }

// keep puts off the idle timeout, and reports whether the link is still open.
func (l *link) keep() bool {
	return l.conn.Err() == nil && l.idle.Stop() && !l.idle.Reset(idleTimeout)
}

// busy stops the idle timeout until done is called.
func (l *link) busy() (done func()) {
	l.idle.Stop()
	return func() { l.idle.Reset(idleTimeout) }
}

func (l *link) hangUp() {
	l.idle.Stop()
	l.conn.Close()
}

// Submit implements Link.
func (l *link) Submit(ctx context.Context, requests []Request) []error {
	defer l.busy()()
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	results := make([]error, len(requests))
	var replies sync.WaitGroup
	if l.inTurn {
		queues := map[string][]int{}
		for i, r := range requests {
			queues[r.Conversation] = append(queues[r.Conversation], i)
		}
		for _, queue := range queues {
			replies.Go(func() {
				for _, i := range queue {
					results[i] = l.conn.Call(ctx, requests[i].Op, requests[i].Payload, &requests[i].Answer)
				}
			})
		}
	} else {
		for i, r := range requests {
			call := l.conn.Start(ctx, r.Op, r.Payload)
			replies.Go(func() { results[i] = call.Wait(ctx, &requests[i].Answer) })
		}
	}
	replies.Wait()
	if ctx.Err() != nil {
		l.conn.Close()
	}
	return results
}
