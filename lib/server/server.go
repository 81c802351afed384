// Package server is the single binary: SQLite, a directory of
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

	"github.com/shine-dm/shinedm/lib/server/sockets"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// httpGrace is how long a stop waits for uploads and downloads.
const httpGrace = 3 * time.Second

// Server is a running server.
type Server struct {
	options  Options
	url      string
	listener net.Listener
	// metricsListener is nil unless metrics were asked for.
	metricsListener net.Listener

	source  directory.Source // nil if there is no directory
	payer   directory.Payer  // nil unless the server writes on Solana
	hosts   directory.Hosts
	outside *http.Client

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
	if err := s.readNetworkOptions(); err != nil {
		return nil, err
	}
	if s.data, err = openData(options.Data, s.hosts.Own); err != nil {
		return nil, err
	}
	if err := s.noteDirectory(); err != nil {
		return nil, errors.Join(err, s.data.close())
	}
	if options.MinFree > 0 {
		if err := s.data.store.LimitLog(context.Background(), messageFloor(options.MinFree)/logsInTheFloor); err != nil {
			return nil, errors.Join(err, s.data.close())
		}
	}
	s.serve(s.secure(spareSomeDescriptors(s.listener, options.Log)), s.noticeProxy(proxies(s.underPublicPath(s.routes(s.assemble())))))
	return s, nil
}

// readNetworkOptions comes after listen, because the server's own URL is the default of some.
func (s *Server) readNetworkOptions() (err error) {
	if s.source, err = s.options.source(s.url); err != nil {
		return err
	}
	if s.payer, err = s.options.payer(s.source); err != nil {
		return err
	}
	if s.hosts, err = s.options.hosts(s.source, s.url); err != nil {
		return err
	}
	if !s.hosts.Federates() {
		s.options.HostQuota = 0
	}
	s.outside, err = s.options.outside()
	return err
}

func (s *Server) noteDirectory() (err error) {
	if s.source == nil {
		_, err = s.data.store.RemoveRow(context.Background(), store.DirectoryRow)
	} else {
		_, err = s.data.store.PutRow(context.Background(), store.Row{RowKey: store.DirectoryRow, Value: s.url})
	}
	return err
}

func (s *Server) listen() (err error) {
	if s.options.Simulated != nil {
		s.listener = s.options.Simulated.Listener
	} else if s.listener, err = net.Listen("tcp", s.options.listenAddress()); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	if s.options.MetricsListen != "" {
		if s.metricsListener, err = net.Listen("tcp", s.options.MetricsListen); err != nil {
			return fmt.Errorf("%w; choose another address with --metrics-listen", err)
		}
		s.options.Log.Info("metrics are on", "metrics", s.metricsListener.Addr().String())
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

// TakesInvites reports whether people need an invitation to register, and can use one.
func (s *Server) TakesInvites() bool {
	return !s.registrationOpen() && s.options.addsUsers()
}

func (s *Server) registrationOpen() bool {
	return s.options.registrationOpen(s.url, s.listener.Addr().(*net.TCPAddr))
}

// Store returns the server's store, which is open until Close.
func (s *Server) Store() store.Store { return s.data.store }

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
