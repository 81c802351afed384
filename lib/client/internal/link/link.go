// Package link connects a device to servers. It has the one way to reach a server, [Link.Reach],
// with its sessions and failover, and the one classifier of failures, [Classify]. It stores nothing.
package link

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shine-dm/shinedm/lib/client/internal/self"
	"github.com/shine-dm/shinedm/lib/wire"
)

// NoticeTimeout bounds a request to a server that may be dead, and that the task can do without.
const NoticeTimeout = 5 * time.Second

// Keeper keeps what a Link needs to remember, and judges what servers say about the account.
type Keeper interface {
	// Servers returns the user's access servers, best first, and the server that holds their record, if it is known.
	Servers(ctx context.Context) (listed []string, holder string, err error)
	// Met is told of each new connection that requests will share.
	Met(ctx context.Context, cn *Conn) error
	// Check returns an error unless cn's server knows the account under this device's key. It may change the Servers.
	Check(ctx context.Context, cn *Conn) error
	// Session returns the device's session at server, which has no ID if there is none, or ErrRevoked.
	Session(ctx context.Context, server string) (Session, error)
	// Created stores cn's new session. It returns ErrStartOver if another process has stored one first.
	Created(ctx context.Context, cn *Conn) error
	// Resumed is told the highest checkpoint that the server has for cn's session.
	Resumed(ctx context.Context, cn *Conn, checkpoint uint64) error
	// Ended forgets cn's session. If the user revoked it, the device stays signed out.
	Ended(ctx context.Context, cn *Conn, revoked bool) error
}

// Link is one device's way to its servers. Its fields are set before its first use.
type Link struct {
	Me         *self.User
	Keeper     Keeper
	HTTPClient *http.Client
	DeviceName string
	// RetryFor is how long Reach goes on after its first failure.
	RetryFor time.Duration
	// Progress is told how far a file has come.
	Progress func(name string, done, total int64)

	live atomic.Pointer[Conn]

	mu     sync.Mutex
	closed bool
	// shared serves the requests that need no login. It was dialled while the user's servers were sharedAmong.
	shared      *Conn
	sharedAmong []string
}

// Route says which connection a request needs. The zero Route is the shared one, to any of the user's servers.
type Route struct {
	// Server names the one server to ask, on a connection of its own.
	Server string
	// Login logs the connection in. With no Server, only a server that the user lists will do.
	Login bool
	// Backlog, with Login, makes it a connection that receives.
	Backlog *Backlog
	// Prefer is tried first, if it is not nil.
	Prefer *Conn
	// Once tries each server once, and does not wait for a failure to pass.
	Once bool
}

// Reach runs do on a connection that fits route. It retries what may pass, and moves on to the user's next
// server when that one might do better, so it must be safe to run do twice. do must not keep the connection.
func (l *Link) Reach(ctx context.Context, route Route, do func(*Conn) error) error {
	patience := l.RetryFor
	if route.Once {
		patience = 0
	}
	for {
		var cutShort bool
		err := Retry(ctx, patience, func() error {
			var progressed bool
			err := l.tryServers(ctx, route, func(cn *Conn) error {
				defer func() { progressed = cn.progressed.Swap(false) }()
				return do(cn)
			})
			cutShort = progressed && !route.Once && errors.Is(err, ErrUnreachable)
			if cutShort {
				return nil
			}
			return err
		})
		if !cutShort {
			return err
		}
	}
}

// Glance is Reach for a server that may be dead, and that the task can do without. It does not log in.
func (l *Link) Glance(ctx context.Context, server string, do func(context.Context, *Conn) error) error {
	brief, cancel := context.WithTimeout(ctx, NoticeTimeout)
	defer cancel()
	err := l.Reach(brief, Route{Server: server, Once: true}, func(cn *Conn) error { return do(brief, cn) })
	if err != nil && brief.Err() != nil && ctx.Err() == nil {
		return Unreachable(server, errors.New("it did not answer in time"))
	}
	return err
}

// NowMs returns the server's time. It connects first if no server has told it yet.
func (l *Link) NowMs(ctx context.Context, route Route) (uint64, error) {
	if !l.Me.Clock.Known() {
		if err := l.Reach(ctx, route, func(*Conn) error { return nil }); err != nil {
			return 0, err
		}
	}
	return l.Me.Clock.NowMs(), nil
}

// Live returns the connection on which the device is listening and has caught up, or nil.
func (l *Link) Live() *Conn {
	if cn := l.live.Load(); cn != nil && cn.Err() == nil && !cn.IsPlain() {
		return cn
	}
	return nil
}

// SetLive makes cn the one that Live returns, until undo is called.
func (l *Link) SetLive(cn *Conn) (undo func()) {
	l.live.Store(cn)
	return func() { l.live.CompareAndSwap(cn, nil) }
}

// Close ends the shared connection, and refuses to make another.
func (l *Link) Close() {
	l.mu.Lock()
	shared := l.shared
	l.closed, l.shared = true, nil
	l.mu.Unlock()
	if shared != nil {
		shared.Close()
	}
}

// Distinct joins lists of servers, without repeats and empty names.
func Distinct(lists ...[]string) (servers []string) {
	for _, server := range slices.Concat(lists...) {
		if server != "" && !wire.Lists(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers
}

// Without returns the servers that are not among others.
func Without(servers []string, others ...string) []string {
	return slices.DeleteFunc(slices.Clone(servers), func(server string) bool { return wire.Lists(others, server) })
}
