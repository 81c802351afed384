package probe

import (
	"fmt"
	"strings"
)

// Update is the next version of a user's record.
type Update struct {
	// User has the present key, which signs the update.
	User    User
	Version uint64
	// NewKey, if set, replaces the present key. If UntilMs is set too, the two keys sign for each other.
	NewKey        Key
	UntilMs       uint64
	AccessServers []string
	Deleted       bool
}

// Request returns the UpdateUser request.
func (u Update) Request() Request {
	key, deleted := u.User.Key, 0
	if u.NewKey != nil {
		key = u.NewKey
	}
	if u.Deleted {
		deleted = 1
	}
	signed := fmt.Appendf(nil, "UPDATE_USER:%s:%d:%s:%s:%d", u.User.Login, u.Version, key.Text(), strings.Join(u.AccessServers, " "), deleted)
	payload := Object{
		"login": u.User.Login, "version": u.Version, "clientKey": key.Text(), "accessServers": append([]string{}, u.AccessServers...),
		"deleted": u.Deleted, "signatureB64": Base64(u.User.Key.Sign(signed)),
	}
	if u.UntilMs != 0 {
		payload["retired"] = Link(u.User.Login, u.User.Key, key, u.UntilMs)
	}
	return Request{"UpdateUser", payload}
}

// Link returns old as a previous key that next has replaced, with both signatures.
func Link(login string, old, next Key, untilMs uint64) Object {
	login = strings.ToLower(login)
	return Object{
		"clientKey": old.Text(), "untilMs": untilMs,
		"signatureB64":     Base64(next.Sign(fmt.Appendf(nil, "PREVIOUS_KEY:%s:%s:%d", login, old.Text(), untilMs))),
		"nextSignatureB64": Base64(old.Sign(fmt.Appendf(nil, "NEXT_KEY:%s:%s", login, next.Text()))),
	}
}

// Restore returns the RestoreHistory request.
func Restore(blocks ...[]byte) Request { return Request{"RestoreHistory", Object{"blobsB64": blocks}} }
