package sockets

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T, handle http.HandlerFunc) *Client {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return New(&cloud.Env{
		Settings: cloud.Settings{SocketsEndpoint: server.URL + "/ws"},
		AWS:      aws.Config{Region: "eu-west-1", Credentials: credentials.NewStaticCredentialsProvider("id", "secret", "token"), HTTPClient: server.Client()},
		Log:      slog.New(slog.DiscardHandler),
	})
}

// answering gives the statuses in turn, and then the last one again.
func answering(t *testing.T, statuses ...int) *Client {
	var mu sync.Mutex
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		w.WriteHeader(statuses[0])
		_, _ = io.WriteString(w, "x-amz-security-token:token")
		statuses = statuses[min(1, len(statuses)-1):]
	})
}

var frames = [][]byte{[]byte("{}")}

func TestARequestIsSignedAndEscaped(t *testing.T) {
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method != http.MethodPost || r.RequestURI != "/ws/@connections/L0SM9cOFvHcCIhw%3D" || string(body) != "{}" ||
			!strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/execute-api/aws4_request") || r.Header.Get("X-Amz-Security-Token") != "token" {
			t.Errorf("got %s %s %v %s", r.Method, r.RequestURI, r.Header, body)
		}
	})
	if err := c.Send(t.Context(), "L0SM9cOFvHcCIhw=", frames); err != nil {
		t.Error(err)
	}
}

func TestSendRetries(t *testing.T) {
	if err := answering(t, 429, 429, 503, 429, 500, 200).Send(t.Context(), "a", frames); err != nil {
		t.Errorf("a slow reader and a brief failure: %v", err)
	}
	if err := answering(t, 429, 410).Send(t.Context(), "a", frames); !errors.Is(err, store.ErrGone) {
		t.Errorf("a connection that ends: %v", err)
	}
	for _, statuses := range [][]int{{403, 200}, {500}} {
		err := answering(t, statuses...).Send(t.Context(), "a", frames)
		if err == nil || errors.Is(err, store.ErrGone) || strings.Contains(err.Error(), "token") {
			t.Errorf("%v: %v", statuses, err)
		}
	}
}

func TestPostsRunSideBySide(t *testing.T) {
	posts := []core.Post{{ConnID: "gone"}, {ConnID: "gone"}, {ConnID: "open"}, {ConnID: "refused"}}
	var arrived sync.WaitGroup
	arrived.Add(len(posts))
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		w.WriteHeader(map[string]int{"gone": 410, "open": 200, "refused": 403}[path.Base(r.URL.Path)])
	})
	if gone := c.Post(t.Context(), posts); !slices.Equal(gone, []string{"gone"}) {
		t.Errorf("gone: %v", gone)
	}
}

func TestGoneIsNoErrorForCloseAndAlive(t *testing.T) {
	c, ctx := answering(t, 200, 410), context.Background()
	for _, want := range []bool{true, false} {
		if alive, err := c.Alive(ctx, "a"); alive != want || err != nil {
			t.Errorf("Alive: %v, %v; want %v", alive, err, want)
		}
	}
	if err := c.Close(ctx, "a"); err != nil {
		t.Errorf("Close: %v", err)
	}
}
