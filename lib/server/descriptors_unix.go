//go:build unix

package server

import (
	"io"
	"log/slog"
	"net"
	"syscall"
	"time"
)

const (
	// spareDescriptors are kept from clients, for the database, files, peers and the refusals themselves.
	spareDescriptors = 64
	warnEvery        = time.Minute

	refusal = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
)

// sparing refuses connections when the process is nearly out of file descriptors. They would otherwise hang in the kernel's queue.
type sparing struct {
	*net.TCPListener
	log      *slog.Logger
	warnedAt time.Time
}

func spareSomeDescriptors(listener net.Listener, log *slog.Logger) net.Listener {
	tcp, usesDescriptors := listener.(*net.TCPListener)
	if !usesDescriptors {
		return listener
	}
	return &sparing{TCPListener: tcp, log: log}
}

func (l *sparing) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		limit, short := nearlyOut(conn)
		if !short {
			return conn, nil
		}
		if time.Since(l.warnedAt) > warnEvery {
			l.warnedAt = time.Now()
			l.log.Error("new connections are refused, because the server is out of file descriptors; raise ulimit -n, or LimitNOFILE under systemd", "limit", limit)
		}
		_, _ = io.WriteString(conn, refusal) // A client that misses it sees the connection end, which says as much.
		_ = conn.Close()
	}
}

// nearlyOut relies on a new descriptor being the lowest that is free.
func nearlyOut(conn *net.TCPConn) (limit uint64, short bool) {
	var rlimit syscall.Rlimit
	raw, err := conn.SyscallConn()
	if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit) != nil {
		return 0, false
	}
	limit = uint64(rlimit.Cur) //nolint:unconvert // It is signed on FreeBSD.
	// Control fails only for a closed connection.
	_ = raw.Control(func(fd uintptr) { short = uint64(fd) >= limit-min(spareDescriptors, limit/4) })
	return limit, short
}
