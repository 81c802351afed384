// Package server is the single binary's home for the core: SQLite, a directory of
// files, WebSockets and background workers in one process.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/server/sockets"
	"github.com/shine-dm/shinedm/lib/server/verify"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/guard"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// httpGrace is how long a stop waits for uploads and downloads.
const httpGrace = 3 * time.Second

// pingInterval keeps an idle connection open through proxies, which often close one after a minute.
const pingInterval = 30 * time.Second

// Server is a running server.
type Server struct {
	options  Options
	url      string
	listener net.Listener
	// metricsListener is nil unless metrics were asked for.
	metricsListener net.Listener

	data    *data
	hub     *sockets.Hub
	peers   *federation.Pool
	workers *workers

	http    []*http.Server
	serving sync.WaitGroup
	failed  chan error
	close   func() error
}

// Start returns once the server takes connections.
func Start(options Options) (_ *Server, err error) {
	if err := options.clean(); err != nil {
		return nil, err
	}
	s := &Server{options: options, failed: make(chan error, 2)}
	s.close = sync.OnceValue(s.stop)
	source, err := options.source()
	if err != nil {
		return nil, err
	}
	proxies, err := trustProxies(options.TrustedProxies)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.closeListeners()
		}
	}()
	if err := s.listen(); err != nil {
		return nil, err
	}
	if s.data, err = openData(options.Data); err != nil {
		return nil, err
	}
	s.serve(s.secure(s.listener), proxies(s.routes(s.assemble(source))))
	return s, nil
}

func (s *Server) listen() (err error) {
	if s.listener, err = net.Listen("tcp", s.options.listenAddress()); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	if s.options.MetricsListen != "" {
		if s.metricsListener, err = net.Listen("tcp", s.options.MetricsListen); err != nil {
			return fmt.Errorf("%w; choose another address with --metrics-listen", err)
		}
	}
	s.url, err = s.options.publicURL(s.listener.Addr().(*net.TCPAddr))
	return err
}

func (s *Server) closeListeners() {
	for _, l := range []net.Listener{s.listener, s.metricsListener} {
		if l != nil {
			_ = l.Close()
		}
	}
}

// assemble gives the core its parts, and starts the background work.
func (s *Server) assemble(source directory.Source) *core.Core {
	o, db, table := &s.options, s.data.store, conntable.New()
	outside := guard.Client(o.AllowPrivatePeers)
	s.hub = sockets.NewHub(table, o.limited())
	s.peers = federation.NewPool(outside, s.data.blobs)
	deps := core.Deps{
		Store: db, Connections: table, Sockets: s.hub, Now: time.Now, Log: o.Log, Verify: verify.NewCache().Verify,
		Files: files.Catalog{Store: db, Blobs: s.data.blobs, Now: time.Now},
	}
	deps.Directory = directory.New(directory.Config{Store: db, Source: source, SignOut: deps.SignOut, Now: time.Now, Log: o.Log, Limited: o.limited()})
	s.workers = startWorkers(db, &jobs.Runner{Outbox: db, Log: o.Log, Handlers: map[string]jobs.Handler{
		store.LanePeer:    federation.Forwarder{Store: db, Peers: s.peers, Self: s.url},
		store.LaneErase:   jobs.Eraser{Store: db},
		store.LaneAccount: core.Accounts{Deps: deps},
		store.LanePush: &push.Notifier{
			Store: db, Connections: table, Sockets: s.hub, Client: outside, Keys: s.data.keys, Contact: s.HTTPURL(), Log: o.Log,
		},
	}})
	deps.Wake = s.workers.wake
	if s.metricsListener != nil {
		m := newMetrics(s.hub, db)
		deps.Observe = m.observe
		s.serve(s.metricsListener, m.routes())
	}
	return core.New(core.Config{
		RegistrationOpen: o.registrationOpen(), OwnUsersOnly: o.OwnUsersOnly, RateLimit: o.RateLimit,
		Info: wire.ServerInfo{
			URL: s.url, HTTPURL: s.HTTPURL(), Version: o.Version, VAPIDPublicKey: s.data.keys.Public, MaxFileSize: o.MaxFileSize,
			PingIntervalMs: pingInterval.Milliseconds(),
		},
	}, deps)
}

func (s *Server) serve(listener net.Listener, handler http.Handler) {
	server := newHTTPServer(handler, s.options.Log)
	s.http = append(s.http, server)
	s.serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- err
		}
	})
}

// URL returns the public WebSocket URL.
func (s *Server) URL() string { return s.url }

// HTTPURL returns the public base of the HTTP routes and the web chat.
func (s *Server) HTTPURL() string { return wire.HTTPURL(s.url) }

// Addr returns where the server listens.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Failed receives the error of a listener that has stopped by itself.
func (s *Server) Failed() <-chan error { return s.failed }

// Close stops the server cleanly. It may be called more than once.
func (s *Server) Close() error { return s.close() }

func (s *Server) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), httpGrace)
	defer cancel()
	for _, server := range s.http {
		s.serving.Go(func() {
			if server.Shutdown(ctx) != nil {
				_ = server.Close()
			}
		})
	}
	s.hub.Stop()
	s.serving.Wait()
	s.workers.stop()
	s.peers.Close()
	return s.data.close()
}
