package server

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/server/sockets"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/directory/remote"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/service/limit"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/verify"
)

const (
	// pingInterval keeps an idle connection open through proxies, which often close one after a minute.
	pingInterval = 30 * time.Second
	// replanEvery is how often the users of waiting forwards are looked up, in case they have moved.
	replanEvery = time.Minute
)

// assemble gives the core its parts, and starts the background work.
func (s *Server) assemble() (*core.Core, *files.Uploads) {
	o, db, table := &s.options, s.data.store, conntable.New()
	s.hub, s.peers, s.workers = sockets.NewHub(table, o.limited()), federation.NewPool(s.outside, s.data.blobs), newWorkers()
	room := &space{free: s.data.blobs.FreeSpace, minFree: o.MinFree, log: o.Log}
	uploadConfig := files.UploadConfig{
		Blobs: s.data.blobs, MaxSize: o.MaxFileSize, HTTPURL: s.HTTPURL(), Limited: o.limited(), Now: time.Now, Log: o.Log,
		Anonymous: &files.Allowance{Store: db, Daily: o.AnonymousUploads}, Reserve: room.reserve,
	}
	deps := core.Deps{
		Store: db, Connections: table, Sockets: s.hub, Now: time.Now, Log: o.Log, Verify: verify.NewCache().Verify,
		Files: files.Catalog{Store: db, Blobs: s.data.blobs, Now: time.Now}, Wake: s.workers.wake, DiskFull: room.full,
		Overlap: limit.Overlap, Payer: s.payer,
	}
	if s.metricsListener != nil {
		m := newMetrics(s.hub, s.data, s.payer)
		deps.Observe, uploadConfig.Refused = m.observe, m.refused
		s.serve(s.metricsListener, m.routes())
	}
	uploads := files.NewUploads(uploadConfig)
	deps.Uploads = uploads
	deps.Directory = directory.New(directory.Config{
		Store: db, Source: s.source, Hosts: s.hosts, Foreign: remote.Hosts(s.outside), SignOut: deps.SignOut, Now: time.Now, Log: o.Log, Limited: o.limited(),
	})
	s.startBackgroundWork(deps)
	return core.New(core.Config{
		RegistrationOpen: s.registrationOpen(), OwnUsersOnly: o.OwnUsersOnly, RateLimit: o.RateLimit, Hosts: s.hosts, Limits: o.Limits,
		PayerBudget: o.SolanaBudget,
		Info: wire.ServerInfo{
			URL: s.url, HTTPURL: s.HTTPURL(), Version: o.Version, VAPIDPublicKey: s.data.keys.Public, MaxFileSize: o.MaxFileSize,
			PingIntervalMs: pingInterval.Milliseconds(), SolanaProgram: strings.TrimSpace(o.SolanaProgram),
		},
	}, deps), uploads
}

func (s *Server) startBackgroundWork(deps core.Deps) {
	db, log := s.data.store, s.options.Log
	forwarder := federation.Forwarder{Store: db, Peers: s.peers, Self: s.url, Host: s.hosts.Own, Tell: deps.TellUndelivered, Now: time.Now}
	period := sweepEvery
	if s.options.Simulated != nil {
		period = s.options.Simulated.SweepEvery
	}
	s.workers.start(db, period, &jobs.Runner{Outbox: db, Log: log, Handlers: map[string]jobs.Handler{
		store.LanePeer:    forwarder,
		store.LaneFiles:   forwarder,
		store.LaneErase:   jobs.Eraser{Store: db},
		store.LaneExpire:  jobs.Expirer{Store: db, Now: time.Now},
		store.LaneAccount: core.Accounts{Deps: deps, Self: s.url},
		store.LaneMove:    deps.Custodian(s.url),
		store.LaneResend:  deps.Custodian(s.url),
		store.LaneReroute: deps.Custodian(s.url),
		store.LaneRelay:   deps.Custodian(s.url),
		store.LanePush: &push.Notifier{
			Store: db, Connections: deps.Connections, Sockets: s.hub, Client: s.outside, Keys: s.data.keys, Contact: s.HTTPURL(), Now: time.Now, Log: log,
		},
	}})
	s.workers.every(replanEvery, upkeep.Planner{Store: db, Find: deps.Directory.Lookup, Self: s.url, Wake: deps.Wake, Now: time.Now}.ReplanDropped)
	if s.source != nil {
		s.workers.every(replanEvery, upkeep.Rechecker{Store: db, Find: deps.Directory.Lookup, Self: s.url, Now: time.Now}.Recheck)
	}
	sweeper := upkeep.Sweeper{Limits: s.options.Limits, Store: db, Blobs: s.data.blobs, Now: time.Now, Log: log}
	s.workers.every(sweeper.Period(), func(ctx context.Context) error {
		return errors.Join(sweeper.Sweep(ctx), db.DropExpiredRows(ctx, time.Now()))
	})
}
