package envelope

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxAddressLength is the most bytes in an address, which takes a login's place in a block.
const MaxAddressLength = MaxLoginLength

// HostRule says in words what ValidHost accepts.
const HostRule = "a host is words of A-Z a-z 0-9 - joined by dots, and then maybe a port other than :443 with no leading zero"

// Address names a user among servers that share no directory: bob@b.example.
// Addresses are compared without regard to case, and have no other second spelling.
type Address struct {
	Login string
	Host  string // with its port, if it has one
}

// ParseAddress reads an address exactly as a block must spell it.
func ParseAddress(text string) (Address, error) {
	login, host := SplitUser(text)
	switch {
	case host == "":
		return Address{}, errors.New("an address is a login, @ and a host, such as bob@b.example")
	case len(text) > MaxAddressLength:
		return Address{}, fmt.Errorf("an address is at most %d bytes, and this one has %d", MaxAddressLength, len(text))
	case !ValidLogin(login):
		return Address{}, errors.New(LoginRule)
	case !ValidHost(host):
		return Address{}, errors.New(HostRule)
	}
	return Address{Login: login, Host: host}, nil
}

func (a Address) String() string { return a.Login + "@" + a.Host }

// SplitUser cuts a plain login or an address at its @, and checks nothing. A plain login has no host.
func SplitUser(user string) (login, host string) {
	login, host, _ = strings.Cut(user, "@")
	return login, host
}

// ValidUser reports whether user is a plain login or an address.
func ValidUser(user string) bool { return checkUser(user) == nil }

// ValidHost reports whether host may follow the @ of an address. A name in
// another script must be in its ASCII form, and an IPv6 address is no host.
func ValidHost(host string) bool {
	name, port, hasPort := strings.Cut(host, ":")
	if hasPort {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || port[0] == '0' || n == 443 {
			return false
		}
	}
	for label := range strings.SplitSeq(name, ".") {
		if !ValidLogin(label) || strings.Contains(label, "_") {
			return false
		}
	}
	return len(host) <= MaxAddressLength-len("x@")
}

// Addressed reports whether the two users are named by address, and not by plain login.
func (id ID) Addressed() bool { return strings.Contains(id.From, "@") }

// CheckUsers returns an error that names the field, unless the ID has two plain logins or two
// addresses with different hosts. That rule gives a conversation one spelling on every server.
func (id ID) CheckUsers() error {
	if err := checkUser(id.To); err != nil {
		return fmt.Errorf("toLogin: %w", err)
	}
	if err := checkUser(id.From); err != nil {
		return fmt.Errorf("fromLogin: %w", err)
	}
	_, toHost := SplitUser(id.To)
	_, fromHost := SplitUser(id.From)
	switch {
	case (toHost == "") != (fromHost == ""):
		return errors.New("toLogin: a block has two plain logins or two addresses, not one of each")
	case toHost != "" && strings.EqualFold(toHost, fromHost):
		return errors.New("toLogin: two users of one host are named by their plain logins")
	}
	return nil
}

func checkUser(user string) error {
	if strings.Contains(user, "@") {
		_, err := ParseAddress(user)
		return err
	}
	if !ValidLogin(user) {
		return errors.New(LoginRule)
	}
	return nil
}
