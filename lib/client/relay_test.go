package client_test

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/wire"
)

// relay stands in front of a real server under that server's public name, so that
// a test can see what a client sends and change what it is told.
type relay struct {
	url      string
	upstream string
	proxy    http.Handler
	sockets  sync.WaitGroup

	mu       sync.Mutex
	down     bool
	cuts     []context.CancelFunc
	requests []request
	routes   []string
	backlog  []*envelope.Signed
	tamper   func(*wire.Frame) (keep bool)
	serve    func(w http.ResponseWriter, r *http.Request) (served bool)
}

type request struct {
	Op      string
	Payload json.RawMessage
}

func startRelay(t testing.TB, options server.Options) *relay {
	t.Helper()
	r := &relay{}
	front := httptest.NewUnstartedServer(r)
	r.url = "ws://" + front.Listener.Addr().String() + "/ws"
	options.Listen, options.Data, options.PublicURL = "127.0.0.1:0", t.TempDir(), r.url
	options.AllowPrivatePeers, options.Log = true, slog.New(slog.DiscardHandler)
	s, err := server.Start(options)
	check(t, err)
	r.upstream = "ws://" + s.Addr().String() + "/ws"
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Addr().String()})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	r.proxy = proxy
	front.Start()
	t.Cleanup(func() {
		r.setDown(true)
		front.Close()
		r.sockets.Wait()
		check(t, s.Close())
	})
	return r
}

// with runs change under the relay's lock.
func (r *relay) with(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// setDown ends every connection, and says whether new ones are refused.
func (r *relay) setDown(down bool) {
	r.with(func() {
		r.down = down
		for _, cut := range r.cuts {
			cut()
		}
	})
}

// onReply lets change rewrite the replies to op. Where it returns false, the connection ends instead.
func (r *relay) onReply(op string, change func(*wire.Frame) bool) {
	r.with(func() { r.tamper = func(f *wire.Frame) bool { return f.Op != op || change(f) } })
}

// deliver adds blocks that the server never saw to the next backlog.
func (r *relay) deliver(blocks ...*envelope.Signed) {
	r.with(func() { r.backlog = append(r.backlog, blocks...) })
}

// sent returns the payloads of the requests for op so far.
func sent[T any](r *relay, op string) (payloads []T) {
	r.with(func() {
		for _, request := range r.requests {
			var payload T
			if request.Op == op && json.Unmarshal(request.Payload, &payload) == nil {
				payloads = append(payloads, payload)
			}
		}
	})
	return payloads
}

// acks leaves out those of the notes in which a device tells its user's other devices of a pinned key.
func (r *relay) acks() (all []wire.Ack) {
	for _, batch := range sent[wire.Acks](r, wire.OpAckSessionDelivery) {
		all = append(all, batch.Acks...)
	}
	return slices.DeleteFunc(all, func(ack wire.Ack) bool {
		id, kind, _ := envelope.ParseMessageKey(ack.MessageKey)
		return kind.IsReceipt() && id.From == id.To
	})
}

func (r *relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	ctx, cut := context.WithCancel(context.Background())
	defer cut()
	r.mu.Lock()
	down, serve := r.down, r.serve
	r.cuts, r.routes = append(r.cuts, cut), append(r.routes, req.URL.Path)
	r.sockets.Add(1)
	r.mu.Unlock()
	defer r.sockets.Done()
	switch {
	case down:
		http.Error(w, "down", http.StatusBadGateway)
	case req.URL.Path == "/ws":
		r.bridge(ctx, cut, w, req)
	case serve == nil || !serve(w, req):
		r.proxy.ServeHTTP(w, req)
	}
}

func (r *relay) bridge(ctx context.Context, cut func(), w http.ResponseWriter, req *http.Request) {
	back, _, err := websocket.Dial(ctx, r.upstream, nil) //nolint:bodyclose // The library owns the body.
	if err != nil {
		return
	}
	defer func() { _ = back.CloseNow() }()
	front, err := websocket.Accept(w, req, nil)
	if err != nil {
		return
	}
	defer func() { _ = front.CloseNow() }()
	back.SetReadLimit(wire.MaxRequestSize)
	front.SetReadLimit(32 << 10) // as API Gateway's
	r.sockets.Go(func() {
		defer cut()
		for {
			_, data, err := front.Read(ctx)
			var seen request
			if err != nil || json.Unmarshal(data, &seen) != nil {
				return
			}
			r.with(func() { r.requests = append(r.requests, seen) })
			if back.Write(ctx, websocket.MessageText, data) != nil {
				return
			}
		}
	})
	for {
		_, data, err := back.Read(ctx)
		var frame wire.Frame
		if err != nil || json.Unmarshal(data, &frame) != nil {
			return
		}
		frames := r.rewrite(frame)
		for _, frame := range frames {
			_ = front.Write(ctx, websocket.MessageText, must(json.Marshal(frame)))
		}
		if frames == nil {
			return
		}
	}
}

func (r *relay) rewrite(frame wire.Frame) (frames []wire.Frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tamper != nil && !r.tamper(&frame) {
		return nil
	}
	if frame.Op == wire.EventBacklogDrained {
		for _, b := range r.backlog {
			arrived := wire.Arrived{MessageKey: b.Key(), RevisionTimeMs: b.RevisionTimeMs, BlobB64: wire.EncodeBase64(b.Raw)}
			frames = append(frames, wire.Frame{Op: wire.EventMessageArrived, Status: 200, Event: true, Payload: must(json.Marshal(arrived))})
		}
		r.backlog = nil
	}
	return append(frames, frame)
}

// pairs counts the pairs that were submitted, in a frame or over /rpc.
func (r *relay) pairs() int {
	count := len(sent[wire.Submit](r, wire.OpSendMessagePair))
	r.with(func() {
		for _, route := range r.routes {
			if route == "/rpc" {
				count++
			}
		}
	})
	return count
}
