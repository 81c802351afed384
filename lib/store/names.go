package store

import (
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// LocalName returns the name under which a server keeps a user: in lower case, and as a plain
// login if the address is at host, the server's own. Keys, mailboxes and lanes hold only such names.
func LocalName(host, user string) string {
	user = strings.ToLower(user)
	if login, at := envelope.SplitUser(user); at == host {
		return login
	}
	return user
}

// IsForeign reports whether a LocalName is that of another host's user.
func IsForeign(name string) bool { return strings.Contains(name, "@") }

// KeyAt is KeyOf for an ID that may hold addresses, on the server whose own host is given.
func KeyAt(host string, id envelope.ID, t envelope.Type) Key {
	id.From, id.To = LocalName(host, id.From), LocalName(host, id.To)
	return KeyOf(id, t)
}

// Name returns the LocalName of one of the two users of a block that is stored under k.
func (k Key) Name(user string) string {
	if user = strings.ToLower(user); user == k.From || user == k.To {
		return user
	}
	login, _ := envelope.SplitUser(user)
	return login
}

// Of returns the key of a block in the same conversation as k.
func (k Key) Of(b *envelope.Signed) Key {
	id := b.ID
	id.From, id.To = k.Name(id.From), k.Name(id.To)
	return KeyOf(id, b.Type)
}

// Spelt returns k's ID as a block spells it, but for letter case. It undoes KeyAt.
func (k Key) Spelt(host string) envelope.ID {
	id := k.ID
	switch {
	case IsForeign(id.To) && !IsForeign(id.From):
		id.From += "@" + host
	case IsForeign(id.From) && !IsForeign(id.To):
		id.To += "@" + host
	}
	return id
}
