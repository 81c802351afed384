package client_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/server"
)

func TestUploadsWaitOutARateLimit(t *testing.T) {
	r, alice, bob := twoUsers(t)
	alice = newDevice(t, alice.account, func(o *client.Options) { o.RetryFor = time.Nanosecond })
	var uploads atomic.Int64
	r.with(func() {
		r.serve = func(w http.ResponseWriter, req *http.Request) bool {
			refuse := req.URL.Path == "/upload" && uploads.Add(1)%2 == 0
			if refuse {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return refuse
		}
	})
	m := must(alice.Send(t.Context(), "bob", "", fileOf("a", []byte("1")), fileOf("b", []byte("2")), fileOf("c", []byte("3"))))
	for i, file := range m.Files {
		if got := must(bob.Download(t.Context(), file)); string(got) != strconv.Itoa(i+1) {
			t.Errorf("%s holds %q", file.Name, got)
		}
	}
}

// It is not parallel, so that no other test's allocations are counted.
func TestManyLargeFilesTakeTheMemoryOfOne(t *testing.T) {
	const size = 4 << 20
	t.Setenv("TMPDIR", t.TempDir())
	alice := newDevice(t, must(client.NewAccount("alice", rig.InProcess(t, server.Options{}).URL())))
	check(t, alice.Register(t.Context()))
	var files []fs.File
	for i := range envelope.MaxAttachments {
		files = append(files, fileOf(fmt.Sprint(i), bytes.Repeat([]byte{byte(i)}, size-i)))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	m := must(alice.Send(t.Context(), "alice", "", files...))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 3*size {
		t.Errorf("sending 12 files of %d bytes allocated %d, the server's share included", size, used)
	}
	for i, file := range m.Files {
		if !bytes.Equal(must(alice.Download(t.Context(), file)), bytes.Repeat([]byte{byte(i)}, size-i)) {
			t.Errorf("file %d came out different", i)
		}
	}
	if left := must(os.ReadDir(os.TempDir())); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}
