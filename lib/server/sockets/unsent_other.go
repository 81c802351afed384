//go:build !linux && !darwin

package sockets

import "net"

// limitUnsent does nothing on a system that has no such option.
func limitUnsent(net.Conn) {}
