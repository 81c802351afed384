package files_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/goleak"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/envelope"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/files/bucket"
	"github.com/shine-dm/shinedm/lib/service/files/disk"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/localstack/emulator"
	"github.com/shine-dm/shinedm/localstack/resources"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDisk(t *testing.T) *disk.Dir {
	dir, err := disk.Open(t.TempDir())
	check(t, err)
	return dir
}

func put(t *testing.T, blobs files.Blobs, size int) probe.File {
	t.Helper()
	file := probe.NewFile(size)
	check(t, blobs.Put(t.Context(), file.Hash, int64(size), bytes.NewReader(file.Bytes)))
	return file
}

func has(t *testing.T, blobs files.Blobs, hash envelope.Hash) bool {
	t.Helper()
	_, err := blobs.Stat(t.Context(), hash)
	if !errors.Is(err, store.ErrNotFound) {
		check(t, err)
	}
	return err == nil
}

func TestDisk(t *testing.T) {
	testBlobs(t, openDisk(t))
	testRoutes(t, serve(t, files.UploadConfig{Blobs: openDisk(t)}))
}

func TestBucket(t *testing.T) {
	aws, err := emulator.Start(t.Context())
	check(t, err)
	t.Cleanup(aws.Stop)
	set, err := resources.Create(t.Context(), aws.Config())
	check(t, err)
	blobs := bucket.New(s3.NewFromConfig(aws.Config(), func(o *s3.Options) { o.UsePathStyle = true }), set.Name("Files"))
	testBlobs(t, blobs)
	routes := serve(t, files.UploadConfig{Blobs: blobs, Presigner: blobs})
	testRoutes(t, routes)
	testPresigned(t, routes)
	check(t, set.Delete(t.Context()))
}

// testBlobs is the contract of files.Blobs. blobs starts empty.
func testBlobs(t *testing.T, blobs files.Blobs) {
	t.Run("list and delete", func(t *testing.T) {
		want, got := map[envelope.Hash]int64{}, map[envelope.Hash]int64{}
		for size := 10; size < 15; size++ {
			want[put(t, blobs, size).Hash] = int64(size)
		}
		stop, visits := errors.New("stop"), 0
		if err := blobs.List(t.Context(), func(files.Info) error { visits++; return stop }); !errors.Is(err, stop) || visits != 1 {
			t.Errorf("%v after %d visits", err, visits)
		}
		if ordered, ok := blobs.(files.OrderedLister); ok {
			var names []string
			note := func(info files.Info) error { names = append(names, info.Hash.String()); return nil }
			check(t, ordered.ListAfter(t.Context(), "", note))
			check(t, ordered.ListAfter(t.Context(), names[1], note))
			if len(names) != 8 || !slices.IsSorted(names[:5]) || !slices.Equal(names[2:5], names[5:]) {
				t.Errorf("listed all and then the last three as %q", names)
			}
		}
		check(t, blobs.List(t.Context(), func(info files.Info) error {
			got[info.Hash] += info.Size
			if time.Since(info.Modified).Abs() > time.Hour {
				t.Errorf("stored at %v", info.Modified)
			}
			return blobs.Delete(t.Context(), info.Hash)
		}))
		if !maps.Equal(got, want) {
			t.Errorf("listed %v, want %v", got, want)
		}
		for hash := range want {
			if _, err := blobs.Open(t.Context(), hash); !errors.Is(err, store.ErrNotFound) {
				t.Errorf("a deleted file opens: %v", err)
			}
			check(t, blobs.Delete(t.Context(), hash))
		}
	})

	t.Run("one file from several writers", func(t *testing.T) {
		file := probe.NewFile(300_000)
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() {
				if err := blobs.Put(t.Context(), file.Hash, 300_000, iotest.HalfReader(bytes.NewReader(file.Bytes))); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		body, err := blobs.Open(t.Context(), file.Hash)
		check(t, err)
		defer body.Close()
		if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, file.Bytes) {
			t.Errorf("read %d bytes, %v", len(got), err)
		}
	})

	t.Run("nothing wrong is kept", func(t *testing.T) {
		file, cut := probe.NewFile(100), errors.New("cut")
		for name, c := range map[string]struct {
			body io.Reader
			want error
		}{
			"other bytes": {bytes.NewReader(make([]byte, 100)), files.ErrHashMismatch},
			"short":       {bytes.NewReader(file.Bytes[:99]), files.ErrSizeMismatch},
			"long":        {bytes.NewReader(append(file.Bytes, 0)), files.ErrSizeMismatch},
			"cut":         {io.MultiReader(bytes.NewReader(file.Bytes[:50]), iotest.ErrReader(cut)), cut},
		} {
			if err := blobs.Put(t.Context(), file.Hash, 100, c.body); !errors.Is(err, c.want) || has(t, blobs, file.Hash) {
				t.Errorf("%s: %v, want %v and no file", name, err, c.want)
			}
		}
	})
}
