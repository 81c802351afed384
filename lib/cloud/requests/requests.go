// Package requests builds the core for the two functions that answer the protocol's requests.
package requests

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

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
func NewCore(env *cloud.Env, table *dynamo.Store, sockets core.Sockets, deferBacklog func(context.Context, core.Backlog) error) (*core.Core, error) {
	info, infoErr := serverInfo(env)
	source, sourceErr := userSource(env)
	if err := errors.Join(infoErr, sourceErr); err != nil {
		return nil, err
	}
	config := core.Config{Info: info, RegistrationOpen: env.RegistrationOpen, OwnUsersOnly: env.OwnUsersOnly, RateLimit: env.RateLimit}
	deps := core.Deps{
		Store:       table,
		Files:       files.Catalog{Store: table, Blobs: bucket.New(s3.NewFromConfig(env.AWS), env.Bucket), Now: time.Now},
		Connections: table.Connections(time.Now),
		Sockets:     sockets,
		Defer:       deferBacklog,
		Together:    together,
		Now:         time.Now,
		Log:         env.Log,
	}
	deps.Directory = directory.New(directory.Config{Store: table, Source: source, SignOut: deps.SignOut, Now: time.Now, Log: env.Log, Limited: env.Limited()})
	return core.New(config, deps), nil
}

func together(reads ...func() error) error {
	var group errgroup.Group
	for _, read := range reads {
		group.Go(read)
	}
	return group.Wait()
}

// pingInterval is long because every Ping is billed. API Gateway closes a connection after 10 idle minutes.
const pingInterval = 4 * time.Minute

func serverInfo(env *cloud.Env) (wire.ServerInfo, error) {
	info := wire.ServerInfo{URL: env.PublicURL, HTTPURL: wire.HTTPURL(env.PublicURL), PhysicalRegion: env.AWS.Region, MaxFileSize: env.MaxFileSize}
	info.PingIntervalMs = pingInterval.Milliseconds()
	if build, ok := debug.ReadBuildInfo(); ok {
		info.Version = build.Main.Version
	}
	if env.PushSecret == "" {
		return info, nil
	}
	keys, err := push.KeysFromSecret(env.PushSecret)
	info.VAPIDPublicKey = keys.Public
	return info, err
}

// userSource returns nil if users are only those who register here.
func userSource(env *cloud.Env) (directory.Source, error) {
	switch {
	case env.Directory != "" && env.SolanaRPC != "":
		return nil, errors.New("set Directory or SolanaRpc, not both")
	case env.SolanaRPC != "":
		return solana.New(env.SolanaRPC, env.SolanaProgram)
	case env.Directory != "":
		return remote.New(env.Directory)
	}
	return nil, nil
}
