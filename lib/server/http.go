package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/realclientip/realclientip-go"
	"github.com/rs/cors"
	"golang.org/x/crypto/acme/autocert"

	"github.com/shine-dm/shinedm/lib/core"
	"github.com/shine-dm/shinedm/lib/core/rpc"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/web"
)

func (s *Server) routes(c *core.Core, uploads *files.Uploads) http.Handler {
	o, upload := &s.options, uploads.Handler(c)
	mux := http.NewServeMux()
	mux.Handle("GET /ws", s.hub.Endpoint(c))
	mux.Handle("POST /rpc", rpc.Handler(c))
	mux.Handle("POST /upload", upload)
	mux.Handle("POST /upload-url", upload)
	mux.Handle("GET /f/", files.NewDownloads(files.DownloadConfig{Blobs: s.data.blobs, Log: o.Log}))
	mux.Handle("GET /healthz", &health{data: s.data, log: o.Log})
	mux.Handle("GET /", web.Handler())
	// No route trusts a cookie, so any page may call them.
	return cors.New(cors.Options{
		AllowedHeaders: []string{"*"},
		ExposedHeaders: []string{"Content-Length", "Content-Range", "Retry-After"},
		MaxAge:         int(time.Hour.Seconds()),
	}).Handler(mux)
}

// underPublicPath serves a public URL that has a path, whether or not the proxy takes that path off.
func (s *Server) underPublicPath(next http.Handler) http.Handler {
	public, err := url.Parse(s.HTTPURL())
	if err != nil || public.Path == "" {
		return next
	}
	stripped := http.StripPrefix(public.Path, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == public.Path && r.Method == http.MethodGet {
			// The web chat names its files relative to a folder.
			http.Redirect(w, r, public.Path+"/", http.StatusFound)
			return
		}
		if strings.HasPrefix(r.URL.Path, public.Path+"/") {
			stripped.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func newHTTPServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		// The file routes put these two off for as long as bytes keep moving.
		ReadTimeout:    30 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// secure adds HTTPS if there is a domain. The certificate's challenge is answered on the same port.
func (s *Server) secure(listener net.Listener) net.Listener {
	if s.options.Domain == "" {
		return listener
	}
	manager := &autocert.Manager{
		Prompt:     autocert.AcceptTOS,
		HostPolicy: autocert.HostWhitelist(s.options.Domain),
		Cache:      autocert.DirCache(filepath.Join(s.data.path, certificatesName)),
	}
	return tls.NewListener(listener, manager.TLSConfig())
}

// noticeProxy tells the operator, once each, of the two settings that a server behind a proxy needs.
func (s *Server) noticeProxy(next http.Handler) http.Handler {
	warn := sync.OnceFunc(func() {
		if s.options.PublicURL == "" && s.options.Domain == "" {
			s.options.Log.Warn("a request came through a proxy, but nobody can log in through one until --public-url gives the address that clients use")
		}
		if len(s.options.TrustedProxies) == 0 && s.options.limited() {
			s.options.Log.Warn("a request came through a proxy, and all such clients share one address's limits until --trusted-proxy names it")
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Forwarded-For") != "" {
			warn()
		}
		next.ServeHTTP(w, r)
	})
}

// trustProxies returns a wrapper that sets RemoteAddr from X-Forwarded-For, but
// only as far back as that was written by the given addresses and ranges.
func trustProxies(proxies []string) (func(http.Handler) http.Handler, error) {
	ranges, err := realclientip.AddressesAndRangesToIPNets(proxies...)
	if err != nil {
		return nil, fmt.Errorf("--trusted-proxy takes an IP address or a range such as 10.0.0.0/8: %w", err)
	}
	forwarded, err := realclientip.NewRightmostTrustedRangeStrategy("X-Forwarded-For", ranges)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			peer, _ := realclientip.ParseIPAddr(r.RemoteAddr)
			if slices.ContainsFunc(ranges, func(n net.IPNet) bool { return n.Contains(peer.IP) }) {
				if client := forwarded.ClientIP(r.Header, r.RemoteAddr); client != "" {
					r.RemoteAddr = client
				}
			}
			next.ServeHTTP(w, r)
		})
	}, err
}
