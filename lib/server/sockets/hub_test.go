package sockets

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/server/conntable"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo answers each request with itself, once release is closed.
type echo struct {
	started atomic.Int32
	release chan struct{}
}

func (e *echo) Handle(_ context.Context, _ core.Caller, request []byte, reply func(int, []byte)) {
	e.started.Add(1)
	<-e.release
	reply(200, bytes.Clone(request))
}

func (*echo) SendMissed(context.Context, string, store.Span) error { return nil }

func start(t *testing.T) (*Hub, *echo, func() (*websocket.Conn, int)) {
	hub, handler := NewHub(conntable.New(), true), &echo{release: make(chan struct{})}
	server := httptest.NewServer(hub.Endpoint(handler))
	t.Cleanup(func() { hub.Stop(); server.Close(); http.DefaultClient.CloseIdleConnections() })
	return hub, handler, func() (*websocket.Conn, int) {
		ws, response, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // the library closes it
		if response == nil {
			t.Fatal(err)
		}
		if ws != nil {
			t.Cleanup(func() { _ = ws.CloseNow() })
		}
		return ws, response.StatusCode
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func TestRequestsPastTheInFlightLimitWait(t *testing.T) {
	_, handler, dial := start(t)
	ws, _ := dial()
	for range 3 * maxInFlight {
		_ = ws.Write(t.Context(), websocket.MessageText, []byte("x"))
	}
	eventually(t, "the limit is reached", func() bool { return handler.started.Load() >= maxInFlight })
	time.Sleep(50 * time.Millisecond)
	if got := handler.started.Load(); got != maxInFlight {
		t.Errorf("%d requests in flight", got)
	}
	close(handler.release)
	for range 3 * maxInFlight {
		if _, _, err := ws.Read(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestConnectionsPerAddressAreLimited(t *testing.T) {
	hub, _, dial := start(t)
	first, _ := dial()
	for range maxPerAddress - 1 {
		dial()
	}
	if _, status := dial(); status != http.StatusTooManyRequests || hub.Count() > maxPerAddress {
		t.Fatalf("status %d with %d connections", status, hub.Count())
	}
	_ = first.CloseNow()
	eventually(t, "there is room again", func() bool { ws, _ := dial(); return ws != nil })
}

func TestAStalledReaderIsCutOffAndHoldsUpNobody(t *testing.T) {
	hub, _, dial := start(t)
	dial()
	eventually(t, "it is connected", func() bool { return hub.Count() == 1 })
	frame := []byte(strings.Repeat("x", 20_000))
	backlog := make(chan error)
	go func() {
		var err error
		for err == nil {
			err = hub.Send(t.Context(), "1", [][]byte{frame})
		}
		backlog <- err
	}()
	eventually(t, "it is gone", func() bool { return len(hub.Post(t.Context(), []core.Post{{ConnID: "1", Frame: frame}})) == 1 })
	if err := <-backlog; !errors.Is(err, store.ErrGone) {
		t.Errorf("the waiting backlog got %v", err)
	}
}

func TestStopAnswersWhatIsUnderWayThenSaysGoodbye(t *testing.T) {
	hub, handler, dial := start(t)
	ws, _ := dial()
	_ = ws.Write(t.Context(), websocket.MessageText, []byte("last"))
	eventually(t, "the request began", func() bool { return handler.started.Load() == 1 })
	go hub.Stop()
	eventually(t, "it is stopping", func() bool { _, status := dial(); return status == http.StatusServiceUnavailable })
	close(handler.release)
	if _, reply, err := ws.Read(t.Context()); string(reply) != "last" {
		t.Fatalf("got %q, %v", reply, err)
	}
	if _, _, err := ws.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusGoingAway {
		t.Errorf("got %v", err)
	}
}
