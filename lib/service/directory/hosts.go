package directory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/wire"
)

// Hosts says which foreign hosts a server deals with. The zero value deals with none.
type Hosts struct {
	// Own is the server's address host, or "" if it has none.
	Own string

	any               bool
	allowed, excluded []string
}

// ParseHosts reads the operator's settings. Each rule is a host, "*" or "!host", or several with commas between them.
// If addressHost is empty it is the host of defaultURL, which is empty for a server whose users are on Solana.
func ParseHosts(rules []string, addressHost, defaultURL string) (h Hosts, err error) {
	if h.Own = wire.HostOf(defaultURL); strings.TrimSpace(addressHost) != "" {
		if h.Own, err = typedHost(addressHost); err != nil {
			return h, fmt.Errorf("the address host: %w", err)
		}
	}
	for _, rule := range strings.FieldsFunc(strings.Join(rules, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		if rule == "*" {
			h.any = true
			continue
		}
		name, excluded := strings.CutPrefix(rule, "!")
		switch host, err := typedHost(name); {
		case err != nil:
			return h, fmt.Errorf("the hosts to federate with: %w", err)
		case excluded:
			h.excluded = append(h.excluded, host)
		default:
			h.allowed = append(h.allowed, host)
		}
	}
	if h.Federates() && h.Own == "" {
		return h, errors.New("to federate by address this server needs an address host: set --address-host (AddressHost on AWS) to the name of a server that knows its users")
	}
	return h, nil
}

// typedHost also takes a server's whole URL, since that is what people have at hand.
func typedHost(text string) (string, error) {
	if url, err := wire.ServerURL(text); err == nil && strings.Contains(text, "://") {
		text = wire.HostPort(url)
	}
	return wire.TypedHost(text)
}

// Federates reports whether any foreign host is allowed.
func (h Hosts) Federates() bool { return h.any || len(h.allowed) > 0 }

// Check returns a refusal unless the server deals with a foreign host, given in lower case.
// Excluding a host with no port excludes all of its ports.
func (h Hosts) Check(host string) error {
	name, _, _ := strings.Cut(host, ":")
	if (h.any || slices.Contains(h.allowed, host)) && !slices.Contains(h.excluded, host) && !slices.Contains(h.excluded, name) {
		return nil
	}
	return wire.Refuse(wire.CodeHostNotAllowed, "this server does not exchange messages with %s; its operator can allow that with --federate-with", host)
}
