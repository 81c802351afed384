package core_test

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// harness is a core with a stopped clock, no files, and one connection that nobody reads.
type harness struct {
	core       *core.Core
	store      *memory.Store
	now        time.Time
	log        bytes.Buffer
	alice, bob probe.User
}

type nowhere struct{}

func (nowhere) Post(context.Context, []core.Post) []string           { return nil }
func (nowhere) Send(context.Context, string, [][]byte) error         { return nil }
func (nowhere) Close(context.Context, string) error                  { return nil }
func (nowhere) Adopt(context.Context, []envelope.Hash) (bool, error) { return false, nil }
func (nowhere) Await(context.Context, []envelope.Attachment) error   { return nil }

const self = "wss://here.example/ws"

func newHarness(t testing.TB, rateLimit int, adjust ...func(*core.Deps)) *harness {
	h := &harness{store: memory.New(0), now: time.Now(), alice: probe.NewUser("alice"), bob: probe.NewUser("bob")}
	now, log, table := func() time.Time { return h.now }, slog.New(slog.NewTextHandler(&h.log, nil)), conntable.New()
	table.Add("1", "192.0.2.1:4000", "test")
	deps := core.Deps{
		Store: h.store, Directory: directory.New(directory.Config{Store: h.store, Now: now, Log: log}),
		Files: nowhere{}, Connections: table, Sockets: nowhere{}, Now: now, Log: log,
	}
	for _, change := range adjust {
		change(&deps)
	}
	h.core = core.New(core.Config{Info: wire.ServerInfo{URL: self}, RegistrationOpen: true, RateLimit: rateLimit}, deps)
	h.expect(t, h.alice.Add(self, "a.example", "shared.example"), "")
	h.expect(t, h.bob.Add("shared.example", "b.example"), "")
	return h
}

func (h *harness) raw(t testing.TB, from core.Caller, request []byte) (reply probe.Object) {
	t.Helper()
	replies := 0
	h.core.Handle(context.Background(), from, request, func(status int, frame []byte) {
		replies++
		var err error
		if reply, err = probe.ParseObject(frame); err != nil || !utf8.Valid(frame) || reply.Number("status") != uint64(status) || reply.Object("payload") == nil {
			t.Errorf("malformed reply %q (error %v)", frame, err)
		}
	})
	if replies != 1 {
		t.Fatalf("%d replies to %q", replies, request)
	}
	return reply
}

// expect returns the payload of a reply with the given error code; "" is a success.
func (h *harness) expect(t testing.TB, r probe.Request, code string) probe.Object {
	t.Helper()
	request, _ := r.Encode("r")
	reply := h.raw(t, core.Caller{ConnID: "1"}, request)
	if reply.Text("error") != code {
		t.Fatalf("got %v, want error %q", reply, code)
	}
	return reply.Object("payload")
}

