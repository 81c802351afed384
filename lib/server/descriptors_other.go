//go:build !unix

package server

import (
	"log/slog"
	"net"
)

// spareSomeDescriptors does nothing, since Windows has no such limit.
func spareSomeDescriptors(listener net.Listener, _ *slog.Logger) net.Listener { return listener }
