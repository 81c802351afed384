package wire

import (
	"fmt"
	"strings"

	"golang.org/x/net/idna"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// TypedHost returns the one spelling of a host that a person typed: in lower case and in
// ASCII, with no final dot, no :443 and no leading zero in its port.
func TypedHost(text string) (string, error) {
	name, port, hasPort := strings.Cut(strings.TrimSpace(text), ":")
	host, err := idna.Lookup.ToASCII(name)
	host = strings.TrimSuffix(host, ".")
	if port = strings.TrimLeft(port, "0"); hasPort && port != "443" {
		host += ":" + port
	}
	if err != nil || !envelope.ValidHost(host) {
		return "", fmt.Errorf("%.80q is not a host that fits in an address, such as b.example or b.example:8443", text)
	}
	return host, nil
}

// TypedUser returns a plain login or an address as a block spells it, from what a person typed.
// An address at ownHost, which may be empty, becomes the plain login.
func TypedUser(text, ownHost string) (string, error) {
	login, typedHost, addressed := strings.Cut(strings.TrimSpace(text), "@")
	if !envelope.ValidLogin(login) {
		return "", fmt.Errorf("%.80q is not a login or an address: %s", text, envelope.LoginRule)
	}
	if !addressed {
		return login, nil
	}
	host, err := TypedHost(typedHost)
	if err != nil {
		return "", err
	}
	if strings.EqualFold(host, ownHost) {
		return login, nil
	}
	address, err := envelope.ParseAddress(login + "@" + host)
	if err != nil {
		return "", fmt.Errorf("%s@%s: %w", login, host, err)
	}
	return address.String(), nil
}

// HostOf returns the address host that a ServerURL suggests, or "" if its host cannot be one.
func HostOf(serverURL string) string {
	host, _ := TypedHost(HostPort(serverURL)) // A failure leaves it empty.
	return host
}
