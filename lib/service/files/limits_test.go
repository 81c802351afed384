package files_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
)

func post(handler http.Handler, address, target string) *httptest.ResponseRecorder {
	request, recorder := httptest.NewRequest("POST", target, nil), httptest.NewRecorder()
	request.RemoteAddr = address
	handler.ServeHTTP(recorder, request)
	return recorder
}

func TestEachAddressHasItsOwnAllowance(t *testing.T) {
	hash := probe.NewFile(1).Hash
	for target, allowed := range map[string]int{
		fmt.Sprintf("/upload-url?hash=%s&size=1", hash):       600,
		fmt.Sprintf("/upload?hash=%s&size=%d", hash, 100<<20): 20,
	} {
		now := time.Now()
		config := files.UploadConfig{Blobs: openDisk(t), Now: func() time.Time { return now }, Log: quiet}
		unlimited := files.NewUploads(config).Handler(nil)
		config.Limited = true
		limited := files.NewUploads(config).Handler(nil)
		for i := range allowed + 1 {
			address := fmt.Sprintf("192.0.2.1:%d", 1000+i)
			if got := post(limited, address, target).Code; (got == 429) != (i == allowed) || post(unlimited, address, target).Code == 429 {
				t.Fatalf("%s: request %d got %d", target, i, got)
			}
		}
		other := post(limited, "192.0.2.2:1000", target).Code
		now = now.Add(5 * time.Minute)
		if later := post(limited, "192.0.2.1:1000", target).Code; other == 429 || later == 429 {
			t.Errorf("%s: %d for another address, %d later", target, other, later)
		}
	}
}

type fullDisk struct{ files.Blobs }

func (fullDisk) Put(context.Context, envelope.Hash, int64, io.Reader) error {
	return fmt.Errorf("%w: /srv/private", files.ErrFull)
}

func TestAFullDiskIsNamed(t *testing.T) {
	handler := files.NewUploads(files.UploadConfig{Blobs: fullDisk{openDisk(t)}, Now: time.Now, Log: quiet}).Handler(nil)
	got := post(handler, "", "/upload"+probe.NewFile(1).Query())
	if text := got.Body.String(); got.Code != 507 || !strings.Contains(text, "STORAGE_FULL") || strings.Contains(text, "/srv") {
		t.Errorf("%d %s", got.Code, text)
	}
}

// pipeListener lets a server run on a fake clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// request sends a request's head to a server whose own timeouts are short.
func request(t *testing.T, handler http.Handler, line string, length uint64) net.Conn {
	listener, server := make(pipeListener), &http.Server{Handler: handler, ReadTimeout: time.Second, WriteTimeout: time.Second}
	go func() { _ = server.Serve(listener) }()
	client, accepted := net.Pipe()
	listener <- accepted
	t.Cleanup(func() {
		client.Close()
		check(t, server.Shutdown(context.Background()))
	})
	fmt.Fprintf(client, "%s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n", line, length)
	return client
}

func status(t *testing.T, conn net.Conn) int {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestAnUploadMayBeSlowButMustMove(t *testing.T) {
	for step, want := range map[int]int{32 << 10: 200, 100: 408} {
		synctest.Test(t, func(t *testing.T) {
			blobs, file := openDisk(t), probe.NewFile(320<<10)
			conn := request(t, files.NewUploads(files.UploadConfig{Blobs: blobs, Now: time.Now, Log: quiet}).Handler(nil), "POST /upload"+file.Query(), file.Size)
			sent := make(chan struct{})
			go func() {
				defer close(sent)
				for at := 0; at < len(file.Bytes); at += step {
					time.Sleep(25 * time.Second)
					if _, err := conn.Write(file.Bytes[at : at+step]); err != nil {
						return
					}
				}
			}()
			if got := status(t, conn); got != want || has(t, blobs, file.Hash) != (want == 200) {
				t.Errorf("%d bytes at a time: %d, want %d", step, got, want)
			}
			conn.Close()
			<-sent
		})
	}
}

func TestAFileOverTheLimitIsRefusedBeforeItIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := files.NewUploads(files.UploadConfig{Blobs: openDisk(t), MaxSize: 99, Now: time.Now, Log: quiet}).Handler(nil)
		start := time.Now()
		if got := status(t, request(t, handler, "POST /upload"+probe.NewFile(100).Query(), 100)); got != 413 || time.Since(start) != 0 {
			t.Errorf("%d after %v", got, time.Since(start))
		}
	})
}

func TestADownloadMayBeSlowButMustMove(t *testing.T) {
	for pause, whole := range map[time.Duration]bool{10 * time.Second: true, time.Minute: false} {
		synctest.Test(t, func(t *testing.T) {
			blobs := openDisk(t)
			file := put(t, blobs, 320<<10)
			conn := request(t, files.NewDownloads(files.DownloadConfig{Blobs: blobs, Log: quiet}), "GET /f/"+file.Hash.String(), 0)
			var err error
			for i := 0; i < 10 && err == nil; i++ {
				time.Sleep(pause)
				_, err = io.CopyN(io.Discard, conn, 32<<10)
			}
			if (err == nil) != whole {
				t.Errorf("pauses of %v: %v", pause, err)
			}
		})
	}
}
