package guard

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// tunnelling is a proxy that wants a password, and leads only to target.
func tunnelling(target string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != target || r.Header.Get("Proxy-Authorization") != "Basic b3BzOnNlY3JldA==" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}
}

func TestAnOutboundProxyCarriesRequestsButDoesNotLiftTheGuard(t *testing.T) {
	peer, _ := listen(t, http.NotFoundHandler())
	peer.Start()
	proxy, proxied := listen(t, tunnelling(peer.Listener.Addr().String()))
	proxy.Start()
	through := func(credentials string, allowPrivate bool, url string) error {
		address, err := ParseProxy(" " + credentials + proxy.Listener.Addr().String() + "\n")
		if err != nil {
			return err
		}
		client := ClientVia(address, allowPrivate)
		defer client.CloseIdleConnections()
		return get(client, url)
	}
	if err := through("ops:secret@", false, strings.Replace(peer.URL, "http", "https", 1)); !errors.Is(err, ErrRefused) || proxied.Load() != 0 {
		t.Errorf("a private address: %v, after %d connections to the proxy", err, proxied.Load())
	}
	if err := through("ops:secret@", true, peer.URL); err != nil || proxied.Load() != 1 {
		t.Errorf("an allowed address: %v, after %d connections to the proxy", err, proxied.Load())
	}
	if err := through("ops:wrong@", true, peer.URL); err == nil || !strings.Contains(err.Error(), "407") {
		t.Errorf("a wrong password: %v", err)
	}
	if _, err := ParseProxy("socks5://ops:secret@127.0.0.1:1080"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("another kind of proxy: %v", err)
	}
}
