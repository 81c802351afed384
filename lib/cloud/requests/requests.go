// Package requests builds the core for the functions that judge blocks and look users up.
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
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Parts are what only some functions give their core.
type Parts struct {
	// Sockets is nil where the core only judges warrants.
	Sockets core.Sockets
	// Defer is nil where nobody logs in.
	Defer func(context.Context, core.Backlog) error
	// Payer is [NewPayer] where the core takes AddUser and UpdateUser. Other functions so do not link it.
	Payer func(*cloud.Env, directory.Source) (directory.Payer, error)
}

// NewCore returns a core on the stack's table and bucket, and the uploads that go with it.
func NewCore(env *cloud.Env, table *dynamo.Store, parts Parts) (*core.Core, *files.Uploads, error) {
	source, err := userSource(env)
	if err != nil {
		return nil, nil, err
	}
	blobs := bucket.New(s3.NewFromConfig(env.AWS), env.Bucket)
	uploads := files.NewUploads(files.UploadConfig{
		Blobs: blobs, Presigner: blobs, MaxSize: env.MaxFileSize, Limited: env.Limited(), Now: time.Now, Log: env.Log,
		Anonymous: &files.Allowance{Store: table, Daily: env.AnonymousUploads}, Refused: env.CountRefusal,
	})
	deps := core.Deps{
		Store:       table,
		Files:       files.Catalog{Store: table, Blobs: blobs, Now: time.Now},
		Uploads:     uploads,
		Connections: table.Connections(time.Now),
		Sockets:     parts.Sockets,
		Defer:       parts.Defer,
		Together:    together,
		Overlap:     limit.Overlap,
		Observe:     func(_ string, _ int, code string, _ time.Duration) { env.CountRefusal(code) },
		Now:         time.Now,
		Log:         env.Log,
	}
	if parts.Defer != nil { // Only on a WebSocket is the reply out before the work that follows it.
		deps.Push = pushAtOnce(env, table)
	}
	signOut := deps.SignOut
	if parts.Sockets == nil {
		signOut = nil
	}
	deps.Directory = newCache(env, table, source, signOut)
	if parts.Payer != nil {
		if deps.Payer, err = parts.Payer(env, source); err != nil {
			return nil, nil, err
		}
	}
	info, err := serverInfo(env)
	config := core.Config{
		Info: info, RegistrationOpen: env.RegistrationOpen, OwnUsersOnly: env.OwnUsersOnly, RateLimit: env.RateLimit, Hosts: env.Hosts, Limits: env.Limits,
		PayerBudget: env.SolanaBudget,
	}
	return core.New(config, deps), uploads, err
}

// NewDirectory returns the look-up of users. signOut may be nil.
func NewDirectory(env *cloud.Env, table *dynamo.Store, signOut func(context.Context, store.User) error) (*directory.Cache, error) {
	source, err := userSource(env)
	if err != nil {
		return nil, err
	}
	return newCache(env, table, source, signOut), nil
}

func newCache(
	env *cloud.Env, table *dynamo.Store, source directory.Source, signOut func(context.Context, store.User) error,
) *directory.Cache {
	return directory.New(directory.Config{
		Store: table, Source: source, Hosts: env.Hosts, Foreign: remote.Hosts(env.GuardedClient()),
		SignOut: signOut, Now: time.Now, Log: env.Log, Limited: env.Limited(),
	})
}

func together(reads ...func() error) error {
	var group errgroup.Group
	for _, read := range reads {
		group.Go(read)
	}
	return group.Wait()
}

// pingInterval is long because every Ping is billed. API Gateway closes a connection after 10 idle minutes.
const pingInterval = 5 * time.Minute

func serverInfo(env *cloud.Env) (wire.ServerInfo, error) {
	info := wire.ServerInfo{URL: env.PublicURL, HTTPURL: wire.HTTPURL(env.PublicURL), PhysicalRegion: env.AWS.Region, MaxFileSize: env.MaxFileSize}
	info.PingIntervalMs, info.SolanaProgram = pingInterval.Milliseconds(), env.SolanaProgram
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
		return remote.New(env.Directory, env.PublicURL)
	}
	return nil, nil
}
