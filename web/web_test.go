package web

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func request(method, target, etag string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	if etag != "" {
		r.Header.Set("If-None-Match", etag)
	}
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, r)
	return w
}

func TestEveryFileIsServedWithATypeAndRevalidates(t *testing.T) {
	release := request(http.MethodGet, "/release.js", "").Body.String()
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := strings.TrimPrefix(name, "static")
		got := request(http.MethodGet, target, "")
		header := got.Header()
		if got.Code != http.StatusOK || header.Get("Content-Type") == "" {
			t.Errorf("%s: status %d, type %q", target, got.Code, header.Get("Content-Type"))
		}
		if header.Get("X-Content-Type-Options") != "nosniff" || header.Get("Content-Security-Policy") != ContentSecurityPolicy {
			t.Errorf("%s: headers %v", target, header)
		}
		hash := sha256.Sum256(got.Body.Bytes())
		if listed := fmt.Sprintf(`%q: "sha256-%s"`, target[1:], base64.StdEncoding.EncodeToString(hash[:])); !strings.Contains(release, listed) {
			t.Errorf("release.js lacks %s", listed)
		}
		if again := request(http.MethodGet, target, header.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s: revalidation gave %d", target, again.Code)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestStatuses(t *testing.T) {
	for _, c := range []struct {
		method, target string
		want           int
	}{
		{http.MethodGet, "/", http.StatusOK},
		{http.MethodHead, "/", http.StatusOK},
		{http.MethodPost, "/", http.StatusMethodNotAllowed},
		{http.MethodGet, "/missing.js", http.StatusNotFound},
		{http.MethodGet, "/js", http.StatusNotFound},
		{http.MethodGet, "/../web.go", http.StatusNotFound},
	} {
		if got := request(c.method, c.target, `"old"`).Code; got != c.want {
			t.Errorf("%s %s: got %d, want %d", c.method, c.target, got, c.want)
		}
	}
}

func TestPageRepeatsThePolicy(t *testing.T) {
	want := `content="` + strings.TrimSuffix(ContentSecurityPolicy, "; frame-ancestors 'none'") + `"`
	if !strings.Contains(request(http.MethodGet, "/", "").Body.String(), want) {
		t.Errorf("index.html lacks a meta tag with %s", want)
	}
}
