package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/shine-dm/shinedm/lib/wire"
)

const (
	// renewalOverdue is less than any automatic renewal leaves on a certificate.
	renewalOverdue = 10 * 24 * time.Hour
	// A login fails if two clocks differ by loginSkew.
	loginSkew      = 30 * time.Second
	noticeableSkew = 5 * time.Second
)

func (s *server) examineAddress(ctx context.Context) bool {
	host := wire.HostPort(s.url)
	answer, err := s.fetch(ctx, http.MethodGet, s.web+"/healthz", nil, 0)
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		s.say("address", Problem, "The name in %s was not found. Check its spelling, and its A or AAAA record in DNS.", host)
	} else if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		s.say("certificate", Problem, "Clients will refuse it: %v. Get one for this name, with --domain or at your proxy.", bad.Err)
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		s.say("certificate", Problem, "%s answers without TLS. Start the server with --domain, put a proxy with a certificate in front, or give a ws:// address.", host)
	} else if err != nil {
		s.say("address", Problem, "Nothing answers at %s. Check that the server runs, its --listen, and the firewall. (%v)", host, err)
	}
	if err != nil {
		return false
	}

	switch {
	case answer.status == http.StatusOK:
		s.say("address", OK, "%s answers.", host)
	case answer.status/100 == 3:
		s.say("address", Problem, "It redirects to %.200q. Give clients, and --public-url, the final address.", answer.location)
		return false
	case answer.status/100 == 5:
		s.say("address", Problem, "/healthz answers %s. The server is failing, or the proxy cannot reach it: read their logs.", answer)
	default:
		s.say("address", Warning, "/healthz answers %s. A proxy should pass every path on to the server.", answer)
	}
	s.examineCertificate(answer.tls)
	return true
}

func (s *server) examineCertificate(state *tls.ConnectionState) {
	if state == nil {
		if bare, _ := wire.TypedServerURL(wire.HostPort(s.url)); strings.HasPrefix(bare, "ws://") {
			s.say("certificate", OK, "None is needed on this machine.")
		} else {
			s.say("certificate", Problem, "There is no TLS, so browsers cannot run the web chat and other servers will not dial this one. Use --domain, or a proxy with a certificate.")
		}
		return
	}
	end := state.PeerCertificates[0].NotAfter
	if time.Until(end) < renewalOverdue {
		s.say("certificate", Warning, "It runs out on %s. Check that it is being renewed.", end.Format(time.DateOnly))
	} else {
		s.say("certificate", OK, "It is valid until %s.", end.Format(time.DateOnly))
	}
}

func (s *server) examineSocket(ctx context.Context) bool {
	dialling, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	socket, response, err := websocket.Dial(dialling, s.url, &websocket.DialOptions{HTTPClient: s.client}) //nolint:bodyclose // Dial closes it
	switch {
	case err == nil:
	case response == nil:
		s.say("WebSocket", Problem, "The handshake got no answer: %v.", err)
	case response.StatusCode == http.StatusTooManyRequests:
		s.say("WebSocket", Problem, "This address has too many connections. Behind a proxy, set --trusted-proxy, or all users count as one address.")
	default:
		s.say("WebSocket", Problem, "The handshake was answered %d. A proxy must pass on this path, with HTTP/1.1 and the Upgrade and Connection headers.", response.StatusCode)
	}
	if err != nil {
		return false
	}
	s.socket = socket
	reply, err := s.ask(ctx, "GetServerInfo", nil)
	if s.info = reply.Object("payload"); !reply.Bool("ok") {
		s.say("WebSocket", Problem, "It opens, but GetServerInfo gets no proper reply: %s. Read the server's log.", cause(reply, err))
		_ = socket.CloseNow()
		return false
	}
	s.say("WebSocket", OK, "It reaches a server of version %.60q.", s.info.Text("version"))
	return true
}

func (s *server) examinePublicURL() {
	named, _ := wire.ServerURL(s.info.Text("url")) // One that is malformed is a mismatch too.
	if !wire.SameServer(named, s.url) {
		s.say("public URL", Problem, "The server calls itself %.200q, so clients that dial %s refuse to log in. Start it with --public-url %[2]s (on AWS, DomainName or PublicUrl).", s.info.Text("url"), s.url)
		return
	}
	s.say("public URL", OK, "The server knows itself by this address.")
	if web := s.info.Text("httpUrl"); web != "" {
		s.web = strings.TrimSuffix(web, "/")
	}
}

func (s *server) examineClock(ctx context.Context) {
	asked := time.Now()
	reply, err := s.ask(ctx, "Ping", nil)
	if !reply.Bool("ok") {
		s.say("clock", Problem, "A Ping gets no proper reply: %s.", cause(reply, err))
		return
	}
	// The server read its clock at some moment of the round trip, so only what lies outside that is skew.
	theirs := time.UnixMilli(int64(reply.Object("payload").Number("ts")))
	switch skew := max(asked.Sub(theirs), time.Until(theirs)).Round(time.Second); {
	case skew >= loginSkew:
		s.say("clock", Problem, "The server's clock and this computer's differ by %v, so logins will fail. Turn on NTP on the one that is wrong.", skew)
	case skew >= noticeableSkew:
		s.say("clock", Warning, "The server's clock and this computer's differ by %v, and logins fail at %v. Turn on NTP on the one that is wrong.", skew, loginSkew)
	default:
		s.say("clock", OK, "It agrees with this computer's.")
	}
}
