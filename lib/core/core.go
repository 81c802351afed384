// Package core answers the protocol's requests. It is the same in both deployments: it
// knows no AWS service, SQL or socket, starts no goroutine, and reads time from Deps.Now.
package core

import (
	"context"
	"crypto/ed25519"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

// DefaultRateLimit is how many requests a second one signer may have applied.
const DefaultRateLimit = 20

const (
	signerBurstSeconds    = 50
	registrationBurst     = 200
	registrationsInAnHour = 60
	resendBurst           = 10
	resendsInAnHour       = 10
	updateBurst           = 20
	updatesInAnHour       = 60
	pendingCountBurst     = 20
	pendingCountsASecond  = 2
	measurementBurst      = 300
	measurementsASecond   = 1

	// A peer that was down, and a user who moves here, bring much at once. Both are multiples of the signer's rate.
	catchUpBurstSeconds = 500
	catchUpRate         = 0.1
	restoreRate         = 10
	// allRestoresRate bounds all users together, as after a restored backup. Its burst is one second's worth.
	allRestoresRate = 100
)

// Config is the operator's settings.
type Config struct {
	// Info is the reply to GetServerInfo. Its URL, a wire.ServerURL, is this server's name among its peers.
	Info             wire.ServerInfo
	RegistrationOpen bool
	// OwnUsersOnly refuses blocks unless one of the two users lists this server.
	OwnUsersOnly bool
	// RateLimit is a signer's rate; its burst is 50 times that. 0 turns all of the core's limits off.
	RateLimit int
	Hosts     directory.Hosts
	Limits    upkeep.Limits
	// PayerBudget is how many transactions a day [Deps.Payer] may pay for.
	PayerBudget int
}

// Deps is what a deployment gives the core. Even a function that only serves /rpc needs
// Connections and Sockets, because it posts the events of the blocks that it stores.
type Deps struct {
	Store       Store
	Directory   Directory
	Files       Files
	Uploads     Uploads
	Connections store.Connections
	Sockets     Sockets
	Now         func() time.Time
	Log         *slog.Logger

	// Payer, if set, writes users' records on Solana, which must then be the directory.
	Payer directory.Payer
	// Wake, if set, is told of each lane that has a new job. It must not block.
	Wake func(store.Lane)
	// Defer, if set, takes over a long backlog and must see that Resume gets it.
	// If not set, Handle sends every backlog to its end.
	Defer func(context.Context, Backlog) error
	// Push, if set, does and finishes a push job right after the reply. Its lane runs it only if that fails.
	Push func(context.Context, store.Job) error
	// Together, if set, runs reads at once and returns the first error. It saves round trips to a distant store.
	Together func(reads ...func() error) error
	// Overlap, if set, runs tasks that may each wait long, many at once, and returns when all have ended.
	Overlap func(tasks []func())
	// Verify, if set, replaces ed25519.Verify for blocks, and must accept exactly what that does.
	Verify func(key, message, signature []byte) bool
	// DiskFull, if set, reports whether the room that is left must be kept for logins and deletions.
	DiskFull func() bool
	// Observe, if set, is told of each reply, for metrics. op is "unknown" unless it is a real one, and code is empty for a success.
	Observe func(op string, status int, code string, took time.Duration)
}

// Core is safe for concurrent use.
type Core struct {
	config Config
	deps   Deps

	signers *limit.Keyed
	// catchingUp is a second allowance of each signer, for forwards. Anyone can claim to be a peer, so it fills slowly.
	catchingUp    *limit.Keyed
	restores      *limit.Keyed
	allRestores   *limit.Keyed
	restoreTurns  *limit.Keyed
	pendingCounts *limit.Keyed
	measurements  *limit.Keyed
	registrations *limit.Keyed
	resends       *limit.Keyed
	updates       *limit.Keyed
	// answers has the AnsweredRows that are known to be stored.
	answers *lru.Cache[store.RowKey, struct{}]
	// drains holds the names of the drains that are running in this process.
	drains sync.Map
	// hostPinned says that the store is known to hold this address host.
	hostPinned atomic.Bool
	// directoryNoted says that the store is known to hold [store.DirectoryRow].
	directoryNoted atomic.Bool
}

// New returns a core.
func New(config Config, deps Deps) *Core {
	if deps.Verify == nil {
		deps.Verify = func(key, message, signature []byte) bool { return ed25519.Verify(key, message, signature) }
	}
	c := &Core{config: config, deps: deps}
	if config.RateLimit > 0 {
		c.answers, _ = lru.New[store.RowKey, struct{}](answersInMemory) // It fails only for a size below 1.
		c.signers = limit.New(float64(config.RateLimit), config.RateLimit*signerBurstSeconds)
		c.catchingUp = limit.New(float64(config.RateLimit)*catchUpRate, config.RateLimit*catchUpBurstSeconds)
		c.restores = limit.New(float64(config.RateLimit)*restoreRate, config.RateLimit*catchUpBurstSeconds)
		c.allRestores = limit.New(float64(config.RateLimit)*allRestoresRate, config.RateLimit*allRestoresRate)
		c.restoreTurns = limit.New(float64(config.RateLimit)*allRestoresRate, wire.MaxRestored)
		c.pendingCounts = limit.New(pendingCountsASecond, pendingCountBurst)
		c.measurements = limit.New(measurementsASecond, measurementBurst)
		c.registrations = limit.New(registrationsInAnHour/time.Hour.Seconds(), registrationBurst)
		c.resends = limit.New(resendsInAnHour/time.Hour.Seconds(), resendBurst)
		c.updates = limit.New(updatesInAnHour/time.Hour.Seconds(), updateBurst)
	}
	return c
}

// localName returns the name under which this server keeps a user.
func (c *Core) localName(user string) string { return store.LocalName(c.config.Hosts.Own, user) }

// Caller says where a request came from: a connection, or else an IP address that called /rpc.
type Caller struct {
	ConnID  string
	Address string
}
