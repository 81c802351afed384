//go:build linux || darwin

package sockets

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitUnsent keeps the kernel from buffering megabytes of a backlog, behind which a reply would
// have to wait on a slow link. Bytes that are on their way do not count, so a fast link stays fast.
func limitUnsent(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	// If this fails the connection works all the same, so the errors are dropped.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, batchSize) })
	}
}
