package disk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/shine-dm/shinedm/lib/check/probe"
	"github.com/shine-dm/shinedm/lib/service/files"
)

func open(t *testing.T, path string) *Dir {
	t.Helper()
	dir, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func wantNoPartials(t *testing.T, d *Dir) {
	t.Helper()
	if left, err := os.ReadDir(filepath.Join(d.path, partialDir)); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestWhatACrashLeftIsRemovedAtTheNextStart(t *testing.T) {
	d := open(t, t.TempDir())
	if err := os.WriteFile(filepath.Join(d.path, partialDir, "123"), []byte("half a fi"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantNoPartials(t, open(t, d.path))
}

func TestASecondOpenSparesAnUploadUnderWay(t *testing.T) {
	d, file := open(t, t.TempDir()), probe.NewFile(100)
	body, sender := io.Pipe()
	stored := make(chan error)
	go func() { stored <- d.Put(t.Context(), file.Hash, 100, body) }()
	_, _ = sender.Write(file.Bytes[:50])
	if _, err := open(t, d.path).Stat(t.Context(), file.Hash); err == nil {
		t.Error("half a file is readable")
	}
	_, _ = sender.Write(file.Bytes[50:])
	sender.Close()
	if err := <-stored; err != nil {
		t.Error(err)
	}
	wantNoPartials(t, d)
	if name := filepath.Base(d.name(file.Hash)); name != strings.ToLower(name) {
		t.Errorf("the name %s depends on letter case", name)
	}
}

func TestRunningOutOfRoomIsErrFullAndLeavesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has other error numbers")
	}
	d, file := open(t, t.TempDir()), probe.NewFile(100)
	// The copy fails half way, with the error that a write to a full disk gives.
	body := io.MultiReader(bytes.NewReader(file.Bytes[:50]), iotest.ErrReader(&fs.PathError{Op: "write", Err: syscall.ENOSPC}))
	if err := d.Put(t.Context(), file.Hash, 100, body); !errors.Is(err, files.ErrFull) {
		t.Error(err)
	}
	wantNoPartials(t, d)
}
