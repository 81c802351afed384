package remote_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/directory/remote"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fetch asks for alice at a server that sends reply. Given none, it stays silent until the caller gives up.
func fetch(t *testing.T, reply string) (store.User, error) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.CloseNow() }()
		_, request, _ := conn.Read(r.Context())
		if want := `{"op":"GetUser","requestId":"1","payload":{"login":"alice"}}`; strings.TrimSpace(string(request)) != want || r.URL.Path != "/ws" {
			t.Errorf("asked %s at %s", request, r.URL)
		}
		if reply == "" {
			giveUp()
		} else {
			_ = conn.Write(r.Context(), websocket.MessageText, []byte(reply))
		}
		_, _, _ = conn.Read(r.Context())
	}))
	defer server.Close()
	source, err := remote.New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return source.Fetch(ctx, "alice")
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
