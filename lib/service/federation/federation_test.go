package federation_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/memory"
	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/federation"
	"github.com/shine-dm/shinedm/lib/service/files/disk"
	"github.com/shine-dm/shinedm/lib/service/guard"
	"github.com/shine-dm/shinedm/lib/service/jobs"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type received struct {
	Op, RequestID string
	Payload       wire.Submit
}

// rig is a sending server's store and forwarder, and a peer that the test scripts.
type rig struct {
	t          *testing.T
	store      *memory.Store
	blobs      *disk.Dir
	runner     *jobs.Runner
	lane       store.Lane
	mux        *http.ServeMux
	alice, bob probe.User
	info       wire.ServerInfo // the peer's

	mu     sync.Mutex
	dials  int
	events []string // ops and uploads, in order
}

// newRig's peer reads batch requests before it answers any. answer returns a reply's status
// and error code; status 0 is API Gateway's own error.
func newRig(t *testing.T, allowPrivate bool, batch int, answer func(received) (int, string)) *rig {
	r := &rig{t: t, store: memory.New(0), mux: http.NewServeMux(), alice: probe.NewUser("alice"), bob: probe.NewUser("bob")}
	var handlers sync.WaitGroup
	r.mux.HandleFunc("/ws", func(w http.ResponseWriter, request *http.Request) {
		handlers.Add(1)
		defer handlers.Done()
		if ws, err := websocket.Accept(w, request, nil); err == nil {
			r.note(func() { r.dials++ })
			r.serve(ws, batch, answer)
		}
	})
	peer := httptest.NewServer(r.mux)
	var err error
	if r.blobs, err = disk.Open(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	pool := federation.NewPool(guard.Client(allowPrivate), r.blobs)
	t.Cleanup(func() { pool.Close(); peer.Close(); handlers.Wait() })
	r.lane = store.NewLane(store.LanePeer, "ws"+strings.TrimPrefix(peer.URL, "http")+"/ws")
	r.runner = &jobs.Runner{Outbox: r.store, Log: slog.New(slog.DiscardHandler), Handlers: map[string]jobs.Handler{
		store.LanePeer: federation.Forwarder{Store: r.store, Peers: pool, Self: "wss://self.example/ws", Now: time.Now},
	}}
	return r
}

func (r *rig) note(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) serve(ws *websocket.Conn, batch int, answer func(received) (int, string)) {
	defer func() { _ = ws.CloseNow() }()
	ws.SetReadLimit(wire.MaxRequestSize)
	var first received
	if wsjson.Read(context.Background(), ws, &first) != nil || first.Op != wire.OpGetServerInfo {
		return
	}
	info, _ := json.Marshal(r.info)
	_ = wsjson.Write(context.Background(), ws, wire.Frame{Op: first.Op, RequestID: first.RequestID, Status: http.StatusOK, Payload: info})
	for {
		requests := make([]received, batch)
		for i := range requests {
			if _, raw, err := ws.Read(context.Background()); err != nil || json.Unmarshal(raw, &requests[i]) != nil {
				return
			}
			r.note(func() { r.events = append(r.events, requests[i].Op) })
		}
		for _, request := range slices.Backward(requests) {
			status, code := answer(request)
			reply, _ := json.Marshal(wire.Frame{Op: request.Op, RequestID: request.RequestID, Status: status, Error: code, Payload: []byte("{}")})
			if status == 0 {
				reply = []byte(`{"message": "Too Many Requests", "connectionId": "abc=", "requestId": "def="}`)
			}
			_ = ws.Write(context.Background(), websocket.MessageText, reply)
		}
	}
}

func accept(received) (int, string) { return 200, "" }

func (r *rig) commit(forward bool, blocks ...[]byte) {
	sub := store.Submission{Now: time.Now()}
	for _, raw := range blocks {
		b, _ := envelope.Parse(raw)
		sub.Blocks = append(sub.Blocks, b)
	}
	if forward {
		sub.Jobs = []store.Job{store.NewJob(r.lane, sub.Key(), sub.Now)}
		sub.Jobs[0].Pair = true
	}
	if _, err := r.store.Commit(r.t.Context(), sub); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) queue(body string, attached ...probe.File) probe.Message {
	m := probe.NewMessage(r.alice, r.bob, body)
	for _, f := range attached {
		m.Files = append(m.Files, f)
		_ = r.blobs.Put(r.t.Context(), f.Hash, int64(f.Size), bytes.NewReader(f.Bytes))
		_ = r.store.SwapFile(r.t.Context(), store.File{Hash: f.Hash, Size: f.Size, Live: true})
	}
	r.commit(true, m.Incoming(), m.Outgoing())
	return m
}

// round returns the jobs that are left, and the lane's backoff.
func (r *rig) round() ([]store.Job, store.Backoff) {
	if _, err := r.runner.Round(r.t.Context(), r.lane, time.Now); err != nil {
		r.t.Fatal(err)
	}
	jobs, _ := r.store.Jobs(r.t.Context(), r.lane, store.Job{}, 100)
	backoff, _ := r.store.Backoff(r.t.Context(), r.lane)
	return jobs, backoff
}

func (r *rig) expectEvents(want ...string) {
	r.note(func() {
		if !slices.Equal(r.events, want) {
			r.t.Errorf("the peer saw %q, want %q", r.events, want)
		}
	})
}

func TestForwardsArePipelinedOverOneConnection(t *testing.T) {
	r := newRig(t, true, 10, accept)
	for range 3 {
		for range 10 {
			r.queue(strings.Repeat("x", envelope.MaxBodySize))
		}
		if left, _ := r.round(); len(left) > 0 {
			t.Fatalf("left: %+v", left)
		}
	}
	r.note(func() {
		if r.dials != 1 || len(r.events) != 30 {
			t.Errorf("%d dials and %d requests, want 1 and 30", r.dials, len(r.events))
		}
	})
}

func TestOnlyAFinalRefusalParks(t *testing.T) {
	for code, status := range map[string]int{
		"RATE_LIMITED": 429, "INTERNAL_ERROR": 500, "TIME_IN_FUTURE": 422, "USER_NOT_FOUND": 404, "FILE_NOT_FOUND": 422,
		"BAD_BLOCK": 400, "FILE_SIZE_MISMATCH": 422,
	} {
		r := newRig(t, true, 1, func(received) (int, string) { return status, code })
		r.queue("text")
		left, backoff := r.round()
		final := code == "BAD_BLOCK" || code == "FILE_SIZE_MISMATCH"
		if len(left) != 1 || (left[0].DueMs == store.Parked) != final || !strings.Contains(left[0].LastError, code) || backoff.Failures != 0 {
			t.Errorf("%s: jobs %+v, backoff %+v", code, left, backoff)
		}
	}
}

func TestARefusalThatAnOldRecordExplainsGetsOneMoreTry(t *testing.T) {
	for code, status := range map[string]int{"BAD_SIGNATURE": 422, "NOT_OUR_USER": 403} {
		r := newRig(t, true, 1, func(received) (int, string) { return status, code })
		r.queue("text")
		left, _ := r.round()
		if len(left) != 1 || left[0].DueMs-left[0].CreatedMs != (6*time.Minute).Milliseconds() {
			t.Fatalf("%s: jobs %+v", code, left)
		}
		_, err := r.runner.Round(t.Context(), r.lane, func() time.Time { return time.UnixMilli(left[0].DueMs) })
		if left, _ = r.round(); err != nil || len(left) != 1 || left[0].DueMs != store.Parked || left[0].Attempts != 2 {
			t.Errorf("%s: jobs %+v, error %v", code, left, err)
		}
	}
}

func TestAHugeReplyHoldsTheLaneBack(t *testing.T) {
	r := newRig(t, true, 1, func(received) (int, string) { return 200, strings.Repeat("x", 1<<20) })
	r.queue("text")
	if left, backoff := r.round(); len(left) != 1 || backoff.Failures != 1 {
		t.Errorf("jobs %+v, backoff %+v", left, backoff)
	}
}

func TestAPrivatePeerIsNotDialledByDefault(t *testing.T) {
	r := newRig(t, false, 1, accept)
	r.queue("text")
	if left, backoff := r.round(); len(left) != 1 || !strings.Contains(backoff.LastError, guard.ErrRefused.Error()) {
		t.Errorf("jobs %+v, backoff %+v", left, backoff)
	}
	r.expectEvents()
}

func TestAPeerWithOnlyTheOriginalUploadRouteGetsTheFileFirst(t *testing.T) {
	r, file := newRig(t, true, 1, accept), probe.NewFile(70_000)
	r.mux.HandleFunc("POST /upload", func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.note(func() {
			r.events = append(r.events, fmt.Sprint(request.URL.Query().Get("hash"), " ", bytes.Equal(body, file.Bytes)))
		})
	})
	r.queue("with a file", file)
	if left, _ := r.round(); len(left) > 0 {
		t.Fatalf("left: %+v", left)
	}
	r.expectEvents(file.Hash.String()+" true", wire.OpReceiveOutcomingMessage)
}

