package core

import (
	"context"
	"slices"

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

func (c *Core) serverInfo(context.Context, *call) (any, error) {
	info := c.config.Info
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
