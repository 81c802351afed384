package core

import (
	"context"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// features names this project's additions to the protocol.
var features = []string{"history", "blocking", "usage", "warrants", "user-updates", "addresses", "undelivered", "invites", "timers"}

// identity returns the store's identity. It is read each time, since an import may change it while the server runs.
func (c *Core) identity(ctx context.Context) (store.Identity, error) {
	return store.ClaimIdentity(ctx, c.deps.Store, c.config.Info.URL)
}

// noteDirectory is done on a request, since a stack has no start. Deploying one ends with this request.
func (c *Core) noteDirectory(ctx context.Context) error {
	if c.deps.Directory.Name() == "" || c.directoryNoted.Load() {
		return nil
	}
	_, err := c.deps.Store.PutRow(ctx, store.Row{RowKey: store.DirectoryRow, Value: c.config.Info.URL})
	c.directoryNoted.Store(err == nil)
	return doing("noting that there is a directory", err)
}

func (c *Core) serverInfo(ctx context.Context) (wire.ServerInfo, error) {
	identity, err := c.identity(ctx)
	if err != nil {
		return wire.ServerInfo{}, err
	}
	if err := c.noteDirectory(ctx); err != nil {
		return wire.ServerInfo{}, err
	}
	info := c.config.Info
	if c.deps.Payer != nil {
		info.SolanaPayer = c.deps.Payer.Address()
	}
	info.Identity, info.Generation, info.FormerURLs = identity.ID, identity.Generation, identity.URLs[1:]
	info.RetentionMs, info.RateLimit = c.config.Limits.Retention.Milliseconds(), c.config.RateLimit
	info.Features, info.Directory, info.AddressHost = features, c.deps.Directory.Name(), c.config.Hosts.Own
	info.Registration = "closed"
	if c.config.RegistrationOpen {
		info.Registration = "open"
	}
	return info, nil
}
