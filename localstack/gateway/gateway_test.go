package gateway_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/gobwas/ws"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/localstack/gateway"
	"github.com/shine-dm/shinedm/localstack/lambda"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type function func(event any) (string, error)

func (f function) Invoke(_ context.Context, event any) ([]byte, error) {
	output, err := f(event)
	return []byte(output), err
}

const ok = `{"statusCode": 200}`

// peer is one connection to a WebSocket API whose functions report to the test.
type peer struct {
	t           *testing.T
	conn        net.Conn
	api         *gateway.WebSocketAPI
	id          string
	messages    chan string
	disconnects chan bool
}

func dial(t *testing.T, onMessage func(text string) error) *peer {
	p := &peer{t: t, messages: make(chan string, 8), disconnects: make(chan bool, 1)}
	ids := make(chan string, 1)
	p.api = gateway.NewWebSocketAPI("api", "ws", gateway.WebSocketRoutes{
		Connect: function(func(event any) (string, error) {
			id := event.(events.APIGatewayWebsocketProxyRequest).RequestContext.ConnectionID
			if status := p.call("POST", id, "early"); status != http.StatusGone {
				t.Errorf("a post during $connect gave %d", status)
			}
			ids <- id
			return ok, nil
		}),
		Disconnect: function(func(any) (string, error) {
			p.disconnects <- true
			return ok, nil
		}),
		Default: function(func(event any) (string, error) {
			text := event.(events.APIGatewayWebsocketProxyRequest).Body
			p.messages <- text
			return ok, onMessage(text)
		}),
	})
	server := httptest.NewServer(p.api)
	t.Cleanup(server.Close)
	t.Cleanup(p.api.Close)
	var err error
	if p.conn, _, _, err = ws.Dial(t.Context(), "ws"+strings.TrimPrefix(server.URL, "http")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.conn.Close() })
	_ = p.conn.SetDeadline(time.Now().Add(time.Minute))
	p.id = <-ids
	p.write(ws.NewPingFrame(nil))
	if op := p.read().Header.OpCode; op != ws.OpPong {
		t.Fatalf("a ping was answered with %v", op)
	}
	return p
}

func accept(string) error { return nil }

func (p *peer) call(method, id, body string) int {
	w := httptest.NewRecorder()
	p.api.Connections().ServeHTTP(w, httptest.NewRequest(method, "/ws/@connections/"+id, strings.NewReader(body)))
	return w.Code
}

func (p *peer) write(frames ...ws.Frame) {
	for _, frame := range frames {
		if err := ws.WriteFrame(p.conn, ws.MaskFrame(frame)); err != nil {
			p.t.Fatal(err)
		}
	}
}

