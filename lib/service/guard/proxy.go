package guard

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// ParseProxy reads the address of an HTTP proxy. It returns nil for empty text. Its error never quotes a password.
func ParseProxy(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	if err != nil || proxy.Scheme != "http" || proxy.Port() == "" {
		return nil, errors.New("a proxy's address is http://HOST:PORT, with USER:PASSWORD@ before the host if it needs them")
	}
	return proxy, nil
}

// tunnel reaches addresses through a proxy. It looks names up itself and gives the proxy the
// IP address that it has checked, so that no second DNS answer gets round the guard.
type tunnel struct {
	proxy *url.URL
	// checked is false where private peers are allowed. The proxy then gets the name.
	checked bool
}

func (t tunnel) dial(ctx context.Context, _, address string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if t.checked {
		if address, err = publicAddress(ctx, address); err != nil {
			return nil, err
		}
	}
	if conn, err = new(net.Dialer).DialContext(ctx, "tcp", t.proxy.Host); err != nil {
		return nil, fmt.Errorf("reaching the outbound proxy: %w", err)
	}
	deadline, _ := ctx.Deadline()
	if err := errors.Join(conn.SetDeadline(deadline), t.connect(conn, address), conn.SetDeadline(time.Time{})); err != nil {
		return nil, errors.Join(fmt.Errorf("asking the outbound proxy for %s: %w", address, err), conn.Close())
	}
	return conn, nil
}

func (t tunnel) connect(conn net.Conn, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user := t.proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The far end sends nothing before we do, so the buffer takes no byte of the tunnel.
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // The body is the tunnel.
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answered %d", response.StatusCode)
	}
	return err
}

// publicAddress resolves a host and port, and prefers IPv4, which every proxy can reach.
func publicAddress(ctx context.Context, address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", err
	}
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return "", fmt.Errorf("the server must be able to look names up itself, even with a proxy: %w", err)
	}
	ip, network := found[0], "tcp6"
	for _, candidate := range found {
		if candidate.Unmap().Is4() {
			ip, network = candidate.Unmap(), "tcp4"
			break
		}
	}
	address = net.JoinHostPort(ip.String(), port)
	return address, checkAddress(network, address, nil)
}
