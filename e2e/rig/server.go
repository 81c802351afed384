package rig

import (
	"cmp"
	"log/slog"
	"os"
	"syscall"
	"testing"

	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/store"
)

// InProcess starts a server inside the test's own process. Unless options say
// otherwise it has a free port, a new data directory, no log and no rate limits.
func InProcess(t testing.TB, options server.Options) *server.Server {
	t.Helper()
	options.Listen = cmp.Or(options.Listen, "127.0.0.1:0")
	options.Data = cmp.Or(options.Data, t.TempDir())
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	s, err := server.Start(options)
	Must(t, err)
	t.Cleanup(func() { Must(t, s.Close()) })
	return s
}

// InProcessBehindRelay is InProcess with a relay at the server's public URL.
func InProcessBehindRelay(t testing.TB, options server.Options) (*server.Server, *Relay) {
	t.Helper()
	front := StartRelay(t)
	options.PublicURL = front.URL()
	s := InProcess(t, options)
	front.PointAt(s.Addr().String())
	return s, front
}

const listening = `listen\S*?[=:]"?(127\.0\.0\.1:\d+)`

// Server is `shinedm serve` on one data directory, through any number of restarts.
type Server struct {
	// Data is the data directory.
	Data string
	// Command is the whole command line, which a test may change before a start. Command[0] is the binary.
	Command []string

	// These three describe the last start. Process is nil while the server is stopped.
	Process *Process
	Address string
	Log     *Log

	t     testing.TB
	front *Relay
}

// NewServer returns a server that has its public URL, but has not been started.
func NewServer(t testing.TB, binary string, flags ...string) *Server {
	s := &Server{t: t, Data: t.TempDir(), front: StartRelay(t), Log: &Log{}}
	s.Command = append([]string{binary, "serve", "--listen=127.0.0.1:0", "--data=" + s.Data, "--public-url=" + s.URL()}, flags...)
	return s
}

// StartServer starts the binary, with its own defaults apart from these flags.
func StartServer(t testing.TB, flags ...string) *Server {
	t.Helper()
	return NewServer(t, Binary(t), flags...).Start()
}

// Start returns s once it takes connections.
func (s *Server) Start() *Server {
	s.t.Helper()
	s.StartUnreachable()
	s.front.PointAt(s.Address)
	return s
}

// StartUnreachable starts the server, but leaves its public address dead.
func (s *Server) StartUnreachable() {
	s.t.Helper()
	s.Process = StartProcess(s.t, Env(s.t), listening, s.Command...)
	s.Address, s.Log = s.Process.Ready[0], s.Process.Log
	// This runs before the process's own clean-up, which would kill it.
	s.t.Cleanup(func() {
		if s.Process != nil {
			s.Stop()
		}
	})
}

// Stop sends SIGTERM, and requires a clean exit.
func (s *Server) Stop() {
	s.t.Helper()
	if err := s.signal(syscall.SIGTERM); err != nil {
		s.t.Errorf("after SIGTERM the server ended with: %v", err)
	}
}

// Kill sends SIGKILL, and requires that the server was still running.
func (s *Server) Kill() {
	s.t.Helper()
	if err := s.signal(syscall.SIGKILL); err == nil || err.Error() != "signal: killed" {
		s.t.Errorf("the server had ended before it was killed: %v", err)
	}
}

func (s *Server) signal(signal os.Signal) error {
	process := s.Process
	s.Process = nil
	s.front.PointAt("")
	return process.End(signal)
}

// PutBack implements Deployment.
func (s *Server) PutBack(backup string) {
	s.t.Helper()
	s.Kill()
	s.front.Cut()
	Must(s.t, os.RemoveAll(s.Data))
	Must(s.t, os.Mkdir(s.Data, 0o700))
	s.Admin().Says("Imported", "import", backup)
	s.Start()
}

// URL implements Deployment.
func (s *Server) URL() string { return s.front.URL() }

// Direct is the server's URL with no relay in between, until it stops.
func (s *Server) Direct() string { return "ws://" + s.Address + "/ws" }

// Front implements Deployment.
func (s *Server) Front() *Relay { return s.front }

// OpenStore implements Deployment.
func (s *Server) OpenStore() store.Store {
	db, err := server.OpenDatabase(Soon(s.t), s.Data)
	Must(s.t, err)
	s.t.Cleanup(func() { Must(s.t, db.Close()) })
	return db
}

// Admin implements Deployment.
func (s *Server) Admin() Command { return Admin(s.t, "SHINEDM_DATA="+s.Data) }
