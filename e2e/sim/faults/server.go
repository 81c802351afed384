package faults

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	sweepEvery   = time.Minute
	shortestJump = 10 * time.Minute
	longestJump  = 24 * time.Hour
)

var silent = slog.New(slog.DiscardHandler)

// server runs the real code. A lambda one has stamps that commit out of order,
// functions that die alone, backlogs that go on through a queue, and connections that outlive a crash.
type server struct {
	*world
	name, url string
	// host names its directory.
	host   string
	lambda bool
	skew   time.Duration
	cutOff map[*server]int

	// What a crash leaves. store is the real one, with no faults.
	store     store.Store
	blobs     *blobs
	deletions []deletion

	faulty  faultyStore
	catalog files.Catalog

	up      bool
	tasks   []*task
	warm    []*core.Core
	workers map[store.Lane]*worker
	table   *conntable.Table
	conns   []*conn
}

func (w *world) addServer(host string) {
	s := &server{world: w, host: host, name: fmt.Sprint("s", len(w.servers)), lambda: w.chance(0.5), cutOff: map[*server]int{}, table: conntable.New()}
	s.url, s.skew = "wss://"+s.name+".example/ws", pick(w, 0, w.upTo(2*greatestSkew)-greatestSkew)
	s.store, s.blobs, s.faulty = w.newStore(s.lambda), &blobs{s: s}, faultyStore{s: s}
	s.catalog = files.Catalog{Store: s.faulty, Blobs: s.blobs, Now: s.clock}
	w.logf("server %s: lambda %v, clock %v ahead", s.name, s.lambda, s.skew)
	w.servers = append(w.servers, s)
	s.boot()
	w.after(0, func() {
		for !w.ending {
			w.sleep(sweepEvery)
			s.sweep()
		}
	})
}

func (s *server) clock() time.Time { return s.now().Add(s.skew) }

func (s *server) boot() {
	if s.up {
		return
	}
	s.up, s.warm, s.workers = true, nil, map[store.Lane]*worker{}
	s.sweep()
}

// crash kills every task of the server, wherever it stands.
func (s *server) crash() {
	if !s.up {
		return
	}
	s.note("crashes", s.name)
	s.up = false
	for _, t := range s.tasks {
		t.killed = true
	}
	s.tasks = nil
	if !s.lambda {
		s.hangUp()
		s.table = conntable.New()
	}
	s.after(s.upTo(pick(s.world, time.Second, time.Minute)), s.boot)
}

// spawn starts a task on the server. It returns nil if the server is down.
func (s *server) spawn(body func()) *task {
	if !s.up {
		return nil
	}
	t := s.after(0, body)
	t.started = s.moment()
	s.tasks = append(slices.DeleteFunc(s.tasks, func(t *task) bool { return t.body == nil }), t)
	return t
}

// withCore lends an instance that serves one request at a time, as on Lambda. A
// shared one would make a task wait for another's directory look-up, unknown to the scheduler.
func (s *server) withCore(use func(*core.Core)) {
	if len(s.warm) == 0 {
		s.warm = append(s.warm, s.newCore())
	}
	instance := s.warm[len(s.warm)-1]
	s.warm = s.warm[:len(s.warm)-1]
	use(instance)
	if !s.current.killed {
		s.warm = append(s.warm, instance)
	}
}

func (s *server) newCore() *core.Core {
	return core.New(core.Config{Info: wire.ServerInfo{URL: s.url}, Hosts: s.hosts()}, s.newDeps())
}

func (s *server) hosts() directory.Hosts {
	hosts, _ := directory.ParseHosts([]string{"*"}, s.host, "") // These are valid.
	return hosts
}

func (s *server) newDeps() core.Deps {
	deps := core.Deps{
		Store: s.faulty, Files: s.catalog, Uploads: s.blobs, Connections: faultyConnections{s}, Sockets: sockets{s},
		Now: s.clock, Log: silent, Wake: s.wakeLane, Verify: verifySignature,
	}
	deps.Directory = directory.New(directory.Config{
		Store: s.faulty, Source: source{s, s.host}, Hosts: s.hosts(), SignOut: deps.SignOut, Now: s.clock, Log: silent,
		Foreign: func(host string) directory.Source { return source{s, host} },
	})
	if s.lambda {
		deps.Defer = s.deferBacklog
	}
	return deps
}

// jumpClock sets the clock far ahead, and right again after a moment.
func (s *server) jumpClock() {
	jump := pick(s.world, shortestJump, longestJump)
	s.note("clock jumps", s.name, jump)
	s.skew += jump
	s.sleep(s.upTo(30 * time.Second))
	s.skew -= jump
}

// deferBacklog is a queue that delivers late, twice or, when its function keeps dying, never.
func (s *server) deferBacklog(_ context.Context, b core.Backlog) error {
	return update(s, "Defer", func() error {
		s.note("backlogs deferred")
		for again := true; again; again = s.chance(s.weather.duplicate) {
			s.after(s.latency(), func() {
				s.spawn(func() { s.withCore(func(c *core.Core) { _ = c.Resume(background, b) }) })
			})
		}
		return nil
	})
}

// sweep finds the work that nothing woke, such as that of a commit which reported a failure.
func (s *server) sweep() {
	s.spawn(func() {
		lanes, _ := s.faulty.Lanes(background)
		slices.Sort(lanes)
		for _, lane := range lanes {
			s.wakeLane(lane)
		}
	})
}

// worker is the one runner that a lane may have.
type worker struct {
	task          *task
	asleep, woken bool
}

func (s *server) wakeLane(lane store.Lane) {
	if s.current.killed {
		return
	}
	switch w := s.workers[lane]; {
	case w == nil || w.task.body == nil:
		w = &worker{}
		w.task, s.workers[lane] = s.spawn(func() { s.runLane(lane, w) }), w
	case w.asleep:
		s.wake(w.task, 0)
	default:
		w.woken = true
	}
}

// newRunner gives a worker a directory cache of its own, for the reason that withCore gives.
func (s *server) newRunner() *jobs.Runner {
	forwarder := federation.Forwarder{Store: s.faulty, Peers: peers{s}, Self: s.url, Host: s.host, Now: s.clock}
	deps := s.newDeps()
	custodian := deps.Custodian(s.url)
	return &jobs.Runner{Outbox: s.faulty, Log: silent, Jitter: s.random.Float64, Handlers: map[string]jobs.Handler{
		store.LanePeer: forwarder, store.LaneFiles: forwarder,
		store.LaneErase: jobs.Eraser{Store: s.faulty}, store.LaneAccount: core.Accounts{Deps: deps, Self: s.url},
		store.LaneMove: custodian, store.LaneRelay: custodian, store.LaneExpire: jobs.Expirer{Store: s.faulty, Now: s.clock},
	}}
}

func (s *server) runLane(lane store.Lane, w *worker) {
	runner := s.newRunner()
	for !w.task.killed {
		w.woken, w.task.started = false, s.moment() // each round must read afresh
		if _, err := runner.Round(background, lane, s.clock); err != nil {
			s.sleep(time.Second)
			continue
		}
		switch due, ok, err := runner.Next(background, lane, s.clock()); {
		case err != nil || w.woken:
		case !ok:
			return
		default:
			w.asleep = true
			s.sleep(max(0, due.Sub(s.clock())))
			w.asleep = false
		}
	}
}