func FuzzRequest(f *testing.F) {
	h := newHarness(f, 0)
	m, session := probe.NewMessage(h.alice, h.bob, "text"), probe.NewSession(h.alice)
	for _, r := range []probe.Request{h.alice.Add("a.example"), m.Pair(), m.Alone(), m.Delete(5), m.Delete(8), session.Create("n", nil), session.Login("n", nil)} {
		request, _ := r.Encode("r")
		f.Add(request)
	}
	for _, op := range []string{"Ping", "GetUser", "SearchUsers", "AuthChallenge", "SessionChallenge", "AckSessionDelivery", "UpsertPushToken", "CloseActiveSession"} {
		f.Add([]byte(`{"op":"` + op + `","requestId":"r","payload":{"login":"a","prefix":"a","sessionId":"a~0~b","acks":[{"messageKey":"a|b|1|2|1"}]}}`))
	}
	for _, text := range []string{"", "null", "[]", `{"op":1}`, `{"op":"Ping","payload":[]}`, "{\"requestId\":\"\xff\"}", `{"requestId":[[1e999]]}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		if reply := h.raw(t, core.Caller{ConnID: "1"}, request); reply.Number("status") >= 500 {
			t.Fatalf("%v\n%s", reply, &h.log)
		}
	})
}

func TestNestingIsLimited(t *testing.T) {
	h := newHarness(t, 0)
	for extra, want := range map[string]string{
		strings.Repeat("[", 30) + strings.Repeat("]", 30): "",
		strings.Repeat("[", 31) + strings.Repeat("]", 31): "BAD_JSON",
		`"` + strings.Repeat("[", 99) + `"`:               "",
		"[" + strings.Repeat("{},", 99) + "{}]":           "",
	} {
		reply := h.raw(t, core.Caller{}, []byte(`{"op":"Ping","requestId":"r","payload":{"x":`+extra+`}}`))
		if reply.Text("error") != want || reply.Text("requestId") != "r" {
			t.Errorf("%.40s: got %v, want error %q", extra, reply, want)
		}
	}
}

func TestASignerPaysOnlyForWhatIsApplied(t *testing.T) {
	h := newHarness(t, 1)
	first := probe.NewMessage(h.alice, h.bob, "text")
	for range 100 {
		h.expect(t, first.Pair(), "")
	}
	for range 49 {
		h.expect(t, probe.NewMessage(h.alice, h.bob, "text").Pair(), "")
	}
	over := probe.NewMessage(h.alice, h.bob, "text")
	h.expect(t, over.Pair(), "RATE_LIMITED")
	if got := h.expect(t, first.Pair(), "").Text("outcome"); got != "duplicate" {
		t.Errorf("a replay while over the limit is %q", got)
	}
	h.expect(t, first.Delete(envelope.MessageDeletedByRecipient), "") // which bob signs
	h.now = h.now.Add(time.Second)
	if !h.expect(t, over.Pair(), "").Bool("applied") {
		t.Error("the refused pair had left something behind")
	}
}

func TestRegistrationsAreLimitedByAddress(t *testing.T) {
	h := newHarness(t, core.DefaultRateLimit)
	for range 198 {
		h.expect(t, probe.NewUser("u").Add(), "")
	}
	late := probe.NewUser("u")
	h.expect(t, late.Add(), "RATE_LIMITED")
	request, _ := late.Add().Encode("r")
	if reply := h.raw(t, core.Caller{Address: "192.0.2.1:9"}, request); reply.Text("error") != "RATE_LIMITED" {
		t.Errorf("the same address over /rpc: %v", reply)
	}
	if reply := h.raw(t, core.Caller{Address: "192.0.2.2:9"}, request); !reply.Bool("ok") {
		t.Errorf("another address: %v", reply)
	}
}

func TestWhoIsForwardedWhat(t *testing.T) {
	for name, c := range map[string]struct {
		request func(probe.Message) probe.Request
		source  string
		want    map[string]bool // whether each host may have the pair
	}{
		"a pair":                   {probe.Message.Pair, "", map[string]bool{"a": true, "shared": true, "b": false}},
		"a pair from a peer":       {probe.Message.Pair, "A.example", map[string]bool{"a": true, "shared": true, "b": false}},
		"a pair from a stranger":   {probe.Message.Pair, "wss://other.example/ws", map[string]bool{"a": true, "shared": true, "b": false}},
		"an incoming copy":         {probe.Message.Alone, "", map[string]bool{"shared": false, "b": false}},
		"the recipient's deletion": {func(m probe.Message) probe.Request { return m.Delete(6) }, "b.example", map[string]bool{"a": true, "shared": true, "b": false}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, 0)
			reply := h.expect(t, c.request(probe.NewMessage(h.alice, h.bob, "text")).With(probe.Object{"sourceServer": c.source}), "")
			lanes, _ := h.store.Lanes(t.Context())
			if len(lanes) != len(c.want) || reply.Number("forwardedServers") != uint64(len(c.want)) {
				t.Fatalf("lanes %v, reply %v", lanes, reply)
			}
			for host, pair := range c.want {
				jobs, _ := h.store.Jobs(t.Context(), store.NewLane(store.LanePeer, "wss://"+host+".example/ws"), store.Job{}, 9)
				if len(jobs) != 1 || jobs[0].Pair != pair {
					t.Errorf("jobs for %s: %+v", host, jobs)
				}
			}
		})
	}
}

func TestAPanicIsOneRequestsErrorAndShowsNoBody(t *testing.T) {
	h := newHarness(t, 0, func(d *core.Deps) { d.Verify = func(_, _, _ []byte) bool { panic("a bug") } })
	m := probe.NewMessage(h.alice, h.bob, "a private text")
	request, _ := m.Pair().Encode("r")
	reply, _ := json.Marshal(h.raw(t, core.Caller{}, request))
	if !bytes.Contains(reply, []byte("INTERNAL_ERROR")) || bytes.Contains(reply, []byte("a bug")) {
		t.Errorf("reply %s", reply)
	}
	if log := h.log.String(); !strings.Contains(log, "a bug") || strings.Contains(log, "private") || strings.Contains(log, probe.Base64(m.Incoming())) {
		t.Errorf("log %s", log)
	}
}
