package apigateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/lib/cloud"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func env(rateLimit int) *cloud.Env {
	return &cloud.Env{Settings: cloud.Settings{EdgeToken: "token", RateLimit: rateLimit}, Log: slog.New(slog.DiscardHandler)}
}

func TestClientAddress(t *testing.T) {
	const source = "192.0.2.1"
	for _, c := range []struct{ token, viewer, want string }{
		{"token", "198.51.100.10:46532", "198.51.100.10"},
		{"token", "2001:db8::1:443", "2001:db8::1"},
		{"token", "[2001:db8::1]:443", "2001:db8::1"},
		{"token", "", source},
		{"other", "198.51.100.10:46532", source},
		{"", "198.51.100.10:46532", source},
	} {
		header := headerOf(map[string]string{"x-shinedm-edge": c.token, "CloudFront-Viewer-Address": c.viewer})
		if got := clientAddress(env(0), header, source); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestHTTP(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /f/{hash}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Location", "there")
		w.WriteHeader(http.StatusFound)
		fmt.Fprintf(w, "%s %s %x %d %s", r.PathValue("hash"), r.URL.Query().Get("q"), body, r.ContentLength, r.RemoteAddr)
	})
	event := events.APIGatewayV2HTTPRequest{RawPath: "/f/abc%3D", RawQueryString: "q=a%26b", Body: "/wA=", IsBase64Encoded: true}
	event.RequestContext.HTTP.Method, event.RequestContext.HTTP.SourceIP = http.MethodPost, "192.0.2.1"
	got, err := HTTP(env(0), mux)(t.Context(), event)
	if err != nil || got.StatusCode != http.StatusFound || got.Headers["Location"] != "there" || got.Body != "abc= a&b ff00 2 192.0.2.1" {
		t.Errorf("got %+v, %v", got, err)
	}
}

// agents is a Connections that keeps each connection's User-Agent.
type agents map[string]string

func (a agents) Add(_ context.Context, id, _, agent string) error { a[id] = agent; return nil }

func (a agents) Remove(_ context.Context, id string) error { delete(a, id); return nil }

func TestConnectsAreLimitedPerAddress(t *testing.T) {
	for _, rateLimit := range []int{0, 20} {
		added := agents{}
		handle, n := Connect(env(rateLimit), added), 0
		connect := func(address string) int {
			n++
			event := events.APIGatewayWebsocketProxyRequest{Headers: map[string]string{"user-agent": "a" + strings.Repeat("я", 500)}}
			event.RequestContext.ConnectionID, event.RequestContext.Identity.SourceIP = fmt.Sprint(n), address
			response, err := handle(t.Context(), event)
			if err != nil {
				t.Fatal(err)
			}
			return response.StatusCode
		}
		refused := 0
		for range 10 * connectBurst {
			if connect("192.0.2.1") == http.StatusTooManyRequests {
				refused++
			}
		}
		if (refused > 0) != (rateLimit > 0) || len(added) != n-refused || len(added) < connectBurst {
			t.Errorf("RateLimit %d: %d refused and %d added", rateLimit, refused, len(added))
		}
		if status := connect("192.0.2.2"); status != http.StatusOK {
			t.Errorf("another address got %d", status)
		}
		if want := "a" + strings.Repeat("я", 99); added["1"] != want {
			t.Errorf("agent %q", added["1"])
		}
	}
}
