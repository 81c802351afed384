package doctor_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/check/doctor"
	"github.com/shine-dm/shinedm/lib/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// examine returns the findings that are not OK, a line each.
func examine(t *testing.T, transport http.RoundTripper, urls ...string) (complaints string, reached bool) {
	reached = doctor.Examine(t.Context(), transport, urls, func(f doctor.Finding) {
		if f.Verdict != doctor.OK {
			complaints += fmt.Sprintf("%s %s: %s\n", f.Verdict, f.Topic, f.Text)
		}
	})
	return complaints, reached
}

// A fault is what a proxy does to a request. It returns true if it has answered.
type fault func(http.ResponseWriter, *http.Request) bool

func answering(path string, status int) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == path {
			w.Header().Set("Location", "/elsewhere")
			http.Error(w, "<html>", status)
		}
		return r.URL.Path == path
	}
}

// behindProxy starts a server behind a proxy that has TLS.
func behindProxy(t *testing.T, knowsItsURL bool, fault fault) (proxy *httptest.Server, serverURL string) {
	proxy = httptest.NewUnstartedServer(nil)
	serverURL = "wss://" + proxy.Listener.Addr().String() + "/ws"
	options := server.Options{MaxFileSize: 3 << 20}
	if knowsItsURL {
		options.PublicURL = serverURL
	}
	pass := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: rig.InProcess(t, options).Addr().String()})
	pass.Transport, pass.ErrorLog = &http.Transport{DisableKeepAlives: true}, log.New(io.Discard, "", 0)
	proxy.Config.ErrorLog = pass.ErrorLog
	proxy.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault == nil || !fault(w, r) {
			pass.ServeHTTP(w, r)
		}
	})
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	return proxy, serverURL
}

func TestEachFaultOfAProxyIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		fault   fault
		want    string
		reached bool
	}{
		"none":                {nil, ``, true},
		"a redirect":          {answering("/healthz", 308), `problem address: It redirects to "/elsewhere".*\n`, false},
		"no server behind it": {answering("/healthz", 502), `problem address: /healthz answers 502.*\n`, true},
		"no /rpc":             {answering("/rpc", 404), `problem long messages: /rpc answers 404.*\n`, true},
		"no /upload-url":      {answering("/upload-url", 404), `problem uploads: .*404.*\n`, true},
		"too many sockets":    {answering("/ws", 429), `problem WebSocket: .*--trusted-proxy.*\n`, false},
		"no Upgrade": {func(_ http.ResponseWriter, r *http.Request) bool {
			r.Header.Del("Upgrade")
			return false
		}, `problem WebSocket: .*Upgrade and Connection headers.\n`, false},
		"a limit on Content-Length": {answering("/upload", 413), `problem uploads: A file of 3.0 MiB .*client_max_body_size.*\n`, true},
		"a limit on what is read": {func(w http.ResponseWriter, r *http.Request) bool {
			r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
			return false
		}, `problem uploads: A file of 3.0 MiB .*client_max_body_size.*\n`, true},
		"a clock that is ahead": {withClock(time.Minute), `problem clock: .* differ by (59s|1m0s), .*\n`, true},
		"a clock that lags":     {withClock(-15 * time.Second), `warning clock: .*\n`, true},
	} {
		t.Run(name, func(t *testing.T) {
			proxy, url := behindProxy(t, true, c.fault)
			if got, reached := examine(t, proxy.Client().Transport, url); !regexp.MustCompile("^"+c.want+"$").MatchString(got) || reached != c.reached {
				t.Errorf("reached is %v, with\n%s", reached, got)
			}
		})
	}
}

// withClock answers on the socket in the server's place.
func withClock(skew time.Duration) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/ws" {
			return false
		}
		socket, err := websocket.Accept(w, r, nil)
		for err == nil {
			if _, _, err = socket.Read(r.Context()); err == nil {
				err = socket.Write(r.Context(), websocket.MessageText, fmt.Appendf(nil,
					`{"ok":true,"payload":{"url":"wss://%s/ws","maxFileSize":10,"ts":%d}}`, r.Host, time.Now().Add(skew).UnixMilli()))
			}
		}
		return true
	}
}

func TestWhatIsWrongWithAnAddress(t *testing.T) {
	proxy, url := behindProxy(t, false, nil)
	plain := httptest.NewServer(nil)
	defer plain.Close()
	for _, c := range []struct {
		transport http.RoundTripper
		url, want string
	}{
		{proxy.Client().Transport, url, "problem public URL: .* --public-url " + url},
		{&http.Transport{}, url, "problem certificate: .*unknown authority"},
		{&http.Transport{}, strings.Replace(plain.URL, "http", "wss", 1) + "/ws", "problem certificate: .*answers without TLS"},
		{&http.Transport{}, rig.StartRelay(t).URL(), "problem address: Nothing answers"},
	} {
		if got, _ := examine(t, c.transport, c.url); !regexp.MustCompile("^" + c.want + ".*\n$").MatchString(got) {
			t.Errorf("want %s, got\n%s", c.want, got)
		}
	}
}