func TestAMessageDeletedDuringItsUploadIsNotSent(t *testing.T) {
	r := newRig(t, true, 1, accept)
	m := r.queue("with a file", probe.NewFile(10))
	r.mux.HandleFunc("POST /upload", func(http.ResponseWriter, *http.Request) { r.commit(false, m.Block(envelope.MessageDeletedBySender)) })
	r.round()
	r.expectEvents(wire.OpDeleteMessage)
}

func TestBrokenFileRoutesHoldUpNoText(t *testing.T) {
	r := newRig(t, true, 1, accept)
	r.mux.HandleFunc("POST /upload-url", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	r.queue("with a file", probe.NewFile(10))
	r.queue("text")
	if left, backoff := r.round(); len(left) != 1 || left[0].DueMs == store.Parked || backoff.Failures != 0 {
		t.Errorf("jobs %+v, backoff %+v", left, backoff)
	}
	r.expectEvents(wire.OpReceiveOutcomingMessage)
}

func TestCopiesOfDifferentRevisionsSendTheIncomingAlone(t *testing.T) {
	r := newRig(t, true, 1, accept)
	r.commit(false, r.queue("text").Edit("new").Incoming())
	r.round()
	r.expectEvents(wire.OpReceiveIncomingMessage)
}

func TestAGatewaysErrorIsNotWaitedOut(t *testing.T) {
	r := newRig(t, true, 2, func(request received) (int, string) { return map[string]int{"2": 200}[request.RequestID], "" })
	r.queue("answered")
	r.queue("throttled")
	if left, _ := r.round(); len(left) != 1 || left[0].DueMs == store.Parked || !strings.Contains(left[0].LastError, "Too Many Requests") {
		t.Errorf("jobs %+v", left)
	}
}

func TestOnlyAFinalRefusalOfAnUploadParks(t *testing.T) {
	for code, status := range map[string]int{"TOO_SLOW": 408, "SIZE_MISMATCH": 400, "STORAGE_FULL": 507, "TOO_LARGE": 413} {
		r := newRig(t, true, 1, accept)
		r.mux.HandleFunc("POST /upload", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, `{"error": "`+code+`"}`, status) })
		r.queue("with a file", probe.NewFile(10))
		if left, _ := r.round(); len(left) != 1 || (left[0].DueMs == store.Parked) != (code == "TOO_LARGE") || !strings.Contains(left[0].LastError, code) {
			t.Errorf("%s: jobs %+v", code, left)
		}
	}
}

