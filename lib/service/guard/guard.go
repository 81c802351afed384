// Package guard has the HTTP client for every address that a stranger can name:
// peers, their upload URLs, and push endpoints.
package guard

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"code.dny.dev/ssrf"
)

const (
	dialTimeout   = 10 * time.Second
	tlsTimeout    = 10 * time.Second
	headerTimeout = 30 * time.Second // counted from the end of the request's body
	idleTimeout   = time.Minute

	maxHeaderSize = 64 << 10
	maxIdleConns  = 100
)

// ErrRefused says that a request went against the rules, and so was never sent.
var ErrRefused = errors.New("refused unless private peers are allowed")

// Client returns a client that reaches only public addresses, and only over TLS, unless
// allowPrivate is set. Both rules hold for redirects too. It has no overall timeout, so that
// it can carry WebSockets and long uploads: callers bring a context, and bound what they read.
func Client(allowPrivate bool) *http.Client { return ClientVia(nil, allowPrivate) }

// ClientVia is Client on a network whose way out is a proxy, unless that is nil.
func ClientVia(proxy *url.URL, allowPrivate bool) *http.Client {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if !allowPrivate {
		dialer.Control = checkAddress
	}
	// Transport.Proxy is never set: the dialer would check the proxy's address in place of the target's.
	transport := &http.Transport{
		DialContext:            dialer.DialContext,
		TLSHandshakeTimeout:    tlsTimeout,
		ResponseHeaderTimeout:  headerTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderSize,
		MaxIdleConns:           maxIdleConns,
		DisableCompression:     true,
		ForceAttemptHTTP2:      true,
	}
	if proxy != nil {
		transport.DialContext = tunnel{proxy: proxy, checked: !allowPrivate}.dial
	}
	if allowPrivate {
		return &http.Client{Transport: transport}
	}
	return &http.Client{Transport: tlsOnly{transport}}
}

var public = ssrf.New(ssrf.WithAnyPort())

// checkAddress sees the resolved address just before it is dialled, so no DNS answer gets round it.
func checkAddress(network, address string, conn syscall.RawConn) error {
	if err := public.Safe(network, address, conn); err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return nil
}

type tlsOnly struct{ *http.Transport }

func (t tlsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == "https" { // a wss: dial comes here as https:
		return t.Transport.RoundTrip(r)
	}
	if r.Body != nil {
		r.Body.Close()
	}
	return nil, fmt.Errorf("%w: the connection would not be encrypted", ErrRefused)
}
