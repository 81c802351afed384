package fieldtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/rules"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/files/disk"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/service/push"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

const day = 24 * time.Hour

// world is two users, the servers that a test starts for them, and their one clock.
type world struct {
	t          testing.TB
	open       opener
	nowMs      atomic.Int64
	nonces     atomic.Uint32
	alice, bob probe.User
	servers    map[string]*server // by URL
	// chain, if set before the servers start, is their directory. They then serve only their own users, unless servesAnyone is set.
	chain        directory.Source
	servesAnyone bool
	// config is that of the servers that start from now on. federateWith is their list of hosts.
	config       core.Config
	federateWith []string
}

func newWorld(t testing.TB, open opener) *world {
	w := &world{t: t, open: open, config: core.Config{RegistrationOpen: true}, servers: map[string]*server{}}
	w.alice, w.bob = probe.User{Login: "alice", Key: probe.NewKey()}, probe.User{Login: "bob", Key: probe.NewKey()}
	w.nowMs.Store(time.Now().UnixMilli()) // the emulator expires rows by the real clock
	return w
}

func (w *world) now() time.Time { return time.UnixMilli(w.nowMs.Load()) }

func (w *world) pass(d time.Duration) { w.nowMs.Add(d.Milliseconds()) }

// message is from alice to bob, a millisecond after the last.
func (w *world) message(body string) probe.Message {
	return probe.Message{From: w.alice, To: w.bob, TimeMs: uint64(w.nowMs.Add(1)), Nonce: w.nonces.Add(1), Body: body}
}

// oneServer serves both users.
func (w *world) oneServer() *server {
	s := w.start("home")
	s.do(w.alice.Add(s.url))
	s.do(w.bob.Add(s.url))
	return s
}

// twoServers returns alice's server and bob's.
func (w *world) twoServers() (a, b *server) {
	a, b = w.start("a"), w.start("b")
	for _, s := range []*server{a, b} {
		s.do(w.alice.Add(a.url))
		s.do(w.bob.Add(b.url))
	}
	return a, b
}

type server struct {
	*world
	backend
	url       string
	spy       *spy
	sockets   *sockets
	blobs     files.Blobs
	core      *core.Core
	runner    *jobs.Runner
	sweeper   upkeep.Sweeper
	planner   upkeep.Planner
	rechecker upkeep.Rechecker
	log       rig.Log

	// As a peer:
	down     bool
	refuse   func(wire.Submit) error
	dialled  int
	statuses []int // of its replies
}

func (w *world) start(name string) *server {
	s := &server{world: w, backend: w.open(w.t, w.now), url: "wss://" + name + ".example/ws", sockets: &sockets{open: map[string]*conn{}}}
	s.spy = &spy{Store: s.store}
	var err error
	s.blobs, err = disk.Open(w.t.TempDir())
	check(w.t, err)
	keys, err := push.KeysFromSecret("the secret of a test server")
	check(w.t, err)
	log := slog.New(slog.NewTextHandler(&s.log, nil))
	deps := core.Deps{
		Store: s.spy, Connections: s.connections, Sockets: s.sockets, Now: w.now, Log: log,
		Files: files.Catalog{Store: s.store, Blobs: s.blobs, Now: w.now},
	}
	config := w.config
	config.Info.URL, config.OwnUsersOnly = s.url, w.chain != nil && !w.servesAnyone
	config.Hosts, err = directory.ParseHosts(w.federateWith, "", s.url)
	check(w.t, err)
	deps.Uploads = files.NewUploads(files.UploadConfig{Blobs: s.blobs, Now: w.now, Log: log})
	deps.Directory = directory.New(directory.Config{
		Store: s.store, Source: w.chain, Hosts: config.Hosts, Foreign: w.host, SignOut: deps.SignOut, Now: w.now, Log: log,
	})
	s.core = core.New(config, deps)
	s.sweeper = upkeep.Sweeper{Limits: config.Limits, Store: s.store, Blobs: s.blobs, Now: w.now, Log: log}
	s.planner = upkeep.Planner{Store: s.store, Find: deps.Directory.Lookup, Self: s.url, Now: w.now}
	s.rechecker = upkeep.Rechecker{Store: s.store, Find: deps.Directory.Lookup, Self: s.url, Now: w.now}
	forwarder := federation.Forwarder{Store: s.store, Peers: peers{s}, Self: s.url, Host: config.Hosts.Own, Tell: deps.TellUndelivered, Now: w.now}
	// The push service that never answers is given up on sooner than in production.
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: 2 * time.Second}}
	s.runner = &jobs.Runner{Outbox: s.store, Log: log, Jitter: func() float64 { return 0 }, Handlers: map[string]jobs.Handler{
		store.LanePeer:    forwarder,
		store.LaneFiles:   forwarder,
		store.LaneErase:   jobs.Eraser{Store: s.store},
		store.LaneExpire:  jobs.Expirer{Store: s.store, Now: w.now},
		store.LaneAccount: core.Accounts{Deps: deps, Self: s.url},
		store.LaneMove:    deps.Custodian(s.url),
		store.LaneReroute: deps.Custodian(s.url),
		store.LaneResend:  deps.Custodian(s.url),
		store.LaneRelay:   deps.Custodian(s.url),
		store.LanePush:    &push.Notifier{Store: s.store, Connections: s.connections, Sockets: s.sockets, Client: client, Keys: keys, Contact: s.url, Now: w.now, Log: log},
	}}
	w.servers[s.url] = s
	return s
}

