package guard

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Nothing is dialled here.
func TestAddressRules(t *testing.T) {
	for _, ip := range []string{
		"127.0.0.1", "127.8.9.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "169.254.1.1", "224.0.0.1", "255.255.255.255",
		"::1", "::", "fe80::1", "fe80::1%eth0", "fd00::1", "::ffff:127.0.0.1", "::ffff:10.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::", "ff02::1",
	} {
		if err := checkAddress("tcp6", net.JoinHostPort(ip, "443"), nil); !errors.Is(err, ErrRefused) {
			t.Errorf("%s: %v", ip, err)
		}
	}
	for _, address := range []string{"11.0.0.1:443", "172.32.0.1:8443", "[2a00::1]:7070"} {
		if err := checkAddress("tcp4", address, nil); err != nil {
			t.Errorf("%s: %v", address, err)
		}
	}
}

// listen returns a server on loopback, and counts its connections.
func listen(t *testing.T, handler http.Handler) (*httptest.Server, *atomic.Int64) {
	var conns atomic.Int64
	server := httptest.NewUnstartedServer(handler)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			conns.Add(1)
		}
	}
	t.Cleanup(server.Close)
	return server, &conns
}

func get(client *http.Client, url string) error {
	defer client.CloseIdleConnections()
	response, err := client.Get(url)
	if err == nil {
		response.Body.Close()
	}
	return err
}

func TestLoopbackIsRefusedByAddressAndByName(t *testing.T) {
	server, conns := listen(t, http.NotFoundHandler())
	server.StartTLS()
	for _, url := range []string{server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1), strings.Replace(server.URL, "https", "http", 1)} {
		if err := get(Client(false), url); !errors.Is(err, ErrRefused) {
			t.Errorf("%s: %v", url, err)
		}
		socket := "ws" + strings.TrimPrefix(url, "http")
		if _, _, err := websocket.Dial(t.Context(), socket, &websocket.DialOptions{HTTPClient: Client(false)}); !errors.Is(err, ErrRefused) { //nolint:bodyclose // Dial owns the body
			t.Errorf("%s: %v", socket, err)
		}
	}
	if conns.Load() != 0 {
		t.Errorf("%d connections were made", conns.Load())
	}
}

func TestARedirectCannotDropTLS(t *testing.T) {
	plain, conns := listen(t, http.NotFoundHandler())
	plain.Start()
	secure, _ := listen(t, http.RedirectHandler(plain.URL, http.StatusTemporaryRedirect))
	secure.StartTLS()
	// The test server's own transport has no address rule, which would refuse the first hop.
	client := &http.Client{Transport: tlsOnly{secure.Client().Transport.(*http.Transport)}}
	if err := get(client, secure.URL); !errors.Is(err, ErrRefused) || conns.Load() != 0 {
		t.Errorf("%v after %d plain connections", err, conns.Load())
	}
}

func TestNoProxyIsUsed(t *testing.T) {
	if Client(false).Transport.(tlsOnly).Proxy != nil || Client(true).Transport.(*http.Transport).Proxy != nil {
		t.Error("a proxy would be dialled in place of the address that is checked")
	}
}

func TestWithPrivatePeersAllowedAWebSocketWorksOnLoopback(t *testing.T) {
	server, _ := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			_ = conn.Write(r.Context(), websocket.MessageText, []byte("hello"))
			_ = conn.Close(websocket.StatusNormalClosure, "")
		}
	}))
	server.Start()
	conn, _, err := websocket.Dial(t.Context(), server.URL, &websocket.DialOptions{HTTPClient: Client(true)}) //nolint:bodyclose // Dial owns the body
	if err != nil {
		t.Fatal(err)
	}
	stream := websocket.NetConn(t.Context(), conn, websocket.MessageText)
	defer stream.Close()
	if text, err := io.ReadAll(stream); string(text) != "hello" {
		t.Errorf("read %q, %v", text, err)
	}
}
