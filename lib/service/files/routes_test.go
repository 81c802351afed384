package files_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/service/files"
)

var quiet = slog.New(slog.DiscardHandler)

func serve(t *testing.T, config files.UploadConfig) string {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	config.HTTPURL, config.Now, config.Log = server.URL, time.Now, quiet
	mux.Handle("/", files.NewUploads(config).Handler(nil))
	mux.Handle("/f/", files.NewDownloads(files.DownloadConfig{Blobs: config.Blobs, Presigner: config.Presigner, Log: quiet}))
	return server.URL
}

func fetch(t *testing.T, status int, method, url string, header probe.Object, body []byte) probe.Answer {
	t.Helper()
	answer, err := probe.Fetch(t.Context(), method, url, header, body)
	check(t, err)
	if answer.Status != status {
		t.Fatalf("%s %s: %d %.200s, want %d", method, url, answer.Status, answer.Body, status)
	}
	return answer
}

// testRoutes holds in both homes.
func testRoutes(t *testing.T, base string) {
	t.Run("upload and download", func(t *testing.T) {
		file := probe.NewFile(100_000)
		address := base + "/f/" + file.Hash.String()
		fetch(t, 404, "HEAD", address, nil, nil)
		fetch(t, 404, "GET", address, nil, nil)
		fetch(t, 404, "GET", base+"/f/partial.lock", nil, nil)
		for _, existed := range []bool{false, true} {
			got := fetch(t, 200, "POST", base+"/upload"+file.Query(), nil, file.Bytes).JSON()
			if !got.Bool("ok") || got["existed"] != existed || got.Text("hash") != file.Hash.String() || got.Number("size") != file.Size {
				t.Errorf("upload: %v", got)
			}
		}
		fetch(t, 400, "POST", base+"/upload"+file.Query(), nil, make([]byte, file.Size))
		fetch(t, 400, "POST", base+"/upload-url"+file.Query()+"0", nil, nil)
		if length := fetch(t, 200, "HEAD", address+"=", nil, nil).Header.Get("Content-Length"); length != "100000" {
			t.Errorf("HEAD gives the length %q", length)
		}
		got := fetch(t, 200, "GET", address, nil, nil)
		if !bytes.Equal(got.Body, file.Bytes) || got.Header.Get("Content-Type") != "application/octet-stream" || got.Header.Get("Content-Disposition") != "attachment" {
			t.Errorf("got %d bytes with %v", len(got.Body), got.Header)
		}
		if got := fetch(t, 206, "GET", address, probe.Object{"Range": "bytes=10-19"}, nil); !bytes.Equal(got.Body, file.Bytes[10:20]) {
			t.Errorf("the range has %x", got.Body)
		}
	})

	t.Run("upload-url", func(t *testing.T) {
		file := probe.NewFile(5 << 20)
		target := fetch(t, 200, "POST", base+"/upload-url"+file.Query(), nil, nil).JSON()
		if !target.Bool("ok") || target["exists"] != false || target["headers"] == nil {
			t.Fatalf("target: %v", target)
		}
		fetch(t, 200, target.Text("method"), target.Text("url"), target.Object("headers"), file.Bytes)
		if again := fetch(t, 200, "POST", base+"/upload-url"+file.Query(), nil, nil).JSON(); !again.Bool("exists") || len(again) != 2 {
			t.Errorf("asked again: %v", again)
		}
	})

	t.Run("refusals", func(t *testing.T) {
		file := probe.NewFile(10)
		sized := "?hash=" + file.Hash.String() + "&size="
		for _, c := range []struct {
			query  string
			status int
			code   string
		}{
			{"?size=10", 400, "BAD_HASH"}, {"?hash=../x&size=10", 400, "BAD_HASH"},
			{sized, 400, "BAD_SIZE"}, {sized + "0", 400, "BAD_SIZE"}, {sized + "-1", 400, "BAD_SIZE"}, {sized + "1e1", 400, "BAD_SIZE"},
			{sized + fmt.Sprint(files.DefaultMaxSize+1), 413, "TOO_LARGE"}, {sized + strings.Repeat("9", 30), 413, "TOO_LARGE"},
			{sized + "9", 400, "SIZE_MISMATCH"}, {sized + "11", 400, "SIZE_MISMATCH"},
			{probe.NewFile(10).Query(), 400, "HASH_MISMATCH"},
		} {
			got := fetch(t, c.status, "POST", base+"/upload"+c.query, nil, file.Bytes).JSON()
			if got.Text("error") != c.code || got["ok"] != false || got.Text("message") == "" {
				t.Errorf("%s: %v, want %s", c.query, got, c.code)
			}
		}
		fetch(t, 404, "HEAD", base+"/f/"+file.Hash.String(), nil, nil)
		fetch(t, 200, "POST", base+"/upload-url"+sized+fmt.Sprint(100<<20+16), nil, nil)
	})
}

func testPresigned(t *testing.T, base string) {
	t.Run("S3 holds a presigned PUT to its hash and size", func(t *testing.T) {
		file := probe.NewFile(1000)
		target := fetch(t, 200, "POST", base+"/upload-url"+file.Query(), nil, nil).JSON()
		address, err := url.Parse(target.Text("url"))
		check(t, err)
		for _, name := range []string{"content-length", "if-none-match", "x-amz-checksum-sha256"} {
			if signed := address.Query().Get("X-Amz-SignedHeaders"); !strings.Contains(signed, name) {
				t.Errorf("%s is not among %s", name, signed)
			}
		}
		fetch(t, 400, "PUT", address.String(), target.Object("headers"), make([]byte, 1000))
		fetch(t, 403, "PUT", address.String(), target.Object("headers"), file.Bytes[:999])
		fetch(t, 404, "HEAD", base+"/f/"+file.Hash.String(), nil, nil)
		fetch(t, 200, "PUT", address.String(), target.Object("headers"), file.Bytes)
		fetch(t, 412, "PUT", address.String(), target.Object("headers"), file.Bytes)
	})

	t.Run("upload ends at 4 MiB", func(t *testing.T) {
		largest := probe.NewFile(4 << 20)
		fetch(t, 200, "POST", base+"/upload"+largest.Query(), nil, largest.Bytes)
		got := fetch(t, 413, "POST", base+"/upload"+probe.NewFile(4<<20+1).Query(), nil, nil).JSON()
		if !strings.Contains(got.Text("message"), "/upload-url") {
			t.Errorf("the refusal is %v", got)
		}
	})
}

func TestADownloadIsNeverAPage(t *testing.T) {
	blobs := openDisk(t)
	header := fetch(t, 200, "GET", serve(t, files.UploadConfig{Blobs: blobs})+"/f/"+put(t, blobs, 9).Hash.String(), nil, nil).Header
	if header.Get("X-Content-Type-Options") != "nosniff" || !strings.HasPrefix(header.Get("Content-Security-Policy"), "sandbox") {
		t.Errorf("headers: %v", header)
	}
}
