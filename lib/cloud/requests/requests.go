// Package requests builds the core for the two functions that answer the protocol's requests.
package requests

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/directory/remote"
	"github.com/shine-dm/shinedm/lib/service/directory/solana"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/files/bucket"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
	"github.com/shine-dm/shinedm/lib/wire"
)

// NewCore returns a core on the stack's table and bucket. deferBacklog is nil where nobody logs in.
func NewCore(home *cloud.Home, table *dynamo.Store, sockets core.Sockets, deferBacklog func(context.Context, core.Backlog) error) (*core.Core, error) {
	info, infoErr := serverInfo(home)
	source, sourceErr := userSource(home)
	if err := errors.Join(infoErr, sourceErr); err != nil {
		return nil, err
	}
	config := core.Config{Info: info, RegistrationOpen: home.RegistrationOpen, OwnUsersOnly: home.OwnUsersOnly, RateLimit: home.RateLimit}
	deps := core.Deps{
		Store:       table,
		Files:       files.Catalog{Store: table, Blobs: bucket.New(s3.NewFromConfig(home.AWS), home.Bucket), Now: time.Now},
		Connections: table.Connections(time.Now),
		Sockets:     sockets,
		Defer:       deferBacklog,
		Now:         time.Now,
		Log:         home.Log,
	}
	deps.Directory = directory.New(directory.Config{Store: table, Source: source, SignOut: deps.SignOut, Now: time.Now, Log: home.Log, Limited: home.Limited()})
	return core.New(config, deps), nil
}

func serverInfo(home *cloud.Home) (wire.ServerInfo, error) {
	info := wire.ServerInfo{URL: home.PublicURL, HTTPURL: wire.HTTPURL(home.PublicURL), PhysicalRegion: home.AWS.Region, MaxFileSize: home.MaxFileSize}
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Version = build.Main.Version
	}
	if home.PushSecret == "" {
		return info, nil
	}
	keys, err := push.KeysFromSecret(home.PushSecret)
	info.VAPIDPublicKey = keys.Public
	return info, err
}

// userSource returns nil if users are only those who register here.
func userSource(home *cloud.Home) (directory.Source, error) {
	switch {
	case home.Directory != "" && home.SolanaRPC != "":
		return nil, errors.New("set Directory or SolanaRpc, not both")
	case home.SolanaRPC != "":
		return solana.New(home.SolanaRPC, home.SolanaProgram)
	case home.Directory != "":
		return remote.New(home.Directory)
	}
	return nil, nil
}
