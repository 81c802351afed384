package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log/slog"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func options(t *testing.T) Options {
	return Options{Listen: "127.0.0.1:0", Data: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
}

func start(t *testing.T, o Options) *Server {
	t.Helper()
	s, err := Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func call(t *testing.T, method, url, body string) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func TestAPublicPathIsServedWithAndWithoutItsPrefix(t *testing.T) {
	o := options(t)
	o.PublicURL = "wss://example.org/chat/ws"
	base := "http://" + start(t, o).Addr().String()
	for _, path := range []string{"/chat/rpc", "/rpc"} {
		info := call(t, "POST", base+path, `{"op":"GetServerInfo","requestId":"1","payload":{}}`)
		if !strings.Contains(info, `"httpUrl":"https://example.org/chat"`) {
			t.Errorf("%s: %s", path, info)
		}
	}
	if page := call(t, "GET", base+"/chat", ""); !strings.Contains(page, "<title>shinedm</title>") {
		t.Errorf("/chat with no last slash: %s", page)
	}
}

func TestBadSettingsSayWhatToDo(t *testing.T) {
	running := options(t)
	taken := start(t, running).Addr().String()
	for want, change := range map[string]func(*Options){
		"--listen":         func(o *Options) { o.Listen = taken },
		"its own --data":   func(o *Options) { o.Data = running.Data },
		"--public-url":     func(o *Options) { o.PublicURL = "ftp://chat.example" },
		"example/chat/ws":  func(o *Options) { o.PublicURL = "https://chat.example/chat/" },
		"--trusted-proxy":  func(o *Options) { o.TrustedProxies = []string{"nginx"} },
		"--solana-program": func(o *Options) { o.SolanaRPC = "http://127.0.0.1:1" },
		"not both":         func(o *Options) { o.SolanaRPC, o.Directory = "http://127.0.0.1:1", "ws://127.0.0.1:1" },
		"--domain":         func(o *Options) { o.Domain = "chat.example/chat" },
	} {
		o := options(t)
		change(&o)
		if _, err := Start(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestABareLoopbackPublicURLHasTLSOnlyWithADomain(t *testing.T) {
	for want, o := range map[string]Options{
		"ws://localhost:7070/ws": {PublicURL: "localhost:7070"},
		"wss://localhost/ws":     {Domain: "localhost"},
	} {
		if got, err := o.publicURL(nil); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestPushKeysSurviveARestart(t *testing.T) {
	o := options(t)
	first := start(t, o)
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if again := start(t, o).data.keys.Public; again != first.data.keys.Public || again == start(t, options(t)).data.keys.Public {
		t.Error("the keys should belong to the data directory")
	}
}

func TestMetricsHaveTheirOwnListener(t *testing.T) {
	o := options(t)
	o.MetricsListen = "127.0.0.1:0"
	s := start(t, o)
	call(t, "POST", s.HTTPURL()+"/rpc", `{"op":"a stranger's text","payload":{}}`)
	metrics := call(t, "GET", "http://"+s.metricsListener.Addr().String()+"/metrics", "")
	for _, want := range []string{`shinedm_requests_total{op="unknown",status="400"} 1`, `shinedm_jobs{state="parked"} 0`, "shinedm_connections 0",
		`shinedm_refusals_total{code="UNKNOWN_OP"} 1`, `shinedm_stored_bytes{kind="files"} 0`, "\nshinedm_free_bytes "} {
		if !strings.Contains(metrics, want) {
			t.Errorf("no %s in\n%s", want, metrics)
		}
	}
	if public := call(t, "GET", s.HTTPURL()+"/metrics", ""); strings.Contains(public, "shinedm_") {
		t.Error("the public listener shows metrics")
	}
}

func TestOnlyATrustedProxyNamesTheClient(t *testing.T) {
	trust, err := trustProxies([]string{"10.0.0.0/8", "192.0.2.7"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ peer, header, want string }{
		{"192.0.2.7:1", "198.51.100.1", "198.51.100.1"},
		{"192.0.2.7:1", "203.0.113.9, 198.51.100.1, 10.1.1.1", "198.51.100.1"},
		{"192.0.2.7:1", "", "192.0.2.7:1"},
		{"192.0.2.8:1", "198.51.100.1", "192.0.2.8:1"},
	} {
		request := httptest.NewRequest("GET", "/", nil) // never sent
		request.RemoteAddr = c.peer
		request.Header.Set("X-Forwarded-For", c.header)
		var got string
		trust(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = r.RemoteAddr })).ServeHTTP(nil, request)
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// The certificate is already in the cache, so no authority is asked for one.
func TestADomainIsServedOverTLS(t *testing.T) {
	o := options(t)
	o.Domain = " https://Chat.Example/ "
	roots := cacheCertificate(t, filepath.Join(o.Data, certificatesName, "chat.example"))
	s := start(t, o)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "chat.example"}}}
	ws, _, err := websocket.Dial(t.Context(), "wss://"+s.Addr().String()+"/ws", &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // the library closes it
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = ws.CloseNow() }()
	_ = ws.Write(t.Context(), websocket.MessageText, []byte(`{"op":"GetServerInfo","payload":{}}`))
	if _, reply, err := ws.Read(t.Context()); !strings.Contains(string(reply), `"url":"wss://chat.example/ws"`) {
		t.Errorf("got %s, %v", reply, err)
	}
}

func cacheCertificate(t *testing.T, path string) *x509.CertPool {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{filepath.Base(path)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 3, 0)}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyBytes, _ := x509.MarshalECPrivateKey(key)
	cached := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyBytes}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	roots := x509.NewCertPool()
	if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, cached, 0o600) != nil || !roots.AppendCertsFromPEM(cached) {
		t.Fatal("could not cache a certificate")
	}
	return roots
}
