package wsclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/shine-dm/shinedm/lib/wire"
	"github.com/shine-dm/shinedm/lib/wire/wsclient"
)

// server is the far end of a connection in memory, so that the tests run on synctest's clock.
type server struct {
	*websocket.Conn
	t *testing.T
}

type oneConn struct {
	conns chan net.Conn
}

func (l oneConn) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (oneConn) Close() error   { return nil }
func (oneConn) Addr() net.Addr { return &net.TCPAddr{} }

func connect(t *testing.T, options wsclient.Options) (*wsclient.Conn, server) {
	near, far := net.Pipe()
	listener, accepted := oneConn{make(chan net.Conn, 1)}, make(chan *websocket.Conn, 1)
	listener.conns <- far
	close(listener.conns)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			socket, _ := websocket.Accept(w, r, nil)
			accepted <- socket
		}))
	}()
	options.HTTPClient = &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return near, nil }}}
	conn, err := wsclient.Dial(t.Context(), "ws://127.0.0.1/ws", options)
	if err != nil {
		t.Fatal(err)
	}
	s := server{<-accepted, t}
	t.Cleanup(func() { conn.Close(); _ = s.CloseNow() })
	return conn, s
}

// start sends a Ping, and returns its call and the reply that the server would give.
func (s server) start(conn *wsclient.Conn) (*wsclient.Call, string) {
	call := conn.Start(s.t.Context(), wire.OpPing, wire.Empty{})
	var request wire.Request
	if err := wsjson.Read(s.t.Context(), s.Conn, &request); err != nil {
		s.t.Fatal(err)
	}
	return call, fmt.Sprintf(`{"op":"Ping","requestId":%q,"status":200,"payload":{"ts":%s}}`, request.RequestID, request.RequestID)
}

func (s server) send(frame string) {
	if err := s.Write(s.t.Context(), websocket.MessageText, []byte(frame)); err != nil {
		s.t.Fatal(err)
	}
}

const event = `{"op":"BacklogDrained","status":200,"event":true,"payload":{}}`

func TestRepliesFindTheirRequestsInAnyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := 0
		conn, s := connect(t, wsclient.Options{OnEvent: func(context.Context, wire.Frame) { events++ }})
		first, firstReply := s.start(conn)
		second, secondReply := s.start(conn)
		for _, frame := range []string{secondReply, event, `{"requestId":"99","status":200}`, firstReply} {
			s.send(frame)
		}
		var one, two wire.Pong
		if err := errors.Join(first.Wait(t.Context(), &one), second.Wait(t.Context(), &two)); err != nil || one.TS != 1 || two.TS != 2 || events != 1 {
			t.Errorf("got %v and %v, %d events, error %v", one, two, events, err)
		}
	})
}

func TestAThrottledRequestFailsAloneAndTheConnectionLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, s := connect(t, wsclient.Options{})
		throttled, _ := s.start(conn)
		served, reply := s.start(conn)
		s.send(`{"message":"Too Many Requests","connectionId":"c","requestId":"2"}`)
		s.send(reply)
		began := time.Now()
		if refusal, _ := errors.AsType[*wire.Error](throttled.Wait(t.Context(), nil)); refusal == nil || refusal.Status != 429 || refusal.RetryAfter() == 0 {
			t.Errorf("the throttled request got %v", refusal)
		}
		if err := errors.Join(served.Wait(t.Context(), nil), conn.Err()); err != nil || time.Since(began) > 0 {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestAThrottleThatMayBeForAToldRequestIsNoRefusalOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		doubts := 0
		conn, s := connect(t, wsclient.Options{OnDoubt: func() { doubts++ }})
		if err := conn.Tell(t.Context(), wire.OpAckSessionDelivery, wire.Empty{}); err != nil {
			t.Fatal(err)
		}
		_, _, _ = s.Read(t.Context())
		other, _ := s.start(conn)
		s.send(`{"message":"Too Many Requests","connectionId":"c","requestId":"2"}`)
		synctest.Wait()
		if err := other.Wait(t.Context(), nil); !errors.Is(err, wsclient.ErrNoReply) || doubts != 1 {
			t.Errorf("got %v, and %d doubts", err, doubts)
		}
	})
}

func TestASlowLinkIsKeptWhileItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, s := connect(t, wsclient.Options{})
		call, reply := s.start(conn)
		long, _ := s.Writer(t.Context(), websocket.MessageText)
		for range 12 {
			_, _ = long.Write([]byte(strings.Repeat(" ", 8<<10)))
			time.Sleep(20 * time.Second)
		}
		_, _ = long.Write([]byte(event))
		_ = long.Close()
		s.send(reply)
		if err := call.Wait(t.Context(), nil); err != nil {
			t.Error(err)
		}
	})
}

func TestASlowEventHandlerIsNotTheServersSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, s := connect(t, wsclient.Options{OnEvent: func(context.Context, wire.Frame) { time.Sleep(time.Hour) }})
		call, reply := s.start(conn)
		s.send(event)
		s.send(reply)
		if err := call.Wait(t.Context(), nil); err != nil {
			t.Error(err)
		}
	})
}

func TestSilenceEndsTheConnectionOnlyWhileARequestWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, s := connect(t, wsclient.Options{})
		time.Sleep(time.Hour)
		call, _ := s.start(conn)
		began := time.Now()
		if err := call.Wait(t.Context(), nil); err == nil || conn.Err() == nil || time.Since(began) < 30*time.Second || time.Since(began) > 40*time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestALostReplyFailsItsRequestOnABusyConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, s := connect(t, wsclient.Options{})
		lost, _ := s.start(conn)
		for range 6 {
			_, reply := s.start(conn)
			s.send(reply)
			time.Sleep(10 * time.Second)
		}
		if err := lost.Wait(t.Context(), nil); !errors.Is(err, wsclient.ErrNoReply) || conn.Err() != nil {
			t.Errorf("the request: %v; the connection: %v", err, conn.Err())
		}
	})
}

func TestARefusedHandshakeSaysHowLongToWait(t *testing.T) {
	for want, refuse := range map[time.Duration]http.HandlerFunc{
		7 * time.Second: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(http.StatusTooManyRequests)
		},
		1500 * time.Millisecond: func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusTooManyRequests)
			_ = json.NewEncoder(w).Encode(wire.Frame{Error: wire.CodeRateLimited, Payload: []byte(`{"retryAfterMs":1500}`)})
		},
	} {
		server := httptest.NewServer(refuse)
		_, err := wsclient.Dial(t.Context(), server.URL, wsclient.Options{HTTPClient: server.Client()})
		if refusal, _ := errors.AsType[*wire.Error](err); refusal == nil || refusal.RetryAfter() != want {
			t.Errorf("got %v, want a wait of %v", err, want)
		}
		server.Close()
	}
}