func TestTheWaitAfterALongAttemptCountsFromItsEnd(t *testing.T) {
	r, now := newRig(t, true, 1, accept), time.Now()
	r.mux.HandleFunc("POST /upload", func(w http.ResponseWriter, _ *http.Request) {
		r.note(func() { now = now.Add(time.Hour) })
		w.WriteHeader(http.StatusBadGateway)
	})
	r.queue("with a file", probe.NewFile(10))
	clock := func() (reading time.Time) {
		r.note(func() { reading = now })
		return reading
	}
	for _, want := range []bool{true, false} {
		if worked, err := r.runner.Round(t.Context(), r.lane, clock); err != nil || worked != want {
			t.Fatalf("worked: %v, want %v; error %v", worked, want, err)
		}
	}
}

func TestAMessageWhoseFileIsThereDoesNotWaitForALargeOne(t *testing.T) {
	r := newRig(t, true, 1, accept)
	r.mux.HandleFunc("POST /upload-url", func(w http.ResponseWriter, _ *http.Request) {
		r.note(func() { r.events = append(r.events, "file") })
		_, _ = io.WriteString(w, `{"exists": true}`)
	})
	r.queue("small", probe.NewFile(10))
	r.queue("large", probe.File{Hash: envelope.Hash{1}, Size: 100 << 20})
	r.round()
	r.round()
	r.expectEvents("file", wire.OpReceiveOutcomingMessage, "file", wire.OpReceiveOutcomingMessage)
}

func TestFilesGoSeveralAtATimeWithTheirWarrants(t *testing.T) {
	const together = 4
	r := newRig(t, true, together, accept)
	var arrived sync.WaitGroup
	arrived.Add(together)
	r.mux.HandleFunc("POST /upload-url", func(w http.ResponseWriter, request *http.Request) {
		var warrant wire.Warrant
		_ = json.NewDecoder(request.Body).Decode(&warrant)
		raw, _ := wire.DecodeBase64(warrant.BlobB64)
		if b, err := envelope.Parse(raw); err != nil || b.Attachments[0].Hash.String() != request.URL.Query().Get("hash") {
			t.Errorf("the warrant does not list the file: %v", err)
		}
		arrived.Done()
		arrived.Wait()
		_, _ = io.WriteString(w, `{"exists": true}`)
	})
	for range together {
		r.queue("with a file", probe.NewFile(10))
	}
	if left, _ := r.round(); len(left) > 0 {
		t.Errorf("left: %+v", left)
	}
}

func TestAStackGetsOneConversationInTurn(t *testing.T) {
	// The peer answers only once it has two requests, so it shows which ones were under way together.
	var recipients []string
	r := newRig(t, true, 2, func(request received) (int, string) {
		raw, _ := wire.DecodeBase64(request.Payload.IncomingBlobB64)
		b, _ := envelope.Parse(raw)
		recipients = append(recipients, b.To)
		return 200, ""
	})
	r.info.PhysicalRegion = "eu-west-1"
	for _, to := range []probe.User{r.bob, probe.NewUser("carol")} {
		r.bob = to
		r.queue("first")
		r.queue("second")
	}
	if left, _ := r.round(); len(left) > 0 || recipients[0] == recipients[1] {
		t.Errorf("left: %+v; the peer got %q", left, recipients)
	}
}
