package probe

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scripted dials a server that answers the first request with these frames, and hangs up.
func scripted(t *testing.T, frames ...string) *Conn {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		_, _, _ = socket.Read(r.Context())
		for _, frame := range frames {
			_ = socket.Write(r.Context(), websocket.MessageText, []byte(frame))
		}
		_ = socket.Close(websocket.StatusGoingAway, "")
	}))
	t.Cleanup(server.Close)
	conn, err := Dial(t.Context(), "ws"+strings.TrimPrefix(server.URL, "http"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

func TestEventsWaitInOrderAndOutliveTheConnection(t *testing.T) {
	conn := scripted(t,
		`{"op":"A","event":true}`, `{"op":"B","event":true,"payload":{"backlog":true}}`, `{"op":"C","event":true}`,
		`{"op":"BacklogDrained","event":true}`, `{"op":"Ping","requestId":"p1","status":429,"error":"RATE_LIMITED"}`)
	_, err := conn.Do(t.Context(), Request{Op: "Ping"})
	if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Code != "RATE_LIMITED" || refusal.Order != 5 {
		t.Fatalf("got %v", err)
	}
	<-conn.Done()
	if backlog, err := conn.Backlog(t.Context()); err != nil || len(backlog) != 1 || backlog[0].Op != "B" {
		t.Errorf("the backlog is %v, %v", backlog, err)
	}
	for _, want := range []string{"A", "C"} {
		if event, err := conn.Next(t.Context(), nil); err != nil || event.Op != want {
			t.Errorf("got %v, %v, want %s", event, err, want)
		}
	}
	if _, err := conn.Next(t.Context(), nil); websocket.CloseStatus(err) != websocket.StatusGoingAway {
		t.Errorf("after the last event: %v", err)
	}
}

func TestAFrameThatMakesNoSenseEndsTheConnection(t *testing.T) {
	for frame, want := range map[string]string{`[]`: "not a JSON object", `null`: "not a JSON object", `{"requestId":"p2"}`: "no request waits"} {
		if _, err := scripted(t, frame).Call(t.Context(), Request{Op: "Ping"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", frame, err)
		}
	}
}

func TestObjectsAreReadExactly(t *testing.T) {
	o, err := ParseObject([]byte(`{"n":18446744073709551615,"Text":"a","quoted":"1","list":[{"yes":true},7]}`))
	if err != nil || o.Number("n") != 1<<64-1 || o.Text("text") != "" || o.Number("quoted") != 0 ||
		!o.Objects("list")[0].Bool("yes") || o.Objects("list")[1] != nil {
		t.Errorf("got %v, %v", o, err)
	}
}
