package check

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/server"
)

// Packages e2e and localstack show that both deployments pass. These tests show that a wrong server does not.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, registration string) string {
	return rig.InProcess(t, server.Options{Registration: registration}).URL()
}

// distort returns the URL of a proxy that rewrites the text of requests and of what comes back.
func distort(t *testing.T, url string, requests, answers []string) string {
	pass := func(ctx context.Context, from, to *websocket.Conn, replacements []string) {
		defer func() { _ = to.CloseNow() }()
		for {
			kind, text, err := from.Read(ctx)
			if err != nil || to.Write(ctx, kind, []byte(strings.NewReplacer(replacements...).Replace(string(text)))) != nil {
				return
			}
		}
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		back, _, err := websocket.Dial(r.Context(), url, nil) //nolint:bodyclose // Dial closes it
		if err != nil {
			return
		}
		defer func() { _ = back.CloseNow() }()
		front, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		var both sync.WaitGroup
		both.Go(func() { pass(r.Context(), front, back, requests) })
		pass(r.Context(), back, front, answers)
		both.Wait()
	}))
	t.Cleanup(proxy.Close)
	return "ws" + strings.TrimPrefix(proxy.URL, "http")
}

// runOne runs the case whose name begins with prefix.
func runOne(t *testing.T, url, prefix string) (result error) {
	i := slices.IndexFunc(Cases, func(c Case) bool { return strings.HasPrefix(c.Name, prefix) })
	if err := Run(t.Context(), url, "", Cases[i:i+1], func(r Result) { result = r.Err }); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestAWrongServerIsCaught(t *testing.T) {
	url := start(t, "open")
	for fault, c := range map[string]struct {
		requests, answers []string
		caughtBy, saying  string
	}{
		"a field in another letter case": {nil, []string{`"ts"`, `"Ts"`}, "Ping tells", "ts is null"},
		"ok on a refusal":                {nil, []string{`"ok":false`, `"ok":true`}, "SendDirectMessage", "ok is true"},
		"a reply to no request":          {nil, []string{`"p7"`, `"p77"`}, "pipelined", "no request waits"},
		"another refusal":                {nil, []string{"LOGIN_MISMATCH", "BAD_LOGIN"}, "CreateAuthSession's", `want 400 "LOGIN_MISMATCH"`},
		"another outcome":                {nil, []string{`"stale"`, `"duplicate"`}, "versions are compared", `outcome is "duplicate"`},
		"no backlog":                     {nil, []string{`"backlog":true`, `"backlog":false`}, "an edit that comes before", "the backlog of"},
		"acks that do nothing":           {[]string{`"messageKey":"Check`, `"messageKey":"Other`}, nil, "a block comes at every login", "the backlog of"},
		"acks that ignore the version":   {[]string{`"revisionTimeMs"`, `"ignored"`}, nil, "a new version makes", "the backlog of"},
		"a terminal escape":              {nil, []string{"UNKNOWN_OP", `\u001b[2J`}, "SendDirectMessage", `"\x1b[2J"`},
	} {
		t.Run(fault, func(t *testing.T) {
			if err := runOne(t, distort(t, url, nil, nil), c.caughtBy); err != nil {
				t.Fatalf("with no fault: %v", err)
			}
			if err := runOne(t, distort(t, url, c.requests, c.answers), c.caughtBy); err == nil || !strings.Contains(err.Error(), c.saying) {
				t.Errorf("got %v, want a failure that says %s", err, c.saying)
			}
		})
	}
}

func TestWithClosedRegistrationNoCaseFails(t *testing.T) {
	var passed, untried int
	err := Run(t.Context(), start(t, "closed"), "", Cases, func(r Result) {
		switch {
		case r.Err == nil:
			passed++
		case errors.Is(r.Err, ErrNoUsers), errors.Is(r.Err, ErrNotOffered):
			untried++
		default:
			t.Errorf("%s: %v", r.Name, r.Err)
		}
	})
	if err != nil || passed == 0 || untried == 0 {
		t.Errorf("%d passed and %d were untried: %v", passed, untried, err)
	}
}

func TestAPlainServerIsNotAskedForOurAdditions(t *testing.T) {
	plain := distort(t, start(t, "open"), nil, []string{`"httpUrl"`, `"ignored"`})
	if err := runOne(t, plain, "wholePairs"); !errors.Is(err, ErrNotOffered) {
		t.Errorf("got %v", err)
	}
}

func TestAnInterruptedRunReportsNoFailures(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	reported := 0
	err := Run(ctx, start(t, "open"), "", Cases, func(Result) {
		reported++
		cancel()
	})
	if !errors.Is(err, context.Canceled) || reported != 1 {
		t.Errorf("got %v after %d results", err, reported)
	}
}
