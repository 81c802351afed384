package directory

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Payer changes records on chain. AddUser and UpdateUser return the record once the change is confirmed, also
// if an earlier call made it. After a *wire.Error this call has changed no record. After any other error
// the change may still land, and it is safe to ask again.
type Payer interface {
	AddUser(ctx context.Context, user store.User, approve Approve) (store.User, error)
	// UpdateUser takes the key that the record has now, which has signed the update.
	UpdateUser(ctx context.Context, present ed25519.PublicKey, update *wire.UpdateUser, approve Approve) (store.User, error)
	// Address returns the wallet's address, which is no secret.
	Address() string
	// Balance returns the wallet's lamports, as they were a few seconds ago at most.
	Balance(ctx context.Context) (uint64, error)
}

// Approve is called once, before a Payer spends anything. Its error stops the change.
type Approve func(transactions int) error

// IsResultOf reports whether a record is what an update asks for. It does not look at the signature.
func IsResultOf(record store.User, update *wire.UpdateUser) bool {
	wanted, err := ParseUser(&wire.User{Login: record.Login, ClientKey: update.ClientKey, AccessServers: update.AccessServers})
	return err == nil && record.Version == update.Version && record.Deleted == update.Deleted &&
		record.ClientKey.Equal(wanted.ClientKey) && slices.Equal(record.AccessServers, wanted.AccessServers)
}

// Accept implements core.Directory.
func (c *Cache) Accept(ctx context.Context, written store.User) (store.User, error) {
	login, now := strings.ToLower(written.Login), c.config.Now()
	written.FetchedMs = now.UnixMilli()
	user, _, err := c.save(ctx, query{origin: c.own, login: login}, written)
	if err != nil {
		return store.User{}, fmt.Errorf("saving the directory's record of %s: %w", login, err)
	}
	c.misses.Remove(login)
	c.remember(login, user, now)
	return user, nil
}