// handle may run on any goroutine.
func (s *server) handle(from core.Caller, op string, payload any) (reply wire.Frame) {
	raw, err := json.Marshal(wire.Request{Op: op, Payload: payload})
	if err == nil {
		s.core.Handle(context.Background(), from, raw, func(_ int, frame []byte) { err = json.Unmarshal(frame, &reply) })
	}
	if err != nil {
		s.t.Error(err)
	}
	return reply
}

func (s *server) call(r probe.Request) wire.Frame { return s.handle(core.Caller{}, r.Op, r.Payload) }

func (s *server) do(r probe.Request) probe.Object {
	s.t.Helper()
	return s.success(s.call(r))
}

func (s *server) success(reply wire.Frame) probe.Object {
	s.t.Helper()
	check(s.t, reply.Err())
	payload, err := probe.ParseObject(reply.Payload)
	check(s.t, err)
	return payload
}

func (s *server) submit(r probe.Request, want rules.Outcome) {
	s.t.Helper()
	equal(s.t, "outcome of "+r.Op, rules.Outcome(s.do(r).Text("outcome")), want)
}

func (s *server) refuses(r probe.Request, code string) {
	s.t.Helper()
	equal(s.t, "refusal of "+r.Op, s.call(r).Error, code)
}

// operator is what the admin commands work on.
func (s *server) operator() admin.Data { return admin.Data{Store: s.store, Blobs: s.blobs} }

// withFile returns a message that lists a new file. The server does not have it yet.
func (w *world) withFile(size int) probe.Message {
	m := w.message("with a file")
	m.Files = []probe.File{probe.NewFile(size)}
	return m
}

// upload brings a message's files under its warrant, and returns the code of the first refusal.
func (s *server) upload(m probe.Message) string {
	s.t.Helper()
	for _, file := range m.Files {
		err := s.core.Warrant(s.t.Context(), probe.Base64(m.Incoming()), envelope.Attachment{Hash: file.Hash, Size: file.Size}, false)
		if refusal, ok := errors.AsType[*wire.Error](err); ok {
			return refusal.Code
		}
		check(s.t, errors.Join(err, s.blobs.Put(s.t.Context(), file.Hash, int64(file.Size), bytes.NewReader(file.Bytes))))
	}
	return ""
}

// send submits a new message.
func (s *server) send(body string) probe.Message {
	s.t.Helper()
	m := s.message(body)
	s.submit(m.Pair(), rules.Applied)
	return m
}

// work runs every job that is due.
func (s *server) work() {
	s.t.Helper()
	lanes, err := s.store.Lanes(s.t.Context())
	check(s.t, err)
	for _, lane := range lanes {
		for worked := true; worked; {
			worked, err = s.runner.Round(s.t.Context(), lane, s.now)
			check(s.t, err)
		}
	}
}

// workUntil moves the clock from one retry of the lane to the next, as a worker sleeps, and stops at end.
func (s *server) workUntil(lane store.Lane, end time.Time) {
	s.t.Helper()
	for {
		due, ok, err := s.runner.Next(s.t.Context(), lane, s.now())
		check(s.t, err)
		if !ok || due.After(end) {
			s.nowMs.Store(end.UnixMilli())
			return
		}
		s.nowMs.Store(max(due.UnixMilli(), s.nowMs.Load()))
		_, err = s.runner.Round(s.t.Context(), lane, s.now)
		check(s.t, err)
	}
}

func (s *server) lane() store.Lane { return store.NewLane(store.LanePeer, s.url) }

func (s *server) jobs(lane store.Lane) []store.Job {
	s.t.Helper()
	jobs, err := s.store.Jobs(s.t.Context(), lane, store.Job{}, 1000)
	check(s.t, err)
	return jobs
}

// wantStored compares every block in the store, in any order.
func (s *server) wantStored(want ...[]byte) {
	s.t.Helper()
	rig.SameBlocks(s.t, "the store", rig.Blocks(s.t, s.store), want)
}

// spy stands between the core and the store.
type spy struct {
	store.Store
	// beforeCommit runs once, and its error is the commit's.
	beforeCommit func() error
	// What deliveries have read.
	reads, entries, records atomic.Int64
}

func (s *spy) Commit(ctx context.Context, sub store.Submission) (store.Change, error) {
	if hook := s.beforeCommit; hook != nil {
		s.beforeCommit = nil
		if err := hook(); err != nil {
			return store.Change{}, err
		}
	}
	return s.Store.Commit(ctx, sub)
}

func (s *spy) Mailbox(ctx context.Context, id store.SessionID, span store.Span, limit int) ([]store.Entry, error) {
	entries, err := s.Store.Mailbox(ctx, id, span, limit)
	s.reads.Add(1)
	s.entries.Add(int64(len(entries)))
	return entries, err
}

func (s *spy) Backlog(ctx context.Context, id store.SessionID, page store.Page) ([]store.Delivery, bool, error) {
	found, more, err := s.Store.Backlog(ctx, id, page)
	s.reads.Add(1)
	s.entries.Add(int64(len(found)))
	return found, more, err
}

func (s *spy) Records(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	s.reads.Add(1)
	s.records.Add(int64(len(keys)))
	return s.Store.Records(ctx, keys)
}

type cost struct{ reads, entries, records int64 }

func (s *spy) costOf(do func()) cost {
	before := cost{s.reads.Load(), s.entries.Load(), s.records.Load()}
	do()
	return cost{s.reads.Load() - before.reads, s.entries.Load() - before.entries, s.records.Load() - before.records}
}
