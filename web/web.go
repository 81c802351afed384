// Package web embeds the web chat and serves it. The chat itself is the plain
// files under static/ and a list of them, which a CDN can serve just as well.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

// ContentSecurityPolicy is the header that the chat must be served under.
// index.html repeats it in a meta tag, less frame-ancestors, which only a header
// can carry. connect-src is wide because files come from and go to a bucket on
// another origin, and an account can move to another server: any host over TLS,
// or loopback.
const ContentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; " +
	"img-src 'self' blob:; media-src blob:; manifest-src 'self'; " +
	"connect-src 'self' https: wss: http://127.0.0.1:* ws://127.0.0.1:* http://localhost:* ws://localhost:*; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

//go:embed static
var static embed.FS

// contentTypes is spelled out because package mime consults the host's tables,
// and browsers refuse a module of the wrong type.
var contentTypes = map[string]string{
	".css":         "text/css; charset=utf-8",
	".html":        "text/html; charset=utf-8",
	".js":          "text/javascript; charset=utf-8",
	".png":         "image/png",
	".txt":         "text/plain; charset=utf-8",
	".svg":         "image/svg+xml",
	".webmanifest": "application/manifest+json",
}

// Handler serves the chat. Mount it at "/".
func Handler() http.Handler {
	return http.HandlerFunc(serveFile)
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", ContentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")

	name := r.URL.Path
	if name == "/" {
		name = "/index.html"
	}
	content, err := readFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
		return
	}
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	// File names carry no version, so a browser has to revalidate each one.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

func readFile(name string) ([]byte, error) {
	if name == "/release.js" {
		return ReleaseScript(), nil
	}
	return static.ReadFile("static" + name)
}
