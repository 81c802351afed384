package probe

import (
	"fmt"
	"strings"
)

// Update is the next version of a user's record.
type Update struct {
	// User has the present key, which signs the update.
	User    User
	Version int
	// NewKey, if set, replaces the present key. If UntilMs is set too, it vouches for that key until then.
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
		vouched := fmt.Appendf(nil, "PREVIOUS_KEY:%s:%s:%d", strings.ToLower(u.User.Login), u.User.Key.Text(), u.UntilMs)
		payload["retired"] = Object{"untilMs": u.UntilMs, "signatureB64": Base64(key.Sign(vouched))}
	}
	return Request{"UpdateUser", payload}
}

// Restore returns the RestoreHistory request.
func Restore(blocks ...[]byte) Request { return Request{"RestoreHistory", Object{"blobsB64": blocks}} }
