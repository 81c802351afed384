package server

import (
	"net"
	"testing"
)

func TestRegistrationIsOpenOnlyWhereNoOtherMachineCanReachIt(t *testing.T) {
	const local, public = "ws://127.0.0.1:7070/ws", "wss://chat.example/ws"
	for name, c := range map[string]struct {
		options     Options
		url, listen string
		open        bool
	}{
		"a trial":         {Options{}, local, "127.0.0.1", true},
		"a public URL":    {Options{}, public, "127.0.0.1", false},
		"every interface": {Options{}, local, "::", false},
		"behind a proxy":  {Options{TrustedProxies: []string{"127.0.0.1"}}, local, "127.0.0.1", false},
		"asked for":       {Options{Registration: "open"}, public, "::", true},
	} {
		if got := c.options.registrationOpen(c.url, &net.TCPAddr{IP: net.ParseIP(c.listen)}); got != c.open {
			t.Errorf("%s: open is %v", name, got)
		}
	}
}
