package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shine-dm/shinedm/lib/check/probe"
)

// room is what a full disk still takes: a few dozen messages.
const room = 512 << 10

// checkFullDisk writes until the disk that fill shrinks is full, and again after the same process has room.
func checkFullDisk(t *testing.T, s *server, fill, free func()) *ledger {
	l := newLedger(t, s)
	reader := logIn(t, s.direct(), l.bob)
	reader.backlog()
	fill()
	for _, err := range l.load(s.direct(), 1)() {
		if refusal, ok := errors.AsType[*probe.Refusal](err); !ok || refusal.Status < 500 {
			t.Errorf("on a full disk, want a 5xx, got: %v", err)
		}
	}
	if l.accepted.Load() == 0 {
		t.Error("nothing was accepted before the disk was full")
	}
	reader.do(getUser(l.alice))

	file, files := probe.NewFile(8<<20), probe.HTTPOf(s.direct())
	answer, err := probe.Fetch(soon(t), "POST", string(files)+"/upload"+file.Query(), nil, file.Bytes)
	// A server that answers before it has read the body may make the client's write fail first.
	if err == nil && (answer.Status < 500 || answer.JSON().Text("error") == "") {
		t.Errorf("on a full disk an upload was answered %d %s", answer.Status, answer.Body)
	}
	answer, err = files.Download(soon(t), file.Hash)
	must(t, err)
	if answer.Status != 404 {
		t.Errorf("the file of a failed upload is answered %d", answer.Status)
	}

	free()
	m := probe.NewMessage(l.alice, l.bob, "there is room again")
	m.Files = []probe.File{file}
	must(t, files.Upload(soon(t), file))
	reader.apply(m.Pair())
	reader.receives(m.Incoming())
	answer, err = files.Download(soon(t), file.Hash)
	must(t, err)
	if !bytes.Equal(answer.Body, file.Bytes) {
		t.Errorf("the file is answered %d with other bytes", answer.Status)
	}
	return l
}

// A limit on the size of files needs no privilege, so this runs everywhere.
func TestFullDiskByFileSizeLimit(t *testing.T) {
	t.Parallel()
	s := startServer(t, noLimits)
	var usual unix.Rlimit
	must(t, unix.Prlimit(s.process.Pid, unix.RLIMIT_FSIZE, nil, &usual))
	limit := func(size uint64) {
		must(t, unix.Prlimit(s.process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil))
	}
	l := checkFullDisk(t, s, func() { limit(2 * room) }, func() { limit(usual.Cur) })
	s.kill()
	s.start()
	l.check(s)
}

// A small tmpfs, seen only by the server, gives the real ENOSPC.
func TestFullDiskOnTmpfs(t *testing.T) {
	t.Parallel()
	s := newServer(t, noLimits)
	inTmpfs := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=32m,mode=700 none "$0" && exec "$@"`, s.data}
	if output, err := exec.Command(inTmpfs[0], append(inTmpfs[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("this machine allows no private mount, so only TestFullDiskByFileSizeLimit covers a full disk: %v: %s", err, output)
	}
	plain, dir := s.command, s.data
	s.command = append(inTmpfs, plain...)
	s.start()
	mounted := fmt.Sprintf("/proc/%d/root%s", s.process.Pid, dir)
	ballast := filepath.Join(mounted, "ballast")
	l := checkFullDisk(t, s, func() {
		var disk syscall.Statfs_t
		must(t, syscall.Statfs(mounted, &disk))
		must(t, os.WriteFile(ballast, make([]byte, disk.Bavail*uint64(disk.Bsize)-room), 0o600))
	}, func() { must(t, os.Remove(ballast)) })

	// The tmpfs ends with the server, so its files are copied out as a crash would leave them.
	must(t, s.process.Signal(syscall.SIGSTOP))
	err := os.CopyFS(dir, os.DirFS(mounted))
	s.kill()
	must(t, err)
	s.command = plain
	s.start()
	l.check(s)
}
