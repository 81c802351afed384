package remote_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/directory/remote"
	"github.com/shine-dm/shinedm/lib/service/guard"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// answer returns the URL of a server that describes itself with info, and sends reply when it is asked for alice.
// Given no reply, it calls giveUp and stays silent. HOST in info stands for its host and port.
func answer(t *testing.T, info, reply string, giveUp func()) string {
	server := httptest.NewServer(answering(t, info, reply, giveUp))
	t.Cleanup(server.Close)
	return server.URL
}

func answering(t *testing.T, info, reply string, giveUp func()) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.CloseNow() }()
		for {
			var request struct {
				Op, RequestID string
				Payload       wire.Login
			}
			if wsjson.Read(r.Context(), conn, &request) != nil {
				return
			}
			text := ok(strings.ReplaceAll(info, "HOST", r.Host))
			if request.Op != wire.OpGetServerInfo {
				if text = reply; request.Op != wire.OpGetUser || request.Payload.Login != "alice" || r.URL.Path != "/ws" {
					t.Errorf("asked %+v at %s", request, r.URL)
				}
			}
			if text != "" {
				_ = conn.Write(r.Context(), websocket.MessageText, []byte(strings.Replace(text, "{", `{"op":"`+request.Op+`","requestId":"`+request.RequestID+`",`, 1)))
			}
			if !strings.HasPrefix(text, "{") {
				giveUp()
			}
		}
	}
}

const self = "wss://self.example/ws"

func fetch(t *testing.T, reply string) (store.User, error) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	source, err := remote.New(answer(t, "", reply, giveUp), self)
	if err != nil {
		t.Fatal(err)
	}
	return source.Fetch(ctx, "alice")
}

func TestALoopOfDirectoriesIsNamed(t *testing.T) {
	source, err := remote.New(answer(t, `"directory":"`+self+`"`, ok(`"exists":false`), nil), self)
	if err == nil {
		_, err = source.Fetch(t.Context(), "alice")
	}
	_, itself := remote.New("self.example", self)
	for _, err := range []error{err, itself} {
		if _, isLoop := errors.AsType[directory.Loop](err); !isLoop {
			t.Errorf("got %v", err)
		}
	}
}

func TestAHostSpeaksOnlyForItself(t *testing.T) {
	record := ok(`"exists":true,"login":"Alice","clientKey":"` + probe.NewKey().Text() + `"`)
	ask := func(info, reply string, allowPrivate bool) (store.User, string, error) {
		host := strings.TrimPrefix(answer(t, info, reply, nil), "http://")
		user, err := remote.Hosts(guard.Client(allowPrivate))(host).Fetch(t.Context(), "alice@"+host)
		return user, host, err
	}
	user, host, err := ask(`"addressHost":"HOST"`, record, true)
	if err != nil || user.Login != "Alice@"+host || !slices.Equal(user.AccessServers, []string{"ws://" + host + "/ws"}) {
		t.Errorf("got %+v, %v", user, err)
	}
	if _, _, err := ask(`"addressHost":"other.example"`, record, true); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("under a second name: %v", err)
	}
	if _, _, err := ask(`"addressHost":"HOST"`, strings.Replace(record, "Alice", "alice@other.example", 1), true); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("naming another host's user: %v", err)
	}
	if _, _, err := ask(`"addressHost":"HOST"`, record, false); !errors.Is(err, guard.ErrRefused) {
		t.Errorf("at a private address: %v", err)
	}
}

func ok(payload string) string { return `{"status":200,"ok":true,"payload":{` + payload + `}}` }

func TestARecordIsReadUnderEitherNameOfItsKey(t *testing.T) {
	key := probe.NewKey()
	for _, field := range []string{"clientKey", "deviceKey"} {
		user, err := fetch(t, ok(`"exists":true,"login":"Alice","accessServers":["A.example"],"`+field+`":"`+key.Text()+`"`))
		if err != nil || user.Login != "Alice" || !user.ClientKey.Equal(key.Public()) || !slices.Equal(user.AccessServers, []string{"wss://a.example/ws"}) {
			t.Errorf("%s: %+v, %v", field, user, err)
		}
	}
}

func TestRepliesWithAMeaning(t *testing.T) {
	for reply, want := range map[string]error{
		ok(`"exists":false`): store.ErrNotFound,
		ok(`"exists":true,"login":"bob","clientKey":"` + probe.NewKey().Text() + `"`): store.ErrNotFound,
		ok(`"exists":true,"login":"alice","clientKey":"AAAA"`):                        directory.ErrBadRecord,
		`{"status":429,"error":"RATE_LIMITED","payload":{}}`:                          directory.Busy{},
		"": context.Canceled,
	} {
		if _, err := fetch(t, reply); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", reply, err, want)
		}
	}
}

func TestAFailureIsNeverNoSuchUser(t *testing.T) {
	for _, reply := range []string{
		ok(""), ok(`"exists":"no"`), "not JSON", `{"status":503,"error":"DIRECTORY_UNAVAILABLE","payload":{"exists":false}}`,
		ok(`"exists":false,"padding":"` + strings.Repeat("x", 1<<16) + `"`),
	} {
		if _, err := fetch(t, reply); err == nil || errors.Is(err, store.ErrNotFound) {
			t.Errorf("%.80s: %v", reply, err)
		}
	}
}

func TestManyLookUpsOpenOneSocket(t *testing.T) {
	record := ok(`"exists":true,"login":"alice","clientKey":"` + probe.NewKey().Text() + `"`)
	for name, c := range map[string]struct {
		httpURL     string
		rpcStatus   int
		wantSockets int32
	}{
		"a server of ours":               {"http://HOST", http.StatusOK, 1},
		"a proxy that has no /rpc":       {"http://HOST", http.StatusNotFound, 5},
		"a plain SHiNE server":           {"", http.StatusOK, 5},
		"HTTP routes at another address": {"http://HOST/elsewhere", http.StatusOK, 5},
	} {
		var sockets atomic.Int32
		socket := answering(t, `"httpUrl":"`+c.httpURL+`"`, record, nil)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/rpc" {
				sockets.Add(1)
				socket(w, r)
				return
			}
			w.WriteHeader(c.rpcStatus)
			_, _ = io.WriteString(w, record)
		}))
		t.Cleanup(server.Close)
		source, err := remote.New(server.URL, self)
		if err != nil {
			t.Fatal(err)
		}
		for range 5 {
			if _, err := source.Fetch(t.Context(), "alice"); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if got := sockets.Load(); got != c.wantSockets {
			t.Errorf("%s: %d sockets, want %d", name, got, c.wantSockets)
		}
	}
}
