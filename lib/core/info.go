package core

import (
	"context"
	"slices"

	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// features are the optional parts of the protocol that this server offers.
var features = []wire.Feature{
	wire.FeatureHistory,
	wire.FeatureBlocking,
	wire.FeatureUsage,
	wire.FeatureWarrants,
	wire.FeatureUserUpdates,
	wire.FeatureAddresses,
	wire.FeatureUndelivered,
}

// identity returns the store's identity. It is read each time, since an import may change it while the server runs.
func (c *Core) identity(ctx context.Context) (store.Identity, error) {
	return store.ClaimIdentity(ctx, c.deps.Store, c.config.Info.URL)
}

func (c *Core) serverInfo(ctx context.Context, _ *call) (any, error) {
	identity, err := c.identity(ctx)
	if err != nil {
		return nil, err
	}
	info := c.config.Info
	info.Identity, info.Generation, info.FormerURLs = identity.ID, identity.Generation, identity.URLs[1:]
	info.RetentionMs = c.config.Limits.Retention.Milliseconds()
	info.Features, info.Directory, info.AddressHost = features, c.deps.Directory.Name(), c.config.Hosts.Own
	if info.Directory == "" {
		info.Features = append(slices.Clip(features), wire.FeatureInvites)
	}
	info.Registration = "closed"
	if c.config.RegistrationOpen {
		info.Registration = "open"
	}
	return info, nil
}
