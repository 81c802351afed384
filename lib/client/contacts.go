package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Contact is a user as a server describes them.
type Contact struct {
	// Login is spelt as it was registered. For a user of another host it is their address.
	Login         string
	Key           ed25519.PublicKey
	AccessServers []string
	// PreviousKeys are the keys that the server says Key has replaced, newest first.
	PreviousKeys []ed25519.PublicKey
	// Deleted says that the user has deleted the account.
	Deleted bool
}

// userRecord is a Contact with what only this package needs.
type userRecord struct {
	Contact
	version int64
	// retired[i] is what the record says about PreviousKeys[i].
	retired []wire.Retired
}

// Contact asks a server about a user. The first key seen for each user is remembered.
func (c *Client) Contact(ctx context.Context, login string) (Contact, error) {
	contact, change, err := c.findContact(ctx, c.withServer, login)
	if change != nil {
		c.options.Warn(change)
	}
	return contact, err
}

// findContact is Contact, but leaves it to its caller to report a changed key.
func (c *Client) findContact(ctx context.Context, reach reacher, typed string) (Contact, *KeyChange, error) {
	if _, err := c.UserName(typed); err != nil {
		return Contact{}, nil, err
	}
	var record userRecord
	err := reach(ctx, func(cn *conn) error {
		login, err := c.UserName(typed) // The server may just have told this device its own host.
		if err == nil {
			record, err = lookUp(ctx, cn, login)
		}
		return err
	})
	if err != nil {
		return Contact{}, nil, err
	}
	keys, err := c.learnKeys(ctx, record)
	if err != nil {
		return Contact{}, nil, err
	}
	record.Key = keys.present
	return record.Contact, keys.change(record.Login), nil
}

func lookUp(ctx context.Context, cn *conn, login string) (userRecord, error) {
	if strings.Contains(login, "@") {
		if err := cn.needs(wire.FeatureAddresses, "reach users of other hosts"); err != nil {
			return userRecord{}, err
		}
	}
	var found wire.FoundUser
	if err := cn.call(ctx, wire.OpGetUser, wire.Login{Login: login}, &found); err != nil {
		return userRecord{}, err
	}
	if !found.Exists || found.User == nil {
		return userRecord{}, notFound(fmt.Sprintf("%s knows no user %s", cn.server, login))
	}
	key, err := wire.ParseKey(cmp.Or(found.ClientKey, found.DeviceKey))
	if err != nil || !envelope.ValidUser(found.Login) || !strings.EqualFold(found.Login, login) {
		return userRecord{}, fmt.Errorf("%s gave a malformed record for %s", cn.server, login)
	}
	// A list that cannot be read is no reason not to write to its owner.
	servers, _ := wire.ServerURLs(found.AccessServers)
	record := userRecord{Contact: Contact{Login: found.Login, Key: key, AccessServers: servers, Deleted: found.Deleted}, version: found.Version}
	for _, previous := range found.PreviousKeys[:min(len(found.PreviousKeys), wire.MaxPreviousKeys)] {
		if key, err := wire.ParseKey(previous.ClientKey); err == nil {
			record.PreviousKeys = append(record.PreviousKeys, key)
			record.retired = append(record.retired, previous.Retired)
		}
	}
	return record, nil
}

// lookUpAfresh makes the server pass over its cache, if it is able to.
func lookUpAfresh(ctx context.Context, cn *conn, login string) (userRecord, error) {
	if cn.info.Offers(wire.FeatureUserUpdates) {
		if err := cn.call(ctx, wire.OpRefreshUser, wire.Login{Login: login}, nil); err != nil {
			return userRecord{}, err
		}
	}
	return lookUp(ctx, cn, login)
}

// recentContact is a user whom this Client may encrypt to without asking a server again.
type recentContact struct {
	Contact
	until time.Time
}

// recipient returns the user to encrypt to. It asks a server at most once a minute
// for each user, and deals with a changed key as the Options say.
func (c *Client) recipient(ctx context.Context, typed string) (Contact, error) {
	return c.recipientBy(ctx, c.withServer, typed)
}

func (c *Client) recipientBy(ctx context.Context, reach reacher, typed string) (Contact, error) {
	login, err := c.UserName(typed)
	if err != nil {
		return Contact{}, err
	}
	if c.isMe(login) {
		return Contact{Login: c.account.Login, Key: c.account.publicKey()}, nil
	}
	if recent, ok := c.recipients.Load(strings.ToLower(login)); ok && time.Now().Before(recent.(recentContact).until) {
		return recent.(recentContact).Contact, nil
	}
	contact, change, err := c.findContact(ctx, reach, login)
	if err == nil && change != nil {
		err = c.allowChange(ctx, change)
	}
	if err == nil {
		err = c.checkAddressable(contact.Login)
	}
	if err != nil {
		return Contact{}, err
	}
	c.recipients.Store(strings.ToLower(contact.Login), recentContact{contact, time.Now().Add(time.Minute)})
	return contact, nil
}

// allowChange returns nil if this device may encrypt to a key that has changed.
func (c *Client) allowChange(ctx context.Context, change *KeyChange) error {
	switch {
	case c.options.StrictKeys:
		return change
	case c.options.ConfirmKey == nil:
		c.options.Warn(change)
		return nil
	}
	if err := c.options.ConfirmKey(ctx, change); errors.Is(err, ErrKeyChanged) {
		return change
	} else if err != nil {
		return err
	}
	return c.Trust(ctx, change.Login, change.New)
}