func (p *peer) read() ws.Frame {
	header, err := ws.ReadHeader(p.conn)
	payload := make([]byte, header.Length)
	if err == nil {
		_, err = io.ReadFull(p.conn, payload)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	return ws.Frame{Header: header, Payload: payload}
}

func text(size, frameSize int) (frames []ws.Frame) {
	for part := range slices.Chunk(bytes.Repeat([]byte("a"), size), frameSize) {
		frames = append(frames, ws.NewFrame(ws.OpContinuation, false, part))
	}
	frames[0].Header.OpCode, frames[len(frames)-1].Header.Fin = ws.OpText, true
	return frames
}

func TestTheLargestMessageGetsThrough(t *testing.T) {
	p := dial(t, accept)
	p.write(text(128_000, 32<<10)...)
	if got := len(<-p.messages); got != 128_000 {
		t.Errorf("the function got %d bytes", got)
	}
}

func TestWhatEndsAConnection(t *testing.T) {
	for name, c := range map[string]struct {
		frames []ws.Frame
		code   ws.StatusCode
	}{
		"a frame over 32 KB":       {text(32<<10+1, 64<<10), 1009},
		"a later frame over 32 KB": {append(text(2, 1)[:1], ws.NewFrame(ws.OpContinuation, true, make([]byte, 32<<10+1))), 1009},
		"a message over 128 KB":    {text(128_000+1, 30_000), 1009},
		"a binary frame":           {[]ws.Frame{ws.NewBinaryFrame([]byte("a"))}, 1003},
		"text that is not UTF-8":   {[]ws.Frame{ws.NewTextFrame([]byte{0xff})}, 1007},
		"a close frame":            {[]ws.Frame{ws.NewCloseFrame(ws.NewCloseFrameBody(1001, ""))}, 1001},
	} {
		t.Run(name, func(t *testing.T) {
			p := dial(t, accept)
			p.write(c.frames...)
			if code, _ := ws.ParseCloseFrameData(p.read().Payload); code != c.code {
				t.Errorf("closed with %d, want %d", code, c.code)
			}
			p.conn.Close()
			<-p.disconnects
			if status := p.call("POST", p.id, "late"); status != http.StatusGone || len(p.messages) > 0 {
				t.Errorf("a later post gave %d, and %d messages got through", status, len(p.messages))
			}
		})
	}
}

func TestMessagesRunConcurrentlyAndFailInTheGatewaysWords(t *testing.T) {
	second := make(chan bool)
	p := dial(t, func(text string) error {
		if text == "second" {
			close(second)
			return nil
		}
		<-second
		return errors.New("crashed")
	})
	p.write(ws.NewTextFrame([]byte("first")), ws.NewTextFrame([]byte("second")))
	if got := string(p.read().Payload); !strings.Contains(got, "Internal server error") {
		t.Errorf("got %s", got)
	}
}

func TestPostsComeBeforeTheClose(t *testing.T) {
	p := dial(t, accept)
	got := []int{
		p.call("POST", p.id, strings.Repeat("a", 128_000+1)), p.call("POST", p.id, "bye"), p.call("GET", p.id, ""),
		p.call("DELETE", p.id, ""), p.call("POST", p.id, "late"), p.call("GET", p.id, ""), p.call("DELETE", p.id, ""),
	}
	if want := []int{413, 200, 200, 204, 410, 410, 410}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if post, end := p.read(), p.read(); string(post.Payload) != "bye" || end.Header.OpCode != ws.OpClose {
		t.Errorf("got %q and then %v", post.Payload, end.Header.OpCode)
	}
}

func TestAStalledReaderRefusesPosts(t *testing.T) {
	p := dial(t, accept)
	status := http.StatusOK
	for post := strings.Repeat("a", 128_000); status == http.StatusOK; {
		status = p.call("POST", p.id, post)
	}
	if status != http.StatusTooManyRequests {
		t.Errorf("got %d", status)
	}
}

func TestHTTPRoutes(t *testing.T) {
	var event events.APIGatewayV2HTTPRequest
	echo := function(func(e any) (string, error) {
		event = e.(events.APIGatewayV2HTTPRequest)
		return `{"statusCode": 201, "body": "/w==", "isBase64Encoded": true}`, nil
	})
	api := gateway.HTTPAPI(map[string]gateway.Invoker{
		"POST /f/{hash}": echo,
		"GET /crash":     function(func(any) (string, error) { return "", lambda.ErrExited }),
		"POST /large":    function(func(any) (string, error) { return "", lambda.ErrTooLarge }),
	}, &gateway.CORS{AllowOrigins: []string{"*"}, AllowMethods: []string{"POST"}},
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))

	do := func(method, path string, body io.Reader) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, body)
		r.Header.Set("Origin", "null")
		r.Header.Set("Access-Control-Request-Method", "POST")
		api.ServeHTTP(w, r)
		return w
	}
	w := do("POST", "/f/abc?size=1", strings.NewReader("\xfe"))
	if w.Code != 201 || w.Body.String() != "\xff" || w.Header().Get("Access-Control-Allow-Origin") != "*" {
		t.Errorf("got %d %q with %v", w.Code, w.Body, w.Header())
	}
	if event.Body != "/g==" || !event.IsBase64Encoded || event.PathParameters["hash"] != "abc" || event.RawQueryString != "size=1" {
		t.Errorf("the function got %+v", event)
	}
	for route, want := range map[string]int{"GET /crash": 500, "HEAD /crash": 404, "POST /large": 413, "OPTIONS /large": 204, "GET /page": 418} {
		method, path, _ := strings.Cut(route, " ")
		if got := do(method, path, nil).Code; got != want {
			t.Errorf("%s gave %d, want %d", route, got, want)
		}
	}
}
