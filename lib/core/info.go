package core

import (
	"context"

	"github.com/shine-dm/shinedm/lib/wire"
)

// features are the optional parts of the protocol that this server offers.
var features = []wire.Feature{
	wire.FeatureHistory,
	wire.FeatureUserUpdates,
}

func (c *Core) serverInfo(context.Context, *call) (any, error) {
	info := c.config.Info
	info.Features = features
	info.Directory = c.deps.Directory.Name()
	info.Registration = "closed"
	if c.config.RegistrationOpen {
		info.Registration = "open"
	}
	return info, nil
}
